"""Blends a method's denoisers on each tile of an input, and joins the tiles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import joblib
import numpy as np
import xarray as xr

from svsure_lib._base.progress import inside_a_bar, progress_bar
from svsure_lib._base.threads import thread_count
from svsure_lib._base.tiles import boxes, counts_for
from svsure_lib.noise.model import Noise
from svsure_lib.risk.blending import Run, blend, mean_weights
from svsure_lib.risk.estimate import Risk
from svsure_lib.risk.local_error import local_variance

from .standard import Standard

MARGIN = 3  # voxels that a tile shares with the next, so that no block ends at a seam
Own = Mapping[str, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class Plan:
    """What to blend.

    Attributes
    ----------
    denoisers
        From a real input in standard form, each denoiser's output and the regions of the blend.
    finish
        ``finish(blended, noisy)`` is a last step.
    bias_weight
        The blend's squared bias ÷ that of an optimal denoiser with the same Jacobian. It is below
        1, since real denoisers keep some noise where there is no detail to lose.
    """

    denoisers: Callable[[np.ndarray], Run]
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda blended, _: blended
    bias_weight: float = 0.5


Planner = Callable[[Standard], Plan]


@dataclass(frozen=True, eq=False)
class Blended:
    """A blend in the units of its input.

    Attributes
    ----------
    maps
        Along axis 0, three figures for each pixel: the noise's variance, the squared error, and the
        covariance of the result with the noise, which is one probe's estimate of diag J Σ.
    risk
        SURE over the noisy pixels, for an exact σ.
    """

    image: np.ndarray
    maps: np.ndarray
    risk: Risk
    weights: xr.DataArray


def _blend_tile(planner: Planner, standard: Standard, own: Own) -> Blended:
    """The two parts of a complex input are denoised apart, and blended with the same weights."""
    plan = planner(standard)

    def denoisers(image: np.ndarray) -> Run:
        outputs, regions = plan.denoisers(image.real.astype("f4"))
        if np.iscomplexobj(image):
            others, their_regions = plan.denoisers(image.imag.astype("f4"))
            outputs = {name: output + 1j * others[name] for name, output in outputs.items()}
            regions = [(a + b) / 2 for a, b in zip(regions, their_regions, strict=True)]
        for name, denoiser in own.items():
            seen = standard.extended(image) * standard.unit + standard.offset
            outputs[name] = (denoiser(seen) - standard.offset) / standard.unit
        return outputs, regions

    def finish(blended: np.ndarray, noisy: np.ndarray) -> np.ndarray:
        result = plan.finish(blended.real.astype("f4"), noisy.real.astype("f4"))
        if np.iscomplexobj(noisy):
            return result + 1j * plan.finish(blended.imag.astype("f4"), noisy.imag.astype("f4"))
        return result

    best = blend(denoisers, standard.scorer, finish, list(own))
    sigma = standard.noise.sigma
    maps = [
        standard.scorer.probes.parts * sigma**2,
        local_variance(best, sigma, standard.space, plan.bias_weight),
        (best.probe.conj() * best.response).real,
    ]
    return Blended(
        standard.restore(best.image),
        np.multiply(maps, standard.unit**2),
        best.risk.scaled(standard.unit),
        best.weights,
    )


def _blend_quietly(planner: Planner, standard: Standard) -> Blended:
    with inside_a_bar():
        return _blend_tile(planner, standard, {})


def blend_tiles(
    planner: Planner,
    values: np.ndarray,
    model: Noise,
    space: np.ndarray,
    most: tuple[float, float],
    own: Own,
) -> Blended:
    """Cut the input into tiles of at ``most`` so many images and values, and blend each.

    The tiles depend on the shape alone, and joblib runs them. A caller's ``own`` denoisers need
    the input whole.
    """
    runs = max(np.ceil(len(values) / most[0]), 1)
    counts = [runs, *counts_for(values.shape[1:], most[1] * runs / len(values))]
    if own or max(counts) == 1:
        return _blend_tile(planner, Standard(values, model, space), own)
    tiles = [box for box in boxes(values.shape, counts) if model.sigma[box].any()]
    wide = [
        tuple(
            slice(max(span.start - m, 0), span.stop + m)
            for span, m in zip(box, MARGIN * space, strict=True)
        )
        for box in tiles
    ]
    jobs = thread_count() if joblib.effective_n_jobs(None) == 1 else None
    running = joblib.Parallel(jobs, prefer="threads", return_as="generator", batch_size=1)(
        joblib.delayed(_blend_quietly)(
            planner, Standard(values[box], replace(model, sigma=model.sigma[box]), space)
        )
        for box in wide
    )
    image = values.copy()
    maps = np.zeros((3, *values.shape), "f4")
    risks = []
    weights = []
    sizes = [int(np.count_nonzero(model.sigma[box])) for box in tiles]
    with progress_bar("denoising", len(tiles)) as bar:
        for box, with_margin, tile in zip(tiles, wide, running, strict=True):
            own_part = tuple(
                slice(a.start - b.start, a.stop - b.start)
                for a, b in zip(box, with_margin, strict=True)
            )
            image[box] = tile.image[own_part]
            maps[:, *box] = tile.maps[:, *own_part]
            risks.append(tile.risk)
            weights.append(tile.weights)
            bar.update()
    return Blended(image, maps, Risk.mean(risks, sizes), mean_weights(weights, sizes))
