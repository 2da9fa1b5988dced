"""Separates the spectrum of the noise from the anatomy that even the quietest patches hold.

Oriented energy that falls quickly with frequency is treated as anatomy, and subtracted. Filtered
noise falls quickly too, but it has no local anisotropy: no direction is stronger in one patch than
it is in the rest.

A spectrum is a flat array over a patch's lowest frequencies. A product with one of the matrices of
:mod:`.patches` averages it over nearby frequencies, whose reach is given in steps of frequency.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from svsure_lib._base import dct

from .correlation import FAINTEST_CORRELATION, RICHARDSON_LUCY_STEPS, Correlation
from .patches import RADIUS, SIDE, TO_EDGE, around, ring

LOWER = 0.6  # a spectrum's decay is the power at this fraction of a frequency ÷ the power at it
TEXTURE_DECAY, FILTER_DECAY = 3.0, 7.0  # typical of texture, and seldom reached by it
PLATEAU = (1.3, 1.9)  # the decay up to which a spectrum is flat, and from which it is not
NOISE_ANISOTROPY, TEXTURE_ANISOTROPY = 0.11, 0.26  # the most in noise, and the least in texture
LOWEST = 2.3  # the radius below which a frequency has no lower one to be compared with
MIDDLE = (3, 5)  # the radii between which a plateau is looked for
# The reach of the averages: of the power, of the power on a single ray, of the energy in one
# direction, and of the anisotropy, which is the noisiest.
POWER_REACH, RAY_REACH, DIRECTION_REACH, ANISOTROPY_REACH = 0.7, 0.5, 1.2, 2.5
# The fraction that is kept as noise, against that put down to anatomy. When little would be left,
# it is as likely to be the error of the subtraction.
ANATOMY, KEPT = (0, 0.45, 0.75, 1), (1, 0.55, 0.02, 0.002)
ALONG_A_RAY = np.linspace(0.15, 1, 2 * SIDE)  # fractions of the way to the edge of the table
SCATTER = 1.1  # the factor by which a frequency may exceed the smoothed limit by chance
SPIKE = 1.5  # times the median of its neighbours, beyond which a frequency holds a grating
# In a variance, a frequency's weight falls to next to nothing as its noise falls between these
# fractions of the strongest, since anatomy leaks into a band that a filter has emptied.
STOP_BAND, STOP_WEIGHT = (0.08, 0.3), 0.003
FULL_WEIGHT = 0.9  # the quantile of the weights from which all count alike
FINER = 4  # times as many frequencies as a patch has, for a correlation that reaches beyond it
SHADING = 1.5  # the radius within which shading outweighs the noise


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The variance at each frequency: of the ``quiet`` coefficients, and of their ``noise``.

    If it ``is_cut_off``, it falls so fast that the noise may lie at lower frequencies than these.
    If it ``has_plateau``, it is flat somewhere above the lowest frequencies, as only noise is.
    """

    quiet: np.ndarray
    noise: np.ndarray
    is_cut_off: bool
    has_plateau: bool

    @cached_property
    def fractions(self) -> np.ndarray:
        """The fraction of the quiet coefficients' energy that is noise, at each frequency."""
        return np.minimum(self.noise / self.quiet, 1) @ around(1)

    @cached_property
    def band(self) -> np.ndarray:
        """The weight of each frequency in a variance: the highest that hold noise count most."""
        band = self.fractions * RADIUS**2
        band *= np.interp(self.noise / self.noise.max(), STOP_BAND, (STOP_WEIGHT, 1))
        return np.minimum(band * (RADIUS > SHADING) / np.quantile(band, FULL_WEIGHT), 1).astype(
            "f4"
        )

    @property
    def noise_fraction(self) -> float:
        """How much of the energy in the band is noise."""
        return float(np.average(self.fractions, weights=self.band))

    @property
    def extrapolated(self) -> float:
        """The fraction of the noise that lies under anatomy, and so was inferred and not seen."""
        return float(np.average(1 - self.fractions, weights=self.noise))


def anisotropy_terms(ratio: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each coefficient's part in the covariance and the variance whose quotient is the anisotropy.

    That is the slope of a regression: of one parity's energy in a direction on the other's. Each
    is first divided by its own mean at that radius, so a change in σ has no effect. ``ratio`` is
    the (patch, frequency) energy ÷ the spectrum.
    """
    predictor = np.log((ratio @ around(DIRECTION_REACH, across=True)) / (ratio @ ring(across=True)))
    response = ratio / (ratio @ ring(across=False))
    total = weight.sum(axis=0)
    predictor -= np.einsum("pk,pk->k", predictor, weight) / total
    response /= np.einsum("pk,pk->k", response, weight) / total
    weighted = weight * predictor
    return (response - 1) * weighted, predictor * weighted + 1e-30


def _noise_fractions(
    ratio: np.ndarray, weight: np.ndarray, decay: np.ndarray, redundancy: float
) -> np.ndarray:
    """The fraction of each frequency's energy that is not both oriented and steeply falling.

    ``ratio`` is the energies ÷ their spectrum, and ``decay`` is the log of that spectrum's decay.
    """
    terms = anisotropy_terms(ratio, weight)
    anisotropy = np.divide(*(term.sum(axis=0) @ around(ANISOTROPY_REACH) for term in terms))
    anisotropy += np.sqrt(redundancy * np.sum(weight**2)) / np.sum(weight)  # its standard error
    oriented = np.maximum(anisotropy - NOISE_ANISOTROPY, 0) / (
        TEXTURE_ANISOTROPY - NOISE_ANISOTROPY
    )
    steep = np.clip(np.expm1(decay @ around(1)) / (TEXTURE_DECAY - 1), 0, 1)
    return np.interp(steep * oriented, ANATOMY, KEPT)


def separate(energy: np.ndarray, weight: np.ndarray, redundancy: float) -> Spectrum:
    """The spectrum of the quiet coefficients, and the part of it that is noise.

    The noise is best seen at the highest frequencies, and is extrapolated inwards from there along
    each ray. It may be higher only where the spectrum has a plateau.

    Parameters
    ----------
    energy, weight
        The (patch, frequency) squared coefficients ÷ their patch's variance, and how far each is
        free of anatomy.
    redundancy
        How many patches hold each pixel.
    """
    quiet = np.average(energy, 0, weight).astype(float)
    quiet[0] = max(quiet[1], quiet[SIDE])  # a patch's mean says nothing of the noise
    logs = np.log(quiet)
    smoothed = logs @ around(POWER_REACH)
    decay = logs @ around(POWER_REACH, LOWER) - smoothed
    decay[RADIUS < LOWEST] = np.log(TEXTURE_DECAY)
    kept = _noise_fractions(energy / quiet.astype("f4"), weight, decay, redundancy)

    # Inwards from the edge, we let the noise rise half as fast as a Gaussian filter would make it.
    edge = around(1.0, to_edge=True)
    rise = np.maximum(decay * kept, 0) @ edge * (1 - TO_EDGE**-2.0) / (1 - LOWER**2) / 2
    from_edge = np.exp(smoothed @ around(RAY_REACH, to_edge=True) + rise) * (kept @ edge)
    # A plateau is noise, and so is whatever lies below it on the same ray.
    plateaus = np.exp(smoothed) * kept * np.interp(decay, np.log(PLATEAU), [1, 0])
    on_ray = np.max([plateaus @ around(RAY_REACH, t, to_edge=True) for t in ALONG_A_RAY], axis=0)
    limit = np.maximum(np.minimum(from_edge, quiet * kept), on_ray)
    noise = np.minimum(quiet, SCATTER * limit).reshape(SIDE, SIDE)
    noise = np.minimum(noise, SPIKE * ndimage.median_filter(noise, 3, mode="nearest"))
    noise = np.maximum(noise.ravel(), 1e-9 * quiet.max())

    by_radius = np.exp(decay @ ring(across=False))
    is_cut_off = by_radius[MIDDLE[0] <= RADIUS].max() > FILTER_DECAY
    has_plateau = by_radius[RADIUS.clip(*MIDDLE) == RADIUS].min() < np.mean(PLATEAU)
    return Spectrum(quiet, noise, is_cut_off, has_plateau)


def correlation_of(variances: np.ndarray) -> Correlation:
    """The correlation whose DCT coefficients have this square table of variances.

    A short cosine leaks into its neighbours. Richardson–Lucy deconvolution undoes that, and keeps
    the power positive. An axis whose correlation is very faint is taken to have none.
    """
    size = len(variances)
    lags = np.arange(1 - 3 * size, 3 * size)
    count = FINER * size
    frequencies = (np.arange(count) + 0.5) / (2 * count)
    waves = np.cos(2 * np.pi * np.outer(lags, frequencies)) / count
    leak = dct.overlaps(size, lags) @ waves
    power = np.ones((count, count))
    for _ in range(RICHARDSON_LUCY_STEPS):
        power *= leak.T @ (variances / (leak @ power @ leak.T)) @ leak
    table = waves @ power @ waves.T / power.mean()
    for axis in (0, 1):
        if abs(Correlation(table)[axis][1:3]).max() < FAINTEST_CORRELATION:
            table = table.take([table.shape[axis] // 2], axis)
    return Correlation(table)
