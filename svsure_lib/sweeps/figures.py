"""The figures of both studies."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from svsure_lib import kriging, phantoms, pod
from svsure_lib._base.style import COLOURS

NAMES = {"svsure": "svSURE", "stationary": "stationary SURE", "printed": "equation 4 as printed"}
MARKERS = {"svsure": "o", "stationary": "P", "printed": "s"}


def show_images(
    images: Mapping[str, Any],
    *,
    columns: int | None = None,
    bar: str = "",
    upright: bool = False,
    **options: Any,
) -> Figure:
    """Titled images on one colour scale, with a colour bar if ``bar`` names its quantity.

    The brains of ``phantoms`` are stored with the nose to the right, and ``upright`` turns it to
    the top. Other options go to ``imshow``.
    """
    if upright:
        images = {title: np.rot90(image) for title, image in images.items()}
    columns = columns or len(images)
    rows = -(-len(images) // columns)
    height, width = np.shape(next(iter(images.values())))
    side = min((5.8 if bar else 6.6) / columns, 3.2)
    size = (side * columns + 0.8 * bool(bar), rows * (side * height / width + 0.4))
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False)
    low, high = np.nanpercentile(
        np.concatenate([np.ravel(v) for v in images.values()]), [0.2, 99.8]
    )
    for panel, (title, image) in zip(axes.flat, images.items(), strict=False):
        shown = panel.imshow(image, **{"vmin": low, "vmax": high, **options})
        panel.set_title(title)
    for panel in axes.flat:
        panel.set_axis_off()
    if bar:
        figure.colorbar(shown, ax=axes, label=bar, shrink=0.8)
    return figure


def noise_maps() -> Figure:
    """The paper's figure 1."""
    brain = phantoms.brain()
    maps = {f"q = {q:g}": phantoms.noise_map(brain, q, snr=4) for q in (0.5, 1, 2)}
    peak = np.max([*maps.values()])
    return show_images(maps, bar="σ", upright=True, cmap="cividis", vmin=0, vmax=peak)


def noisy_brain() -> Figure:
    """The paper's figure 2."""
    brain = phantoms.brain()
    noise = np.random.default_rng(0).normal(0, phantoms.noise_map(brain, 1, snr=4))
    images = {"truth": brain, "noise + 1000": noise + 1000, "what we measure": brain + noise}
    return show_images(images, upright=True, vmin=0, vmax=2000)


def _by_level(sweep: xr.Dataset, axis: str) -> Iterator[tuple[xr.Dataset, Any]]:
    """The sweep at each noise level along ``axis``, with a colour from purple to green."""
    for level, shade in zip(sweep[axis], np.linspace(0, 0.85, sweep[axis].size), strict=True):
        yield sweep.sel({axis: level}), plt.colormaps["viridis"](shade)


def ratio_axis(panel: Axes) -> None:
    """Make the horizontal axis λ ÷ optimal λ, with a dotted line at the optimum."""
    panel.axvline(1, color=COLOURS["noisy"], ls=":", zorder=0)
    panel.set_xscale("log")
    panel.set_xticks([1 / 8, 1, 8], ["1/8", "1", "8"])
    panel.xaxis.set_minor_formatter(NullFormatter())


def _estimator(above: Axes, below: Axes, curves: xr.Dataset, name: str, shift: float) -> None:
    """One estimator for one q: its curves and the true MSE above, and its choices of λ below."""
    curves = curves.sel(estimator=name)
    for case, colour in _by_level(curves, "snr"):
        mean = case.mean("repeat")
        spread = case.estimate.std("repeat", ddof=1)
        above.errorbar(
            case.ratio,
            mean.estimate,
            spread,
            fmt=MARKERS[name],
            color=colour,
            ms=4,
            lw=1,
            label=f"SNR {case.snr:g}",
        )
        above.semilogy(case.ratio, mean.true_mse, "--", color=colour, lw=1.2)
    chosen = curves.chosen.stack(draw=[...])
    below.plot(chosen, chosen.snr + shift, "o", mfc="none", color=COLOURS[name], label=NAMES[name])
    above.set_ylabel(f"MSE by {NAMES[name]}", color=COLOURS[name])


def risk_curves(curves: xr.Dataset, below: str = "stationary") -> Figure:
    """The paper's figure 3: svSURE above, another estimator below, and then the λ each chose."""
    figure, axes = plt.subplots(
        3,
        curves.q.size,
        figsize=(7, 8.6),
        height_ratios=(3, 3, 2),
        sharex=True,
        sharey="row",
        squeeze=False,
    )
    for (top, middle, bottom), q in zip(axes.T, curves.q, strict=True):
        _estimator(top, bottom, curves.sel(q=q), "svsure", 0.15)
        _estimator(middle, bottom, curves.sel(q=q), below, -0.15)
        top.set_title(f"q = {q:g}")
        bottom.set(ylabel="SNR", yticks=curves.snr, title="the chosen λ")
    limits = top.get_ylim() + middle.get_ylim()
    plt.setp([top, middle], ylim=(min(limits), max(limits)))
    for panel in axes.flat:
        ratio_axis(panel)
        panel.label_outer()
    figure.supxlabel("λ ÷ optimal λ", fontsize="medium")
    truth = top.plot([], "--", color=COLOURS["truth"], lw=1.2, label="true MSE")
    keys = top.containers + truth + bottom.lines[:2]
    figure.legend(handles=keys, ncols=4, loc="outside upper center", columnspacing=1)
    return figure


def probe_losses(losses: xr.Dataset) -> Figure:
    """The paper's figure 4: the excess MSE for each θ, q and SNR, and its mean."""
    figure, panel = plt.subplots(figsize=(6.4, 4))
    for name in losses.estimator.values:
        cases = losses.loss.sel(estimator=name).mean("repeat").stack(case=["theta", "q", "snr"])
        draw = partial(panel.semilogy, cases.probes, color=COLOURS[name])
        draw(cases, lw=0.7, alpha=0.35)
        draw(cases.mean("case"), lw=2.5, marker=MARKERS[name], label=NAMES[name])
    panel.set(xlabel="probes averaged", ylabel="excess MSE (%)", xticks=losses.probes)
    panel.legend(loc="center right")
    return figure


def artery_ranks(artery: xr.Dataset) -> Figure:
    """The POD's eigenvalues over the Marchenko–Pastur edge, and the error of each rank."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.2), sharex=True)
    for case, shade in _by_level(artery, "sigma"):
        left.semilogy(case["rank"], case.spectrum, "o-", color=shade, label=f"σ = {case.sigma:g}")
        right.plot(case["rank"], case.pod_error, "o-", color=shade)
    left.axhline(1, color=COLOURS["noisy"], ls=":")
    left.set(xlabel="mode", ylabel="eigenvalue ÷ upper edge", xticks=[1, 3, 6, 9, 12])
    left.yaxis.set_minor_formatter(NullFormatter())
    right.set(xlabel="modes kept", ylabel="MSE ÷ σ²", ylim=0)
    left.legend()
    return figure


def _noisy_artery() -> tuple[np.ndarray, np.ndarray]:
    truth = phantoms.artery()
    return truth, np.random.default_rng(0).normal(truth, 10)


def artery_contours() -> Figure:
    """One frame with the contours of the lumen and the vein, before and after POD."""
    truth, noisy = _noisy_artery()
    frames = {"noisy": noisy[35], "three modes": pod.truncate(noisy, 3)[35], "truth": truth[35]}
    figure = show_images(frames)
    for panel, frame in zip(figure.axes, frames.values(), strict=True):
        panel.contour(frame, [55], colors="#F0E442", linewidths=0.9)
    return figure


def artery_in_time() -> Figure:
    """One pixel of the wall over a cycle: measured, after POD, and after POD and kriging."""
    truth, noisy = _noisy_artery()
    phase = np.arange(50) / 50
    fine = np.linspace(0, 1, 201)
    pixel = (slice(None), 30, 36)
    modes = pod.truncate(noisy, 3)
    kriged = kriging.krige(modes, phase, period=1, length=0.3, nugget=0.01, at=fine).image
    figure, panel = plt.subplots()
    panel.plot(phase, noisy[pixel], ".", color=COLOURS["noisy"], label="measured")
    panel.plot(phase, modes[pixel], "x", color=COLOURS["peer"], label="three modes")
    panel.plot(fine, kriged[pixel], color=COLOURS["svsure"], label="then kriged")
    panel.plot(phase, truth[pixel], "--", color=COLOURS["truth"], label="truth")
    panel.set(xlabel="phase (cycles)", ylabel="intensity")
    panel.legend()
    return figure
