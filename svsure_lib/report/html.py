"""One self-contained HTML page that shows what denoising did to a scan."""

import io
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import PIL.Image

from svsure_lib._base.arrays import Image, rms
from svsure_lib._base.version import full_version
from svsure_lib.pipelines.cine import DenoisedCine
from svsure_lib.pipelines.result import Denoised
from svsure_lib.pipelines.series import DenoisedSeries, DenoisedVolume, volumes_of

from . import page, summary
from .lesions import NoisyDenoiser, contrast_kept, own_denoiser

PACKAGES = ("numpy", "scipy", "numba", "scikit-image", "nibabel", "pydicom")
LONGEST_SIDE, MOST_FRAMES = 1024, 60  # beyond these, pixels and frames are skipped


def render(
    results: Denoised | Sequence[Denoised],
    befores: Image | Sequence[Image],
    *,
    name: str | Path = "image",
    noise_source: str = "",
    masked: bool = False,
    spacing: Sequence[float] | None = None,
    x_first: bool = False,
    denoiser: NoisyDenoiser | None = None,
    joint: bool = False,
) -> str:
    """The report, as HTML that needs no other file and no network.

    Parameters
    ----------
    results, befores
        What ``denoise``, ``denoise_series`` or ``denoise_cine`` returned and the noisy image it
        was given, or a list of each: one for every volume or slice. A series must have its
        volumes along axis 0.
    name
        The title. Of a path, only the last part is shown.
    noise_source
        A sentence for the methods on how the noise was got. The default says only whether it
        was given or estimated.
    masked
        Whether a mask was used, which the methods then say.
    spacing
        The voxel size along each axis of space, so that pictures keep their proportions.
    x_first
        Whether the axes run (x, y, z) as in NIfTI, and not (slice, row, column).
    denoiser
        ``denoiser(image, noise) -> image``, for the lesion test. It is run up to four times, on a
        crop with its :class:`~svsure_lib.Noise`. By default it is the one that gave ``results``.
    joint
        Whether ``denoiser`` takes all the volumes at once, along axis 0, and not each by itself.

    Examples
    --------
    >>> scan = sv.phantoms.t2_scan()
    >>> page = sv.report.render(sv.denoise(scan), scan, name="T2")
    >>> "<h1>T2</h1>" in page
    True
    """
    if isinstance(results, Denoised):
        is_series = isinstance(results, DenoisedSeries)
        results, befores = (volumes_of(results), befores) if is_series else ([results], [befores])
    if not results or [np.shape(r.image) for r in results] != list(map(np.shape, befores)):
        raise ValueError("a report needs results, and for each the noisy image of the same shape")
    if joint and (denoiser is None or isinstance(results[0], DenoisedCine)):
        raise ValueError("joint goes with volumes, and needs the denoiser that takes them together")
    joint = joint if denoiser else any(isinstance(result, DenoisedVolume) for result in results)
    changed = [index for index, result in enumerate(results) if summary.changed([result])]
    index = changed[len(changed) // 2] if changed else len(results) // 2
    result = results[index]
    is_cine = isinstance(results[0], DenoisedCine)
    arrays = [np.asarray(each) for each in (befores[index], result.image, result.noise.sigma)]
    arrays.append(np.broadcast_to(np.asarray(result.std), arrays[0].shape))
    part = "slice" if is_cine else "volume"
    shown = [f"{part} {index + 1} of {len(results)}"] if len(results) > 1 else []

    stacks, aspect = _as_stacks(arrays, is_cine, spacing, x_first)
    before, after, sigma, std = stacks
    touched = np.flatnonzero((np.isfinite(before) & (before != after)).any(axis=(1, 2)))
    middle = touched[len(touched) // 2] if touched.size else len(before) // 2
    if len(before) > 1:
        shown.append(f"{'frame' if is_cine else 'slice'} {middle + 1} of {len(before)}")
    window = _window(before if is_cine else before[middle])
    is_known = bool(changed) and result.risk.stderr < np.inf
    tested = [[each[at] for at in (changed if joint else [index])] for each in (results, befores)]
    return page.fill(
        "report.html",
        name=Path(name).name,
        shape=" × ".join(map(str, arrays[0].shape)),
        part=part,
        is_cine=is_cine,
        is_complex=np.iscomplexobj(arrays[0]),
        unbiased=result.unbiased,
        shown=", ".join(shown),
        index=index,
        figures=summary.figures(results),
        caveat=summary.caveat(results),
        notes=summary.notes(results),
        error_label=summary.ERROR_LEFT,
        rows=[summary.figures([each]) for each in results],
        aspect=aspect,
        panels=_panels(
            before[middle], after[middle], sigma[middle], window, result.noise.is_measured
        ),
        std=_std_panel(std[middle]) if is_known else None,
        lesions=_lesions(denoiser or own_denoiser(result, spacing), *tested) if is_known else None,
        joint=joint,
        movie=_movie(before, after, window) if is_cine else None,
        changed=bool(changed),
        methods=summary.methods(results, noise_source, masked),
        versions={"svSURE": full_version(), "Python": platform.python_version()}
        | {package: metadata.version(package) for package in PACKAGES},
    )


def _as_stacks(
    arrays: list[np.ndarray], is_cine: bool, spacing: Sequence[float] | None, x_first: bool
) -> tuple[list[np.ndarray], float]:
    """Each array as real (slice or frame, row, column), and a picture's width ÷ height."""
    space = np.array(arrays[0].shape[is_cine:])
    lengths = space * (1.0 if spacing is None else np.asarray(spacing))
    axes = np.flatnonzero(space > 1)[:: -1 if x_first else 1].tolist()
    if len(axes) == 3:  # cut across the thinnest direction
        axes.remove(min(axes, key=space.__getitem__))
    step = -(-space[axes].max() // LONGEST_SIDE)
    stacks = []
    for array in arrays:
        stack = np.moveaxis(array, np.add(axes, is_cine), (-2, -1)).reshape(-1, *space[axes])
        stack = stack[:, :: -step if x_first else step, ::step]
        stack = np.abs(stack) if np.iscomplexobj(stack) else stack.astype(float)
        stacks.append(np.where(np.isfinite(stack), stack, np.nan))
    return stacks, float(lengths[axes[1]] / lengths[axes[0]])


def _window(values: np.ndarray) -> tuple[float, float]:
    """Black and white, unmoved by a few hot pixels or by a background that is mostly zero."""
    finite = values[np.isfinite(values)]
    lowest = float(finite.min()) if finite.size else 0.0
    above = finite[finite > lowest]
    if not above.size:
        return lowest, lowest + (abs(lowest) or 1)
    low = np.quantile(finite, 0.005)
    high = np.quantile(above, 0.995)
    return (float(low) if low < high else lowest), float(high)


def _panels(
    before: np.ndarray,
    after: np.ndarray,
    sigma: np.ndarray,
    window: tuple[float, float],
    is_measured: bool,
) -> list[dict[str, Any]]:
    noisy = sigma[sigma > 0]
    reach, top = (3 * rms(noisy), noisy.max()) if noisy.size else (1, 1)
    level = "Noise σ" if is_measured else "σ that was safe to remove"
    return [
        _panel("Before", before, "gray", *window),
        _panel("After", after, "gray", *window),
        _panel("Residual", before - after, "RdBu_r", -reach, reach),
        _panel(level, sigma, "viridis", 0, top),
    ]


def _std_panel(std: np.ndarray) -> dict[str, Any]:
    positive = std[std > 0]
    top = float(np.quantile(positive, 0.995)) if positive.size else 1
    return _panel("Standard deviation of the error", std, "magma", 0, top)


def _panel(title: str, values: np.ndarray, colours: str, low: float, high: float) -> dict[str, Any]:
    palette, png = mpl.colormaps[colours].with_extremes(bad="#E69F00"), io.BytesIO()
    PIL.Image.fromarray(palette((values - low) / (high - low), bytes=True)).save(png, "PNG")
    # More digits under an offset, which would otherwise make both limits read alike.
    digits = 3 + int(np.log10(max(abs(high) / (high - low), 1)))
    return {
        "title": title,
        "uri": page.data_uri("image/png", png.getvalue()),
        "scale": ", ".join(map(mpl.colors.to_hex, palette(np.linspace(0, 1, 11)))),
        "limits": [summary.number(each, digits) for each in (low, high)],
        "has_gaps": bool(np.isnan(values).any()),
    }


def _lesions(
    denoiser: NoisyDenoiser, results: Sequence[Denoised], befores: Sequence[Image]
) -> dict[str, Any]:
    try:
        kept = contrast_kept(denoiser, results, befores)
    except ValueError as error:  # the result stands without the test
        return {"failure": str(error)}
    cells = np.stack([kept, np.ceil(100 * kept["stderr"]) / 100, kept["count"]], axis=-1).tolist()
    return {
        "strengths": kept["strength"].values.tolist(),
        "rows": list(zip(kept["size"].values.tolist(), cells, strict=True)),
        "count": int(kept["count"].sum()),
    }


def _movie(before: np.ndarray, after: np.ndarray, window: tuple[float, float]) -> str:
    low, high = window
    kept = range(0, len(before), -(-len(before) // MOST_FRAMES))
    frames = ((np.hstack([before[at], after[at]]) - low) / (high - low) for at in kept)
    labels = [f"{at + 1} of {len(before)}" for at in kept]
    alt = "The noisy frame on the left and the denoised frame on the right"
    return page.slider(frames, labels, name="Frame", alt=alt, play=True).html
