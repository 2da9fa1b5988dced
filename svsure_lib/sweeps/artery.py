"""The talk's steps on the synthetic artery, at one noise level."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from svsure_lib import kriging, phantoms, pod
from svsure_lib._base.arrays import rms

from .seeding import generator

NUGGETS = (1e-6, 1e-4, 1e-2, 1.0)  # the talk states none


def wall() -> np.ndarray:
    """The ring of pixels that the artery's wall covers at some time in the cycle."""
    return abs(phantoms.FROM_AXIS - 11) < 3


def _krige_in_space(frames: np.ndarray, rank: int) -> np.ndarray:
    """The talk's formula with its pixel × pixel matrices, so only for a few pixels."""
    mean = frames.mean(axis=0)
    centred = (frames - mean).reshape(len(frames), -1)
    covariance = np.cov(centred.T)
    variances, modes = np.linalg.eigh(covariance)
    variances[:-rank] = 0
    smoothed = (
        centred @ np.linalg.pinv(covariance, 1e-10, hermitian=True) @ (modes * variances) @ modes.T
    )
    return mean + smoothed.reshape(frames.shape)


def _blurs(noisy: np.ndarray, in_time: Iterable[float]) -> Iterator[np.ndarray]:
    """Gaussian blurs of many widths in space, for each of these widths in time."""
    for t, s in itertools.product(in_time, np.arange(0.3, 2, 0.1)):
        yield ndimage.gaussian_filter(noisy, (t, s, s), mode=("wrap", "reflect", "reflect"))


def measure(seed: int, sigma: float) -> xr.Dataset:
    """Every error of the study, for one draw of the noise."""
    truth = phantoms.artery()
    phase = np.arange(50) / 50
    ring = wall()
    noisy = generator(seed, sigma).normal(truth, sigma)

    def error(frames: np.ndarray, pixels: Any = ...) -> float:
        return rms((frames - truth)[:, pixels] / sigma) ** 2

    modes = pod.decompose(noisy)
    ranks = range(1, 13)
    three = modes.reconstruct(3)
    smooth = partial(kriging.krige, three, phase, period=1, length=1, nugget=0.01)
    trials = {
        "gaussian in space": _blurs(noisy, [0]),
        "gaussian in space and time": _blurs(noisy, np.arange(0.5, 4, 0.5)),
        "three modes": [three],
        "three modes, talk's kernel": [smooth().image],
    }
    lowest = [
        np.min([(error(x), error(x, ring)) for x in each], axis=0) for each in trials.values()
    ]
    whole, at_wall = np.transpose(lowest)
    ends = [smooth(length=0.3, at=[0, 1]), smooth(period=None, length=0.1, at=[0, 1])]
    uncentred = np.einsum("tij,kij,kab->tab", noisy, *[modes.modes[:3]] * 2, optimize=True)
    sparse = noisy[:, ::4, ::4]
    noise_edge = sigma**2 * (1 + np.sqrt(truth[0].size / len(truth))) ** 2  # Marchenko–Pastur
    variables = {
        "spectrum": ("rank", modes.variances[: len(ranks)] / noise_edge),
        "pod_error": ("rank", [error(modes.reconstruct(rank)) for rank in ranks]),
        "error": ("denoiser", whole),
        "wall_error": ("denoiser", at_wall),
        "kriged_error": ("nugget", [error(smooth(nugget=nugget).image) for nugget in NUGGETS]),
        "uncentred_error": error(uncentred),
        "kriging_gap": np.abs(_krige_in_space(sparse, 3) - pod.truncate(sparse, 3)).max() / sigma,
        "seam": ("kernel", [rms(np.diff(e.image, axis=0)) / sigma for e in ends]),
    }
    labels = {
        "rank": ranks,
        "denoiser": list(trials),
        "nugget": list(NUGGETS),
        "kernel": ["periodic", "not periodic"],
    }
    return xr.Dataset(variables, labels)
