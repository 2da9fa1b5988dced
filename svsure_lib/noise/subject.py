"""Tests an estimate of the noise by asking whether it leaves anything to see.

Smooth noise and an even texture can have the same statistics, so no estimator can tell them apart.
But an image that someone wants denoised is taken to show something.
"""

import numpy as np

from svsure_lib._base.background import local_mean
from svsure_lib._base.dct import block_size

from .correlation import Correlation
from .model import LEAST_UNCERTAINTY, Noise

SHADING_WIDTH = 16  # pixels. What is smoother than this is shading, which a texture can have too.
BLOCK_SIDE = 4  # pixels. Smoothness is the variance of such a block's mean ÷ that of white noise.
SMOOTH = 7.2  # two standard errors above a good estimate: more than zero filling or a window gives
# Standard errors, for a range of smoothness. The smoothest fits may be fractals, whose error is the
# most understated.
SMOOTHNESS, STANDARD_ERRORS = (3.0, 4.0), (3.0, 4.2)
PLAIN_SUBJECT = 20  # times the noise's variance, from which the subject is beyond any doubt


def may_be_the_subject(noise: Noise, values: np.ndarray, space: np.ndarray) -> bool:
    """Whether the noise may be smooth, and account for all the variance of the values.

    Each is judged at an upper limit of σ², which is log-normal with the estimate's uncertainty.
    A magnitude is exempt, since it was recognised by the tissue that stands above its air.

    Parameters
    ----------
    noise, values
        An estimate, and the image or sequence that it came from.
    space
        1 for each axis of space, and 0 for one along which images follow each other.
    """
    plane = np.array(block_size(values.shape * space, 1, 0))
    correlation = noise.correlation or Correlation.white(values.ndim)
    smoothness = correlation.dct_variances((BLOCK_SIDE**plane).tolist()).flat[0]
    factor = np.exp(np.clip(noise.uncertainty, LEAST_UNCERTAINTY, 1))  # of one standard error
    if noise.rician or smoothness * factor**2 < SMOOTH:
        return False
    noisy = noise.sigma > 0
    detail = (values - local_mean(values, noisy, SHADING_WIDTH * plane))[noisy] / noise.sigma[noisy]
    limit = factor ** np.interp(smoothness, SMOOTHNESS, STANDARD_ERRORS)
    return bool(detail.real.var() < min(limit, PLAIN_SUBJECT))
