"""The discrete cosine transform (DCT) of small patches."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from scipy import fft


@cache
def _matrix(length: int) -> np.ndarray:
    return fft.dct(np.eye(length), axis=0, norm="ortho")


def basis(size: Sequence[int]) -> np.ndarray:
    """The orthonormal DCT of a flattened patch, as a (frequency, pixel) matrix."""
    return reduce(np.kron, map(_matrix, size))


def overlaps(size: int, lags: np.ndarray) -> np.ndarray:
    """How much the correlation at each lag adds to each 1-D coefficient's variance."""
    products = fft.irfft(np.abs(fft.rfft(basis([size]), 2 * size)) ** 2)
    return products[:, np.minimum(np.abs(lags), size)]


def along_each_axis(matrices: Sequence[np.ndarray], table: np.ndarray) -> np.ndarray:
    """Multiply each axis of a table by its own matrix."""
    for matrix in matrices:
        table = np.tensordot(table, matrix, (0, 1))
    return table


def plane_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The two longest axes, in order: those of a slice, if this is a stack of slices."""
    first, second = sorted(np.argsort(shape, kind="stable")[-2:].tolist())
    return first, second


def block_size(shape: tuple[int, ...], side: float, depth: float) -> list:
    """For each axis, ``side`` if it lies in a slice, and ``depth`` if it runs across slices."""
    return [side if axis in plane_axes(shape) else depth for axis in range(len(shape))]
