"""Tells whether the background of an image is the air of a magnitude, and of how many coils.

Air holds only the noise floor, whose SNR (its mean ÷ its standard deviation) depends on the number
of coils alone. Its skewness is about 1 ÷ that SNR. So is that of photons, however, and removing a
bias that is not there does great harm. The two differ only in bright tissue.
"""

import numpy as np

from .laws import Magnitude
from .laws.magnitude import MOST_COILS, expected_magnitude
from .variance_map import FIRST_WIDTH, LocalVariances

LEAST_AIR, LEAST_TISSUE = (
    0.1,
    0.02,
)  # fractions of the cells, below which they are too few to measure
FLOOR_WIDTH = 1.25  # cells whose SNR is within this factor of the floor's are air
OUTLIER = 2.5  # times the median, at which a cell's variance is clipped, since it may hold a ghost
ONE_COIL = 0.1  # of the floor's SNR from Rayleigh's, which a second coil would raise by 43%
FEWEST_COILS = 3.5  # of an array. A floor of two or three is likelier that of a projection.
LEAST_SKEW, MOST_SKEW = 0.6, 2.0  # × the SNR. Smoothing lowers it, and ghosts raise it.
AIR_PIXELS = 2000  # with fewer, flat tissue passes for a floor by chance
# From this many times the floor, a magnitude's Fano factor is under 0.63 of the air's. Anatomy and
# a g-factor can raise it, but photons keep it at 1.
BRIGHT, MOST_FANO = 3.0, 0.8
NEARBY = 30.0  # pixels, within which tissue is compared with air
COILS = np.geomspace(1, MOST_COILS, 100)
_FLOORS = expected_magnitude(0, COILS)
_FLOOR_SNRS = _FLOORS / np.sqrt(2 * COILS - _FLOORS**2)


def _air(cells: LocalVariances) -> np.ndarray | None:
    """The flat cells with the lowest SNR, if there are enough of them."""
    seen = cells.dof > 0
    flat = seen & cells.is_flat & (np.minimum(cells.level, cells.pixel_variance) > 1e-15)
    if not flat.any():
        return None
    snr = cells.level / np.sqrt(cells.mean_variance(FIRST_WIDTH / 2, across=False))
    floor = np.quantile(snr[flat], LEAST_AIR)
    for _ in range(3):
        air = flat & (snr <= FLOOR_WIDTH * floor)
        floor = np.median(snr[air])
    return air if air[seen].mean() >= LEAST_AIR else None


def _variance_levels_off(cells: LocalVariances, air: np.ndarray) -> bool:
    """Whether bright tissue has a lower Fano factor, variance ÷ mean, than the air near it.

    A magnitude's variance can only double from air to tissue, and that of photons grows with
    their number. Without bright tissue, the two cannot be told apart.
    """
    nearness = cells.pool(1.0 * air, NEARBY)
    level, variance = (
        each * nearness / cells.pool(air * each, NEARBY) for each in (cells.level, cells.variance)
    )
    weight = cells.dof * nearness * (level > BRIGHT)
    is_enough = np.count_nonzero(weight) >= LEAST_TISSUE * np.count_nonzero(cells.dof)
    return bool(is_enough and np.vdot(weight, variance) < MOST_FANO * np.vdot(weight, level))


def magnitude_of(cells: LocalVariances, is_known: bool) -> Magnitude | None:
    """The distribution whose floor the background is, or ``None`` if it is no floor.

    If the image ``is_known`` to be a magnitude, the background need only be shaped like one.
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
    is_usual = is_shown and not 1 < coils < FEWEST_COILS
    return Magnitude(coils) if is_usual and _variance_levels_off(cells, air) else None
