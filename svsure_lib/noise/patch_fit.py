"""A fit to DCT patches: its test, its uncertainty, and the noise that it gives each pixel."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .air import FLOOR_WIDTH
from .correlation import FAINTEST_CORRELATION, Correlation
from .laws import Magnitude
from .laws.magnitude import correlation_in_tissue
from .model import LEAST_UNCERTAINTY, Noise
from .patch_variances import local_variances
from .patches import SIDE, Patches
from .spectrum import Spectrum, correlation_of
from .variance_map import LocalVariances, VarianceMap, at_pixels, fit_map

WIDTHS = (28.0, 14.4, 7.2)  # of the map's details, in pixels
LONGEST_LAG = 4  # slices
# The fit passes its test if this fraction of the quietest energy is noise, and of the patches too.
LEAST_NOISE, LEAST_AREA = 0.5, 0.08
NEARLY_WHITE = 0.25  # the correlation up to which a slope in the spectrum is anatomy's
TAIL = 2.0  # on the validation set, σ² was too high by this × the fraction that was extrapolated
MOST_UNEXPLAINED = 0.42  # beyond this, the noise may be twice what was found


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
        """The model's variance × the typical misfit nearby, which a smooth map leaves out.

        In the largest patches anatomy can pass for a peak of σ, so the map is smoothed with it.
        """
        scale = self.at_patches(self.map.scale) if self.patches.size > 2 * SIDE else 1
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
        table = np.minimum(table, inner[edge])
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
            if found < FAINTEST_CORRELATION:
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
