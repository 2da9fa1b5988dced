"""Fits the noise's spectrum, distribution and map to DCT patches, and tests the fit.

A coefficient's variance is map(place) × distribution(brightness) × spectrum(frequency).
Each factor is easy to fit once the others are known, so they are fitted in turn.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svsure_lib._base.arrays import rms

from .air import FLOOR_WIDTH
from .correlation import FAINTEST_CORRELATION, Correlation
from .laws import Gaussian, Magnitude, Photon
from .laws.magnitude import correlation_in_tissue
from .model import LEAST_UNCERTAINTY, SURE_ENOUGH, Noise
from .patches import RADIUS, SIDE, Patches, among_the_quietest, around, noise_weights
from .selection import best_map, fit_power
from .spectrum import (
    LOWER,
    LOWEST,
    POWER_REACH,
    Spectrum,
    anisotropy_terms,
    correlation_of,
    separate,
)
from .variance_map import LocalVariances, VarianceMap, at_pixels, fit_map

LARGER_PATCHES = (12, 16, 24, 32)  # for noise that is smooth over several pixels
# In patches that do not overlap. Each further fit can pass the test by chance, so it needs more.
FEWEST_PATCHES, FEWEST_LARGER, FEWEST_IF_CUT_OFF = 6, 30, 15
ROUNDS = 4  # of fitting the spectrum and the map in turn. Three leave 7% more error.
SETTLED = 0.1  # the change in the log of the map, below which two will do for plain noise
WIDTHS = (28.0, 14.4, 7.2)  # of the map's details, in pixels
QUIET_PATCHES = 30  # enough for a spectrum
QUIET_FRACTIONS = (1 / 8, 1 / 2)  # of all the patches: the least and the most that are used for it
# In patches, the widths of averages: the variance itself, and the two tests for anatomy.
LOCAL_WIDTH, EXCESS_WIDTH, ANISOTROPY_WIDTH = 0.5, 1.7, 1.5
FIRST_GUESS = 1 / 0.6  # times the width of the later guesses at the variance
OVERLAP_GAIN = 1.5  # overlapping patches differ in part, so are worth this many times their area
LONGEST_LAG = 4  # slices
DOF_PER_WEIGHT = 1.4  # since few coefficients have their full weight
# Between these, the patches around go from looking like noise alone to looking like anatomy.
EXCESS_AT_LOW_FREQUENCIES, ANISOTROPY = (1.18, 1.55), (0.2, 0.4)
SHADED = 2.5  # the lowest frequencies' energy ÷ the noise's, beyond which a patch is not flat
# The fit passes its test if this fraction of the quietest energy is noise, and of the patches too.
LEAST_NOISE, LEAST_AREA = 0.5, 0.08
MOST_EXPLAINED = 0.6  # of their variance, by larger patches than the noise's band needs
LEAST_IF_UNSURE = 0.85  # the first of those, for larger patches whose uncertainty has no bound
# Anatomy too grows with brightness, so a power law needs this fraction of the energy to be noise;
# or only the second, if the law leaves under the third of the variance of the patches' log energy.
CLEAR, CLEAR_IF_TIGHT, TIGHT = 0.95, 0.55, 0.24
NEARLY_WHITE = 0.25  # the correlation up to which a slope in the spectrum is anatomy's
TAIL = 2.0  # on the validation set, σ² was too high by this × the fraction that was extrapolated
MOST_UNEXPLAINED = 0.42  # beyond this, the noise may be twice what was found


def local_variances(patches: Patches, spectrum: Spectrum, upper: np.ndarray) -> LocalVariances:
    """Each patch's variance as a multiple of the spectrum, and whether it looks like noise alone.

    Anatomy shows as more variance at low frequencies than at high ones, or as local anisotropy.

    Parameters
    ----------
    patches, spectrum
        The coefficients, and the spectrum that has been fitted to them so far.
    upper
        A generous guess at each patch's variance, by which coefficients with anatomy are told.
    """
    energy = patches.energy / spectrum.quiet.astype("f4")
    ratio = energy / upper[:, None].astype("f4")
    weight = noise_weights(ratio)
    band, size = spectrum.band, patches.size
    low_band = around(POWER_REACH, LOWER) @ band * (RADIUS > 1)
    total = weight @ band
    variance, at_low = ((weight * energy) @ each / (weight @ each) for each in (band, low_band))
    local = patches.nearby(variance, total, LOCAL_WIDTH * size)
    excess = np.divide(
        *(patches.nearby(each / local, total, EXCESS_WIDTH * size) for each in (at_low, variance))
    )
    covariance, spread = (term @ band for term in anisotropy_terms(ratio, np.sqrt(weight)))
    anisotropy = patches.nearby(covariance / spread, spread, ANISOTROPY_WIDTH * size)
    noise_only = np.interp(excess, EXCESS_AT_LOW_FREQUENCIES, [1, 0])
    noise_only *= np.interp(anisotropy, ANISOTROPY, [1, 0])
    lowest = (RADIUS > 0) & (RADIUS < LOWEST)
    shading = np.mean(patches.energy[:, lowest] / spectrum.noise[lowest], axis=1)
    about_mean = patches.all_energy.reshape(len(energy), -1)[:, 1:].sum(axis=1)
    return LocalVariances(
        level=patches.on_grid(patches.level),
        pixel_variance=patches.on_grid((about_mean + spectrum.noise[0] * local) / size**2),
        skewness=patches.on_grid(patches.skewness),
        variance=patches.on_grid(variance),
        dof=patches.on_grid(DOF_PER_WEIGHT * total),
        noise_only=patches.on_grid(noise_only),
        is_flat=patches.on_grid(shading < SHADED * local) > 0,
        stride=patches.stride,
        redundancy=max(patches.density**2 / OVERLAP_GAIN, 1),
    )


@dataclass(frozen=True, eq=False)
class PatchFit:
    """What patches of one size say of the noise.

    Attributes
    ----------
    spectrum
        In units of each patch's variance.
    weight
        How far each coefficient counted in that spectrum, as one of the quiet ones.
    cells, map
        Each patch's own variance, and the distribution and smooth map that explain them all.
    """

    patches: Patches
    spectrum: Spectrum
    weight: np.ndarray
    cells: LocalVariances
    map: VarianceMap

    def at_patches(self, grid: np.ndarray) -> np.ndarray:
        """The values that a grid of ``cells`` has at the patches."""
        return grid[0, self.patches.usable]

    @cached_property
    def variance(self) -> np.ndarray:
        """The model's variance in each patch."""
        return self.at_patches(self.map.law.variance(self.cells.level, self.map.scale))

    @cached_property
    def misfit(self) -> np.ndarray:
        """Each patch's own variance ÷ the model's."""
        return self.at_patches(self.cells.variance) / self.variance

    @cached_property
    def local(self) -> np.ndarray:
        """The typical variance nearby, which does not depend on how smooth the map is."""
        scale = self.at_patches(self.map.scale)
        logs = self.patches.nearby(np.log(self.misfit * scale), 1, self.patches.guess_width)
        return self.variance / scale * np.exp(logs)

    @property
    def is_measured(self) -> bool:
        """Whether enough patches look like noise of this variance, and enough energy is noise."""
        fits = (self.at_patches(self.cells.noise_only) > 0.5) & (self.misfit < 2)
        is_seen = fits.mean() > max(LEAST_AREA, 3 / self.patches.count)
        return bool(is_seen and self.spectrum.noise_fraction > LEAST_NOISE)

    @cached_property
    def explained(self) -> float:
        """The fraction of the variance of the patches' pixels that the fit puts down to noise."""
        of_pixels = self.at_patches(self.cells.pixel_variance).mean()
        return float(self.variance.mean() * self.dct_variances().mean() / of_pixels)

    @property
    def sampling_error(self) -> float:
        """The relative standard error of a variance that these patches give."""
        return 0.5 / self.patches.count**0.5

    @cached_property
    def uncertainty(self) -> float:
        """That of σ². It grows with the variance that was put down to anatomy, and may be noise."""
        excess = self.patches.nearby(
            self.misfit, self.at_patches(self.cells.dof), self.patches.size
        )
        seen = self.spectrum.noise_fraction / np.average(excess.clip(1, 2), 0, self.variance)
        if 1 - seen > MOST_UNEXPLAINED or not self.is_measured:
            return np.inf
        return math.hypot(
            LEAST_UNCERTAINTY, 1 / seen - 1, self.spectrum.extrapolated, self.sampling_error
        )

    def dct_variances(self) -> np.ndarray:
        """The noise at every frequency of a patch, also those above the ones that were tested."""
        scaled = self.patches.all_energy / self.variance[:, None, None]
        table = np.average(scaled, 0, self.weight.mean(axis=1) ** 2 + 1e-30)
        edge = np.ix_(*[np.minimum(np.arange(self.patches.size), SIDE - 1)] * 2)
        inner = self.spectrum.noise.reshape(SIDE, SIDE)
        table = np.minimum(table * self.spectrum.fractions.reshape(SIDE, SIDE)[edge], inner[edge])
        table[:SIDE, :SIDE] = inner
        return table

    def magnitude_map(self, law: Magnitude, tissue: Correlation, unit: float) -> np.ndarray:
        """The map of a magnitude, whose tissue has a correlation other than the air's.

        In air, the height of the floor tells σ far more precisely than its spread does. ``unit``
        is the variance that the spectrum gives each pixel.
        """
        expected = tissue.dct_variances([self.patches.size] * 2)[:SIDE, :SIDE].ravel()
        spectrum = replace(self.spectrum, quiet=expected, noise=expected)
        cells = self.cells
        again = local_variances(self.patches, spectrum, self.local * unit)
        in_air = (cells.level / law.floor * law.spread(np.zeros(()), 1.0)) ** 2
        scale = self.map.scale * unit
        from_floor, seen = (
            cells.pool(each * cells.is_flat, self.patches.guess_width)
            for each in (in_air, cells.pixel_variance)
        )
        is_air = cells.is_flat & (from_floor < FLOOR_WIDTH**2 * seen)
        is_tissue = law.tissue_weight(cells.level, np.sqrt(scale)) > 0.5
        kinds = [is_air, is_tissue]
        cells = replace(
            cells,
            variance=np.select(kinds, [in_air, again.variance], unit * cells.variance),
            dof=np.where(is_tissue, again.dof, cells.dof),
            noise_only=np.select(kinds, [1, again.noise_only], cells.noise_only),
        )
        return fit_map(cells, law, scale, WIDTHS).scale

    def lags_across_slices(self) -> list[float]:
        """The correlation of the quiet coefficients with the same ones in the next slices."""
        patches, lags = self.patches, [1.0]
        values, weight = np.zeros((2, *patches.usable.shape, SIDE**2), "f4")
        weight[patches.usable] = self.weight * np.sqrt(self.spectrum.band)
        values[patches.usable] = patches.coefficients[0, :, :SIDE, :SIDE].reshape(-1, SIDE**2)
        values[patches.usable] /= np.sqrt(self.variance[:, None] * self.spectrum.quiet)
        for lag in range(1, len(values) - 1)[:LONGEST_LAG]:
            both = weight[lag:] * weight[:-lag]
            here = values[lag:]
            there = values[:-lag]
            found = 2 * np.sum(both * here * there) / (np.sum(both * (here**2 + there**2)) + 1e-30)
            stderr = np.sqrt(self.cells.redundancy / (both.sum() + 1e-30))
            if found < max(FAINTEST_CORRELATION, 3 * stderr):
                break
            lags.append(max(found - 1 + self.spectrum.noise_fraction, 0))  # less anatomy's part
        return lags

    def noise(self, level: np.ndarray) -> Noise:
        """The noise of every pixel, whose local brightness is ``level``."""
        patches, spectrum, law = self.patches, self.spectrum, self.map.law
        variances = self.dct_variances()
        lags = np.trim_zeros(self.lags_across_slices())
        correlation = correlation_of(variances)
        scale = self.map.scale * variances.mean()
        if isinstance(law, Magnitude):  # its quietest patches are air
            correlation = correlation_in_tissue(correlation)
            lags = np.sqrt(lags).tolist()
            scale = self.magnitude_map(law, correlation, variances.mean())
        elif all(line[1:2].sum() < NEARLY_WHITE for line in correlation):
            # Anatomy at low frequencies has a tail at high ones, which is too faint to be oriented.
            scale /= 1 + TAIL * max(spectrum.extrapolated - 2 * (1 - spectrum.noise_fraction), 0)
        sigma = law.sigma(level, at_pixels(scale, self.cells, patches.size, level.shape))
        return Noise(sigma, correlation.stacked(lags), self.uncertainty, law=law)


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
    noise's band, a larger fit counts only if it leaves much of the image as signal.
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
        if fit.uncertainty < SURE_ENOUGH:
            break
        is_spanned |= fit.is_measured and not fit.spectrum.is_cut_off
        if isinstance(fit.map.law, Magnitude):  # larger patches would hold less pure air
            magnitude = True
    return min(reversed(fits), key=lambda fit: fit.uncertainty, default=None)
