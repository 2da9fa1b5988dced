"""The blind pipelines on synthetic sequences whose scene is new in every image, as noise is.

Each family draws its speed, its number of images and its noise at random.
"""

from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from scipy import fft, ndimage

import svsure_lib as sv

from . import cases
from .families import crop, fractal
from .heads import sharp_anatomy
from .images import FRESH
from .noisy import draws

Scene = Callable[[np.random.Generator, int], np.ndarray]
SIDE = 64
PIPELINES = {"series": sv.denoise_series, "cine": sv.denoise_cine}
COUNTS = {"series": (2, 3, 5, 9, 16, 30), "cine": (6, 10, 16, 24, 30)}


def _picture(rng: np.random.Generator) -> np.ndarray:
    name = rng.choice(["brain", "camera", "coins", "cell", "gravel"])
    return crop(cases.validation_pictures()[name], SIDE, rng)


def shaking(rng: np.random.Generator, count: int) -> np.ndarray:
    """A subject that moves at random, by a fraction of a pixel or by several."""
    picture, shifts = _picture(rng), draws(rng)[0](0.2, 4) * rng.standard_normal((count, 2))
    return np.array([ndimage.shift(picture, each, mode="nearest") for each in shifts])


def drifting(rng: np.random.Generator, count: int) -> np.ndarray:
    """A stage that moves steadily."""
    picture, step = _picture(rng), draws(rng)[0](0.1, 3)
    return np.array([ndimage.shift(picture, (k * step, 0), mode="grid-wrap") for k in range(count)])


def turning(rng: np.random.Generator, count: int) -> np.ndarray:
    """One whole turn, as in a rotational scan."""
    picture, angles = _picture(rng), np.arange(count) * 360 / count
    return np.array(
        [ndimage.rotate(picture, each, reshape=False, mode="reflect") for each in angles]
    )


def sections(rng: np.random.Generator, count: int) -> np.ndarray:
    """Successive slices through bright bodies, so that no two images show the same."""
    widths = draws(rng)[0](0.5, 2), 2.5, 2.5
    field = ndimage.gaussian_filter(rng.standard_normal((count, SIDE, SIDE)), widths)
    inside = field > rng.uniform(0, 1.5) * field.std()
    return 100 + ndimage.gaussian_filter(800.0 * inside, (0, 0.8, 0.8))


def diffusing_spots(rng: np.random.Generator, count: int) -> np.ndarray:
    """Particles on random walks."""
    between = draws(rng)[0]
    steps = between(0.3, 5) * rng.standard_normal((2, count, int(between(5, 150))))
    places = (rng.uniform(0, SIDE, steps[:, :1].shape) + steps.cumsum(axis=1)) % SIDE
    rows, columns = np.exp(-(((places[..., None] - np.arange(SIDE)) / between(0.9, 2)) ** 2) / 2)
    return 100 + 1000 * np.einsum("tpr,tpc->trc", rows, columns)


def blinking_spots(rng: np.random.Generator, count: int) -> np.ndarray:
    """Molecules that each shine in one image, as in localisation microscopy."""
    between, shape = draws(rng)[0], (count, SIDE, SIDE)
    points = (rng.random(shape) < between(0.001, 0.03)) * rng.lognormal(0, 0.5, shape)
    width = between(0.9, 1.6)
    return 60 + 10_000 * width**2 * ndimage.gaussian_filter(points, (0, width, width))


def shaking_head(rng: np.random.Generator, count: int) -> np.ndarray:
    """An MR slice whose anatomy is as fine as its pixels, moved without any loss of detail."""
    spectrum = fft.fft2(2.5 * sharp_anatomy(rng)[0][0])
    shifts = draws(rng)[0](0.05, 2) * rng.standard_normal((count, 2))
    return abs(fft.ifft2([ndimage.fourier_shift(spectrum, each) for each in shifts]))


def sliding_texture(rng: np.random.Generator, count: int) -> np.ndarray:
    """A texture that fills the field, and moves so slowly that its frames seem to share noise."""
    texture, step = fractal(rng)[1][: SIDE + 20, :SIDE], draws(rng)[0](0.1, 0.6)
    texture = 1500 + 400 * (texture - texture.mean()) / texture.std()
    return np.array([ndimage.shift(texture, (-step * k, 0))[:SIDE] for k in range(count)])


SCENES: list[Scene] = [
    shaking,
    drifting,
    turning,
    sections,
    diffusing_spots,
    blinking_spots,
    shaking_head,
    sliding_texture,
]


def member(scene: Scene, kind: str, seed: int) -> cases.Case:
    """A series or a cine of this scene, with white, Rician, photon or filtered noise."""
    rng = np.random.default_rng([78, seed, len(kind)])
    between, one_of = draws(rng)
    truth, sigma = scene(rng, one_of(*COUNTS[kind])).clip(0), between(8, 120)
    add = one_of(
        cases.gaussian(sigma),
        cases.coils(sigma, 1),
        cases.photons(between(5, 1000)),
        cases.photons(between(10, 1000), 2, 100),
        cases.filtered(sigma, "apodised"),
    )
    noisy, truth = np.swapaxes([add(image, rng) for image in truth], 0, 1)
    return cases.Case(scene.__name__.replace("_", " "), noisy, truth)


def row(scene: Scene, kind: str, seed: int) -> dict:
    """The true and the stated error ÷ the input's."""
    case = member(scene, kind, seed)
    result, before = PIPELINES[kind](case.noisy), case.error(case.noisy)
    return {
        "scene": case.name,
        "pipeline": kind,
        "svsure": case.error(result.image) / before,
        "stated": result.risk.mse / before if result.noise.is_measured else None,
    }


def scenes() -> list[dict]:
    jobs = (
        delayed(row)(each, kind, seed) for each in SCENES for kind in PIPELINES for seed in FRESH
    )
    return Parallel(-1)(jobs)


TABLES = [scenes]
