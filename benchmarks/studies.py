"""Synthetic studies in which something is measured from a series after it has been denoised."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, stats

from . import series_cases
from .noisy import complex_white, white

SIGNIFICANCE = 0.001
DISTANT = 6  # voxels from the activation


@dataclass(frozen=True, eq=False)
class Activation:
    """A block-design fMRI run: 10 volumes on and 10 off, with a 4³ blob that responds."""

    truth: np.ndarray
    noisy: np.ndarray
    blob: np.ndarray
    is_on: np.ndarray

    @classmethod
    def draw(cls, seed, effect=0.02, snr=50, volumes=120, shape=(36, 36, 12)):
        anatomy = series_cases.fibres(*series_cases.scheme((0, 1)), shape, seed)[0]
        first = np.array(shape) // 2 + np.random.default_rng(seed).integers(-5, 1, 3)
        blob = np.zeros(shape, bool)
        blob[*map(slice, first, first + 4)] = True
        is_on = np.arange(volumes) // 10 % 2 == 1
        level = np.median(anatomy[anatomy > 0])
        truth = anatomy + effect * level * np.multiply.outer(is_on, blob)
        return cls(truth, truth + level / snr * white(truth.shape, [seed, 9]), blob, is_on)

    def effect_kept(self, series):
        found, true = (
            each[self.is_on][:, self.blob].mean() - each[~self.is_on][:, self.blob].mean()
            for each in (series, self.truth)
        )
        return found / true

    def false_positives(self, series):
        """The fraction of distant tissue in which a t-test finds a response."""
        tissue = self.truth[0] > self.truth[0].max() / 4
        distant = series[:, tissue & (ndimage.distance_transform_edt(~self.blob) > DISTANT)]
        return np.mean(stats.ttest_ind(distant[self.is_on], distant[~self.is_on])[1] < SIGNIFICANCE)


@dataclass(frozen=True, eq=False)
class Calcium:
    """A movie of 14 cells, each of which doubles its brightness now and then."""

    truth: np.ndarray
    noisy: np.ndarray
    cells: np.ndarray
    peaks: np.ndarray  # (cell, event) frames

    @classmethod
    def draw(cls, seed, photons=20, frames=150, side=64):
        rng, places = np.random.default_rng(seed), np.indices((side, side)).T
        centres = (np.indices((4, 4)).reshape(2, -1).T + 0.5) * side / 4
        centres = rng.permutation(centres + rng.uniform(-4, 4, centres.shape))[:14]
        cells = np.array([np.linalg.norm(places - at, axis=-1) < 3.5 for at in centres])
        peaks = np.array([rng.choice(np.arange(5, frames - 12, 24), 3, False) for _ in cells])
        peaks += rng.integers(12, size=peaks.shape)
        since = np.arange(frames) - peaks[..., None]
        traces = np.sum((since >= 0) * np.exp(-since.clip(0) / 4), axis=1)
        truth = photons * (0.3 + np.tensordot(0.7 + traces.T, cells, 1))
        return cls(truth, rng.poisson(truth).astype(float), cells, peaks)

    def peak_kept(self, series):
        """The mean height of the transients above each cell's median, ÷ the true height."""

        def height(movie):
            traces = np.array([movie[:, cell].mean(axis=1) for cell in self.cells])
            return np.mean(np.take_along_axis(traces, self.peaks, 1).T - np.median(traces, axis=1))

        return height(series) / height(self.truth)


@dataclass(frozen=True, eq=False)
class Perfusion:
    """Fifteen pairs of control and label images. In a disc, the label takes a fifth as much off."""

    truth: np.ndarray
    noisy: np.ndarray
    tissue: np.ndarray
    lesion: np.ndarray

    @classmethod
    def draw(cls, seed, radius=7, label=0.008, snr=60):
        anatomy = series_cases.fibres(*series_cases.scheme((0, 1)), (64, 64, 3), seed)[0, ..., 1]
        centre = np.random.default_rng(seed).uniform(22, 42, (2, 1, 1))
        lesion = np.hypot(*np.indices(anatomy.shape) - centre) < radius
        level = np.median(anatomy[anatomy > 0])
        truth = anatomy * (1 - label * np.multiply.outer(np.arange(30) % 2, 1 - 0.8 * lesion))
        noisy = truth + level / snr * white(truth.shape, [seed, 9])
        return cls(truth, noisy, anatomy > level / 2, lesion)

    def deficit_kept(self, series):
        """How far control − label is lower in the lesion than around it, ÷ the truth."""

        def deficit(images):
            perfusion = np.mean(images[::2] - images[1::2], axis=0) / self.truth[0].clip(1)
            return perfusion[self.tissue & ~self.lesion].mean() - perfusion[self.lesion].mean()

        return deficit(series) / deficit(self.truth)


def complex_diffusion(seed, radians, snr=10, shape=(40, 40, 8)):
    """Complex volumes that each have a smooth random phase, and their true magnitudes."""
    truth = series_cases.fibres(*series_cases.ONE_SHELL, shape, seed)
    phase = ndimage.gaussian_filter(white(truth.shape, [seed, 1]), (0, 8, 8, 2), mode="wrap")
    sigma = np.median(truth[0][truth[0] > 0]) / snr
    noise = sigma * complex_white(truth.shape, [seed, 2])
    return truth * np.exp(1j * radians * phase / phase.std()) + noise, truth
