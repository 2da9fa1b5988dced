"""Measures the correlation between pixels, from images that hold only noise."""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from .correlation import Correlation

LONGEST_LAG = 47  # pixels; zero-filling leaves a long tail
OFF_AXIS = 3  # pixels: the longest lag that is believed off the axes
FEWEST_PAIRS = 0.1  # of those at lag 0. A lag with fewer is shrunk, since it is measured poorly.
SIGNIFICANT = 5  # standard errors, since so many lags are tested
NOTABLE_CORRELATION = (0.02, 0.99)  # the range of that threshold: less is idle, and 1 must pass


def measure_correlation(fields: np.ndarray, valid: np.ndarray) -> Correlation:
    """The correlation of the ``valid`` pixels of unit-variance ``fields``, stacked on axis 0.

    It multiplies along the axes, except at the offsets where the fields show that it does not.
    """
    reach = np.minimum(np.array(valid.shape) // 2, LONGEST_LAG)
    padded = [fft.next_fast_len(n, real=True) for n in valid.shape + reach]

    def products(arrays: Iterable[np.ndarray]) -> np.ndarray:
        power = sum(np.abs(fft.rfftn(array, padded)) ** 2 for array in arrays)
        return fft.irfftn(power, padded)[np.ix_(*map(range, -reach, reach + 1))]

    pairs = products([valid]).round()
    sums = products(fields * valid.astype(float))
    pairs = np.maximum(pairs, pairs.max() * FEWEST_PAIRS)
    if not sums.any():  # these pixels never changed
        return Correlation.white(valid.ndim)
    measured = np.clip(sums / pairs * pairs.max() / sums.max(), -1, 1)
    least = np.clip(SIGNIFICANT / np.sqrt(len(fields) * pairs), *NOTABLE_CORRELATION)
    offsets = np.abs(np.argwhere(np.abs(measured) >= least) - reach)
    # Off the axes there are so many offsets that far ones pass by chance.
    kept = offsets[(np.count_nonzero(offsets, axis=1) < 2) | (offsets.max(axis=1) <= OFF_AXIS)].max(
        axis=0
    )
    box = tuple(map(slice, reach - kept, reach + kept + 1))
    product = Correlation.separable(list(Correlation(measured[box]))).table
    return Correlation(np.where(abs(measured[box] - product) > least[box], measured[box], product))
