"""The floor of an image's spectrum, which tells white noise from a texture above it.

A texture that fills the image is as stationary as noise is, so no patch of it is quieter than the
rest. But it has passed through the optics, and the detector's noise has not. That noise shows as a
flat floor at the frequencies which the texture does not reach. Noise that was filtered itself has
no such floor: its spectrum goes on falling to the highest frequency.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from svsure_lib._base.arrays import lattice_step
from svsure_lib._base.background import local_mean
from svsure_lib._base.smoothing import smooth

from .correlation import Correlation
from .model import LEAST_UNCERTAINTY, Noise
from .residual_fit import ResidualFit

DETAIL_WIDTHS = (0, 2, 2)  # of the local mean that is removed, so that a mask's border is no edge
LOWEST = 0.2  # cycles a pixel, above which that removal changes nothing
SMOOTHING = 1 / 14  # of the spectrum's side. In a 64² image, this leaves an error of a tenth.
QUANTILES = (0.1, 0.4)  # of the power: the floor, and how far it must reach
FLAT, NO_FLOOR = 1.25, 5.0  # the rise between them that this error explains, and that of a filter
QUANTILE_BIAS = 0.94  # the first of them ÷ the mean, on a flat floor
ABOVE_ROUNDING = 1 / 6  # of a squared step: twice the variance that rounding adds


@dataclass(frozen=True, eq=False)
class Floor:
    """The weakest part of the spectrum of a (slice, row, column) stack.

    Attributes
    ----------
    variance
        That of white noise with the power that is found there.
    rise
        The power at the top of that part ÷ this. It is near 1 for a flat floor, and infinite for
        one that rounding could have made.
    coefficients, band
        The DCT of each slice, and which of its frequencies lie on the floor.
    """

    variance: float
    rise: float
    coefficients: np.ndarray
    band: np.ndarray

    @classmethod
    def of(cls, stack: np.ndarray, live: np.ndarray) -> Self:
        """From the smoothed power of the DCT of the ``live`` pixels, less their local mean."""
        detail = live * (stack - local_mean(stack, live, DETAIL_WIDTHS))
        coefficients = fft.dctn(detail, axes=(1, 2), norm="ortho")
        sides = np.array(live.shape[1:])
        power = smooth(np.mean(coefficients**2, axis=0), SMOOTHING * sides) / live.mean()
        power[np.hypot(*np.indices(power.shape) / 2 / sides[:, None, None]) < LOWEST] = power.max()
        floor, top = np.quantile(power, QUANTILES)
        is_rounding = floor <= ABOVE_ROUNDING * lattice_step(stack[live]) ** 2
        rise = np.inf if is_rounding else top / floor
        return cls(floor, rise, coefficients, power <= FLAT * top)

    def noise(
        self, stack: np.ndarray, live: np.ndarray, level: np.ndarray, magnitude: bool | None
    ) -> Noise:
        """White noise, whose map and distribution are fitted to the frequencies of the floor."""
        residual = live * fft.idctn(self.coefficients * self.band, axes=(1, 2), norm="ortho")
        left = live[None] * self.band.mean()
        gains = np.ones((1, 1, 1, 1))
        fit = ResidualFit.of(stack[None], level, residual[None], left, gains, magnitude)
        # A floor that is not flat holds some of the signal.
        variance = self.variance / QUANTILE_BIAS / max(self.rise / FLAT, 1)
        sigma = fit.noise().sigma[0] * np.sqrt(variance / fit.variance()[0, live].mean())
        return Noise(
            sigma, Correlation.white(3), max(self.rise - 1, LEAST_UNCERTAINTY), law=fit.law
        )
