"""A periodic cine as harmonics whose noise is white, which are then independent problems."""

import numpy as np
from scipy import fft, ndimage

from svsure_lib.noise.correlation import Correlation

LEAST_POWER = 0.1  # where correlated noise has less, whitening would magnify the model's errors
SCALES = (0, 1, 2, 4, 8)  # pixels, of the patches in which a signal is looked for
BEYOND_NOISE = 6.0  # standard deviations: noise gets there once in 5·10⁸ tries


class Harmonics:
    """Takes frames to their harmonics and back, with unit noise in each real part.

    Parameters
    ----------
    sigma, correlation
        The (time, row, column) σ of the noise, and its correlation.

    Attributes
    ----------
    parts
        The real numbers in each harmonic: 1 in the mean and at Nyquist's frequency, and else 2.
    """

    def __init__(self, sigma: np.ndarray, correlation: Correlation) -> None:
        self.count = len(sigma)
        typical = np.sqrt(np.mean(sigma**2, axis=0))
        self.sigma = np.where(typical > 0, typical, typical.max())  # a blanked pixel is not exact
        spectrum = np.broadcast_to(correlation.spectrum(sigma.shape), sigma.shape)
        self.parts = np.where(2 * np.arange(self.count // 2 + 1) % self.count, 2, 1)
        in_time, self.gains = (
            np.sqrt(np.maximum(spectrum.mean(axes), LEAST_POWER)) for axes in ((1, 2), 0)
        )
        self.scales = in_time[: len(self.parts)] * np.sqrt(self.count / self.parts)

    def of(self, frames: np.ndarray) -> np.ndarray:
        """The harmonics, along axis 0."""
        return (fft.rfft(frames, axis=0).T / self.scales).T

    def frames(self, harmonics: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`of`."""
        return fft.irfft((harmonics.T * self.scales).T, self.count, axis=0)

    def whitened(self, images: np.ndarray) -> np.ndarray:
        """Real images whose noise is independent between pixels, and of unit size."""
        return fft.ifft2(fft.fft2(images / self.sigma) / self.gains).real

    def holds_signal(self, frames: np.ndarray, region: np.ndarray) -> bool:
        """Whether any patch of any harmonic stands above the noise, within a region."""
        white = self.of(self.whitened(frames * region)) * region
        parts = np.concatenate([white.real, white.imag[self.parts == 2]])
        # If σ is wrong, most parts show it, since a signal is in only a few.
        scale = np.sqrt(np.median(np.sum(parts**2, axis=(1, 2))) / region.sum())
        for width in SCALES:
            rows, columns = (
                ndimage.gaussian_filter(np.eye(n), (0, width), mode="constant")
                for n in region.shape
            )
            stderr = scale * np.sqrt(rows**2 @ region @ columns.T**2)
            if np.any(np.abs(rows @ parts @ columns.T) > BEYOND_NOISE * stderr + 1e-9):
                return True
        return False
