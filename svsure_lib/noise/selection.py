"""Chooses the distribution that best explains how the local variance follows the brightness."""

from collections.abc import Callable, Iterator

import numpy as np

from svsure_lib._base.arrays import lattice_step

from .laws import Gaussian, Law, Magnitude, Photon, Speckle
from .laws.magnitude import MOST_COILS, expected_magnitude
from .variance_map import FIRST_WIDTH, GENEROUS, LocalVariances, VarianceMap, fit_map

# From the cells, their pixels, and whether those are known to be a magnitude image or not to be:
# each distribution that they allow, with the evidence that it needs, in nats.
Proposals = Iterator[tuple[Law, float]]
Proposer = Callable[[LocalVariances, np.ndarray, bool | None], Proposals]

FITTED_CELLS = 1000  # enough for two parameters
DARK_QUANTILES = (0.01, 0.4)  # of the brightness: the darkest cells, or a large flat background
NATS_FOR_A_POWER = 6.0  # for its two parameters
NATS_FOR_EACH_CELL = 0.04  # anatomy too grows with brightness, however many cells there are
COUNTS_TOLERANCE = 0.3  # whole numbers whose variance is this near their mean are counts
LEAST_SPECKLE = 0.15  # σ ÷ mean: that of about 40 averaged looks. Less is likelier texture.

NEGATIVE = 0.005  # the fraction of a magnitude image that resampling may take below zero
LEAST_AIR, LEAST_TISSUE = 0.1, 0.02  # fractions of the cells. A floor shows only beside tissue.
FLOOR_WIDTH = 1.25  # cells whose SNR is within this factor of the floor's are air
TISSUE_CONTRAST = 1.2  # standard deviations above the floor
BELOW_THE_FLOOR = 0.6  # standard deviations, by which chance can make a cell darker than air
ONE_COIL = 0.1  # of the floor's SNR from Rayleigh's, which a second coil would raise by 43%
RAYLEIGH = 0.04  # within this fraction of it, chance is no explanation
FEWEST_COILS = 3.5  # of an array. A floor of two or three is likelier that of dim fluorescence.
# A floor's skewness × its SNR is near 1. Smoothing lowers it, and ghosts raise it; but so does a
# photomultiplier.
LEAST_SKEW, USUAL_SKEW, MOST_SKEW = 0.6, 1.1, 2.0
AIR_PIXELS = 2000  # with fewer, the background of dim microscopy passes for a floor by chance
LEAST_EXCESS = 1 / 3  # of the tissue's variance over the air's. Zero filling lowers its estimate.
# A floor's shape is evidence too: conclusive if it is Rayleigh's, and otherwise weak.
NATS_FOR_A_FLOOR, CONCLUSIVE = 8.0, 1e9
COILS = np.geomspace(1, MOST_COILS, 100)
_FLOORS = expected_magnitude(0, COILS)
_FLOOR_SNRS = _FLOORS / np.sqrt(2 * COILS - _FLOORS**2)


def fit_power(
    kind: type[Photon], level: np.ndarray, variance: np.ndarray, weight: np.ndarray
) -> tuple[Photon, float]:
    """The version of photon noise or of speckle that fits these variances best, and its misfit.

    The misfit is the weighted variance of the logs of their ratios to the model.
    """
    level, variance, weight = np.array([level, variance, weight])[
        :, :: 1 + len(level) // FITTED_CELLS
    ]
    darkest = np.quantile(level, DARK_QUANTILES)
    span = np.quantile(level, 0.995, weights=weight, method="inverted_cdf") - level.min() + 1e-30
    gaps = span * np.geomspace(1e-4, 10, 21)
    weight = weight / weight.sum()
    above = np.maximum(level - darkest[:, None, None], 0) + gaps[:, None]
    logs = np.log(variance + 1e-30) - kind.power * np.log(above)
    misfits = logs**2 @ weight - (logs @ weight) ** 2
    dark, gap = divmod(misfits.argmin(), len(gaps))
    return kind(darkest[dark] - gaps[gap], gaps[gap], 3 * span + gaps[gap]), misfits.min()


def _are_counts(pixels: np.ndarray, mean: float, variance: float) -> bool:
    return abs(lattice_step(pixels) * mean / variance - 1) < COUNTS_TOLERANCE


def _powers(cells: LocalVariances, pixels: np.ndarray, magnitude: bool | None) -> Proposals:
    """Photon noise and speckle, unless the image is from MRI. Counts need no evidence."""
    seen = cells.dof > 0
    level = cells.level[seen]
    variance = cells.variance[seen]
    weight = cells.evidence[seen]
    price = NATS_FOR_A_POWER + NATS_FOR_EACH_CELL * weight.sum() / weight.max() / cells.redundancy
    if not magnitude and cells.may_follow_brightness:
        photon, speckle = (
            fit_power(kind, level, variance, weight)[0] for kind in (Photon, Speckle)
        )
        yield photon, -price if _are_counts(pixels, level @ weight, variance @ weight) else price
        if np.median(variance / speckle.variance(level, 1.0)) > LEAST_SPECKLE**2:
            yield speckle, 2 * price


def _excess_in_tissue(
    cells: LocalVariances, law: Magnitude, air: np.ndarray, tissue: np.ndarray
) -> float:
    """The variance in the tissue ÷ what the floor of the air beside it gives.

    A magnitude has one σ on both sides of an edge, whatever its g-factor. The variance of photons
    and of speckle rises with the brightness.
    """
    nearness = cells.pool(1.0 * air, FIRST_WIDTH)
    sigma = cells.pool(air * cells.level, FIRST_WIDTH) / nearness / law.floor
    ratios = cells.variance / law.variance(cells.level, sigma**2)
    weights = cells.evidence * nearness
    in_tissue, in_air = (np.average(ratios[each], 0, weights[each]) for each in (tissue, air))
    return float(in_tissue / in_air)


def _magnitude(cells: LocalVariances, pixels: np.ndarray, magnitude: bool | None) -> Proposals:
    """A magnitude, if no pixel is negative and the air is shaped like the floor of one.

    The floor's SNR gives the number of coils. Removing a bias that is not there does great harm,
    so a background that might be a microscope's needs more evidence.
    """
    seen = cells.dof > 0
    air = flat = seen & cells.is_flat & (np.minimum(cells.level, cells.pixel_variance) > 1e-15)
    if magnitude is False or np.quantile(pixels, NEGATIVE) < 0 or not flat.any():
        return
    snr = cells.level / np.sqrt(cells.mean_variance(FIRST_WIDTH / 2, across=False))
    floor = np.quantile(snr[flat], LEAST_AIR)
    for _ in range(3):
        air = flat & (snr <= FLOOR_WIDTH * abs(floor))
        floor = np.median(snr[air])
    tissue = seen & (snr > floor + TISSUE_CONTRAST)
    if air.sum() < LEAST_AIR * seen.sum() or tissue.sum() < LEAST_TISSUE * seen.sum():
        return
    # The pixels' own variance gives an SNR that does not depend on the spectrum.
    level = cells.level[air]
    spread = cells.pixel_variance[air]
    skews = cells.skewness[air]
    floor = np.mean(np.minimum(ratios := spread / level**2, 2.5 * np.median(ratios))) ** -0.5
    skew, error = floor * np.array(
        [np.median(skews), 2 * skews.std() * np.sqrt(cells.redundancy / len(skews))]
    )
    from_rayleigh = floor / _FLOOR_SNRS[0] - 1
    air_pixels = air.sum() * cells.stride**2
    if (
        from_rayleigh < -ONE_COIL
        or floor > _FLOOR_SNRS[-1]
        or not LEAST_SKEW - error < skew < MOST_SKEW + error
    ):
        return
    law = Magnitude(float(np.interp(floor, _FLOOR_SNRS, COILS)) if from_rayleigh > ONE_COIL else 1)
    is_shown = air_pixels > AIR_PIXELS and skew > error  # flat tissue can have the SNR of a floor
    darkest = np.quantile(cells.level[seen], 0.01) / np.quantile(level, 0.05)
    is_darkest = darkest > 1 - BELOW_THE_FLOOR / floor
    if magnitude and (is_shown or law.coils == 1):
        yield law, -CONCLUSIVE
    elif is_shown and is_darkest and not _are_counts(pixels, level.sum(), spread.sum()):
        is_usual = skew < USUAL_SKEW + error and not 1 < law.coils < FEWEST_COILS
        if (
            is_usual
            and LEAST_EXCESS < _excess_in_tissue(cells, law, air, tissue) < cells.most_excess
        ):
            yield law, -CONCLUSIVE if abs(from_rayleigh) < RAYLEIGH else -NATS_FOR_A_FLOOR
        else:  # as with ghosts, or a strong g-factor
            yield law, 2 * NATS_FOR_A_FLOOR


PROPOSERS: list[Proposer] = [_powers, _magnitude]


def best_map(
    cells: LocalVariances, pixels: np.ndarray, widths: tuple[float, ...], magnitude: bool | None
) -> VarianceMap:
    """The distribution whose map explains the ``cells`` at the lowest cost, and that map.

    ``pixels`` are the measured values, and ``magnitude`` is as for :func:`~svsure_lib.denoise`.
    """
    proposals: list[tuple[Law, float]] = [(Gaussian(), 0)]
    for proposer in PROPOSERS if np.isrealobj(pixels) else ():
        proposals += proposer(cells, pixels, magnitude)
    guess = GENEROUS * cells.mean_variance(FIRST_WIDTH)
    fits = [(fit_map(cells, law, guess, widths), price) for law, price in proposals]
    return min(fits, key=lambda pair: pair[0].cost(cells, guess) + pair[1])[0]
