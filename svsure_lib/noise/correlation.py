"""How the noise of one pixel is shared with its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from svsure_lib._base import dct
from svsure_lib._base.arrays import as_float

FAINTEST_POWER = 1e-4  # keeps a coefficient's variance positive where the spectrum is empty
RICHARDSON_LUCY_STEPS = 100  # of each deconvolution of a spectrum
FAINTEST_CORRELATION = 0.08  # between neighbours. Below this, anatomy is the likelier cause.


@dataclass(frozen=True, eq=False)
class Correlation:
    """A correlation that is the same everywhere, and need not multiply along the axes.

    As a sequence it gives, for each axis, the correlation between pixels 0, 1, 2, ... apart.

    Attributes
    ----------
    table
        The correlation at each offset. Each side is odd, and the centre, which is 1, is no offset.

    Examples
    --------
    >>> diagonal = sv.noise.Correlation(np.array([[0.4, 0, 0], [0, 1, 0], [0, 0, 0.4]]))
    >>> field = sv.Noise(1, diagonal).sample((300, 300))
    >>> print(f"{np.mean(field[1:, 1:] * field[:-1, :-1]):.1f}")
    0.4
    """

    table: np.ndarray

    def __post_init__(self) -> None:
        table = as_float(self.table, "the correlation")
        is_centred = all(n % 2 for n in table.shape) and abs(table.flat[table.size // 2] - 1) < 1e-5
        if not (
            is_centred and abs(table - np.flip(table)).max() < 1e-5 and abs(table).max() < 1 + 1e-9
        ):
            raise ValueError(
                "a correlation table has odd sides and 1 at its centre, is the same at opposite "
                "offsets, and cannot exceed 1"
            )
        object.__setattr__(self, "table", table)

    @classmethod
    def white(cls, ndim: int) -> Self:
        return cls(np.ones((1,) * ndim))

    @classmethod
    def separable(cls, axes: Sequence[ArrayLike]) -> Self:
        """The product of one correlation for each axis, each listed from lag 0."""
        lines = [as_float(lags, "the correlation") for lags in (axes if np.iterable(axes) else [0])]
        if not all(lags.ndim == 1 and np.isclose(lags[0], 1) for lags in lines):
            raise ValueError(
                "give the correlation of each axis as a list that starts at lag 0, "
                "such as [[1, 0.3], [1]]"
            )
        return cls(reduce(np.multiply.outer, [np.r_[lags[:0:-1], lags] for lags in lines]))

    def __len__(self) -> int:
        return self.table.ndim

    def __getitem__(self, axis: int) -> np.ndarray:
        line: list[int | slice] = [n // 2 for n in self.table.shape]
        line[axis] = slice(line[axis], None)
        return self.table[*line]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[axis] for axis in range(len(self)))

    @property
    def is_white(self) -> bool:
        return self.table.size == 1

    def of_axes(self, axes: Sequence[int]) -> Self:
        """The correlation within these axes alone, in this order."""
        table = np.moveaxis(self.table, axes, range(len(axes)))
        return type(self)(table[..., *(n // 2 for n in table.shape[len(axes) :])])

    def stacked(self, lags: ArrayLike = (1,)) -> Self:
        """The correlation of a stack of such images, with these lags along a new first axis."""
        return type(self)(np.multiply.outer(self.separable([lags]).table, self.table))

    def dct_variances(self, size: Sequence[int]) -> np.ndarray:
        """The variance of each DCT coefficient of a patch of unit noise."""
        offsets = [np.arange(n) - n // 2 for n in self.table.shape]
        matrices = list(map(dct.overlaps, size, offsets))
        return np.maximum(dct.along_each_axis(matrices, self.table), FAINTEST_POWER)

    def between(self, places: np.ndarray) -> np.ndarray:
        """The correlation between each pair of some (pixel, axis) places, as a matrix."""
        if self.is_white:
            return np.eye(len(places))
        table = np.pad(self.table, np.ptp(places))
        offsets = (at[:, None] - at + n // 2 for at, n in zip(places.T, table.shape, strict=True))
        powers, modes = np.linalg.eigh(table[*offsets])
        return modes * np.maximum(powers, FAINTEST_POWER) @ modes.T

    def overlap(self, shape: tuple[int, ...]) -> float:
        """How many pixels hold one independent noise value: tr C² ÷ N."""
        return float(np.mean(self.spectrum(shape) ** 2))

    def correlate(self, field: np.ndarray) -> np.ndarray:
        """Multiply by the square root of C, which gives white noise this correlation."""
        if np.iscomplexobj(field):
            return self.correlate(field.real) + 1j * self.correlate(field.imag)
        gain = np.sqrt(self.spectrum(field.shape))
        if not (axes := np.flatnonzero(np.array(gain.shape) > 1).tolist()):
            return field
        half = gain.take(range(gain.shape[axes[-1]] // 2 + 1), axes[-1])
        return fft.irfftn(half * fft.rfftn(field, axes=axes), np.take(field.shape, axes), axes)

    @lru_cache(maxsize=4)  # noqa: B019  (a few small tables stay alive)
    def spectrum(self, shape: tuple[int, ...]) -> np.ndarray:
        """The power at each frequency of ``fftn``, with mean 1. An axis that is white has one."""
        table = self.table
        for axis, length in enumerate(shape):
            if (reach := table.shape[axis] // 2) > 0:
                padding = [
                    (length, length) if each == axis else (0, 0) for each in range(table.ndim)
                ]
                offsets = np.rint(fft.fftfreq(length, 1 / length)).astype(int)
                table = np.pad(table, padding).take(length + reach + offsets, axis)
        power = np.maximum(fft.fftn(table).real, 0)
        return power / power.mean()
