"""What every pipeline returns."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from svsure_lib._base.arrays import Image
from svsure_lib.noise.model import Noise
from svsure_lib.risk.estimate import Risk

NO_CURVE = xr.DataArray([], {"setting": [], "stderr": ("setting", [])}, "setting")


def verdict(error_left: float, stderr: float) -> str:
    """Whether an error ÷ the input's is below 1 by two standard errors, in words."""
    if stderr == np.inf:
        return "could not tell"
    return "helped" if error_left + 2 * stderr < 1 else "no evidence of gain"


@dataclass(frozen=True, eq=False)
class Denoised:
    """The result of :func:`denoise` or :func:`denoise_series`.

    Attributes
    ----------
    image
        The denoised image, in double precision.
    risk
        Its estimated error, over all pixels. If σ was given as exact, it is SURE. Otherwise it is
        SURE and the mean of ``std²``, weighted by their precisions, plus an allowance for noise
        that an uncertain estimate missed. It is then never negative.
    noise
        The noise model that was used.
    shares
        The mean weight of each ``denoiser`` in the blend. The rest is the untouched image.
    curve
        The risk ÷ noise variance, with its ``stderr``. For an image it runs along the ``strength``
        of the blend, where 0 is the input and 1 the result, and all points have the result's error
        bar. For a cine it runs along the number of modes, and for a series it is empty.
    unbiased
        Whether a magnitude's bias was removed.
    std
        The standard deviation of each pixel's error. For a cine it is one image, for all frames.
        Where the noise could not be measured, it is only a lower bound.
    error_left
        The error of the result ÷ that of the input, in the subject: without the empty background,
        dark or bright, which is easy to denoise. It counts the scanner's noise, and not motion or
        physiology. If the noise could not be measured, no gain is claimed, and it is 1.
    error_left_stderr
        Its standard error. The two errors are paired, so it falls to 0 as less is removed.
    """

    image: Image
    risk: Risk
    noise: Noise
    shares: xr.DataArray
    curve: xr.DataArray
    unbiased: bool
    std: Image
    error_left: float
    error_left_stderr: float

    @property
    def verdict(self) -> str:
        """``"helped"``, ``"no evidence of gain"``, or ``"could not tell"``."""
        return verdict(self.error_left, self.error_left_stderr)


def unchanged(image: np.ndarray, noise: Noise) -> Denoised:
    """The result for an image that holds no noise, or none that is safe to remove."""
    shares = xr.DataArray([], {"denoiser": []})
    exact = np.zeros(image.shape)
    stderr = 0.0 if noise.is_measured else np.inf
    return Denoised(
        image, Risk(0.0, stderr, 0.0, 0.0), noise, shares, NO_CURVE, False, exact, 1.0, stderr
    )


def refused(image: np.ndarray) -> Denoised:
    """The result for an image whose estimated noise failed a test, and so says nothing."""
    return unchanged(image, Noise.unmeasured(np.zeros(image.shape)))
