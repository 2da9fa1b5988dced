"""Separates the spectrum of the noise from the anatomy that even the quietest patches hold.

Oriented energy that falls quickly with frequency is treated as anatomy, and subtracted. Filtered
noise falls quickly too, but it has no local anisotropy: no direction is stronger in one patch than
it is in the rest.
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
        band *= np.interp(self.noise / self.noise.max(), [0.08, 0.3], [0.003, 1])
        return np.minimum(band * (RADIUS > 1.5) / np.quantile(band, 0.9), 1).astype("f4")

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
    predictor = np.log((ratio @ around(1.2, across=True)) / (ratio @ ring(across=True)))
    response = ratio / (ratio @ ring(across=False))
    total = weight.sum(axis=0)
    predictor -= np.einsum("pk,pk->k", predictor, weight) / total
    response /= np.einsum("pk,pk->k", response, weight) / total
    weighted = weight * predictor
    return (response - 1) * weighted, predictor * weighted + 1e-30


def separate(energy: np.ndarray, weight: np.ndarray, redundancy: float) -> Spectrum:
    """The spectrum, from each patch's energies ÷ its variance, and their weights.

    ``redundancy`` is how many patches hold each pixel.
    """
    quiet = np.average(energy, 0, weight).astype(float)
    quiet[0] = max(quiet[1], quiet[SIDE])
    logs = np.log(quiet)
    smooth = logs @ around(0.7)
    rise = np.where(RADIUS < LOWEST, np.log(TEXTURE_DECAY), logs @ around(0.7, LOWER) - smooth)
    terms = anisotropy_terms(energy / quiet.astype("f4"), weight)
    anisotropy = np.divide(*(term.sum(axis=0) @ around(2.5) for term in terms))
    anisotropy += np.sqrt(redundancy * np.sum(weight**2)) / np.sum(weight)  # its standard error
    anatomy = np.clip(np.expm1(rise @ around(1)) / (TEXTURE_DECAY - 1), 0, 1)
    anatomy *= np.maximum(anisotropy - NOISE_ANISOTROPY, 0) / (
        TEXTURE_ANISOTROPY - NOISE_ANISOTROPY
    )
    # When little is left, it is as likely to be the error of this subtraction as noise.
    left = np.interp(anatomy, [0, 0.45, 0.75, 1], [1, 0.55, 0.02, 0.002])

    # Inwards from the edge, we let the noise rise half as fast as a Gaussian filter would make it.
    edge = around(1.0, to_edge=True)
    lift = np.maximum(rise * left, 0) @ edge * (1 - TO_EDGE**-2.0) / (1 - LOWER**2) / 2
    from_edge = np.exp(smooth @ around(0.5, to_edge=True) + lift) * (left @ edge)
    # A plateau is noise, and so is whatever lies below it on the same ray.
    plateaus = np.exp(smooth) * left * np.interp(rise, np.log(PLATEAU), [1, 0])
    rays = [plateaus @ around(0.5, t, to_edge=True) for t in np.linspace(0.15, 1, 2 * SIDE)]
    most = np.maximum(np.minimum(from_edge, quiet * left), np.max(rays, axis=0))
    noise = np.minimum(quiet, 1.1 * most).reshape(SIDE, SIDE)
    noise = np.minimum(noise, 1.5 * ndimage.median_filter(noise, 3, mode="nearest"))  # no gratings
    noise = np.maximum(noise.ravel(), 1e-9 * quiet.max())
    decay = np.exp(rise @ ring(across=False))
    is_cut_off = decay[RADIUS >= 3].max() > FILTER_DECAY
    has_plateau = decay[(RADIUS >= 3) & (RADIUS <= 5)].min() < np.mean(PLATEAU)
    return Spectrum(quiet, noise, is_cut_off, has_plateau)


def correlation_of(variances: np.ndarray) -> Correlation:
    """The correlation whose DCT coefficients have this square table of variances.

    A short cosine leaks into its neighbours. Richardson–Lucy deconvolution undoes that, and keeps
    the power positive. An axis whose correlation is very faint is taken to have none.
    """
    size = len(variances)
    lags = np.arange(1 - 3 * size, 3 * size)
    frequencies = (np.arange(4 * size) + 0.5) / (8 * size)
    waves = np.cos(2 * np.pi * np.outer(lags, frequencies)) / len(frequencies)
    leak = dct.overlaps(size, lags) @ waves
    power = np.ones((len(frequencies),) * 2)
    for _ in range(RICHARDSON_LUCY_STEPS):
        power *= leak.T @ (variances / (leak @ power @ leak.T)) @ leak
        power /= np.outer(*[leak.sum(axis=0)] * 2)
    table = waves @ power @ waves.T / power.mean()
    for axis in (0, 1):
        if abs(Correlation(table)[axis][1:3]).max() < FAINTEST_CORRELATION:
            table = table.take([table.shape[axis] // 2], axis)
    return Correlation(table)
