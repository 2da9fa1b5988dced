"""The photon transfer curve: the variance of the finest detail against the brightness.

In fluorescence most of the noise lies on structures that are too small to hold a flat patch. A
finite difference of order n cancels any polynomial of a lower degree, so it sees the noise even
there. Divided by its gain for the noise's spectrum, every order has the same energy, and so the
orders also test each other.
Stacks are (slice, row, column), with NaN where they are not to be looked at.
"""

from collections.abc import Iterator

import numpy as np

from svsure_lib._base.background import local_mean

from .bounds import FEWEST_VALUES, narrowest_scale
from .correlation import Correlation
from .laws import Gaussian, Photon
from .model import Noise
from .selection import fit_power
from .stacks import IN_PLANE

BINS, FEWEST_BINS = 8, 6  # of brightness. Fewer points would lie near a line by chance.
FEWEST_PIXELS = 1000  # with fewer, the spectrum of a tissue often looks flat by chance
ENOUGH_VALUES = 200  # in a bin, beyond which its sampling error is no longer the main one
FOOTPRINT = 0.72  # pixels: the width over which a fourth difference averages the variance
LEAST_NATS = 0.005  # for each pixel, as a variance that doubles evenly has over a constant one
MISFIT = 0.35  # the most by which the logs of the bins' variances scatter about the line
GAUSSIAN = 0.85  # the σ that the smallest differences give ÷ that of all. Edges give less.
FLAT = 0.1  # the most that sampling error makes the log energy of noise fall from order 2 to 4
LEVELLING = 0.3  # the next fall ÷ that one, as signal gives way to a floor. A power law gives 0.5.
SAMPLING_ERROR = 1.05  # of order 4. The gain is the more precise order 2's, but at most this more.
UNCERTAINTY = 0.15  # of σ², since a few bright structures hold most of it
FILTERED = 0.15  # the lag-1 from which a filter is a likelier cause than texture is
FREQUENCIES = np.fft.fftfreq(64)  # at which a difference's gain is sampled along each axis


def differences(seen: np.ndarray, correlation: Correlation) -> Iterator[np.ndarray]:
    """Those of order 2, 4 and 6 along both axes, scaled so that such noise keeps its variance."""
    response = np.outer(*[4 * np.sin(np.pi * FREQUENCIES) ** 2] * 2)
    power = correlation.spectrum(response.shape)
    for order in 2, 4, 6:
        for axis in 1, 2:
            seen = np.diff(seen, 2, axis, np.nan, np.nan)
        yield seen / np.sqrt(np.mean(power * response**order))


def _advantage(values: np.ndarray, sigma: np.ndarray, rival: np.ndarray | float) -> float:
    """The mean log-likelihood ratio of two σ maps, each at its best multiple.

    It is Laplace's likelihood, which resists outliers. Pixels count by their variance, so that an
    empty background does not dilute a few bright structures.
    """
    ratio, ours, theirs = (
        np.average(each, weights=sigma**2)
        for each in (np.log(rival / sigma), abs(values / sigma), abs(values / rival))
    )
    return ratio + np.log(theirs / ours)


def photon_noise(seen: np.ndarray, fitted: Noise) -> Noise | None:
    """Noise whose variance is linear in the brightness, if the fourth differences show it.

    They must lie on a line, be Gaussian, and come from a part of the spectrum that has the noise's
    own shape. In an inverted image the line falls; the noise is then called Gaussian, with that σ
    map.

    Parameters
    ----------
    seen
        The stack.
    fitted
        What its patches show. They give the correlation, which a filter makes the same in the
        background as on bright structures. The result is then no surer than they are, and there is
        none if they did not measure it.

    References
    ----------
    Foi, Trimeche, Katkovnik and Egiazarian (2008), *IEEE Trans. Image Process.* 17(10).
    """
    live = np.isfinite(seen)
    correlation = fitted.correlation_or_white
    plane, uncertainty = correlation.of_axes([1, 2]), fitted.uncertainty
    if max(fitted.lag_one[1:]) < FILTERED:
        plane, uncertainty = Correlation.white(2), 0
    second, fourth, sixth = differences(seen, plane)
    if (valid := np.isfinite(sixth)).sum() < FEWEST_PIXELS or uncertainty == np.inf:
        return None
    if is_inverted := (seen[valid] - seen[valid].mean()) @ np.abs(fourth[valid]) < 0:
        seen = -seen
    level = local_mean(seen, live, IN_PLANE)  # any narrower, and σ would follow the noise
    roots = np.sqrt(level[valid] - level[valid].min())
    summed = None, local_mean(seen, live, FOOTPRINT * IN_PLANE)[valid], fourth[valid] ** 2
    totals = np.array([np.histogram(roots, BINS, weights=each)[0] for each in summed])
    counts, sums, energies = totals[:, totals[0] >= FEWEST_VALUES]
    variances = energies / counts
    if len(counts) < FEWEST_BINS:
        return None
    law, misfit = fit_power(Photon, sums / counts, variances, counts / (counts + ENOUGH_VALUES))
    # The line holds up to the brightest pixels, and the darkest lie well below their bin's mean.
    law = Photon(law.dark, law.faintest / 2)
    fall, next_fall = -np.diff(np.log([np.sum(d[valid] ** 2) for d in (second, fourth, sixth)]))
    gain = energies.sum() / (counts @ law.variance(sums / counts, 1.0))
    sigma = law.sigma(level, gain * min(np.exp(fall), SAMPLING_ERROR)) * live
    strong = valid & (sigma**2 > np.average(variances, weights=counts))
    is_level = abs(fall) < FLAT or abs(next_fall) < LEVELLING * fall
    is_gaussian = narrowest_scale(fourth[strong] / sigma[strong]) >= GAUSSIAN
    if not (is_level and is_gaussian and misfit <= MISFIT**2):
        return None
    is_rival = fitted.is_measured and fitted.law == Gaussian()  # a map may follow the image too
    if _advantage(fourth[valid], sigma[valid], fitted.sigma[valid] if is_rival else 1) < LEAST_NATS:
        return None
    named = Gaussian() if is_inverted else law
    return Noise(sigma, plane.stacked(correlation[0]), max(uncertainty, UNCERTAINTY), law=named)
