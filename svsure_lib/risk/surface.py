"""The lowest point of a costly surface, found by kriging it from the trials made so far.

This is the efficient global optimisation of Jones, Schonlau and Welch (1998).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from svsure_lib.kriging import GaussianProcess, matern

SCATTERED = 0.25  # the fraction of the trials that is spread evenly, before anything is known
PROPOSALS = 400  # places that are weighed for each trial, both anywhere and near the best
REACHES = (0.0, 0.02, 0.1, 0.3)  # of a proposal from the best place, along each axis
LENGTHS = (0.03, 10.0)  # from a narrow valley to a setting that does nothing
LENGTH_STEP = 1.5  # the most that one trial changes a length scale, so that the fit stays cheap
NUGGET = 1e-3  # allows for the ripple that a probe leaves on the surface


def _expected_improvement(
    places: np.ndarray,
    heights: np.ndarray,
    proposed: np.ndarray,
    is_ordered: np.ndarray,
    lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """E[max(lowest height − height, 0)] at each proposed place, and the new length scales.

    Each axis's length scale first moves one step, if that raises the marginal likelihood.
    """

    def correlation(others: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        apart = places[:, None] - others
        # Choices that have no order are all equally far apart.
        apart = np.where(is_ordered, apart, apart != 0) / lengths
        return matern(np.sqrt(5 * np.sum(apart**2, axis=-1)))

    def fit(lengths: np.ndarray) -> tuple[GaussianProcess, float]:
        """The process, and its maximum-likelihood variance."""
        covariance = correlation(places, lengths) + NUGGET * np.eye(len(places))
        process = GaussianProcess(covariance, heights)
        return process, np.mean(process.whitened**2) or 1.0

    for step in LENGTH_STEP ** np.eye(len(lengths)):
        trials = np.clip([lengths, lengths * step, lengths / step], *LENGTHS)
        # Rounded, so that a tie is broken alike on every machine.
        lengths = min(trials, key=lambda each: round(GaussianProcess.deviance(*fit(each)), 6))
    process, variance = fit(lengths)
    mean, explained = process.predict(correlation(proposed, lengths))
    std = np.sqrt(variance * np.maximum(1 - np.sum(explained**2, axis=0), 1e-12))
    lead = (heights.min() - mean) / std
    return std * (lead * special.ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)), lengths


def _heights(costs: list[float]) -> np.ndarray:
    """A logarithm keeps the huge costs of absurd settings from hiding the floor of the valley."""
    excess = np.array(costs) - min(costs)
    heights = np.log(excess + (np.quantile(excess, 0.25) or excess.mean() or 1))
    return (heights - heights.mean()) / (heights.std() or 1)


def explore(
    cost: Callable[[np.ndarray], float],
    snap: Callable[[np.ndarray], np.ndarray],
    is_ordered: np.ndarray,
    trials: int,
) -> None:
    """Call ``cost`` at up to ``trials`` places in the unit cube, each where it may gain most.

    ``snap`` moves rows of places to the nearest that are allowed. None is tried twice.
    """
    rng = np.random.default_rng(0)
    axes = len(is_ordered)
    count = max(round(SCATTERED * trials), 1)
    latin_square = rng.permuted(np.tile((np.arange(count) + 0.5) / count, (axes, 1)), axis=1).T
    places = np.unique(snap(latin_square), axis=0)
    costs = list(map(cost, places))
    lengths = np.full(axes, 0.5)
    while len(costs) < trials:
        reach = rng.choice(REACHES, (PROPOSALS, axes))
        near = places[np.argmin(costs)] + reach * rng.standard_normal(reach.shape)
        proposed = snap(np.vstack([near.clip(0, 1), rng.random(reach.shape)]))
        proposed = proposed[(proposed[:, None] != places).any(axis=2).all(axis=1)]
        if not proposed.size:
            return
        gains, lengths = _expected_improvement(
            places, _heights(costs), proposed, is_ordered, lengths
        )
        place = proposed[gains.argmax()]
        places = np.vstack([places, place])
        costs.append(cost(place))
