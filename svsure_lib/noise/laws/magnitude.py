"""The magnitude of complex Gaussian noise: Rician for one coil, noncentral χ for several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, special

from ..correlation import RICHARDSON_LUCY_STEPS, Correlation
from ..covariance import Covariance
from .gaussian import Law

# The true signals ÷ σ at which the moments are tabulated.
SIGNALS = np.concatenate([np.linspace(0, 8, 400, endpoint=False), np.geomspace(8, 1e3, 400)])
MOST_COILS = 48
AIR, TISSUE = 1.2, 2.0  # times the floor: up to the first a pixel is air, and from the second not
CATCH_UP = 2.5  # the slope with which a level that was taken for air rejoins its own value


def expected_magnitude(signal: np.ndarray | float, coils: np.ndarray | float) -> np.ndarray:
    """The mean of a root sum of squares, with it and the true signal in units of σ.

    The formula is that of Koay and Basser (2006), *J. Magn. Reson.* 179(2).
    """
    return np.sqrt(2) * special.poch(coils, 0.5) * special.hyp1f1(-0.5, coils, -(signal**2) / 2)


def _in_sigmas(level: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
    return np.divide(level, sigma, out=np.full(np.shape(level), np.inf), where=sigma > 0)


@dataclass(frozen=True)
class Magnitude(Law):
    """The root sum of squares of complex images, each with noise σ in both its parts.

    Dark pixels are biased upwards, and vary less than σ.

    Attributes
    ----------
    coils
        How many independent images were summed. 1 is Rician noise. Coils that share noise count
        as fewer, so it need not be whole.

    Examples
    --------
    >>> print(f"{sv.noise.Magnitude(coils=8).floor:.2f}")
    3.94
    """

    coils: float = 1.0

    def __post_init__(self) -> None:
        if not 1 <= self.coils <= MOST_COILS:
            raise ValueError(f"coils must be between 1 and {MOST_COILS}, not {self.coils}")

    def __str__(self) -> str:
        return "Rician" if self.coils == 1 else f"noncentral χ ({self.coils:.2g} coils)"

    @cached_property
    def _means(self) -> np.ndarray:
        return expected_magnitude(SIGNALS, self.coils)

    @property
    def floor(self) -> float:
        """The mean of the air ÷ σ."""
        return float(self._means[0])

    def mean(self, signal: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        """The expected magnitude of a true ``signal``. :meth:`unbias` is its inverse."""
        ratio = _in_sigmas(np.abs(signal), sigma)
        return np.abs(signal) + sigma * np.interp(ratio, SIGNALS, self._means - SIGNALS, right=0)

    def unbias(self, level: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        ratio = _in_sigmas(level, sigma)
        signal = sigma * np.interp(ratio, self._means, SIGNALS)
        return np.where(ratio > self._means[-1], level, signal)

    def spread(self, level: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
        """The standard deviation ÷ σ where the mean is ``level``: about 0.7 in air, and up to 1."""
        spreads = np.sqrt(2 * self.coils + SIGNALS**2 - self._means**2)
        return np.interp(_in_sigmas(level, sigma), self._means, spreads)

    def tissue_weight(self, level: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """0 where the noise behaves as in air, rising to 1 where it is Gaussian."""
        return np.interp(_in_sigmas(level, sigma) / self.floor, [AIR, TISSUE], [0, 1])

    def variance(self, level: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
        # A faint signal under a smaller σ looks just like air, so near the floor we say air.
        above = _in_sigmas(level, np.sqrt(scale)) / self.floor
        return (
            scale
            * self.spread(self.floor * np.minimum(above, CATCH_UP * (above - AIR) + AIR), 1.0) ** 2
        )

    def sigma(self, level: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return np.sqrt(scale)

    def covariance(
        self, level: np.ndarray, sigma: np.ndarray, correlation: Correlation
    ) -> Covariance:
        spread = np.sqrt(self.variance(level, sigma**2))
        if correlation.is_white:
            return Covariance.of(spread)
        tissue = self.tissue_weight(level, sigma)
        # With no signal to follow, magnitudes correlate as the square of their parts.
        air = Correlation(correlation.table**2)
        return Covariance(((spread * tissue, correlation), (spread * (1 - tissue), air)))


def correlation_in_tissue(air: Correlation) -> Correlation:
    """The correlation whose square is that of the ``air``, by Richardson–Lucy deconvolution."""
    table = np.pad(air.table, [(n // 2, n // 2) for n in air.table.shape])
    wanted = power = np.maximum(fft.fftn(fft.ifftshift(table)).real, 1e-9)
    for _ in range(RICHARDSON_LUCY_STEPS):
        lags = fft.ifftn(power).real
        ratio = wanted / np.maximum(fft.fftn(lags**2).real, 1e-9)
        power = power * np.maximum(fft.fftn(lags * fft.ifftn(ratio)).real, 0)
        power /= power.mean()
    return Correlation(fft.fftshift(fft.ifftn(power).real))
