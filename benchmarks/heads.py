"""``denoise`` on synthetic MR heads whose anatomy is as fine as their noise, scored in the head.

Air is easy to denoise, so the error of the whole image can hide harm to the subject.
"""

import numpy as np
from joblib import Parallel, delayed
from scipy import ndimage, signal

import svsure_lib as sv

from . import cases
from .images import FRESH
from .noisy import draws, mse

TISSUE, DRAWS = 300, 40
# What became of the air: nothing, a gain that is highest in the middle, or a mask.
KINDS = ("plain", "shaded", "masked")


def sharp_anatomy(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Slices of two tissues, a fine texture and thin folds that are bright or dark; the outline."""
    between, one_of = draws(rng)
    side = one_of(64, 96, 128, 128)
    shape = one_of(1, 1, 4, 8, 12), 2 * side, 2 * side
    rows, columns = np.indices(shape[1:]) / side - 1
    inside = np.hypot(rows / rng.uniform(0.7, 1), columns) < rng.uniform(0.5, 0.9)

    def field(width: float) -> np.ndarray:
        values = ndimage.gaussian_filter(
            rng.standard_normal(shape), (between(0.2, 1), width, width)
        )
        return values / values.std()

    folds, texture = field(between(2.5, 7)), between(0.03, 0.2) * field(between(1, 3))
    sulci = one_of(-0.7, 2, 5) * (abs(folds - 1) < between(0.1, 0.4))
    fine = TISSUE * inside * (1 + texture + 0.4 * (folds > 0) + sulci)
    sampled = signal.resample(signal.resample(fine, side, axis=1), side, axis=2)
    return np.abs(sampled), inside[::2, ::2]


def head(kind: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A slice or a volume from 1 to 8 coils, its expected value, and the pixels of the head."""
    rng = np.random.default_rng([79, seed])
    between, one_of = draws(rng)
    anatomy, inside = sharp_anatomy(rng)
    sigma, coils = TISSUE / between(4, 80), one_of(1, 1, 1, 4, 8)
    add = cases.coils(sigma, coils, one_of(None, "apodised", "zero-filled"))
    noisy, truth = np.swapaxes([add(each, rng) for each in anatomy], 0, 1)
    radius = np.hypot(*(2 * np.indices(inside.shape) / len(inside) - 1))
    gain = {
        "plain": 1,
        "shaded": 1 + between(0.5, 3) * np.exp(-((radius / between(0.4, 0.8)) ** 2)),
        "masked": ndimage.binary_dilation(inside, iterations=rng.integers(1, 6)),
    }[kind]
    noisy, truth = (noisy * gain).round(), sv.noise.Magnitude(coils).mean(truth, sigma) * gain
    return noisy.squeeze(), truth.squeeze(), np.broadcast_to(inside, noisy.shape).squeeze()


def row(kind: str, seed: int, is_told: bool) -> dict:
    """The true and the stated error ÷ the input's, with or without ``magnitude=True``."""
    noisy, truth, inside = head(kind, seed)
    result = sv.denoise(noisy, magnitude=is_told or None, unbias=False)
    after, before = (mse(each[inside], truth[inside]) for each in (result.image, noisy))
    return {
        "air": kind,
        "told": is_told,
        "magnitude": result.noise.rician,
        "svsure": after / before,
        "stated": result.error_left if result.noise.is_measured else None,
    }


def errors() -> list[dict]:
    seeds = range(FRESH.start, FRESH.start + DRAWS)
    return Parallel(-1)(
        delayed(row)(kind, seed, told) for kind in KINDS for told in (False, True) for seed in seeds
    )


TABLES = [errors]
