"""Fits the noise's spectrum, distribution and map to DCT patches of the size that suits it.

A coefficient's variance is map(place) × distribution(brightness) × spectrum(frequency).
Each factor is easy to fit once the others are known, so they are fitted in turn.
"""

from dataclasses import replace

import numpy as np

from svsure_lib._base.arrays import rms

from .laws import Gaussian, Magnitude, Photon
from .model import SURE_ENOUGH
from .patch_fit import WIDTHS, PatchFit
from .patch_variances import local_variances
from .patches import RADIUS, SIDE, Patches, among_the_quietest, noise_weights
from .selection import best_map, fit_power
from .spectrum import separate
from .variance_map import VarianceMap, fit_map

LARGER_PATCHES = (12, 16, 24, 32)  # for noise that is smooth over several pixels
# In patches that do not overlap. Each further fit can pass the test by chance, so it needs more.
FEWEST_PATCHES, FEWEST_LARGER, FEWEST_IF_CUT_OFF = 6, 30, 15
ROUNDS = 4  # of fitting the spectrum and the map in turn. Three leave 7% more error.
SETTLED = 0.1  # the change in the log of the map, below which two will do for plain noise
QUIET_PATCHES = 30  # enough for a spectrum
QUIET_FRACTIONS = (1 / 8, 1 / 2)  # of all the patches: the least and the most that are used for it
FIRST_GUESS = 1 / 0.6  # times the width of the later guesses at the variance
MOST_EXPLAINED = 0.6  # of the pixels' variance, by larger patches than the noise's band needs
LEAST_IF_UNSURE = 0.85  # the fraction that is noise, in larger patches of unbounded uncertainty
# Anatomy too grows with brightness, so a power law needs this fraction of the energy to be noise;
# or only the second, if the law leaves under the third of the variance of the patches' log energy.
CLEAR, CLEAR_IF_TIGHT, TIGHT = 0.95, 0.55, 0.24


def _fitted(patches: Patches, pixels: np.ndarray, magnitude: bool | None) -> PatchFit:
    """Fit the spectrum and the map in turn, and choose the distribution in every second round.

    ``pixels`` are the live values, and ``magnitude`` is as for :func:`~svsure_lib.denoise`.
    """
    expected = noise = np.exp(np.log(patches.energy).mean(axis=0))
    own = np.mean(patches.energy / expected, axis=1, where=RADIUS > 2)
    # Under photon noise a bright patch has more energy than its neighbours, and yet may be pure.
    law, misfit = fit_power(Photon, patches.level, own, np.ones(len(own)))
    is_tight = misfit < TIGHT * np.log(own).var() and not magnitude and np.isrealobj(pixels)
    fitted = VarianceMap(law if is_tight else Gaussian(), np.ones(1), 0)
    profile = fitted.law.variance(patches.level, 1.0)
    upper = variance = profile * np.exp(
        patches.nearby(np.log(own / profile), 1, FIRST_GUESS * patches.guess_width)
    )
    fraction = float(np.clip(QUIET_PATCHES / patches.count, *QUIET_FRACTIONS))
    for turn in range(ROUNDS):
        scaled = patches.energy / variance[:, None].astype("f4")
        weight = noise_weights(scaled / expected.astype("f4"))
        weight *= among_the_quietest(
            scaled / (np.sqrt(expected) * np.sqrt(noise)).astype("f4"), fraction
        )
        found = separate(scaled, weight + np.float32(1e-20), patches.density**2)
        unit = found.noise.sum() / patches.size**2  # the variance that it gives each pixel
        expected = found.quiet / unit
        noise = found.noise / unit
        spectrum = replace(found, quiet=expected, noise=noise)
        cells = local_variances(patches, spectrum, upper * unit)
        if turn % 2:
            is_clear = spectrum.noise_fraction > (CLEAR_IF_TIGHT if is_tight else CLEAR)
            is_clear &= patches.size < 2 * SIDE  # in larger ones, anatomy looks like smooth noise
            fitted = best_map(
                replace(cells, may_follow_brightness=is_clear), pixels, WIDTHS, magnitude
            )
        else:
            fitted = fit_map(cells, fitted.law, fitted.scale * unit, WIDTHS)
        fit = PatchFit(patches, spectrum, weight, cells, fitted)
        is_plain = turn % 2 and fitted.law == Gaussian() and spectrum.noise_fraction > CLEAR
        if is_plain and rms(np.log(fit.variance / variance)) < SETTLED:
            break
        variance, upper = fit.variance, fit.local
    return fit


def fit_patches(stack: np.ndarray, live: np.ndarray, magnitude: bool | None) -> PatchFit | None:
    """The fit to the ``live`` pixels of a (slice, row, column) stack, if it holds enough patches.

    Smooth noise shows only in large patches, so they are enlarged until the fit is sure, and the
    surest is returned. But in large patches a texture passes for noise. So once they span the
    noise's band, a larger fit counts only if it leaves much of the image as signal. If their
    spectrum is also clearly all noise, the doubt that is left is from anatomy, and none is tried.
    """
    fits: list[PatchFit] = []
    fewest, is_cut_off, is_spanned = FEWEST_PATCHES, False, False
    for size in SIDE, *LARGER_PATCHES:
        if not (patches := Patches.cut(stack, live, size)) or patches.count < fewest:
            break
        fit = _fitted(patches, stack[live], magnitude)
        if is_spanned and fit.explained > MOST_EXPLAINED:
            break
        if not fits:
            is_cut_off = fit.spectrum.is_cut_off
            fewest = FEWEST_IF_CUT_OFF if is_cut_off else FEWEST_LARGER
        # Unless a filter has left nothing above it, it must level off as only noise does.
        is_noise = fit.uncertainty < np.inf or (
            fit.is_measured and fit.spectrum.noise_fraction > LEAST_IF_UNSURE
        )
        if not fits or (is_noise and (fit.spectrum.has_plateau or is_cut_off)):
            fits.append(fit)
        is_spanned |= fit.is_measured and not fit.spectrum.is_cut_off
        if fit.uncertainty < SURE_ENOUGH or (is_spanned and fit.spectrum.noise_fraction > CLEAR):
            break
        if isinstance(fit.map.law, Magnitude):  # larger patches would hold less pure air
            magnitude = True
    return min(reversed(fits), key=lambda fit: fit.uncertainty, default=None)
