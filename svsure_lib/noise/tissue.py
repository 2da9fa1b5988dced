"""Tests an estimate of the noise that is far stronger in the subject than around it.

Photon noise and a g-factor are like that. But so is the fine detail of any tissue beside quiet air,
and in a clean image of low resolution that detail has no direction, and fills every patch.
"""

import numpy as np

from .correlation import Correlation
from .floor import NO_FLOOR, Floor
from .model import SURE_ENOUGH, Noise
from .transfer import differences

QUIET, DARKEST = 0.25, 0.02  # the quantiles of σ and of the values that stand for the background
UNEVEN = 2.5  # σ in the subject ÷ that. Below this, the background confirms the estimate.
# Two contrasts, as σ ÷ brightness: the fine detail of tissue often has the first, never the second.
FAINT, STRONG = 0.06, 0.45
# A floor is flat if its rise is below the first, plus the second ÷ √(independent values).
FLAT_RISE, SAMPLING_ERROR = 1.18, 4.0
RESOLVED = 8000  # independent values across a subject, from which its detail is wider than they are
SMOOTH = 2.2  # pixels that share one noise value: a lag-1 near 0.5, which sharp detail has not
STEEPER = 1.05  # the median ratio of second to fourth differences: 1 for noise, 1.1 for 1/f detail


def _is_steeper_than_noise(seen: np.ndarray, correlation: Correlation) -> bool:
    """Whether the second difference exceeds the fourth at most pixels, which edges cannot cause."""
    second, fourth, _ = map(abs, differences(seen, correlation))
    return bool(np.sum(second > STEEPER * fourth) >= np.sum(second < STEEPER * fourth))


def may_be_tissue(noise: Noise, stack: np.ndarray, live: np.ndarray) -> bool:
    """Whether this noise may be the detail of the tissue in a (slice, row, column) stack.

    A detector's noise is white, and leaves a flat floor in the spectrum, where tissue leaves a
    slope. So an uneven σ is believed only over a flat floor. Under a sure fit, the floor of a
    large subject may slope, if only its edges make the slope. So may that of a noise too
    strong for tissue. The slice with the most noise speaks for the stack.
    """
    index = np.sum(noise.sigma**2 * live, axis=(1, 2)).argmax()
    sigma, values = (each[index, live[index]] for each in (noise.sigma, stack.real))
    variance = sigma**2 + 1e-30
    typical = np.sqrt(np.average(variance, weights=variance))
    brightness = np.average(values, weights=variance) - np.quantile(values, DARKEST)
    contrast = typical / max(brightness, 1e-30)
    if typical < UNEVEN * np.quantile(sigma, QUIET) or contrast > STRONG:
        return False
    plane = noise.correlation_or_white.of_axes([1, 2])
    overlap = plane.overlap(live.shape[1:])
    count = variance.sum() / typical**2 / overlap
    rise = Floor.of(stack.real, live).rise
    if rise > NO_FLOOR and overlap > SMOOTH and noise.is_measured:  # it was filtered, as in PET
        return bool(contrast < FAINT)
    flat = FLAT_RISE + SAMPLING_ERROR / np.sqrt(count * len(stack))
    if noise.uncertainty < SURE_ENOUGH and flat < rise < flat * (1 + (count / RESOLVED) ** 2):
        seen = np.where(live & (noise.sigma > typical / 2), stack.real, np.nan)[[index]]
        return _is_steeper_than_noise(seen, plane)
    return bool(rise > flat)
