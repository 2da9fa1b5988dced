"""The covariance Σ of the noise in one image: all that svSURE and the denoisers need of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .correlation import Correlation


@dataclass(frozen=True, eq=False)
class Covariance:
    """Σ = L Lᵀ, where L = diag(σ) C^½ turns white noise into this noise.

    The correlation C may change across the image. L is then a sum of several such ``terms``,
    each with its own part of σ.
    """

    terms: tuple[tuple[np.ndarray, Correlation], ...]

    @classmethod
    def of(cls, sigma: np.ndarray, correlation: Correlation | None = None) -> Self:
        """The covariance with one correlation everywhere, by default none."""
        return cls(((sigma, correlation or Correlation.white(sigma.ndim)),))

    @cached_property
    def sigma(self) -> np.ndarray:
        """The standard deviation at each pixel."""
        return np.sum([part for part, _ in self.terms], axis=0)

    @cached_property
    def variances(self) -> np.ndarray:
        """Each term's part of σ² at each pixel, along a first axis, in single precision."""
        return np.array([part * self.sigma for part, _ in self.terms], "f4")

    @cached_property
    def overlap(self) -> float:
        """How many pixels hold one independent noise value, on average."""
        overlaps = [correlation.overlap(part.shape) for part, correlation in self.terms]
        return float(np.average(overlaps, weights=[part.sum() + 1e-300 for part, _ in self.terms]))

    def colour(self, white: np.ndarray) -> np.ndarray:
        """Multiply by L."""
        return np.sum([part * each.correlate(white) for part, each in self.terms], axis=0)

    def colour_transposed(self, image: np.ndarray) -> np.ndarray:
        """Multiply by Lᵀ."""
        return np.sum([each.correlate(part * image) for part, each in self.terms], axis=0)

    def scaled(self, factor: float | np.ndarray) -> Self:
        """The covariance of the noise times a number or a map."""
        return type(self)(tuple((part * factor, each) for part, each in self.terms))

    def indexed(self, index: tuple[slice | np.ndarray, ...]) -> Self:
        """The covariance of some of the pixels."""
        return type(self)(tuple((part[index], each) for part, each in self.terms))

    def of_image(self, index: int) -> Self:
        """The covariance of one image of a stack."""
        space = range(1, self.sigma.ndim)
        return type(self)(tuple((part[index], each.of_axes(space)) for part, each in self.terms))

    def stacked(self) -> Self:
        """The covariance of a stack that holds this one image."""
        return type(self)(tuple((part[None], each.stacked()) for part, each in self.terms))
