"""Tests whether a fit to patches has taken a texture for noise.

A texture that fills the image is in every patch. If it was blurred before the noise was added, the
spectrum has a floor beneath it. If it is sharp or very clean, only its evenness gives it away.
"""

import numpy as np

from .floor import FLAT, NO_FLOOR, Floor
from .patch_fit import PatchFit

LEVEL = 1.5  # the rise of the floor up to which it is white noise, under a pattern or spots
SLOPING = 2.0  # the same under a texture, whose spectrum falls too quickly to add much to it
SKEWED = 0.4  # the skewness of the median patch. A filter takes most of it out of any noise.
WIDESPREAD = 0.4  # of the patches' variance. With less, the skewness may be that of edges.
# The least spread of the patches' log variances, × their side, for each unit of the fraction of the
# noise that was extrapolated.
LEAST_SPREAD = 12


def stands_above_floor(fit: PatchFit, floor: Floor, variance: float) -> bool:
    """Whether the fit's mean ``variance`` is higher above the floor than a filter would leave it.

    White noise under a Gaussian filter has a variance of at most about floor × rise². The limit is
    higher where edges hold most of the patches' variance, since they may have made the floor. Spots
    are told by their skewness, and the floor beneath them need not be flat.
    """
    has_spots = fit.explained > WIDESPREAD and np.median(fit.patches.skewness) > SKEWED
    rise = min(floor.rise, LEVEL) if has_spots else floor.rise
    height = np.log(variance / (FLAT * floor.variance))
    # Rare counts are skewed as spots are, but their floor is no higher than rounding makes it.
    is_floor = rise < NO_FLOOR and floor.rise < np.inf
    return bool(is_floor and height * fit.explained > 2 * np.log(rise))


def fills_every_patch(fit: PatchFit, floor: Floor) -> bool:
    """Whether the noise was inferred beneath a texture that all patches hold, and has no floor.

    The finest detail of such a texture is distributed just as noise is. The more of the noise was
    extrapolated, the more the patches must differ, so that some of them can be free of texture.
    Chance alone gives their log variances a standard deviation that falls as 1 ÷ their side.
    """
    spread = np.log(fit.at_patches(fit.cells.pixel_variance)).std() * fit.patches.size
    is_even = spread < LEAST_SPREAD * fit.spectrum.extrapolated
    return is_even and floor.rise > FLAT + fit.sampling_error
