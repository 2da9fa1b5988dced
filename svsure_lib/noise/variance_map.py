"""Local estimates of the noise's variance, and the smoothest map that they support.

Every estimator ends here, whether its residuals are DCT coefficients, differences of repeats, high
temporal frequencies or what PCA leaves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svsure_lib._base.background import bridge
from svsure_lib._base.smoothing import smooth

from .laws import Law

SLICE_DISTANCE = 5.3  # pixels: the map is as smooth from one slice to the next as over this many
LONGEST_STEP = 2.5  # in the log of the variance, so that no outlier sets the map
SIGNIFICANT = 2.5  # standard errors
FIRST_QUANTILE = 0.1  # of the local variances, at which the map starts
FIRST_WIDTH = 10.0  # pixels, over which they are averaged for that
ANATOMY_MARGIN = 12.0  # times (1 − noise_only)²: the log of what anatomy may add to a variance
GENEROUS = 2.5  # times the variance of a magnitude's air, which is a little more than its σ²
LEAST_DOF = 8  # the correction of a log for fewer would be unreliable
LARGEST_MISFIT = 8.0  # nats, so that no one cell decides between two distributions
LARGEST_SQUARE = 10  # of a step ÷ its standard error, so that no one place makes steps the rule
LEAST_WEIGHT = 0.01  # of a cell that lies below the map, in judging whether those above are noise
LEAST_EVIDENCE = 1e-4  # of a cell that looks like anatomy, so that every average has some weight


@dataclass(frozen=True, eq=False)
class LocalVariances:
    """Statistics of small cells, on an (image, slice, row, column) grid.

    Attributes
    ----------
    level, pixel_variance, skewness
        The mean, the variance and the skewness of the cell's pixels.
    variance
        The variance of its residuals. Anatomy can only add to it, so it bounds that of the noise.
    dof
        The degrees of freedom of ``variance``. It is 0 where nothing was measured.
    noise_only
        From 1 where the residuals look like noise alone, to 0 where they look like anatomy.
    is_flat
        Whether the pixels hold nothing but a constant and noise.
    stride
        The pixels from one cell to the next.
    redundancy
        How many cells are worth one that is independent. They may overlap, or share noise.
    may_follow_brightness
        Whether ``variance`` is so clear of anatomy that its rise with the level is the noise's.
    """

    level: np.ndarray
    variance: np.ndarray
    dof: np.ndarray
    stride: int
    redundancy: float
    noise_only: Any = 1.0
    pixel_variance: Any = None
    skewness: Any = None
    is_flat: Any = False
    may_follow_brightness: bool = True

    @property
    def evidence(self) -> np.ndarray:
        """The degrees of freedom of each variance as a measurement, and not only as a bound."""
        return self.dof * (self.noise_only**3 + LEAST_EVIDENCE)

    def scales(self, law: Law, guess: np.ndarray) -> np.ndarray:
        """The map that each variance alone would give, if the true one is near the ``guess``."""
        return np.maximum(self.variance * (guess / law.variance(self.level, guess)), 1e-30)

    def pool(self, values: np.ndarray, width: float, across: bool = True) -> np.ndarray:
        """The Gaussian average over ``width`` pixels, in each slice or also ``across`` slices."""
        if np.isinf(width):
            return values.mean(axis=(-3, -2, -1) if across else (-2, -1), keepdims=True) + 1e-30
        depth = across * (values.shape[-3] > 1) * self.stride / SLICE_DISTANCE
        widths = width / self.stride * np.array([0, depth, 1, 1])
        return smooth(values, widths, "constant", truncate=3) + 1e-30

    def mean_variance(self, width: float, across: bool = True) -> np.ndarray:
        """That average of the variances."""
        return np.divide(
            *(self.pool(self.dof * each, width, across) for each in (self.variance, 1))
        )

    def count(self, width: float, across: bool = True) -> float:
        """How many cells such an average is worth."""
        slices, *sides = self.level.shape[1:]
        side = np.sqrt(4 * np.pi) * width  # a Gaussian averages as a box this wide does
        area = np.clip((side / self.stride) ** 2, 1, np.prod(sides))
        return float(area * np.clip(side / SLICE_DISTANCE, 1, slices if across else 1))


@dataclass(frozen=True, eq=False)
class VarianceMap:
    """A distribution, its smooth ``scale`` on the grid, and that map's degrees of ``freedom``."""

    law: Law
    scale: np.ndarray
    freedom: float

    def cost(self, cells: LocalVariances, guess: np.ndarray) -> float:
        """In nats: the cells' negative log-likelihood, plus 2 for each degree of freedom."""
        left = np.maximum(cells.scales(self.law, guess) / self.scale, 1e-6)
        misfit = np.where(left < 1, cells.dof, cells.evidence) / 2 * (left - 1 - np.log(left))
        return np.minimum(misfit, LARGEST_MISFIT).sum() / cells.redundancy + 2 * self.freedom


def fit_map(
    cells: LocalVariances, law: Law, guess: np.ndarray, widths: tuple[float, ...]
) -> VarianceMap:
    """The smooth map with which a distribution explains the local variances.

    The log of the map starts flat, at the level of the quietest cells. Then it is corrected at
    each of the ``widths`` (in pixels) in turn, and each correction is shrunk by its significance.
    So uniform noise gets a uniform map. Any cell can lower the map, but only cells that look like
    noise can raise it.

    Parameters
    ----------
    cells, law
        The local variances, and how the noise is taken to depend on their brightness.
    guess
        A rough map. Only a magnitude needs it, to tell its air from its tissue.
    widths
        From coarse to fine. One correction for the whole stack, and one for each slice, come first.
    """
    dof, evidence = (each.sum(axis=0, keepdims=True) for each in (cells.dof, cells.evidence))
    logs = np.log(np.average(cells.scales(law, guess), 0, cells.dof + 1e-6, keepdims=True))
    logs += 1 / np.maximum(dof, LEAST_DOF)  # the log of a χ² variable is low on average
    local = cells.pool(dof * logs, FIRST_WIDTH) / cells.pool(dof, FIRST_WIDTH)
    fitted = np.quantile(local[dof > 0], FIRST_QUANTILE)
    freedom = 0.0
    each_slice = [(np.inf, False)] * (dof.shape[1] > 1)
    for window in (np.inf, True), *each_slice, *((width, True) for width in widths):
        totals = cells.pool(np.vstack([dof, evidence]), *window)
        count = cells.count(*window)
        for _ in range(2):  # once would flatten the peaks
            left = np.clip(logs - fitted, -LONGEST_STEP, LONGEST_STEP)
            higher = dof * np.clip(left, LEAST_WEIGHT, 1)
            sums = np.vstack(
                [dof * left, evidence * left, higher * cells.noise_only, higher], dtype="f4"
            )
            sums = cells.pool(sums, *window)
            # All the cells bound the step from above, and those of noise alone from below.
            most, least = sums[:2] / totals
            least -= ANATOMY_MARGIN * (1 - sums[2] / sums[3]) ** 2
            step = np.minimum(np.maximum(least, 0), most)
            squares = step**2 * np.where(step > 0, totals[1], totals[0]) * count
            squares = squares / (2 * cells.redundancy) + 1e-12
            # A step counts if it is significant by itself, or as far as such steps are the rule.
            typical = np.sum(np.minimum(squares, LARGEST_SQUARE) * dof) / dof.sum()
            kept = np.maximum(1 - np.minimum(SIGNIFICANT**2 / squares, 1 / typical), 0)
            fitted = fitted + step * kept
            freedom += np.sum((dof > 0) * kept) / count
    return VarianceMap(law, np.broadcast_to(np.exp(fitted), dof.shape), freedom)


def at_pixels(
    grid: np.ndarray, cells: LocalVariances, side: int, shape: tuple[int, ...]
) -> np.ndarray:
    """A map at every pixel of a (slice, row, column) stack, from the centres of cells of a side."""
    logs = bridge(np.log(grid[0] + 1e-30), cells.dof.sum(axis=0) == 0)
    for axis in (2, 1):
        places = (np.arange(shape[axis]) - (side - 1) / 2) / cells.stride
        places = places.clip(0, logs.shape[axis] - 1)
        before, after = (logs.take(end(places).astype(int), axis) for end in (np.floor, np.ceil))
        logs = before + (after - before) * (places % 1).reshape(-1, *[1] * (2 - axis))
    return np.exp(logs)
