"""The noise of a stack of slices: the fit to its patches, and the tests that this must pass.

The fit is tested against the floor of the whole spectrum, and against small filters. Where either
refutes it, white noise takes its place; or, if that cannot be measured, a level that is safe.
"""

import numpy as np

from svsure_lib._base import background
from svsure_lib._base.arrays import lattice_step, rms

from . import bounds
from .completing import SURE_ENOUGH
from .correlation import Correlation
from .covariance import Covariance
from .floor import FLAT, NO_FLOOR, Floor
from .laws import Photon, Speckle
from .model import Noise
from .patch_fit import LEAST_NOISE, LEAST_UNCERTAINTY, PatchFit, fit_patches

PERIODIC = 0.3  # of the noise's variance. With more in narrow peaks, they distort its spectrum.
LEVEL = 1.5  # the rise of the floor up to which it is white noise, under a pattern or spots
SLOPING = 2.0  # the same under a texture, whose spectrum falls too quickly to add much to it
STEEP = 3.2  # the rise from which the image was filtered, so that its floor is below its noise
SKEWNESS = (0.35, 0.65)  # of the median patch: from noise to spots. A magnitude's air has 0.5.
WIDESPREAD = 0.4  # of the patches' variance. With less, the skewness may be that of edges.
QUIET = 0.25  # the quantile of a σ map that stands for its background
SAFE = 0.5  # of a σ that failed its test. Harm starts at 1.4 times the true one.
REFUTED = 0.55  # the σ that small filters allow ÷ the model's, below which the model is wrong
DOUBTFUL = 0.4  # the uncertainty of photon noise, from which it may be anatomy's
BRIGHT = 0.4  # of the highest σ of photon noise: where a dark field's cells are measured
MISSED = 1.15  # the factor by which their σ must exceed the fit's, to replace it


def _of_bright_pixels(stack: np.ndarray, level: np.ndarray, law: Photon) -> Noise:
    """White photon noise, from the cells of a dark field.

    The quietest patches of such an image show only rounding, and the others lie across the edges
    of cells, where the noise changes too fast for them.
    """
    shape = law.sigma(level, np.ones(()))
    bright = np.where(shape > BRIGHT * np.quantile(shape, 0.995), stack, np.nan)
    (factor,) = bounds.filter_bounds(bright, Covariance.of(shape), bounds.CHEQUER)
    factor = 0 if factor == np.inf else factor  # too few pixels are bright to show any
    return Noise(factor * shape, Correlation.white(3), 2 * LEAST_UNCERTAINTY, law=law)


def _is_texture(fit: PatchFit, variance: float, floor: Floor) -> bool:
    """Whether a noise of this variance stands higher above the floor than a filter would leave it.

    White noise under a Gaussian filter has a variance of at most about floor × rise². The limit is
    higher where edges hold most of the patches' variance, since they may have made the floor. Spots
    are told by their skewness, which a filter takes out of any noise but speckle.
    """
    explained = variance / fit.cells.pixel_variance[0, fit.patches.usable].mean()
    rise = floor.rise
    if explained > WIDESPREAD and not isinstance(fit.map.law, Speckle):
        rise = min(rise, np.interp(np.median(fit.patches.skewness), SKEWNESS, (NO_FLOOR, LEVEL)))
    height = np.log(variance / (FLAT * floor.variance))
    return bool(rise < NO_FLOOR and height * explained**0.5 > 2 * np.log(rise))


def _follows_anatomy(fit: PatchFit, floor: Floor) -> bool:
    """Whether a variance that grows with the brightness may be that of the tissue's detail.

    Beside quiet air, any tissue looks like photon noise. So such a model must be sure, unless the
    noise was filtered: then it never is, but most of the bright patches must look like noise.
    """
    is_filtered = floor.rise > STEEP and fit.noise_only > 0.5
    return isinstance(fit.map.law, Photon) and fit.uncertainty > DOUBTFUL and not is_filtered


def _safe(stack: np.ndarray, guess: float) -> Noise:
    """A level that is well below a ``guess`` at σ, and below the bound of the small filters too."""
    sigma = guess * np.isfinite(stack)
    return Noise.unmeasured(SAFE * min(bounds.allowed(stack, Covariance.of(sigma)), 1) * sigma)


def _tested(stack: np.ndarray, noise: Noise) -> Noise:
    """This noise, unless small filters respond far less than it would make them."""
    is_refuted = bounds.allowed(stack, noise.covariance(np.nan_to_num(stack))) < REFUTED
    return bounds.white_noise(stack) if is_refuted else noise


def noise_of_slices(stack: np.ndarray, live: np.ndarray, magnitude: bool | None) -> Noise:
    """The noise of the ``live`` pixels of a (slice, row, column) stack."""
    seen = np.where(live, stack.real, np.nan)
    if not (fit := fit_patches(stack, live, magnitude)):
        return bounds.white_noise(seen)
    level = background.local_mean(stack.real, live, (0, 1, 1))
    floor = Floor.of(stack.real, live)
    noise = fit.noise(level)

    # A dark field, whose background varies by less than one count.
    if fit.power_law and np.quantile(noise.sigma[live], QUIET) < lattice_step(stack[live]):
        bright = _of_bright_pixels(seen, level, fit.power_law)
        if MISSED * rms(noise.sigma) < rms(bright.sigma):
            return _tested(seen, bright)

    # A periodic pattern or an even texture is in every patch, so the floor tells the noise better.
    variance = np.mean(noise.covariance(stack).sigma[live] ** 2)
    is_clear = noise.uncertainty < SURE_ENOUGH and variance < floor.variance
    is_periodic = not is_clear and bounds.in_peaks(seen) > PERIODIC * variance
    if is_periodic and floor.rise > LEVEL:
        return bounds.white_noise(seen)
    is_texture = is_periodic or _is_texture(fit, variance, floor)
    is_doubted = is_texture or noise.uncertainty > SURE_ENOUGH
    if is_doubted and floor.rise < (SLOPING if is_texture else FLAT):
        return _tested(seen, floor.noise(stack.real, live, level, magnitude))

    # With no floor to turn to, a fit that may hold anatomy gives only a level that is safe.
    if is_texture or (floor.rise > STEEP and fit.spectrum.noise_fraction < LEAST_NOISE):
        return _safe(seen, floor.variance**0.5)
    if not fit.is_measured or _follows_anatomy(fit, floor):
        quiet = np.quantile(noise.sigma[live], QUIET) * fit.spectrum.noise_fraction**0.5
        return _safe(seen, quiet / SAFE if fit.is_measured else quiet)
    return _tested(seen, noise)
