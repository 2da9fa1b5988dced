"""The report's lesion test: many lesions in a few runs, on the middle of the tissue."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from svsure_lib._base.arrays import Image, as_float
from svsure_lib.noise.completing import NoiseWarning
from svsure_lib.noise.model import Noise, as_noise
from svsure_lib.pipelines.assessing import subject_of
from svsure_lib.pipelines.cine import DenoisedCine, denoise_cine
from svsure_lib.pipelines.image import denoise
from svsure_lib.pipelines.result import Denoised
from svsure_lib.pipelines.series import DenoisedVolume, denoise_series
from svsure_lib.risk.lesions import lesion_test

NoisyDenoiser = Callable[[np.ndarray, Noise], Image]
COUNT = 4  # lesions of each size and strength
CROP_PIXELS = {2: 112**2, 3: 56**3}  # by the axes of space: enough to hold them all in one run
MOST_VALUES = 2**18  # in the crop of a sequence, which is cut further
SMALLEST_SIDE = 48  # however long the sequence: a dozen lesions, and enough to fit a blend on
MOST_RUNS = 3  # with lesions, for a scan too small to hold them all
GAP = 8  # pixels between lesions: the side of the pipelines' largest block


def own_denoiser(result: Denoised, spacing: Sequence[float] | None) -> NoisyDenoiser:
    """The pipeline that gives such a result. Removing a bias would change the scale of contrast."""
    if isinstance(result, DenoisedCine):
        times, period = result.times, result.period
        cine = partial(denoise_cine, times=times, period=period, unbias=False)
        return lambda frames, noise: cine(frames, noise).image
    pipeline = denoise_series if isinstance(result, DenoisedVolume) else denoise
    return lambda image, noise: pipeline(image, noise, spacing=spacing, unbias=False).image


def _crop(tissue: np.ndarray, frames: int) -> tuple[slice, ...]:
    """A box around the middle of the tissue."""
    shape = np.array(tissue.shape)
    side = max(tissue.shape)
    most = min(CROP_PIXELS[3 if np.sum(shape > 1) > 2 else 2], MOST_VALUES // frames)
    while side > SMALLEST_SIDE and np.minimum(shape, side).prod() > most:
        side -= 1
    middle = np.round(ndimage.center_of_mass(tissue)).astype(int)
    if not tissue[*middle]:
        middle = np.argwhere(tissue)[tissue.sum() // 2]
    first = np.clip(middle - side // 2, 0, np.maximum(shape - side, 0))
    return tuple(map(slice, first, first + side))


def _changes(frames: int, space: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Lesions in a sequence. One that is always there is the easiest for a denoiser to keep."""
    always = np.ones(frames)
    patch = np.ones(np.minimum(space, 3))
    # The cosine ends as it starts, since a cine's last frame may be a copy of its first.
    cosine = np.cos(np.linspace(0, 2 * np.pi, max(frames, 3))[:frames])
    return {
        "1, constant": np.multiply.outer(always, np.ones([1] * len(space))),
        "3, constant": np.multiply.outer(always, patch),
        "3, varying": np.multiply.outer(cosine, patch),
        "3, once": np.multiply.outer(np.arange(frames) == frames // 2, patch),
    }


def contrast_kept(
    denoiser: NoisyDenoiser, results: Sequence[Denoised], befores: Sequence[Image]
) -> xr.DataArray:
    """Test one image or cine; or several volumes that are denoised together, as a series.

    A ValueError says why the test cannot be made.
    """
    models = [as_noise(r.noise, before) for r, before in zip(results, befores, strict=True)]
    brightest = int(np.argmax([np.nansum(np.abs(np.asarray(r.image))) for r in results]))
    noise = models[brightest]
    is_cine = isinstance(results[0], DenoisedCine)
    tissue = subject_of(np.asarray(results[brightest].image), noise.sigma, False)
    tissue = np.asarray(tissue.all(axis=0)) if is_cine else tissue
    if not tissue.any():
        raise ValueError("no tissue holds noise throughout")
    frames = len(befores[0]) if is_cine else len(befores)
    box: Any = (..., *_crop(tissue, frames))
    values = np.stack([as_float(np.asarray(each)[box], allow_nan=True) for each in befores])
    sigma = np.stack([each.sigma[box] for each in models])
    correlation = noise.correlation_or_white
    if len(results) == 1:
        values = values[0]
        sigma = sigma[0]
    else:
        correlation = correlation.stacked()
    # An exact σ would be tested, and lesions hide the rounding for which that test must allow.
    noise = replace(noise, sigma=sigma, correlation=correlation, uncertainty=1e-6)

    def run(image: np.ndarray) -> Image:
        result = denoiser(image, noise)
        if np.allclose(result, image, rtol=0, atol=1e-6 * sigma.max(), equal_nan=True):
            raise ValueError("the denoiser left this part of the scan unchanged")
        return result

    with warnings.catch_warnings(action="ignore", category=NoiseWarning):
        return lesion_test(
            run,
            values,
            sigma,
            mask=np.broadcast_to(tissue[box], values.shape),
            sizes=_changes(frames, values.shape[1:]) if frames > 1 else (1, 3, 5),
            count=COUNT,
            gap=GAP,
            most_runs=MOST_RUNS,
        )
