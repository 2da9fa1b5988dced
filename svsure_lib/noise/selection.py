"""Chooses the distribution that best explains how the local variance follows the brightness."""

from collections.abc import Callable, Iterator

import numpy as np

from . import air
from .laws import Gaussian, Law, Photon, Speckle
from .variance_map import FIRST_WIDTH, GENEROUS, LocalVariances, VarianceMap, fit_map

# From the cells, their pixels, and whether those are known to be a magnitude image or not to be:
# each distribution that they allow, with the evidence that it needs, in nats.
Proposals = Iterator[tuple[Law, float]]
Proposer = Callable[[LocalVariances, np.ndarray, bool | None], Proposals]

FITTED_CELLS = 1000  # enough for two parameters
DARK_QUANTILES = (0.01, 0.4)  # of the brightness: the darkest cells, or a large flat background
BRIGHTEST = 0.995  # the quantile that stands for the top of a range, since it ignores hot pixels
# How far the dark level may lie below those, ÷ the range: from plain counts to mostly read noise.
OFFSETS = np.geomspace(1e-4, 10, 21)
EXTRAPOLATED = 3  # times the range, up to which the variance goes on growing
NATS_FOR_A_POWER = 6.0  # for its two parameters
NATS_FOR_EACH_CELL = 0.04  # anatomy too grows with brightness, however many cells there are
LEAST_SPECKLE = 0.15  # σ ÷ mean, as of 40 averaged looks. Less is likelier texture or pulsation.
NEGATIVE = 0.005  # the fraction of a magnitude image that resampling may take below zero
CONCLUSIVE = 1e9  # nats. A floor is told by its own tests, which the likelihood does not weigh.


def fit_power(
    kind: type[Photon], level: np.ndarray, variance: np.ndarray, weight: np.ndarray
) -> tuple[Photon, float]:
    """Fit variance ∝ (level − dark)^power, by a grid search for the dark level.

    Parameters
    ----------
    kind
        Photon noise or speckle, which gives the power.
    level, variance, weight
        Of each cell.

    Returns
    -------
    The distribution, and its misfit: the weighted variance of log(variance ÷ model).
    """
    step = 1 + len(level) // FITTED_CELLS
    level, variance, weight = np.array([level, variance, weight])[:, ::step]
    darkest = np.quantile(level, DARK_QUANTILES)
    span = (
        np.quantile(level, BRIGHTEST, weights=weight, method="inverted_cdf") - level.min() + 1e-30
    )
    gaps = span * OFFSETS
    weight = weight / weight.sum()
    above = np.maximum(level - darkest[:, None, None], 0) + gaps[:, None]
    logs = np.log(variance + 1e-30) - kind.power * np.log(above)
    misfits = logs**2 @ weight - (logs @ weight) ** 2
    row, column = divmod(misfits.argmin(), len(gaps))
    gap = gaps[column]
    return kind(darkest[row] - gap, gap, EXTRAPOLATED * span + gap), misfits.min()


def _powers(cells: LocalVariances, pixels: np.ndarray, magnitude: bool | None) -> Proposals:
    """Photon noise and speckle, unless the image is from MRI."""
    seen = cells.dof > 0
    level = cells.level[seen]
    variance = cells.variance[seen]
    weight = cells.evidence[seen]
    price = NATS_FOR_A_POWER + NATS_FOR_EACH_CELL * weight.sum() / weight.max() / cells.redundancy
    if not magnitude and cells.may_follow_brightness:
        photon, speckle = (
            fit_power(kind, level, variance, weight)[0] for kind in (Photon, Speckle)
        )
        yield photon, price
        if np.median(variance / speckle.variance(level, 1.0)) > LEAST_SPECKLE**2:
            yield speckle, 2 * price


def _magnitude(cells: LocalVariances, pixels: np.ndarray, magnitude: bool | None) -> Proposals:
    """A magnitude, if no pixel is negative and the background is the air of one."""
    may_be = magnitude is not False and np.quantile(pixels, NEGATIVE) >= 0
    if may_be and (law := air.magnitude_of(cells, pixels, bool(magnitude))):
        yield law, -CONCLUSIVE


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
