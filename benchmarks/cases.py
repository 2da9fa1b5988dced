"""The images on which blind denoising is judged, in two sets.

Constants are chosen on the ``validation`` set, and figures are quoted from the ``test`` set.
No picture and no real scan is in both.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy import ndimage
from skimage import color, data, transform

from svsure_lib import phantoms

from . import scans
from .noisy import mse, through_k_space

TISSUE = 750  # the brightness to which every picture's tissue is scaled
Noisy = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Case:
    """A noisy image, and what its error is measured against.

    A real scan's ``reference`` is the mean of other repeats, which holds ``reference_mse`` itself.
    """

    name: str
    noisy: np.ndarray
    reference: np.ndarray
    reference_mse: float = 0.0
    mask: np.ndarray | None = None

    @property
    def is_real(self) -> bool:
        return self.reference_mse > 0

    def error(self, image: np.ndarray) -> float:
        scored = ... if self.mask is None else self.mask
        return mse(image[scored], self.reference[scored]) - self.reference_mse


def _normal(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(truth.shape)


def gaussian(sigma: float) -> Noisy:
    return lambda truth, rng: (truth + sigma * _normal(truth, rng), truth)


def g_factor(sigma: float) -> Noisy:
    """Noise that is three times as strong at one place as far from it."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.moveaxis(np.indices(truth.shape), 0, -1) / truth.shape
        distance = np.linalg.norm(offsets - rng.uniform(0.35, 0.65, truth.ndim), axis=-1)
        return truth + sigma * (0.5 + np.exp(-((distance / 0.3) ** 2))) * _normal(truth, rng), truth

    return add


def coils(sigma: float, count: int, k_space: str | None = None) -> Noisy:
    """The root sum of squares of several coils' complex images."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        channels = rng.standard_normal((2 * count, *truth.shape))
        if k_space:
            truth, gain = through_k_space(truth, k_space)
            channels = through_k_space(channels, k_space)[0] / gain
        channels[0] += truth / sigma
        return sigma * np.linalg.norm(channels, axis=0), np.abs(truth)

    return add


def filtered(sigma: float, k_space: str) -> Noisy:
    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        truth, gain = through_k_space(truth, k_space)
        return truth + sigma / gain * through_k_space(_normal(truth, rng), k_space)[0], truth

    return add


def photons(count: float, read: float = 0, offset: float = 0) -> Noisy:
    """``count`` photons a pixel in tissue, on a camera with this read noise and offset."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        expected = truth * count / TISSUE
        return rng.poisson(expected) + read * _normal(truth, rng) + offset, expected + offset

    return add


def confocal(count: float) -> Noisy:
    """A photomultiplier: pulses of random height that smear along the scan, saved in 8 bits."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        expected = np.broadcast_to(count * (0.02 + (truth / TISSUE) ** 2), (40, *truth.shape))
        pulses = rng.gamma(3 * rng.poisson(expected), 20 / count)
        smeared = ndimage.convolve1d(pulses, [0.12, 0.88])
        frames = np.clip(smeared + rng.standard_normal(smeared.shape), 0, 255).round()
        return frames[0], frames[1:].mean(axis=0)

    return add


def speckle(looks: float, *, log: bool) -> Noisy:
    """Speckle, which multiplies the signal, as in OCT and ultrasound."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        field = rng.standard_normal((int(2 * looks), *truth.shape))
        gain = np.mean(ndimage.gaussian_filter(field, (0, 0.7, 0.4)) ** 2, axis=0)
        gain /= gain.mean()
        if log:
            return truth + 150 * (np.log(gain) - np.log(gain).mean()), truth
        return (truth + 50) * gain, truth + 50

    return add


def back_projected(sigma: float, window: str, zoom: int = 1) -> Noisy:
    """The noise of filtered back-projection, as in CT."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side = int(1.5 * max(truth.shape) / zoom)
        field = transform.iradon(rng.standard_normal((side, 2 * side)), filter_name=window)
        field = ndimage.zoom(field, zoom)
        rows, columns = (slice((len(field) - n) // 2, (len(field) + n) // 2) for n in truth.shape)
        return truth + sigma * field[rows, columns] / field[rows, columns].std(), truth

    return add


def enlarged(sigma: float, zoom: int) -> Noisy:
    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        coarse = rng.standard_normal([-(-n // zoom) for n in truth.shape])
        return truth + sigma * ndimage.zoom(coarse, zoom)[*map(slice, truth.shape)], truth

    return add


def striped(sigma: float, shared: float) -> Noisy:
    """White noise, and an offset that each row shares."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return truth + sigma * _normal(truth, rng) + shared * _normal(truth[:, :1], rng), truth

    return add


def by_slice(*sigmas: float) -> Noisy:
    """A volume of twelve shifted copies, whose slices have these σ in turn."""

    def add(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        moved = [ndimage.shift(truth, (0.7 * k, 0), mode="nearest") for k in range(12)]
        volume = np.stack(moved)[:, 24:104, 24:104]
        return volume + np.resize(sigmas, 12)[:, None, None] * _normal(volume, rng), volume

    return add


def rounded(sigma: float, step: float) -> Noisy:
    return lambda truth, rng: (np.round((truth + sigma * _normal(truth, rng)) / step) * step, truth)


def _scaled(image: np.ndarray, shrink: int = 1, side: int = 160) -> np.ndarray:
    """The middle of a picture. Shrinking it averages away most of its own noise."""
    grey = color.rgb2gray(image) if image.ndim == 3 else image.astype(float)
    grey = transform.downscale_local_mean(grey, shrink)
    first = np.maximum(np.subtract(grey.shape, side) // 2, 0)
    grey = grey[*map(slice, first, first + side)]
    return grey * TISSUE / np.median(grey[grey > grey.mean() / 2])


def brain() -> np.ndarray:
    """The synthetic brain on a 128×128 field."""
    return np.pad(phantoms.brain(), [(15, 15), (6, 6)])


def _t1_slice() -> np.ndarray:
    return _scaled(np.load(str(files("dipy") / "data/files/t1_coronal_slice.npy"))[:210], side=144)


def _synthetic(
    seed: int, pictures: dict[str, np.ndarray], rows: list[tuple[str, str, Noisy]]
) -> Iterator[Case]:
    for index, (picture, noise, add) in enumerate(rows):
        rng = np.random.default_rng([seed, index])
        yield Case(f"{picture}, {noise}", *add(pictures[picture], rng))


def repeated(name: str, repeats: np.ndarray, mask: np.ndarray | None = None) -> Case:
    """The middle repeat, scored by the mean of the others."""
    repeats = np.roll(repeats, -(len(repeats) // 2), axis=0)
    variance = np.var(repeats, axis=0, ddof=1)[... if mask is None else mask].mean()
    return Case(name, repeats[0], repeats[1:].mean(axis=0), variance / (len(repeats) - 1), mask)


def _same_gain(pair: np.ndarray) -> np.ndarray:
    """Two repeats, less the drift in gain between them, which is not noise."""
    return pair * (pair[1].sum() / pair.sum(axis=(1, 2), keepdims=True))


@cache
def validation_pictures() -> dict[str, np.ndarray]:
    return {
        "brain": brain(),
        "camera": _scaled(data.camera(), 3),
        "coins": _scaled(data.coins(), 2),
        "cell": _scaled(data.cell(), 3),
        "grass": _scaled(data.grass(), side=128),
        "gravel": _scaled(data.gravel(), 2),
        "galaxies": _scaled(data.hubble_deep_field(), 3),
        "chessboard": 1000.0 * (np.sum(np.indices((128, 128)) // 6, axis=0) % 2),
        "spikes": np.where(np.random.default_rng(0).random((128, 128)) < 0.05, 4000, brain()),
    }


def validation(seed: int = 0) -> Iterator[Case]:
    pictures = validation_pictures()
    rows = [
        ("brain", "white", gaussian(50)),
        ("camera", "white", gaussian(25)),
        ("gravel", "white", gaussian(150)),
        ("gravel", "faint white", gaussian(30)),
        ("grass", "faint white", gaussian(12)),
        ("chessboard", "white", gaussian(10)),
        ("spikes", "white", gaussian(50)),
        ("brain", "rounded", rounded(20, 200)),
        ("coins", "g-factor", g_factor(100)),
        ("brain", "Rician", coils(150, 1)),
        ("brain", "8 coils", coils(55, 8)),
        ("brain", "32 coils", coils(55, 32)),
        ("brain", "Rician, zero-filled", coils(100, 1, "zero-filled")),
        ("camera", "apodised", filtered(60, "apodised")),
        ("brain", "half a photon", photons(0.5)),
        ("galaxies", "camera", photons(20, 2, 100)),
        ("cell", "photons", photons(30)),
        ("coins", "confocal", confocal(3)),
        ("camera", "log speckle", speckle(1, log=True)),
        ("coins", "speckle", speckle(4, log=False)),
        ("brain", "back-projected", back_projected(60, "hann")),
        ("cell", "back-projected, enlarged", back_projected(60, "ramp", 2)),
        ("brain", "enlarged 4×", enlarged(60, 4)),
        ("brain", "row noise", striped(40, 40)),
        ("brain", "σ by slice", by_slice(20, 80)),
    ]
    yield from _synthetic(seed, pictures, rows)
    if scans.FOLDER:
        spine, asl = scans.spine_repeats(), scans.stored("asl_repeats", "repeats")
        diffusion = scans.stored("dwi_repeats", "series")[::4]
        pair = scans.phantom_pair()
        inside = ndimage.binary_erosion(pair.mean(axis=0) > pair.max() / 2, iterations=6)
        yield repeated("phantom, inside its moving rim", pair, inside)
        yield repeated("microtubules", scans.stored("tirf_repeats", "repeats"))
        # Frames this far apart share little noise. The back does not move, but one vessel pulsates.
        yield repeated("chest wall", scans.aorta()[0][::4, 175:245, 50:200])
        yield repeated("spine, slice", spine[..., 3])
        yield repeated("spine, volume", spine)
        yield repeated("spin labelling, slice", asl[:, 0, ..., 4])
        yield repeated("spin labelling, volume", asl[:, 7])
        yield repeated("diffusion b = 0, slice", diffusion[..., 6])
        yield repeated("diffusion b = 0, volume", diffusion)
        yield repeated("breast phantom", _same_gain(scans.stored("breast_pair", "repeats")))
        yield repeated(
            "spin-echo EPI, crop", scans.stored("epi_pair", "repeats")[:, 32:96, 32:96, 4]
        )
        yield repeated("calcium, one frame", scans.stored("calcium_movie", "series")[39:42])


def held_out_pictures() -> dict[str, np.ndarray]:
    return {
        "T1 slice": _t1_slice(),
        "head phantom": _scaled(data.shepp_logan_phantom() ** 0.5, 3),
        "retina": _scaled(data.retina()[..., 1], 4, 192),
        "histology": _scaled(1 - data.immunohistochemistry() / 255, 3),
        "astronaut": _scaled(data.astronaut(), 3),
        "bricks": _scaled(data.brick(), 2),
        "cat": _scaled(data.chelsea(), 2),
        "text": _scaled(data.page()),
    }


def test(seed: int = 1) -> Iterator[Case]:
    pictures = held_out_pictures()
    rows = [
        ("T1 slice", "white", gaussian(40)),
        ("astronaut", "white", gaussian(80)),
        ("bricks", "white", gaussian(30)),
        ("cat", "faint white", gaussian(8)),
        ("text", "white", gaussian(40)),
        ("histology", "faint white", gaussian(15)),
        ("retina", "rounded", rounded(15, 100)),
        ("T1 slice", "g-factor", g_factor(70)),
        ("T1 slice", "Rician", coils(120, 1)),
        ("head phantom", "4 coils", coils(70, 4)),
        ("T1 slice", "16 coils", coils(45, 16)),
        ("head phantom", "Rician, apodised", coils(110, 1, "apodised")),
        ("retina", "zero-filled", filtered(50, "zero-filled")),
        ("head phantom", "two photons", photons(2)),
        ("histology", "camera", photons(60, 3, 400)),
        ("astronaut", "confocal", confocal(5)),
        ("retina", "log speckle", speckle(2, log=True)),
        ("head phantom", "speckle", speckle(3, log=False)),
        ("head phantom", "back-projected", back_projected(50, "cosine")),
        ("T1 slice", "back-projected, enlarged", back_projected(50, "hamming", 2)),
        ("retina", "enlarged 3×", enlarged(40, 3)),
        ("astronaut", "row noise", striped(60, 30)),
        ("T1 slice", "σ by slice", by_slice(30, 30, 90)),
    ]
    yield from _synthetic(seed, pictures, rows)
    if not scans.FOLDER:
        return
    brains = scans.brain_pair()
    yield repeated("brain EPI, slice", brains[..., 12])
    yield repeated("brain EPI, volume", brains[:, 24:104, 8:88])
    yield repeated("uniform phantom", _same_gain(scans.stored("ge_pair", "repeats")))
    yield repeated("CT phantom", scans.stored("ct_repeats", "repeats"))
    # Water diffuses alike in every direction, so the volumes of one b-value are repeats.
    bottle, b_values = scans.stored("dwi_bottle", "series"), scans.stored("dwi_bottle", "bvals")
    yield repeated("bottle b = 2000, slice", bottle[b_values == 2000, ..., 9])
    yield repeated("bottle b = 3000, volume", bottle[b_values == 3000])
    yield repeated("bottle b = 1000, slice", bottle[b_values == 1000, ..., 6])
    # Each echo is predicted from its neighbours, since the decay is smooth.
    echoes = scans.stored("echoes_phantom", "series")[22:29]
    weights = np.array([-2, 3, 6, 0, 6, 3, -2]) / 14  # exact for a cubic
    predicted = np.tensordot(weights, echoes, 1)
    carried = np.sum(weights**2) / (1 + np.sum(weights**2)) * mse(predicted, echoes[3])
    yield Case("spin echo", echoes[3], predicted, carried)
