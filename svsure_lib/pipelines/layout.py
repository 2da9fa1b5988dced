"""From the axes and the order in which a caller holds their images to the engine's, and back."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from svsure_lib._base.arrays import Image, as_mask, is_labelled
from svsure_lib.noise.correlation import Correlation
from svsure_lib.noise.model import Noise, NoiseLike, as_noise


def distinct(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``images[order]`` holds no copy, which is no second measurement; ``[places]`` undoes that."""
    digests = [hashlib.sha256(each.tobytes()).digest() for each in images]
    order, places = np.unique([digests.index(each) for each in digests], return_inverse=True)
    return order, places


@dataclass(frozen=True, eq=False)
class Layout:
    """Inside, images follow each other along axis 0, none is a copy, and no axis has length 1.

    Attributes
    ----------
    like
        The caller's array, with any labels.
    axis
        Its axis of images, or ``None`` for a single image.
    order, places
        Along that axis, ``[order]`` gives the distinct images and ``[places]`` undoes that.
    """

    like: Image
    axis: int | None = None
    order: Any = ...
    places: Any = ...

    @property
    def _shape(self) -> tuple[int, ...]:
        """That of the distinct images, before the axes of length 1 are dropped."""
        return np.moveaxis(np.broadcast_to(False, np.shape(self.like)), self.axis or 0, 0)[
            self.order
        ].shape

    def inwards(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, self.axis or 0, 0)[self.order].squeeze()

    def outwards(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array.reshape(self._shape)[self.places], 0, self.axis or 0)

    def _of_all(self, array: ArrayLike) -> ArrayLike:
        """A map that may be of one image, given an axis for them all."""
        if self.axis is None or np.ndim(array) != np.ndim(self.like) - 1:
            return array
        is_named = is_labelled(array) and is_labelled(self.like)
        return array if is_named else np.expand_dims(array, self.axis)

    def mask(self, mask: ArrayLike | None) -> np.ndarray:
        """The caller's mask, checked, and still with the caller's axes."""
        return as_mask(None if mask is None else self._of_all(mask), self.like)

    def noise_inwards(self, noise: NoiseLike) -> Noise:
        """The caller's noise, whose σ and correlation may each be those of one image."""
        model = noise if isinstance(noise, Noise) else Noise(noise)
        correlation = model.correlation
        if self.axis is not None and correlation and len(correlation) < np.ndim(self.like):
            if np.ndim(model.sigma) == len(correlation):  # it turns with a labelled map
                correlation = (
                    as_noise(model, self.like[*[slice(None)] * self.axis, 0]).correlation
                    or correlation
                )
            correlation = Correlation(np.expand_dims(correlation.table, self.axis))
        model = as_noise(
            replace(model, sigma=self._of_all(model.sigma), correlation=correlation), self.like
        )
        axes = np.argsort(np.arange(model.sigma.ndim) != self.axis, kind="stable")[
            np.array(self._shape) > 1
        ]
        correlation = model.correlation and model.correlation.of_axes(axes.tolist())
        return replace(model, sigma=self.inwards(model.sigma), correlation=correlation)

    def correlation_outwards(self, correlation: Correlation) -> Correlation:
        table = np.expand_dims(
            correlation.table, np.flatnonzero(np.array(self._shape) == 1).tolist()
        )
        return Correlation(np.moveaxis(table, 0, self.axis or 0))
