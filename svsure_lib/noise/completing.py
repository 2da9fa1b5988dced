"""Fills in what a caller left out of a noise model, and checks what they gave."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svsure_lib._base.caller import warn
from svsure_lib._base.tiles import fullest

from . import bounds
from .correlation import Correlation
from .covariance import Covariance
from .model import SURE_ENOUGH, Noise

MISMATCH = 2.5  # a given σ that is this many times off is more than the estimate's own error
WHITE_ENOUGH = 0.85  # the fraction of the given variance that the finest detail holds
CHECKED_VALUES = 2**17  # enough to test a given σ
FAR_TOO_LARGE = 1 / 3  # the σ that it allows ÷ the given one, at which that is refused
VARIANCE_HINT = "was a variance given for a standard deviation, or is it in other units?"


class NoiseWarning(UserWarning):
    """The noise that was given does not fit the image."""


def completed(
    given: Noise, values: np.ndarray, live: np.ndarray, estimate: Callable[[], Noise]
) -> Noise:
    """The noise of the ``live`` values, with whatever was not ``given`` from ``estimate()``."""
    given = replace(given, sigma=given.sigma * live)
    try:
        shown = given if given.correlation and given.law else estimate()
    except ValueError:  # too few pixels to tell
        shown = Noise.unmeasured(np.zeros(values.shape))
    noise = replace(given, law=given.law or shown.law)
    if given.correlation is None:
        noise = _with_correlation(noise, shown)
    if given.is_stated and given.sigma.any():
        box = fullest(live, CHECKED_VALUES)
        unit = noise.sigma.max()
        seen = np.where(live[box], values[box].real, np.nan)
        expected = Covariance.of(noise.sigma[box] / unit, noise.correlation)
        if bounds.filter_bounds(seen / unit, expected, bounds.TWO_BLOCKS)[0] < FAR_TOO_LARGE:
            raise ValueError(f"sigma is far larger than the noise in this image: {VARIANCE_HINT}")
    return noise


def _with_correlation(given: Noise, shown: Noise) -> Noise:
    """The ``given`` σ with the correlation that the image has ``shown``, if the two agree."""
    white = replace(given, correlation=Correlation.white(given.sigma.ndim))
    both = (given.sigma > 0) & (shown.sigma > 0)
    if not (both.any() and shown.is_measured and shown.correlation):
        return white
    ratio = np.median(given.sigma[both] / shown.sigma[both])
    if ratio > MISMATCH and shown.uncertainty < SURE_ENOUGH:
        raise ValueError(f"sigma is {ratio:.3g} times the noise in the image; {VARIANCE_HINT}")
    if ratio < 1 / MISMATCH:
        cause = f"sigma is far below the noise that the image shows, at {ratio:.2g} of it"
        warn(f"{cause}, so little is removed; {VARIANCE_HINT}", NoiseWarning)
    # If the finest detail accounts for σ by itself, what rises below it is texture.
    finest = shown.correlation.dct_variances(np.minimum(both.shape, 2)).flat[-1]
    if shown.correlation.is_white or (finest < 1 and finest / min(ratio, 1) ** 2 > WHITE_ENOUGH):
        return white
    uncertainty = np.hypot(given.uncertainty, shown.uncertainty * min(abs(1 - finest), 1))
    return replace(given, correlation=shown.correlation, uncertainty=float(uncertainty))
