"""Gives back what a denoiser removed although no noise could have made it.

What was removed must look like noise: its sum over any small window must be within a few standard
deviations of zero.
"""

import itertools

import numpy as np

from svsure_lib._base.dct import block_size
from svsure_lib.noise.covariance import Covariance

LINE_LENGTH = 7  # pixels
# In standard deviations. A false line costs a pilot little, but a false spot stays in the result.
FAINTEST_LINE, FAINTEST_SPOT = 2.75, 4.1
FADE_IN = 0.8  # from there to where all is given back, so that SURE meets no jump


def _summed(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """At each pixel, the sum of the values at these (pixel, axis) offsets from it."""
    reach = np.abs(offsets).max(axis=0)
    padded, total = np.pad(values, reach[:, None]), np.zeros_like(values)
    for first in offsets + reach:
        total += padded[*map(slice, first, first + values.shape)]
    return total


def _tested(
    residual: np.ndarray, noise: Covariance, offsets: np.ndarray, threshold: float, step: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The residual's sum over a window at each pixel, and how significant that is, from 0 to 1."""
    gains = [each.between(offsets).sum() / len(offsets) for _, each in noise.terms]
    variance = np.tensordot(np.array(gains, "f4"), noise.variances, 1) + 1e-12
    sums, variance = (_summed(each, offsets) for each in (residual * (noise.sigma > 0), variance))
    return sums, np.clip(
        (np.abs(sums) / np.sqrt(np.maximum(variance, step**2)) - threshold) / FADE_IN, 0, 1
    )


def with_lines(result: np.ndarray, noisy: np.ndarray, noise: Covariance) -> np.ndarray:
    """The ``result``, plus the residual's mean along each short line where that is significant.

    DCT blocks lose a thin line that is not along an axis. There are 8 directions in 2-D, 13 in 3-D.
    """
    longest, along = 2 if result.ndim == 2 else 1, np.arange(LINE_LENGTH) - LINE_LENGTH // 2
    for end in itertools.product(range(-longest, longest + 1), repeat=result.ndim):
        if end > (0,) * result.ndim and longest in np.abs(end):
            offsets = np.outer(along, end) // longest
            sums, significance = _tested(noisy - result, noise, offsets, FAINTEST_LINE)
            result = result + _summed(significance * sums, -offsets) / LINE_LENGTH**2
    return result


def with_spots(
    result: np.ndarray,
    noisy: np.ndarray,
    noise: Covariance,
    step: float,
    expected: np.ndarray | None = None,
) -> np.ndarray:
    """A denoised sequence, with the noisy values wherever one or 3×3 of them stand out.

    Low rank erases what happens in one image only. A single value is tested against what was
    ``expected``, by default the result. A few counts of one ``step`` each are no spot, however rare
    they are.
    """
    for side, model in (1, result if expected is None else expected), (3, result):
        sides = [1, *block_size(result.shape[1:], side, 1)]
        offsets = np.argwhere(np.ones(sides)) - np.array(sides) // 2
        significance = _tested(noisy - model, noise, offsets, FAINTEST_SPOT, step)[1]
        result = result + np.minimum(_summed(significance, offsets), 1) * (noisy - result)
    return result
