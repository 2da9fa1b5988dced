"""An estimate of the error, with its error bar."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from svsure_lib._base.caller import warn
from svsure_lib.noise.completing import NoiseWarning

BEYOND_DOUBT = 3  # standard errors


@dataclass(frozen=True)
class Risk:
    """An estimate of the mean squared error against the unknown truth.

    Attributes
    ----------
    mse
        The estimate, in squared intensity units. Being unbiased, it can fall below zero.
    stderr
        Its standard error, from the noise draw, the probes and any uncertainty in σ.
        ``mse ± 1.96 stderr`` is a 95% interval. It is infinite if the noise could not be measured.
    probe_stderr
        The part of ``stderr`` that more probes would shrink.
    input_mse
        The error of the noisy image itself: the mean noise variance.
    predicted
        True if ``forward`` was given. Every figure is then that of the predicted data, in their
        units, and not that of the reconstructed image.
    """

    mse: float
    stderr: float
    probe_stderr: float
    input_mse: float
    predicted: bool = False

    def __float__(self) -> float:
        return self.mse

    def scaled(self, factor: float) -> "Risk":
        """The risk of the same image with its intensities multiplied by ``factor``."""
        values = (float(factor) * each * float(factor) for each in astuple(self)[:4])
        return replace(self, **dict(zip(vars(self), values, strict=False)))

    @classmethod
    def mean(cls, risks: Sequence["Risk"], weights: Sequence[int] | None = None) -> "Risk":
        """The mean of several. Their error bars are averaged too, as an error in σ is common."""
        return cls(*np.average([astuple(each)[:4] for each in risks], 0, weights).tolist())

    @property
    def is_impossible(self) -> bool:
        """Whether the estimate is negative beyond doubt, which only a wrong noise model gives."""
        return self.mse < -BEYOND_DOUBT * self.stderr

    @property
    def shows_harm(self) -> bool:
        """Whether σ² was over twice the truth, when shrinking adds more error than it removes."""
        return self.mse < -self.input_mse / 2

    @property
    def caveat(self) -> str | None:
        """Why the estimate is unknown or negative, if it is."""
        if self.stderr == np.inf:
            return (
                "The noise could not be measured, because anatomy, texture or earlier processing "
                "hides it. Only what is safe was removed, and the error left is unknown. A repeat "
                "of the scan, or its known sigma, would help."
            )
        if self.mse >= 0:
            return None
        if not self.is_impossible:
            return (
                "The risk is negative, but within its error bar of zero: the error left is smaller "
                "than what the noise draw and any doubt about sigma let one measure."
            )
        return (
            "The risk is negative, far beyond its error bar, so the noise model is wrong: sigma "
            "is too large (was a variance passed for a standard deviation?), or the noise is "
            "correlated and was given as white. SURE also assumes nearly Gaussian noise, which "
            "rare counts do not have."
        )


def warn_if_impossible(risk: Risk) -> None:
    if risk.is_impossible:
        warn(str(risk.caveat), NoiseWarning)
