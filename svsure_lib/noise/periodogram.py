"""The windowed Fourier transform of a stack, and its narrow peaks. NaN pixels are left out."""

import numpy as np
from scipy import fft

from svsure_lib._base.smoothing import smooth

TRANSFORMED_VALUES = 2**18  # enough for a spectrum, so further slices are passed over
FLOOR = 0.25  # of the local mean power, to which an empty band is raised
PEAK, PEAK_WIDTH = 15.0, 6.0  # times the spectrum within so many frequencies: noise never is
LOWEST_PEAK = 0.06  # cycles a pixel. Lower frequencies hold shading.


def windowed_transform(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Fourier transform of some slices under a Hann window, and the radius of each frequency.

    White noise keeps its variance.
    """
    window = np.outer(*(np.hanning(n + 2)[1:-1] for n in stack.shape[-2:]))
    stack = stack.reshape(-1, *window.shape)[:: 1 + stack.size // TRANSFORMED_VALUES]
    stack = stack - np.nan_to_num(stack).sum() / max(np.isfinite(stack).sum(), 1)
    energy = np.mean(np.isfinite(stack) * window**2) + 1e-30
    radius = np.hypot(*np.ix_(*map(fft.fftfreq, window.shape)))
    return fft.fft2(window * np.nan_to_num(stack), norm="ortho") / np.sqrt(energy), radius


def in_peaks(stack: np.ndarray) -> float:
    """The variance that lies in narrow peaks of the spectrum, as that of noise does not.

    A peak stands above the geometric mean along its row and along its column. Stripes and straight
    edges make ridges, which do not count. Nor does the edge of a zero-filled spectrum, since the
    power is first raised to a fraction of its local mean.
    """
    spectrum, radius = windowed_transform(stack)
    power = fft.fftshift(np.abs(spectrum) ** 2 + 1e-30, (1, 2))
    radius = fft.fftshift(radius)
    logs = np.log(np.maximum(power, smooth(power, (0, PEAK_WIDTH, PEAK_WIDTH)) * FLOOR))
    around = np.maximum(*(smooth(logs, PEAK_WIDTH * axis) for axis in np.eye(3)[1:]))
    is_peak = (power > PEAK * np.exp(np.euler_gamma + around)) & (radius > LOWEST_PEAK)
    return float(np.mean(power * is_peak))
