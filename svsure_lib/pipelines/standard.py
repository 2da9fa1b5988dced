"""The standard form in which every denoiser works, and the way into and out of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svsure_lib._base import background
from svsure_lib._base.arrays import lattice_step, rms
from svsure_lib.noise.covariance import Covariance
from svsure_lib.noise.model import Noise
from svsure_lib.risk.probes import Probes, draw_seeds
from svsure_lib.risk.scoring import Scorer

SINGLE_PRECISION_STEP = 0.05  # the probes' ε: long enough for denoisers that work in float32
FARTHEST_ZERO = 1e3  # in σ, from the values. Single precision could not bridge much more.
PROBED_PIXELS, MOST_PROBES = 2**14, 4  # one probe is enough for so many pixels; fewer need more


@dataclass(frozen=True, eq=False)
class Standard:
    """An image or a sequence in units of its RMS σ, which makes every result independent of units.

    Attributes
    ----------
    values, model
        The image and its noise, whose σ must be positive somewhere.
    space
        1 for each axis of space, and 0 for one along which images follow each other.
    """

    values: np.ndarray
    model: Noise
    space: np.ndarray

    @cached_property
    def is_noisy(self) -> np.ndarray:
        return self.model.sigma > 0

    @cached_property
    def _covariance(self) -> Covariance:
        return self.model.covariance(np.where(self.is_noisy, self.values, 0), self.space)

    @cached_property
    def unit(self) -> float:
        return rms(self._covariance.sigma[self.is_noisy])

    @cached_property
    def offset(self) -> float:
        """Zero stays zero if it can, since a tissue's signal is a multiple of its component."""
        middle = np.median(self.values[self.is_noisy].real)
        farthest = FARTHEST_ZERO * self.unit
        return float(middle - np.clip(middle, -farthest, farthest))

    @cached_property
    def noise(self) -> Covariance:
        return self._covariance.scaled(1 / self.unit)

    @cached_property
    def image(self) -> np.ndarray:
        """Pixels without noise are 0."""
        return (np.where(self.is_noisy, self.values, self.offset) - self.offset) / self.unit

    @cached_property
    def step(self) -> float:
        """That of the image's rounding, or 0."""
        return lattice_step(self.values[self.is_noisy]) / self.unit

    @cached_property
    def _nearest_noisy(self) -> tuple[np.ndarray, ...]:
        return background.nearest(~self.is_noisy)

    def extended(self, image: np.ndarray) -> np.ndarray:
        """Continue the noisy pixels smoothly into the others, so that those cannot leak in.

        Denoisers call this themselves, so that a probe passes through it.
        """
        if self.is_noisy.all():
            return image
        nearby = background.local_mean(image, self.is_noisy, self.space)[self._nearest_noisy]
        return np.where(self.is_noisy, image, nearby)

    @cached_property
    def extended_noise(self) -> Covariance:
        """The noise that denoisers assume: the extension carries noise too, which is no signal."""
        return self.noise if self.is_noisy.all() else self.noise.indexed(self._nearest_noisy)

    @cached_property
    def scorer(self) -> Scorer:
        """It takes σ as exact."""
        count = int(np.clip(PROBED_PIXELS // self.image.size, 1, MOST_PROBES))
        # The step turns with the image's sign, so that its negative gets the same result.
        step = np.copysign(SINGLE_PRECISION_STEP, self.image.real.sum())
        probes = Probes(self.image, self.noise, draw_seeds(count, 2), float(step))
        return Scorer(probes, self.is_noisy)

    def restore(self, result: np.ndarray) -> np.ndarray:
        """A result in the units of ``values``, with their sum. Pixels without noise are kept."""
        # Denoisers favour quiet patches, which are also the dimmer ones if the noise is skewed.
        lost = np.sum(self.image - result, where=self.is_noisy)
        variance = self.noise.sigma**2
        result = result + variance * lost / variance.sum()
        return np.where(self.is_noisy, result * self.unit + self.offset, self.values)
