"""Hands the parts of a scan, and what the options say of its noise, to the library."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from svsure_lib._base.progress import progress_bar
from svsure_lib.noise.completing import VARIANCE_HINT
from svsure_lib.noise.model import Noise, as_noise
from svsure_lib.pipelines.cine import denoise_cine
from svsure_lib.pipelines.image import denoise
from svsure_lib.pipelines.result import Denoised
from svsure_lib.pipelines.series import denoise_series, volumes_of
from svsure_lib.pipelines.unbiasing import unbiased
from svsure_lib.reading import read_like
from svsure_lib.reading.errors import ScanError
from svsure_lib.reading.scan import Scan

from .job import Job, split
from .repeats import noise_of, repeat_groups
from .timing import cycle_of

Value = TypeVar("Value")
Parts = list[np.ndarray]


def _each(description: str, noun: str, count: int, work: Callable[[int], Value]) -> list[Value]:
    """``work`` for each index, with progress. An error says which part it came from."""
    if count == 1:
        return [work(0)]
    results = []
    with progress_bar(description, count) as bar:
        for index in range(count):
            try:
                results.append(work(index))
            except ValueError as error:
                raise ValueError(f"{noun} {index + 1}: {error}") from error
            bar.update()
    return results


def noises_of(job: Job, scan: Scan, parts: Parts, masks: Parts) -> tuple[list[Any], str]:
    """What the options say of each part's noise, and a sentence on where it comes from."""
    if job.repeats:
        groups = repeat_groups(job, scan)
        noun = "slice" if job.is_cine else "volume"
        noises = _each("measuring noise", noun, len(groups), lambda at: noise_of(groups[at]))
        source = f"The noise was measured from {max(map(len, groups))} repeats."
        return noises * (len(parts) // len(groups)), source
    if job.sigma is None:
        return [None] * len(parts), "The noise was estimated from the noisy data itself."
    rest = "and treated as exact; its correlation and distribution were estimated from the data."
    if not isinstance(job.sigma, Path):
        return [job.sigma] * len(parts), f"The noise level was given as σ = {job.sigma:g} {rest}"
    sigma = read_like(job.sigma, scan)
    if np.iscomplexobj(sigma) or (sigma < 0).any() or not (sigma > 0).any():
        raise ScanError(job.sigma, "is no map of sigma: it is negative, complex or all zero")
    maps = [  # a map may have gaps where nothing is to be denoised
        np.where(np.isfinite(each) | (np.isfinite(part) & mask), each, 0)
        for each, part, mask in zip(split(job, scan, sigma), parts, masks, strict=True)
    ]
    return maps, f"The noise level was given as a map {rest}"


def denoise_parts(
    job: Job, scan: Scan, parts: Parts, masks: Parts, noises: list[Any]
) -> list[Denoised]:
    """The result for each part. The volumes of a channel are denoised jointly."""
    is_joint = not job.is_cine and scan.series().shape[1] > 1
    count = len(scan.series()) if is_joint else len(parts)

    def one(index: int) -> Denoised:
        """A slice or a channel, with any bias still in it."""
        values = parts[index]
        mask = masks[index]
        noise = noises[index]
        call: Any = partial(denoise_series if is_joint else denoise, spacing=scan.voxel_size)
        if is_joint:
            values = np.stack(parts[index::count])
            mask = np.stack(masks[index::count])
            noise = None if noise is None else _of_all(noises[index::count], values)
        elif job.is_cine:
            call = partial(denoise_cine, **cycle_of(scan, index, job.period))
        if not mask.any():  # a part outside the mask has no noise to remove
            return call(values, noise=0)
        return call(
            values, noise=noise, mask=mask, unbias=False, magnitude=job.unbias or scan.magnitude
        )

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The risk is negative")  # the summary says so
        results = _each("denoising", "slice" if job.is_cine else "channel", count, one)
    results = unbiased(results, job.unbias)
    if job.sigma is not None and any(result.risk.shows_harm for result in results):
        raise ValueError(
            "the risk is negative far beyond its error bar, so --sigma is too large; "
            f"{VARIANCE_HINT} If the noise varies over the image, give a map or leave --sigma out"
        )
    return [*chain(*zip(*map(volumes_of, results), strict=True))] if is_joint else results


def _of_all(noises: list[Any], volumes: np.ndarray) -> Noise:
    """One noise from each volume's, with the correlation and the distribution of the surest."""
    models = list(map(as_noise, noises, volumes))
    best = min(models, key=lambda model: (not model.sigma.any(), model.uncertainty))
    return replace(best, sigma=np.stack([model.sigma for model in models]))
