"""Fits the noise's map, correlation and distribution to images that hold little else.

The variance of a value is a smooth map × a gain for its image × what its distribution makes of its
brightness. All arrays are (image, slice, row, column), or broadcast to that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from svsure_lib._base.arrays import lattice_step, skewness
from svsure_lib._base.tiles import fullest

from .air import LEAST_TISSUE
from .autocorrelation import measure_correlation
from .correlation import Correlation
from .laws import Gaussian, Law, Magnitude
from .laws.magnitude import correlation_in_tissue
from .model import Noise
from .selection import best_map
from .variance_map import GENEROUS, LEAST_DOF, LocalVariances, at_pixels, fit_map

WIDTHS = (32.0, 16.0, 10.0, 6.0, 3.0, 1.5, 0.0)  # of the map's details, in pixels
COARSE_WIDTHS = WIDTHS[:4]  # a finer map would explain the brightness away
MOST_CELLS = 2**24  # in all the images together, since each takes memory several times over
LARGE_CELL = 8  # the side of those from which the distribution is chosen
FLAT = 1.25  # the most by which the variance of such a cell's pixels exceeds the noise's, if flat
SAMPLED_IMAGES, SAMPLED_VOXELS = 8, 2**16  # enough to tell a distribution, or a correlation
CHECKED_VOXELS = SAMPLED_VOXELS // 4  # of one image, where several are compared
SPOT, OUTLIER = 3.0, 4.5  # standard deviations, at which one value is clipped: in a cell, in a sum
MEDIAN_SQUARE = 0.455  # of a unit Gaussian
LEAST_LEFT = 0.55  # of a value's noise, for its residual to speak for its image
NOTABLE_GAIN = 0.2  # in the log of an image's variance. A false one lets a local change leak.
# No distribution explains a gain this many times the median of so many images that are as bright.
ODD_GAIN, AS_BRIGHT = 4.0, 5
FAINTEST_LEFT = 0.1  # added to what is left of a value's noise, which limits its magnification
MODEL_ERROR = 0.02  # in σ², from smoothing and from movement that was missed
FEWEST_VOXELS = 12
FEWEST = 0.1  # the quantile of the voxels' degrees of freedom that stands for the worst of them


def _in_cells(values: np.ndarray, side: int) -> np.ndarray:
    """A view with two more axes, which run through each square cell."""
    sides = np.minimum(side, values.shape[-2:])
    return sliding_window_view(values, sides, (-2, -1))[..., ::side, ::side, :, :]


@dataclass(frozen=True, eq=False)
class ResidualFit:
    """A model of the noise, and the data that it is fitted to.

    Attributes
    ----------
    level
        About what the images' expected values are.
    residual, left
        What remains of the images, or of combinations of them, without the signal; and the
        fraction of the noise's variance that is left in that.
    step
        That of the images' rounding. A rare count is no outlier, however small σ is.
    gains, scale, law, correlation
        The model: each image's relative variance, the map, the distribution and the correlation.
    """

    level: np.ndarray
    residual: np.ndarray
    left: np.ndarray
    gains: np.ndarray
    scale: np.ndarray
    step: float
    law: Law = field(default_factory=Gaussian)
    correlation: Correlation = field(default_factory=lambda: Correlation.white(3))

    @classmethod
    def of(
        cls,
        images: np.ndarray,
        level: np.ndarray,
        residual: np.ndarray,
        left: np.ndarray,
        gains: np.ndarray,
        magnitude: bool | None,
    ) -> Self:
        """Fit a Gaussian map and a correlation, then the distribution, then its own map.

        ``images`` are as many noisy images as there are residuals, and ``gains`` is a first guess.
        """
        if (count := np.count_nonzero(left.any(axis=0))) < FEWEST_VOXELS:
            raise ValueError(f"cannot measure the noise: only {count} pixels hold any; give sigma")
        scale = np.full(left.shape[1:], np.mean(residual**2 / gains, where=left > 0) + 1e-30)
        fit = cls(
            np.broadcast_to(level, left.shape), residual, left, gains, scale, lattice_step(images)
        )
        return fit.with_map().with_correlation().with_law(images, magnitude).with_map()

    def _variances(self, part: tuple = ()) -> Iterator[np.ndarray]:
        """The model's variance, one image at a time, which spares a large series' memory."""
        scales = np.broadcast_to(self.scale.astype("f4"), self.left.shape)[part]
        for level, gain, scale in zip(self.level[part], self._gains(part), scales, strict=True):
            yield self.law.variance(level, gain * scale).astype("f4") + 1e-30

    def variance(self, part: tuple = ()) -> np.ndarray:
        """The model's variance in some of the images, or some of their slices."""
        return np.array(list(self._variances(part)))

    def _gains(self, part: tuple) -> np.ndarray:
        return self.gains[part[:1]].reshape(-1, 1, 1, 1)

    @cached_property
    def overlap(self) -> float:
        """How many values are worth one of independent Gaussian noise, in estimating a variance.

        Counts have an excess kurtosis of (step ÷ σ)², which matters when they are rare.
        """
        variance = np.vdot(self.residual, self.residual) / np.count_nonzero(self.left)
        kurtosis = self.step**2 / (variance + 1e-30)
        return self.correlation.overlap(self.left.shape[1:]) * float(1 + kurtosis / 2)

    @cached_property
    def dof(self) -> np.ndarray:
        """The degrees of freedom at each voxel."""
        return self.left.sum(axis=0)

    @property
    def fewest_dof(self) -> float:
        """Those of the voxels at which the most was taken for signal."""
        return float(np.quantile(self.dof[self.dof > 0], FEWEST))

    def _cells(self, side: int, part: tuple = ()) -> LocalVariances:
        """The local variances ÷ the gains, clipped so that a spot in one image is not noise."""
        energy = self.residual[part] ** 2
        energy /= (gains := self._gains(part))
        of_voxel = np.median(energy, axis=0) / MEDIAN_SQUARE
        for each, model, gain in zip(energy, self._variances(part), gains, strict=True):
            np.minimum(
                each, SPOT**2 * (np.maximum(model / gain, of_voxel) + self.step**2), out=each
            )
        energy, level, dof = (
            _in_cells(each, side).sum(axis=(-2, -1))
            for each in (energy, self.level[part], self.left[part])
        )
        energy += self.step**2 / 2 / len(energy)  # half a count, or an empty cell would have no log
        level /= np.minimum(side, self.left.shape[2:]).prod()
        return LocalVariances(level, energy / (dof + 1e-9) + 1e-30, dof, side, self.overlap)

    def with_law(self, images: np.ndarray, magnitude: bool | None) -> Self:
        """With the best distribution for some slices of a few images, from dim to bright."""
        order = np.argsort(self.level.mean(axis=(1, 2, 3)))
        gains = self.gains.ravel()[order]
        order = order[gains < ODD_GAIN * ndimage.median_filter(gains, AS_BRIGHT, mode="mirror")]
        slices = np.flatnonzero(self.dof.any(axis=(1, 2)))
        step = 1 + self.dof.size // CHECKED_VOXELS
        part = np.ix_(
            order[:: 1 + len(order) // (SAMPLED_IMAGES + 1)],
            slices[len(slices[:step]) // 2 :: step],
        )
        plain = replace(self, gains=np.ones_like(self.gains))
        cells = plain._cells(LARGE_CELL, part)
        pixels = _in_cells(images[part], LARGE_CELL)
        left = _in_cells(self.left[part], LARGE_CELL).min(axis=(-2, -1))
        spread = pixels.var(axis=(-2, -1))
        cells = replace(
            cells,
            dof=cells.dof * (left > 0),
            pixel_variance=spread,
            skewness=skewness(pixels, (-2, -1)),
            is_flat=(left > LEAST_LEFT / 2) & (spread < FLAT * cells.variance),
        )
        if np.count_nonzero(left) < FEWEST_VOXELS:
            return self
        law = best_map(cells, pixels[left > 0], COARSE_WIDTHS, magnitude).law
        return self if law == Gaussian() else replace(plain, law=law, scale=GENEROUS * self.scale)

    def _totals(self) -> np.ndarray:
        """Each image's energy ÷ the model's, and its degrees of freedom, where noise is left."""
        least = np.minimum(LEAST_LEFT, self.left.mean(axis=0))
        totals = []
        for residual, left, variance in zip(
            self.residual, self.left, self._variances(), strict=True
        ):
            # A rare count would otherwise be weighted by the inverse of its tiny variance.
            weight = ((left >= least) & (left > 0)) / (variance + self.step**2 / 2)
            energy = weight * residual**2
            dof = np.sum(weight * variance * left, dtype=float)
            # In an image that is far noisier than its gain says, every value would be an outlier.
            most = OUTLIER**2 * max(energy.sum() / (dof + 1e-9), 1)
            energy = np.minimum(energy, most * weight * (variance + self.step**2))
            totals.append([energy.sum(dtype=float), dof])
        return np.transpose(totals).reshape(2, -1, 1, 1, 1) + 1e-9

    def with_map(self) -> Self:
        """With a new map, and new gains for the images whose residual speaks for them."""
        # The cells are as small as their degrees of freedom and the memory allow.
        area = LEAST_DOF * self.overlap / np.median(self.dof[self.dof > 0])
        side = int(np.ceil(np.sqrt(max(area, self.left.size / MOST_CELLS))))
        cells = self._cells(side)
        widths = tuple(each for each in WIDTHS if each >= side - 1)
        guess = _in_cells(self.scale, side).mean(axis=(-2, -1), dtype="f4")
        scale = at_pixels(
            fit_map(cells, self.law, guess, widths).scale, cells, side, self.dof.shape
        )
        energy, dof = replace(self, scale=scale)._totals()
        found = self.gains * energy / dof
        # An image whose residual says little may be quieter than the others, but not noisier.
        has_evidence = dof > dof.max() / 3
        gains = np.where(has_evidence, found, self.gains * np.median((energy / dof)[has_evidence]))
        gains /= np.quantile(gains, 0.5, method="lower")
        gains = np.where(has_evidence, gains, np.minimum(gains, 1))
        notable = np.maximum(NOTABLE_GAIN, 3 * np.sqrt(2 * self.overlap / dof.max()))
        gains[abs(np.log(gains)) < notable] = 1
        scale *= np.average(found / gains, weights=dof)
        return replace(self, gains=gains.astype("f4"), scale=scale.astype("f4"))

    def with_correlation(self) -> Self:
        """With the correlation of the residual, in the brightest images that keep their noise."""
        kept = self.left.mean(axis=(1, 2, 3))
        box = fullest(self.dof > 0, SAMPLED_VOXELS)
        order = np.argsort(-self.level.mean(axis=(1, 2, 3)))
        part = order[kept[order] >= kept.max() / 2][:SAMPLED_IMAGES], *box
        fields = self.residual[part] / np.sqrt(
            self.variance(part) * (self.left[part] + FAINTEST_LEFT)
        )
        valid = self.dof[box] > 0
        is_air = False
        if isinstance(self.law, Magnitude):  # the air has a correlation of its own
            tissue = valid & (
                self.law.tissue_weight(self.level[part], self.scale[box] ** 0.5).mean(axis=0) > 0.5
            )
            valid = valid if (is_air := tissue.mean() < LEAST_TISSUE) else tissue
        found = measure_correlation(fields.clip(-OUTLIER, OUTLIER), valid)
        return replace(self, correlation=correlation_in_tissue(found) if is_air else found)

    def noise(self, further: float = 0.0) -> Noise:
        """The noise of the images. ``further`` is any other relative uncertainty of σ²."""
        scale = self.scale.astype(float)
        dof = self.dof
        sampling = np.sqrt(3 * self.overlap * np.sum(dof * scale**2)) / np.sum(dof * scale)
        uncertainty = float(np.linalg.norm([sampling, MODEL_ERROR, further]))
        sigma = self.law.sigma(self.level, self.gains * self.scale)
        return Noise(sigma, self.correlation.stacked(), uncertainty, law=self.law)
