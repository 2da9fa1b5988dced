"""Estimate the noise of a series or a cine from what PCA leaves of it.

A cine changes slowly, and the images of either may share their noise, so PCA is often applied to
the highest temporal frequencies alone. Inside this module the images are (image, slice, row,
column), and 0 where they are not live, unless they are saturated.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft

from svsure_lib._base import background
from svsure_lib._base.arrays import rms

from . import pca, temporal
from .correlation import Correlation
from .from_slices import noise_of_slices
from .model import Noise
from .movement import tested
from .residual_fit import ResidualFit
from .stacks import on_stacks

LEVEL_WIDTHS = (0, 0, 0.7, 0.7)  # of the average that gives a value's brightness
FIRST_OVERLAP = 4.0  # voxels that share one noise value, until that has been measured
ALIKE = 1.5  # the most by which the finest detail differs between images with the same noise
GAIN_ROUNDS = 4  # of fitting that detail's gains and its map in turn, by which they have settled
# Of finding the residual and the map in turn; and the change in the log of the map that ends them.
MOST_ROUNDS, SETTLED = 3, 0.3
FEWEST_FOR_A_MEDIAN = 5  # images. The median of fewer holds much of the noise of each.
HIDDEN_SIGNAL = 0.15  # the uncertainty of σ² if every component but the last holds signal
FAINTEST_GAIN = 0.5  # of a temporal frequency. Weaker ones hold as much rounding as noise.
FEWEST_FREQUENCIES = 7  # for PCA to part noise from movement
INTERPOLATED = 1.5  # σ at lower frequencies ÷ that at the highest. A beating heart gives 1.3.
FEWEST_FOR_A_SPECTRUM = 5  # images, whose changes have four frequencies


def _gains(images: np.ndarray, live: np.ndarray) -> np.ndarray:
    """A first guess at each image's relative variance, which is 1 for all that are alike.

    The variance of the finest detail is taken to be a gain for its image × a map, and the two are
    fitted in turn by maximum likelihood. Every pixel then counts alike, be it an edge or air, and
    the fit holds for counts that are mostly zero. Detail that most images share is removed first.
    """
    detail = temporal.finest_detail(images, live)
    if len(detail) >= FEWEST_FOR_A_MEDIAN:
        shared = np.median(detail, axis=0)
        detail = detail - np.outer(detail @ shared / (shared @ shared + 1e-30), shared)
    energy = detail**2 + 1e-30
    gains = energy.mean(axis=1, keepdims=True)
    for _ in range(GAIN_ROUNDS):
        gains = np.mean(energy / np.mean(energy / gains, axis=0), axis=1, keepdims=True)
    gains = gains.reshape(-1, 1, 1, 1) / np.quantile(gains, 0.5, method="lower")
    return np.where(abs(np.log(gains)) > np.log(ALIKE), gains, 1).astype("f4")


def _by_pca(
    data: np.ndarray, images: np.ndarray, live: np.ndarray, magnitude: bool | None
) -> tuple[ResidualFit, Noise]:
    """The fit to ``data``, which are the ``images`` or some of their temporal frequencies.

    The residual and the model are found in turn, since each needs the other. Until the map is
    known, a noisy region raises the Marchenko–Pastur edge above the signal of a quiet one.

    Parameters
    ----------
    data, images
        What PCA is applied to, and what gives each value's brightness.
    live
        The (slice, row, column) voxels that hold noise in every image.
    magnitude
        As for :func:`~svsure_lib.denoise`.
    """
    gains = _gains(data, live)
    residual, left = pca.residuals(data, gains * live, FIRST_OVERLAP)
    scene = (
        np.subtract(images, residual, dtype="f4")
        if data is images
        else images.mean(axis=0, dtype="f4", keepdims=True)
    )
    has_values = live | images.all(axis=0)  # also where some are saturated
    level = background.local_mean(scene, has_values[None], LEVEL_WIDTHS)
    del scene
    fit = ResidualFit.of(images[: len(data)], level, residual, left, gains, magnitude)
    for _ in range(MOST_ROUNDS):
        before = fit.scale
        residual, left = pca.residuals(data, fit.variance() * live, fit.overlap)
        fit = replace(fit, residual=residual, left=left).with_map().with_correlation()
        if rms(np.log(fit.scale / before)[live]) < SETTLED:
            break
    return fit, fit.noise(HIDDEN_SIGNAL * max(1 - fit.fewest_dof / len(data), 0))


def _by_fast_changes(
    frames: np.ndarray, live: np.ndarray, lags: np.ndarray, may_move: bool, magnitude: bool | None
) -> Noise:
    """From the highest temporal frequencies: one σ for all the frames, with these lags in time.

    If the frames were interpolated from fewer, the highest frequencies repeat each other, and PCA
    takes their noise for signal. The upper half of those that carry the noise then serves instead.
    In that case, or if the scene ``may_move``, the noise may be a texture that moves slowly.
    """
    half = len(frames) // 2
    gains = Correlation.separable([lags]).dct_variances([len(frames)]).reshape(-1, 1, 1, 1)
    waves = fft.dct(frames, axis=0, norm="ortho") / np.sqrt(gains)
    last = int(np.sum(gains > FAINTEST_GAIN))
    fit, noise = _by_pca(
        waves[half : max(last, half + FEWEST_FREQUENCIES)], frames, live, magnitude
    )
    if last < len(frames):
        of_lower, lower = _by_pca(waves[last // 2 : last], frames, live, magnitude)
        if rms(lower.sigma) > INTERPOLATED * rms(noise.sigma):
            fit, noise, may_move = of_lower, lower, True
    sigma = np.sqrt(np.mean(noise.sigma**2, axis=0, keepdims=True))
    # A spectrum that falls must be extrapolated to the slow changes, which hold the signal.
    uncertainty = max(noise.uncertainty, HIDDEN_SIGNAL * (len(lags) > 1))
    noise = Noise(sigma, fit.correlation.stacked(lags), uncertainty, law=noise.law)
    return tested(fit, noise, frames, magnitude, may_move)


def _together(is_cine: bool, images: np.ndarray, live: np.ndarray, magnitude: bool | None) -> Noise:
    """From the fast changes of images that share their noise, and otherwise from the images.

    A cine's fast changes serve in any case, unless its noise differs between frames.
    If shared noise is refuted in a scene that may move, it was that movement, so the images serve.
    """
    if len(images) >= FEWEST_FOR_A_SPECTRUM:
        gains = _gains(images, live)
        is_steady_cine = is_cine and bool(np.all(gains == 1))
        lags, may_move = temporal.lags_of(images, live, is_steady_cine)
        if len(lags) > 1:  # a noisy first image also makes the spectrum fall
            lags, _ = temporal.lags_of(images / np.sqrt(gains), live, is_steady_cine)
        if len(lags) > 1 or is_steady_cine:
            noise = _by_fast_changes(images, live, lags, may_move, magnitude)
            if noise.is_measured or not may_move:
                return noise
    return tested(*_by_pca(images, images, live, magnitude), images, magnitude)


def _of_sequence(
    is_cine: bool, images: np.ndarray, alive: np.ndarray, magnitude: bool | None
) -> Noise:
    """The noise of the images together; or failing that of their slices as one stack.

    Movement can only raise the first, so even if it was refuted it caps the second.
    """
    live = np.all(alive, axis=0)
    known = np.isrealobj(images) and magnitude
    real, most = images.real, np.inf
    if live.sum() <= (anywhere := np.any(alive, axis=0)).sum() / 2:  # the masks differ
        real = background.bridge(real, ~alive & anywhere)
        live = anywhere
    if len(images) > 1:
        together = _together(is_cine, real, live, known)
        if together.is_measured:
            return together
        most = together.sigma
    shape = -1, *live.shape[1:]
    singly = noise_of_slices(images.reshape(shape), alive.reshape(shape), magnitude)
    in_plane = singly.correlation_or_white.of_axes([1, 2]).stacked().stacked()
    sigma = np.minimum(singly.sigma.reshape(alive.shape), most)
    return replace(singly, sigma=sigma, correlation=in_plane)


noise_of_series, noise_of_cine = (
    partial(on_stacks, partial(_of_sequence, is_cine)) for is_cine in (False, True)
)
