"""Tests whether the residual of a sequence holds movement as well as noise.

Whatever is as new in each image as noise is, such as a spot that moves, stays in what PCA leaves.
But noise must also show in any one image, where it can be told from such things.
"""

from dataclasses import replace

import numpy as np

from svsure_lib._base.arrays import rms, skewness
from svsure_lib._base.smoothing import smooth
from svsure_lib._base.tiles import fullest

from . import bounds
from .from_slices import noise_of_slices
from .model import SURE_ENOUGH, Noise
from .residual_fit import SAMPLED_VOXELS, ResidualFit
from .stacks import IN_PLANE
from .tissue import may_be_tissue

# The most by which σ may exceed an upper bound, or what is seen in a residual that may hold signal;
# and what is seen in a clean residual, since the estimator for one image errs low on real scans.
STRICT, LENIENT = 1.15, 1.35
FEW_COMPONENTS = 2.5  # left in a residual. With so few, the last may be signal like the others.
SKEWED = 0.5  # of a smoothed residual that holds spots
SKEW_KEPT = 0.5  # of that of independent values, once smoothed: 0.38, and more where σ is uneven
VAGUE = 0.7  # the uncertainty from which the estimator cannot refute a clean residual


def tested(
    fit: ResidualFit,
    found: Noise,
    images: np.ndarray,
    magnitude: bool | None,
    may_move: bool = False,
) -> Noise:
    """The noise that was ``found``, which counts as unmeasured unless one image confirms it.

    A sure estimate from that image alone confirms the noise, or refutes it unless it is white.
    Failing that, the noise must respect the image's upper bounds, and the estimator for one image
    must find as much in its residual. A residual that has several components and no spots is given
    the benefit of any doubt. Any other must also not be the detail of tissue, which a movement of
    less than a pixel leaves in it.

    Parameters
    ----------
    fit, found
        The fit to the residuals, and the noise that it gives the (image, slice, row, column)
        ``images``. The image whose residual keeps the most noise is tested; or the first, if they
        all have one σ.
    magnitude
        As for :func:`~svsure_lib.denoise`.
    may_move
        Whether the scene seems to move. The estimate from one image then decides, however unsure.
    """
    index = fit.left.sum(axis=(1, 2, 3)).argmax()
    variance = fit.variance(([index],))[0] * fit.left[index]
    box = fullest(variance, SAMPLED_VOXELS)  # movement raises the map
    residual, variance = fit.residual[index, *box], variance[box]
    live = variance > 0
    image, sigma = (each[index % len(found.sigma), *box] for each in (images, found.sigma))
    noise = replace(found, sigma=sigma * live, correlation=fit.correlation)
    covariance = noise.covariance(image)
    refuted = replace(found, uncertainty=np.inf)

    alone = noise_of_slices(image, live, magnitude)
    if may_move or alone.uncertainty < SURE_ENOUGH:
        if rms(covariance.sigma) < bounds.AGREEMENT * rms(alone.covariance(image).sigma * live):
            return found
        # One image can miss a noise that changes abruptly, and movement is seldom quite white.
        if may_move or not fit.correlation.is_white:
            return refuted
    if STRICT * bounds.allowed(np.where(live, image, np.nan), covariance, in_blocks=True) < 1:
        return refuted

    field = (residual / np.sqrt(variance + 1e-24)).round(4)  # so that blank areas are exactly 0
    shown = noise_of_slices(field, live, False, is_residual=True)
    fraction = rms(shown.sigma[live])
    # Smoothing takes the skewness out of photons, and leaves that of spots.
    smoothed, single = (
        abs(skewness(each[live], 0)) for each in (smooth(residual, IN_PLANE), field)
    )
    if fit.fewest_dof > FEW_COMPONENTS and smoothed < SKEWED + SKEW_KEPT * single:
        is_noise = LENIENT * fraction > 1 or shown.uncertainty > VAGUE
    else:
        is_noise = STRICT * fraction > 1 and not may_be_tissue(noise, image, live)
    return found if is_noise else refuted
