"""Gaussian smoothing as a product of matrices, which on short axes beats SciPy's several times."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import ndimage

Border = Literal["reflect", "constant"]
LONGEST = 512  # for a narrow Gaussian. The product's cost grows with the axis, and SciPy's with σ.


@lru_cache(maxsize=64)  # one image needs over 32
def _matrix(
    length: int, width: float, mode: Border, truncate: float, dtype: np.dtype
) -> np.ndarray:
    identity = np.eye(length, dtype=dtype)
    return ndimage.gaussian_filter1d(identity, width, 0, mode=mode, truncate=truncate)


def smooth(
    values: np.ndarray,
    width: float | Sequence[float] | np.ndarray,
    mode: Border = "reflect",
    truncate: float = 4.0,
) -> np.ndarray:
    """``scipy.ndimage.gaussian_filter``, for finite floating-point values."""
    shape = values.shape
    for axis, each in enumerate((width * np.ones(len(shape))).tolist()):
        if not each:
            continue
        if shape[axis] > LONGEST * max(each / 4, 1):
            values = ndimage.gaussian_filter1d(values, each, axis, mode=mode, truncate=truncate)
            continue
        matrix = _matrix(shape[axis], each, mode, truncate, values.real.dtype)
        if axis == len(shape) - 1:
            values = values @ matrix.T
        else:
            values = (matrix @ values.reshape(*shape[: axis + 1], -1)).reshape(shape)
    return values
