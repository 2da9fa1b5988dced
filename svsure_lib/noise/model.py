"""The description of noise that users give and get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_sigma, is_labelled
from svsure_lib._base.background import local_mean

from .correlation import Correlation
from .covariance import Covariance
from .laws import Gaussian, Law, Magnitude

LEAST_UNCERTAINTY = 0.1  # in σ² from one image, for what its model leaves out
SURE_ENOUGH = 0.3  # below this, an error of a factor of two would be over two standard errors
LEVEL_WIDTH = 1.5  # pixels, of the Gaussian average that gives a magnitude's expected value


@dataclass(frozen=True, eq=False, init=False)
class Noise:
    """Noise with a σ that may vary, a correlation between pixels, and a distribution.

    ``Noise(sigma)`` and a bare ``sigma`` mean the same everywhere. What is left as ``None``,
    :func:`denoise` and :func:`denoise_cine` estimate from the data. :func:`sure` and :func:`tune`
    estimate nothing: they take it to be white and Gaussian.

    Attributes
    ----------
    sigma
        The standard deviation (never the variance), as a scalar or a map. For a complex or
        magnitude image, that of the real part of one coil.
    correlation
        A :class:`~svsure_lib.noise.Correlation`. It may be given as one list for each axis, of the
        correlation between pixels 0, 1, 2, ... apart: further lags are then zero, and the axes
        multiply. ``[[1], [1]]`` is white noise.
    uncertainty
        The relative standard error of σ². It widens the error bar of a risk. It is infinite if
        the noise could not be measured; ``sigma`` is then only a level that is safe to remove.
    rician
        Whether the law is :class:`~svsure_lib.noise.Magnitude`. Giving it sets the law.
    law
        The distribution: how the noise depends on the brightness.

    Examples
    --------
    >>> noise = sv.Noise(2, [[1, 0.4], [1]])
    >>> noise.lag_one
    (0.4, 0.0)
    >>> print(f"{noise.sample((200, 200)).std():.1f}")
    2.0
    """

    sigma: Image
    correlation: Correlation | None
    uncertainty: float
    law: Law | None

    def __init__(
        self,
        sigma: ArrayLike,
        correlation: Correlation | Sequence[ArrayLike] | None = None,
        uncertainty: float = 0.0,
        rician: bool | None = None,
        *,
        law: Law | None = None,
    ) -> None:
        as_sigma(sigma, sigma)
        if not uncertainty >= 0:
            raise ValueError(f"uncertainty cannot be negative or NaN: {uncertainty}")
        if correlation is not None and not isinstance(correlation, Correlation):
            correlation = Correlation.separable(correlation)
        if rician is not None and (law is None or rician != isinstance(law, Magnitude)):
            law = Magnitude() if rician else Gaussian()
        vars(self).update(sigma=sigma, correlation=correlation, uncertainty=uncertainty, law=law)

    @classmethod
    def unmeasured(cls, safe_sigma: np.ndarray) -> "Noise":
        """Noise of which only a level that is safe to remove is known."""
        return cls(safe_sigma, Correlation.white(safe_sigma.ndim), np.inf, law=Gaussian())

    @property
    def rician(self) -> bool:
        return isinstance(self.law, Magnitude)

    @property
    def is_measured(self) -> bool:
        """False if anatomy hid the noise from :func:`estimate_noise`."""
        return self.uncertainty < np.inf

    @property
    def is_stated(self) -> bool:
        """Whether σ was given as exact, and so is the caller's to answer for."""
        return self.uncertainty == 0

    @property
    def correlation_or_white(self) -> Correlation:
        """The correlation; or if it was left out, white noise with the axes of ``sigma``."""
        return self.correlation or Correlation.white(np.ndim(self.sigma))

    @property
    def lag_one(self) -> tuple[float, ...]:
        """The correlation between neighbouring pixels along each axis."""
        return tuple(float(lags[1]) if len(lags) > 1 else 0.0 for lags in self.correlation_or_white)

    def covariance(self, image: np.ndarray, space: np.ndarray | int = 1) -> Covariance:
        """The covariance that this noise has in an image whose shape ``sigma`` has.

        ``space`` is 1 for each axis along which the brightness may be averaged, and otherwise 0.
        """
        sigma = np.asarray(self.sigma)
        law = self.law or Gaussian()
        level = local_mean(image, sigma > 0, LEVEL_WIDTH * space) if self.rician else image
        return law.covariance(level, sigma, self.correlation_or_white)

    def scaled(self, factor: float) -> "Noise":
        """This noise, for the image multiplied by a positive ``factor``."""
        return replace(self, sigma=self.sigma * factor, law=self.law and self.law.scaled(factor))

    def rearranged(self, arrange: Callable[[np.ndarray], np.ndarray]) -> "Noise":
        """This noise, for an image whose axes were moved, added or removed by ``arrange``."""
        correlation = Correlation(arrange(self.correlation_or_white.table))
        return replace(self, sigma=arrange(self.sigma), correlation=correlation)

    def sample(self, shape: tuple[int, ...], rng: int | np.random.Generator = 0) -> np.ndarray:
        """Draw one field of real Gaussian noise with this σ and correlation."""
        white = np.random.default_rng(rng).standard_normal(shape)
        return Covariance.of(as_noise(self, white).sigma, self.correlation).colour(white)


NoiseLike: TypeAlias = Noise | ArrayLike


def as_noise(noise: NoiseLike, image: Image) -> Noise:
    """A σ, σ map or Noise, checked against the image, with σ as an array of the image's shape."""
    model = noise if isinstance(noise, Noise) else Noise(noise)
    correlation, sigma = model.correlation, model.sigma
    if correlation and len(correlation) != np.ndim(image):
        raise ValueError(
            f"the correlation has {len(correlation)} axes but the image has {np.ndim(image)}"
        )
    if model.rician and np.iscomplexobj(image):
        raise ValueError("only a magnitude image has Rician noise, and this one is complex")
    if correlation and is_labelled(sigma) and is_labelled(image) and {*sigma.dims} == {*image.dims}:
        correlation = correlation.of_axes(sigma.get_axis_num(image.dims))  # it turns with the map
    return replace(model, sigma=as_sigma(sigma, image), correlation=correlation)
