"""Tests an estimate of the noise by asking whether it leaves anything to see.

Smooth noise and an even texture can have the same statistics, so no estimator can tell them apart.
But an image that someone wants denoised is taken to show something.
"""

import numpy as np

from svsure_lib._base.background import local_mean
from svsure_lib._base.dct import block_size

from .model import LEAST_UNCERTAINTY, Noise

# Pixels, of two Gaussian averages. Their difference holds what is coarser than a texture, and finer
# than shading, which a texture can have too.
STRUCTURE_WIDTHS = (3, 12)
BLOCK_SIDE = 4  # pixels. Smoothness is the variance of such a block's mean ÷ that of white noise.
# Noise may be smooth if (smoothness − 1) × the upper limit of σ² ÷ its estimate is above this.
SMOOTH = 6.5  # a good fit to zero-filled noise gives less
# The standard errors up to that limit, for a range of smoothness. They are many, since the spectrum
# is extrapolated to low frequencies; and most for the smoothest fits, which may be fractals.
SMOOTHNESS, STANDARD_ERRORS = (4.0, 8.0), (4.5, 8.0)
PLAIN_SUBJECT = 50  # the highest such limit: with more structure, a subject is beyond any doubt


def may_be_the_subject(noise: Noise, values: np.ndarray, space: np.ndarray) -> bool:
    """Whether the noise may be smooth, and account for all the coarse structure of the values.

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
    smoothness = noise.correlation_or_white.dct_variances((BLOCK_SIDE**plane).tolist()).flat[0]
    errors = np.interp(smoothness, SMOOTHNESS, STANDARD_ERRORS)
    limit = min(np.exp(errors * max(noise.uncertainty, LEAST_UNCERTAINTY)), PLAIN_SUBJECT)
    if noise.rician or (smoothness - 1) * limit < SMOOTH:
        return False
    noisy = noise.sigma > 0

    def structure(image: np.ndarray) -> float:
        fine, coarse = (local_mean(image, noisy, width * plane) for width in STRUCTURE_WIDTHS)
        return np.var((fine - coarse)[noisy] / noise.sigma[noisy])

    return bool(structure(values.real) < limit * structure(noise.sample(values.shape)))
