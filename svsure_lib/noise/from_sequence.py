"""Estimate the noise of a series or a cine from what PCA leaves of it.

A cine changes slowly, and its frames may share their noise, so only its highest temporal
frequencies are used. Inside this module the images are (image, slice, row, column), and 0 where
they are not live, unless they are saturated.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft, ndimage

from svsure_lib._base import background
from svsure_lib._base.arrays import rms, skewness
from svsure_lib._base.smoothing import smooth
from svsure_lib._base.tiles import fullest

from . import bounds, pca, temporal
from .correlation import Correlation
from .from_slices import SAFE, noise_of_slices
from .model import Noise
from .residual_fit import SAMPLED_VOXELS, ResidualFit
from .stacks import IN_PLANE, on_stacks

LEVEL_WIDTHS = (0, 0, 0.7, 0.7)  # of the average that gives a value's brightness
FIRST_OVERLAP = 4.0  # voxels that share one noise value, until that has been measured
ALIKE = 1.5  # the most by which the finest detail differs between images with the same noise
GAIN_ROUNDS = 4  # of fitting that detail's gains and its map in turn, by which they have settled
FEWEST_FOR_A_MEDIAN = 5  # images. The median of fewer holds much of the noise of each.
HIDDEN_SIGNAL = 0.15  # the uncertainty of σ² if every component but the last holds signal
SKEWED = 0.5  # of a smoothed residual that holds spots
SKEW_KEPT = 0.5  # of that of independent values, once smoothed: 0.38, and more where σ is uneven
FEWEST = 0.1  # the quantile of the voxels' degrees of freedom that stands for the worst of them
# The most by which σ may exceed what one image shows. The first is for an upper bound, or a
# residual that may hold signal. The second allows for the estimator, which errs low on real scans.
TOLERANCES, FEW_COMPONENTS = (1.15, 1.35), 2.5
VAGUE = 0.7  # the uncertainty from which that estimator cannot refute a clean residual
# The finest detail of the whitened residual, weighted by the map ÷ unweighted. Noise gives about 1.
# Below this, the map is high where the residual is smooth, as that of a moving object is.
LEAST_DETAIL = 0.6
WHITE = 0.1  # the lag-1 of a residual, which movement seldom leaves so low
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
) -> Noise:
    """The noise of ``data``, which are the ``images`` or some of their temporal frequencies.

    The residual and the model are found twice, since each needs the other. Whatever is as new in
    each image as noise is, such as a spot that moves, stays in the residual. So the noise counts as
    measured only if the estimator for one image, which tells such things from noise, agrees.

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
    residual, left = pca.residuals(data, fit.variance() * live, fit.overlap)
    fit = replace(fit, residual=residual, left=left).with_map().with_correlation()
    fewest = np.quantile(fit.dof[fit.dof > 0], FEWEST)
    hidden = HIDDEN_SIGNAL * max(1 - fewest / len(data), 0)
    return fit.noise(hidden if _is_noise(fit, fewest) else np.inf)


def _is_noise(fit: ResidualFit, components: float) -> bool:
    """Whether the estimator for one image finds as much noise in a residual as the ``fit`` does.

    It is tested where the map is highest, since movement raises the map. A residual that has
    several ``components`` and no spots is given the benefit of any doubt.
    """
    index = fit.left.sum(axis=(1, 2, 3)).argmax()
    variance = fit.variance(([index],))[0] * fit.left[index]
    box = fullest(variance, SAMPLED_VOXELS)
    residual = fit.residual[index, *box]
    variance = variance[box]
    seen = variance > 0
    field = residual / np.sqrt(variance + 1e-24)
    detail = ndimage.correlate(field, bounds.CHEQUER[None])[seen] ** 2
    if np.average(detail, weights=variance[seen]) < LEAST_DETAIL * detail.mean():
        return False
    field = field.round(4)  # so that blank areas are exactly 0
    shown = noise_of_slices(field, seen, False, is_residual=True)
    # Smoothing takes the skewness out of photons, and leaves that of spots.
    smoothed, single = (
        abs(skewness(each[seen], 0)) for each in (smooth(residual, IN_PLANE), field)
    )
    is_clean = components > FEW_COMPONENTS and smoothed < SKEWED + SKEW_KEPT * single
    agrees = TOLERANCES[int(is_clean)] * rms(shown.sigma[seen]) > 1
    return bool(agrees or (is_clean and shown.uncertainty > VAGUE))


def _by_fast_changes(
    frames: np.ndarray, live: np.ndarray, lags: np.ndarray, may_move: bool, magnitude: bool | None
) -> Noise:
    """From the highest temporal frequencies: one σ for all the frames, with these lags in time.

    If the frames were interpolated from fewer, the highest frequencies repeat each other, and PCA
    takes their noise for signal. The upper half of those that carry the noise then serves instead.
    In that case, or if the scene ``may_move``, the noise may be a texture that moves slowly. So it
    counts as measured only if the first frame alone shows as much.
    """
    half = len(frames) // 2
    gains = Correlation.separable([lags]).dct_variances([len(frames)]).reshape(-1, 1, 1, 1)
    waves = fft.dct(frames, axis=0, norm="ortho") / np.sqrt(gains)
    last = int(np.sum(gains > FAINTEST_GAIN))
    noise = _by_pca(waves[half : max(last, half + FEWEST_FREQUENCIES)], frames, live, magnitude)
    if last < len(frames):
        lower = _by_pca(waves[last // 2 : last], frames, live, magnitude)
        if rms(lower.sigma) > INTERPOLATED * rms(noise.sigma):
            noise, may_move = lower, True
    sigma = np.sqrt(np.mean(noise.sigma**2, axis=0, keepdims=True))
    if may_move:
        most = TOLERANCES[1] * rms(noise_of_slices(frames[0], live, magnitude).sigma * live)
        if (found := rms(sigma * live)) > most:
            return Noise.unmeasured(sigma * most / found)
    # A spectrum that falls must be extrapolated to the slow changes, which hold the signal.
    uncertainty = max(noise.uncertainty, HIDDEN_SIGNAL * (len(lags) > 1))
    correlation = noise.correlation_or_white.of_axes([1, 2, 3]).stacked(lags)
    return Noise(sigma, correlation, uncertainty, law=noise.law)


def _blinks(frames: np.ndarray, live: np.ndarray) -> bool:
    """Whether frames have spots that their neighbours lack, which fast changes would hide."""
    sudden = smooth(np.diff(frames, 2, axis=0), (0, 0, 1, 1))[:, live]
    return bool(abs(skewness(sudden, (0, 1))) > SKEWED)


def _together(is_cine: bool, images: np.ndarray, live: np.ndarray, magnitude: bool | None) -> Noise:
    """From the fast changes of images that share their noise, and otherwise from the images.

    A cine's fast changes serve in any case, unless its noise differs between frames or spots blink.
    """
    if len(images) >= FEWEST_FOR_A_SPECTRUM:
        gains = _gains(images, live)
        is_steady_cine = is_cine and bool(np.all(gains == 1))
        lags, may_move = temporal.lags_of(images, live, is_steady_cine)
        if len(lags) > 1:  # a noisy first image also makes the spectrum fall
            lags, may_move = temporal.lags_of(images / np.sqrt(gains), live, is_steady_cine)
        if len(lags) > 1 or (is_steady_cine and not _blinks(images, live)):
            return _by_fast_changes(images, live, lags, may_move, magnitude)
    return _by_pca(images, images, live, magnitude)


def _middle(images: np.ndarray) -> np.ndarray:
    return images[len(images) // 2]


def _is_white(noise: Noise) -> bool:
    """Whether it is too white to be movement. Rare photons can fail the tests for one image."""
    return bool(np.abs(noise.lag_one).max() < WHITE)


def _is_refuted(images: np.ndarray, alive: np.ndarray, noise: Noise) -> bool:
    """Whether a correlated noise exceeds the upper bounds of the middle image."""
    if _is_white(noise):
        return False
    covariance = noise.rearranged(_middle).covariance(_middle(images))
    seen = np.where(_middle(alive), _middle(images), np.nan)
    return TOLERANCES[0] * bounds.allowed(seen, covariance, in_blocks=True) < 1


def _of_sequence(
    is_cine: bool, images: np.ndarray, alive: np.ndarray, magnitude: bool | None
) -> Noise:
    """The noise of the images together; or failing that of their slices as one stack.

    Movement can only raise the first, so one that broke only the upper bounds still caps the
    second. If the second is well above the first, both may hold signal, and only a level that is
    safe is known.
    """
    live = np.all(alive, axis=0)
    known = np.isrealobj(images) and magnitude
    real, together, most = images.real, None, np.inf
    if live.sum() <= (anywhere := np.any(alive, axis=0)).sum() / 2:  # the masks differ
        real = background.bridge(real, ~alive & anywhere)
        live = anywhere
    if len(images) > 1:
        together = _together(is_cine, real, live, known)
        if together.is_measured:
            if not _is_refuted(real, alive, together):
                return together
            most = together.sigma
    shape = -1, *live.shape[1:]
    singly = noise_of_slices(images.reshape(shape), alive.reshape(shape), magnitude)
    in_plane = singly.correlation_or_white.of_axes([1, 2]).stacked().stacked()
    sigma = np.minimum(singly.sigma.reshape(alive.shape), most)
    if together and rms(sigma) > TOLERANCES[1] * rms(together.sigma * alive):
        return Noise.unmeasured(together.sigma * (1 if _is_white(together) else SAFE))
    return replace(singly, sigma=sigma, correlation=in_plane)


noise_of_series, noise_of_cine = (
    partial(on_stacks, partial(_of_sequence, is_cine)) for is_cine in (False, True)
)
