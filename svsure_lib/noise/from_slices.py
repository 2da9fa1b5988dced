"""The noise of a stack of slices: the fit to its patches, and the tests that this must pass.

The fit is tested against the floor of the whole spectrum, and against small filters. Where either
refutes it, white noise takes its place; or, if that cannot be measured, a level that is safe,
which is 0 if all that was found may be anatomy.
Photon noise is taken from its transfer curve instead, wherever that passes tests of its own.

Stacks are (slice, row, column). ``seen`` is a stack with NaN at the pixels that are not ``live``.
"""

from dataclasses import replace

import numpy as np

from svsure_lib._base.background import local_mean

from . import bounds
from .covariance import Covariance
from .floor import FLAT, Floor
from .from_patches import fit_patches
from .model import SURE_ENOUGH, Noise
from .periodogram import in_peaks
from .stacks import IN_PLANE
from .texture import LEVEL, SLOPING, fills_every_patch, stands_above_floor
from .tissue import may_be_tissue
from .transfer import photon_noise

PERIODIC = 0.3  # of the noise's variance. With more in narrow peaks, they distort its spectrum.
EXPONENTIAL = 2.0  # the skewness of that distribution. Only points or sparse counts exceed it.
EVEN = 1.15  # times σ: the RMS of the finest detail, up to which it holds no edges
FEWEST_IF_WHITE = 500  # with fewer, an anatomy often passes for white noise by chance
QUIETEST = 0.125  # the quantile of a doubtful σ that lies in the air, even around a large subject
SAFE = 0.5  # of a σ that failed its test. Harm starts at 1.4 times the true one.
REFUTED = 0.55  # the σ that small filters allow ÷ the model's, below which the model is wrong
# A slice with fewer pixels shows its anatomy at the scale of the noise, and has too few patches to
# test for it. Its fit counts up to an uncertainty that depends on the number of slices.
SMALL_SLICE, SLICES, SURE_IF_SMALL = 2100, (1, 8), (0.25, 0.5)
ONLY_ANATOMY = 0.1  # the fraction of the quietest energy that is noise, below which none was seen
RANGE, SUBJECT = (0.02, 0.95), 0.25  # it starts this far from the first quantile to the second
CLEAR_OUTLINE = 8  # in σ: the least range of brightness. A texture has less, and no background.
OUTLINE_WIDTH, BACKGROUND_WIDTH = 2, 4  # pixels: of the averages that find it, and the σ around it


def _is_small(live: np.ndarray) -> bool:
    return live.sum(axis=(1, 2)).max() < SMALL_SLICE


def _safe(noise: Noise, live: np.ndarray) -> Noise:
    """A uniform level that is well below even the quietest part of a doubtful σ."""
    return Noise.unmeasured(SAFE * np.quantile(noise.sigma[live], QUIETEST) * live)


def _tested(seen: np.ndarray, noise: Noise) -> Noise:
    """This noise, unless small filters respond far less than it would make them."""
    is_refuted = bounds.allowed(seen, noise.covariance(np.nan_to_num(seen))) < REFUTED
    return bounds.white_noise(seen) if is_refuted else noise


def _without_patches(seen: np.ndarray) -> Noise:
    """White noise at the bound, if the image holds little else, or behaves as such.

    A small or thin anatomy varies from one pixel to the next as noise does, and raises the bound.
    But it varies more at a distance of two pixels, or more in some places than in others. In a
    small image, the noise must therefore account for all the finest detail.
    """
    white = bounds.white_noise(seen)
    if not white.is_measured or np.nanstd(seen) < bounds.AGREEMENT * white.sigma.max():
        return white
    (excess,) = bounds.filter_bounds(seen, Covariance.of(white.sigma), bounds.TWO_APART)
    finest = np.diff(np.diff(seen, axis=1), axis=2) / 2
    is_even = np.nansum(finest**2) < np.isfinite(finest).sum() * (EVEN * white.sigma.max()) ** 2
    live = np.isfinite(seen)
    is_white = excess < bounds.AGREEMENT and (is_even or not _is_small(live))
    if is_white and live.sum() >= FEWEST_IF_WHITE:
        return white
    return Noise.unmeasured(0.0 * live)


def _of_pixels(
    stack: np.ndarray, live: np.ndarray, magnitude: bool | None, is_residual: bool
) -> Noise | None:
    """The noise that the patches of these pixels show, or what takes its place.

    It is ``None`` if no patch fits in, or if those of a small slice hold only anatomy. Its sharp
    edges can then make a flat floor or a transfer curve by chance, so neither is to be tried.
    """
    fit = fit_patches(stack, live, magnitude)
    if not fit or (_is_small(live) and fit.spectrum.noise_fraction < ONLY_ANATOMY):
        return None
    seen = np.where(live, stack.real, np.nan)
    level = local_mean(stack.real, live, IN_PLANE)
    noise = fit.noise(level)
    floor = Floor.of(stack.real, live)

    # A periodic pattern, dense points or an even texture is in every patch. The floor then tells
    # the noise better, unless the first two have raised it as well.
    variance = np.mean(noise.covariance(stack).sigma[live] ** 2)
    is_sure = noise.uncertainty < SURE_ENOUGH
    is_clear = is_sure and variance < floor.variance  # a pattern in every patch would raise it
    is_periodic = not is_clear and in_peaks(seen) > PERIODIC * variance
    has_points = floor.rise < np.inf and np.median(fit.patches.skewness) > EXPONENTIAL
    if floor.rise > LEVEL and (is_periodic or has_points):
        return bounds.white_noise(seen)
    # Noise that is smeared along the scan line alone has a floor too. Optics blur along both axes.
    is_smeared = np.count_nonzero(noise.lag_one[1:]) == 1
    is_texture = is_periodic or (not is_smeared and stands_above_floor(fit, floor, variance))
    if (is_texture and floor.rise < SLOPING) or (floor.rise < FLAT and not is_sure):
        return _tested(seen, floor.noise(stack.real, live, level, magnitude))

    # With no floor to turn to, a fit that may hold anatomy gives only a level that is safe.
    if _is_small(live) and noise.uncertainty > np.interp(len(stack), SLICES, SURE_IF_SMALL):
        return _without_patches(seen)
    if is_texture or (not is_residual and fills_every_patch(fit, floor)):
        return Noise.unmeasured(0.0 * live)
    if not fit.is_measured:
        return _safe(noise, live)
    return _tested(seen, noise)


def _of_subject(
    stack: np.ndarray, live: np.ndarray, magnitude: bool | None, is_residual: bool
) -> Noise | None:
    """A sure fit to the subject alone, if there is one and it stands well above its noise.

    A dark background has the quietest patches, but its noise may be unlike the subject's: in CT
    it is streaked, and some reconstructions leave none. It gets the subject's σ, scaled down by
    the ratio of their finest detail.
    """
    level = local_mean(stack.real, live, OUTLINE_WIDTH * IN_PLANE)
    dark, bright = np.quantile(level[live], RANGE)
    subject = live & (level > dark + SUBJECT * (bright - dark))
    inner = subject.sum() >= SMALL_SLICE and _of_pixels(stack, subject, magnitude, is_residual)
    if not inner or inner.uncertainty > SURE_ENOUGH:
        return None
    if CLEAR_OUTLINE * (typical := np.median(inner.sigma[subject])) > bright - dark:
        return None
    logs = np.log(np.abs(stack - local_mean(stack, live, IN_PLANE)) + 1e-15)
    around = local_mean(logs - logs[subject].mean(), live & ~subject, BACKGROUND_WIDTH * IN_PLANE)
    outer = typical * np.exp(np.minimum(around, 0))
    return replace(inner, sigma=np.where(subject, inner.sigma, outer))


def noise_of_slices(
    stack: np.ndarray, live: np.ndarray, magnitude: bool | None, *, is_residual: bool = False
) -> Noise:
    """The noise of the ``live`` pixels of a stack.

    If the patches of the whole image give no measurement, a sure fit to those of the subject is
    taken. Otherwise the photon transfer curve comes first, then the patches, and then a level that
    is safe to remove. Without a patch that shows noise, a small image has only the upper bounds.

    Parameters
    ----------
    stack, live
        The values, and which of them hold noise.
    magnitude
        As for :func:`~svsure_lib.denoise`.
    is_residual
        Whether the signal was removed, so that the want of any edge is no cause for doubt.
    """
    seen = np.where(live, stack.real, np.nan)
    if not (noise := _of_pixels(stack, live, magnitude, is_residual)):
        return _without_patches(seen)
    is_mri = magnitude or noise.rician or np.iscomplexobj(stack)
    photons = not is_mri and photon_noise(seen, noise)
    if may_be_tissue(noise, stack, live):
        noise = _safe(noise, live)
    if not noise.is_measured and (inner := _of_subject(stack, live, magnitude, is_residual)):
        return inner
    return photons or noise
