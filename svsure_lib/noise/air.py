"""Tells whether the background of an image is the air of a magnitude, and of how many coils.

Air holds only the noise floor, whose SNR (its mean ÷ its standard deviation) depends on the number
of coils alone. Its skewness is about 1 ÷ that SNR. So is that of photons, however, and removing a
bias that is not there does great harm. The two differ only in bright tissue.
"""

import numpy as np

from svsure_lib._base.arrays import lattice_step

from .laws import Magnitude
from .laws.magnitude import MOST_COILS, expected_magnitude
from .variance_map import FIRST_WIDTH, LocalVariances

LEAST_AIR, LEAST_TISSUE = 0.1, 0.02  # fractions of the cells: fewer are too few to measure
FLOOR_WIDTH = 1.25  # cells whose SNR is within this factor of the floor's are air
TISSUE_CONTRAST = 1.2  # standard deviations above the floor. Speckle has one SNR everywhere.
OUTLIER = 2.5  # times the median, at which a cell's variance is clipped, since it may hold a ghost
ONE_COIL = 0.1  # of the floor's SNR from Rayleigh's, which a second coil would raise by 43%
FEWEST_COILS = 3.5  # of an array. A floor of two or three is likelier that of a projection.
# Times the SNR. Smoothing lowers it, and ghosts raise it; but so does a photomultiplier.
LEAST_SKEW, USUAL_SKEW, MOST_SKEW = 0.6, 1.1, 2.0
AIR_PIXELS = 2000  # with fewer, flat tissue passes for a floor by chance
RAYLEIGH = 0.04  # within this fraction of Rayleigh's SNR, photons would be a coincidence
BRIGHT = 15  # times the air: the brightness from which a tissue's detail outweighs its noise
# A contrast, and the most Fano ratio beyond it. A magnitude's variance can only about double, so
# its ratio is at most 0.75 at a contrast of 3 and 1.1 at 1.8, and falls beyond them. That of
# photons is 1, and that of speckle is the contrast itself. A geometric mean is about a tenth lower.
# A sequence (True) is allowed more than an image, since some signal stays in its residual.
AGAINST_PHOTONS = {False: (3.0, 0.72), True: (3.0, 0.8)}
AGAINST_SPECKLE = {False: (1.8, 1.1), True: (1.5, 1.25)}
# The SNR of an array is no evidence, since some number of coils fits any. So where its variance
# grows by more than the first, which is the most that a magnitude's can, the ratio must be lower.
MOST_GROWTH, AGAINST_PHOTONS_IF_GROWN = 2 / (4 - np.pi), 0.6
# A Gaussian background is skewed by chance in one image of 40, but seldom by twice as much. And its
# variance is that of the tissue, where a magnitude's is half.
LEAST_GROWTH = 1.3
# The Fano ratio is raised by the first ÷ its degrees of freedom, but by at most the second:
# even at edges alone, which have about one, photons seldom give less than a half.
DOUBT, MOST_DOUBT = 1.0, 0.45
COUNTS_TOLERANCE = 0.3  # whole numbers whose variance is this near their mean are counts
NEARBY = 30.0  # pixels, within which tissue is compared with air
COILS = np.geomspace(1, MOST_COILS, 100)
_FLOORS = expected_magnitude(0, COILS)
_FLOOR_SNRS = _FLOORS / np.sqrt(2 * COILS - _FLOORS**2)


def _air(cells: LocalVariances) -> np.ndarray | None:
    """The flat cells with the lowest SNR, if there are enough of them and of others."""
    seen = cells.dof > 0
    flat = seen & cells.is_flat & (np.minimum(cells.level, cells.pixel_variance) > 1e-15)
    if not flat.any():
        return None
    snr = cells.level / np.sqrt(cells.mean_variance(FIRST_WIDTH / 2, across=False))
    floor = np.quantile(snr[flat], LEAST_AIR)
    for _ in range(3):
        air = flat & (snr <= FLOOR_WIDTH * floor)
        floor = np.median(snr[air])
    has_tissue = np.mean(snr[seen] > floor + TISSUE_CONTRAST) >= LEAST_TISSUE
    return air if has_tissue and air[seen].mean() >= LEAST_AIR else None


def _against_air(cells: LocalVariances, air: np.ndarray, contrast: float) -> np.ndarray:
    """The mean, the variance and the Fano factor of tissue, each ÷ that of the air near it.

    They are geometric means, which the few cells that hold an edge cannot raise much. The Fano
    factor is variance ÷ mean, and is given at its upper limit. Tissue is whatever exceeds the air
    by a factor of ``contrast``. Without any, all three are NaN.
    """
    nearness = cells.pool(1.0 * air, NEARBY)
    ratios = np.array(
        [each * nearness / cells.pool(air * each, NEARBY) for each in (cells.level, cells.variance)]
    )
    tissue = (cells.dof > 0) & (ratios[0] > contrast)
    if tissue.sum() < LEAST_TISSUE * np.count_nonzero(cells.dof):
        return np.full(3, np.nan)
    level, variance = np.exp(
        np.average(np.log(ratios[:, tissue]), 1, (cells.dof * nearness)[tissue])
    )
    doubt = min(DOUBT * cells.redundancy / cells.dof[tissue].sum(), MOST_DOUBT)
    return np.array([level, variance, variance / level * (1 + doubt)])


def _are_counts(cells: LocalVariances, air: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether the variance is the mean × the step between values, in the air and over all."""
    mean, variance = (
        np.array([np.vdot(weight, each) for weight in (air, cells.evidence)])
        for each in (cells.level, cells.variance)
    )
    return bool(np.all(abs(lattice_step(pixels) * mean / variance - 1) < COUNTS_TOLERANCE))


def magnitude_of(cells: LocalVariances, pixels: np.ndarray, is_known: bool) -> Magnitude | None:
    """The distribution whose floor the background is, or ``None`` if it is no floor.

    If the image ``is_known`` to be a magnitude, the background need only be shaped like one.
    Otherwise its ``pixels`` must not be counts, and the Fano factor must fall in the tissue. Beside
    very bright tissue, whose variance may be all anatomy, Rayleigh's SNR is evidence enough.
    """
    if (air := _air(cells)) is None:
        return None
    # The pixels' own variance gives an SNR that does not depend on the spectrum.
    ratios = cells.pixel_variance[air] / cells.level[air] ** 2
    snr = np.mean(np.minimum(ratios, OUTLIER * np.median(ratios))) ** -0.5
    skews = snr * cells.skewness[air]
    skew = np.median(skews)
    error = 2 * skews.std() * np.sqrt(cells.redundancy / len(skews))
    from_rayleigh = snr / _FLOOR_SNRS[0] - 1
    is_floor = from_rayleigh > -ONE_COIL and snr < _FLOOR_SNRS[-1]
    if not (is_floor and LEAST_SKEW - error < skew < MOST_SKEW + error):
        return None
    coils = float(np.interp(snr, _FLOOR_SNRS, COILS)) if from_rayleigh > ONE_COIL else 1
    is_shown = len(skews) * cells.stride**2 > AIR_PIXELS and skew > error
    if is_known:
        return Magnitude(coils) if is_shown or coils == 1 else None
    if 1 < coils < FEWEST_COILS or _are_counts(cells, air, pixels):
        return None
    is_sequence = len(cells.level) > 1
    contrast, most = AGAINST_PHOTONS[is_sequence]
    level, growth, fano = _against_air(cells, air, contrast)
    if abs(from_rayleigh) < RAYLEIGH and skew < USUAL_SKEW + error:
        if level > BRIGHT:  # however little air there is, since a small scan has no other test
            return Magnitude()
        if is_sequence or np.isnan(level):
            contrast, most = AGAINST_SPECKLE[is_sequence]
            level, growth, fano = _against_air(cells, air, contrast)
    if coils > 1 and growth > MOST_GROWTH and not is_sequence:
        most = AGAINST_PHOTONS_IF_GROWN
    is_skewed = is_shown and (skew > 2 * error or growth > LEAST_GROWTH)
    return Magnitude(coils) if is_skewed and fano < most else None
