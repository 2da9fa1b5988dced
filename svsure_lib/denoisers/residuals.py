"""Gives back what a denoiser removed although no noise could have made it.

What was removed must look like noise: its sum over any small window must be within a few standard
deviations of zero.
"""

import itertools

import numpy as np
from scipy import ndimage

from svsure_lib._base.dct import block_size
from svsure_lib.noise.covariance import Covariance

LINE_LENGTH = 7  # pixels
# In standard deviations. A false line costs a pilot little, but a false spot stays in the result.
FAINTEST_LINE, FAINTEST_SPOT = 2.75, 4.1
FADE_IN = 0.8  # from there to where all is given back, so that SURE meets no jump


def _tested(
    residual: np.ndarray, noise: Covariance, window: np.ndarray, threshold: float, step: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The residual's sum over a window at each pixel, and how significant that is, from 0 to 1."""
    gains = [each.between(np.argwhere(window)).sum() / window.sum() for _, each in noise.terms]
    variance = np.tensordot(np.array(gains, "f4"), noise.variances, 1) + 1e-12
    sums, variance = (
        ndimage.correlate(each, window, mode="constant")
        for each in (residual * (noise.sigma > 0), variance)
    )
    scores = np.abs(sums) / np.sqrt(np.maximum(variance, step**2))
    return sums, np.clip((scores - threshold) / FADE_IN, 0, 1)


def with_lines(result: np.ndarray, noisy: np.ndarray, noise: Covariance) -> np.ndarray:
    """The ``result``, plus the residual's mean along each short line where that is significant.

    DCT blocks lose a thin line that is not along an axis. There are 8 directions in 2-D, 13 in 3-D.
    """
    longest = 2 if result.ndim == 2 else 1
    along = np.arange(LINE_LENGTH) - LINE_LENGTH // 2
    for end in itertools.product(range(-longest, longest + 1), repeat=result.ndim):
        if end > (0,) * result.ndim and longest in np.abs(end):
            line = np.zeros([LINE_LENGTH] * result.ndim)
            line[*np.outer(end, along) // longest + LINE_LENGTH // 2] = 1
            sums, significance = _tested(noisy - result, noise, line, FAINTEST_LINE)
            lost = ndimage.convolve(significance * sums, line / LINE_LENGTH**2, mode="constant")
            result = result + lost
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
        window = np.ones([1, *block_size(result.shape[1:], side, 1)])
        significance = _tested(noisy - model, noise, window, FAINTEST_SPOT, step)[1]
        weight = np.minimum(ndimage.convolve(significance, window, mode="constant"), 1)
        result = result + weight * (noisy - result)
    return result
