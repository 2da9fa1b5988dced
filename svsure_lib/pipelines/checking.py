"""Tests a result against what was removed from it, without the truth."""

import numpy as np

from svsure_lib._base.dct import plane_axes
from svsure_lib._base.tiles import boxes, counts_for
from svsure_lib.noise.periodogram import in_peaks

MOST_IN_PEAKS = 0.05  # of the removed energy. Harmless results hold next to none there.
TESTED_VALUES = 2**22  # at once, since the test holds several copies of them


def lost_a_pattern(noisy: np.ndarray, denoised: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether what was removed has narrow peaks in its spectrum, which noise never has."""
    excess = 0.0
    for box in boxes(sigma.shape, counts_for(sigma.shape, TESTED_VALUES)):
        whitened = (noisy[box] - denoised[box]).real / np.where(sigma[box] > 0, sigma[box], np.nan)
        stack = np.moveaxis(whitened, plane_axes(sigma.shape), (-2, -1))
        excess += in_peaks(stack) * np.count_nonzero(sigma[box])
        excess -= MOST_IN_PEAKS * np.nansum(whitened**2)
    return excess > 0
