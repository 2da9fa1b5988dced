"""A sequence as a few images with temporal components: POD, for noise that varies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from svsure_lib.noise.correlation import Correlation
from svsure_lib.noise.covariance import Covariance

FAINTEST_SIGMA = 0.1  # of the RMS σ: quieter pixels count no more than this in choosing the modes


def whitened(sequence: np.ndarray, noise: Covariance) -> tuple[np.ndarray, np.ndarray]:
    """The (image, pixel) values with their noise evened out, and what each image was divided by.

    Only whole rows and columns are scaled, which keeps the rank.
    """
    variance = noise.sigma.reshape(len(sequence), -1) ** 2
    of_pixel = np.maximum(variance.mean(axis=0), FAINTEST_SIGMA**2)
    of_image = np.sqrt(variance @ (1 / of_pixel) / np.count_nonzero(variance.any(axis=0)))[:, None]
    of_image = np.where(of_image > 0, of_image, 1)
    weight = variance.any(axis=0) / np.sqrt(of_pixel)
    return sequence.reshape(variance.shape) * weight / of_image, of_image


@dataclass(frozen=True, eq=False)
class Modes:
    """The way from a sequence to the images of some of its modes and back, and their noise."""

    analysis: np.ndarray
    synthesis: np.ndarray
    noise: Covariance

    @classmethod
    def of(cls, components: np.ndarray, of_image: np.ndarray | float, noise: Covariance) -> Self:
        """From orthonormal (image, mode) ``components`` of a sequence that was ``whitened``."""
        count = len(components)
        space = range(1, noise.sigma.ndim)
        between_images = linalg.toeplitz(np.pad(noise.terms[0][1][0], (0, count))[:count])
        along_each = np.maximum(np.sum(components * (between_images @ components), axis=0), 1e-4)
        analysis = (components / of_image).T.astype("f4")
        squares = (analysis**2 * along_each[:, None]).astype("f4")
        variances = [np.tensordot(squares, each, 1) for each in noise.variances]
        sigma = np.sqrt(sum(variances)) + 1e-20
        within = (Correlation(each.of_axes(space).table[None]) for _, each in noise.terms)
        terms = tuple((part / sigma, each) for part, each in zip(variances, within, strict=True))
        return cls(analysis, (components * of_image).astype("f4"), Covariance(terms))

    def images(self, sequence: np.ndarray) -> np.ndarray:
        return np.tensordot(self.analysis, sequence, 1)

    def sequence(self, images: np.ndarray) -> np.ndarray:
        return np.tensordot(self.synthesis, images, 1)
