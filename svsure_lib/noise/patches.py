"""Finds the DCT coefficients that hold only noise, without favouring noise that is small.

The frequencies of a patch are split by parity, like the colours of a chessboard. One half is even
about the patch's centre and the other is odd, so for any stationary Gaussian noise they are
independent. Choosing a coefficient because the *other* half is small therefore avoids anatomy, and
adds no bias. Ponomarenko et al. (2007) and Colom et al. (2014) choose by the low frequencies.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from svsure_lib._base import dct
from svsure_lib._base.arrays import skewness
from svsure_lib._base.smoothing import smooth

SIDE = 8  # frequencies along each axis. Of a larger patch, these are the lowest.
FEWEST_UNEQUAL = 4  # pixels in a patch
MOST_COEFFICIENTS = 2**18  # beyond this, patches overlap less
DENSEST = 4  # patches along the side of one. More would only repeat the same noise.
RING_WIDTH = 0.5  # octaves, at which a frequency's weight in a ring has fallen to 1 ÷ e
# A coefficient is judged by those beside it, and by those at a fraction of its frequency: the reach
# of each average, that fraction, and how much the excess energy of each counts.
REACH_BESIDE, REACH_BELOW, BELOW = 2, 1.2, 0.4
WEIGHT_BESIDE, WEIGHT_BELOW = 3, 0.7
# A guess at the variance is averaged over the first in pixels, or the second in patches if that is
# more. Any wider, and the peak of a g-factor would stand above its guess, and be taken for anatomy.
GUESS_PIXELS, GUESS_PATCHES = 4.8, 0.4
QUIET = 0.8  # energy ÷ a generous guess at the noise's, up to which it counts as no excess

INDICES = np.indices((SIDE, SIDE)).reshape(2, -1)
RADIUS = np.hypot(*INDICES)
TO_EDGE = (SIDE - 1) / np.maximum(INDICES.max(axis=0), 1)  # takes a frequency to the table's edge
_SAME_PARITY = (INDICES.sum(axis=0)[:, None] - INDICES.sum(axis=0)) % 2 == 0


def _averaging(weights: np.ndarray, allowed: np.ndarray | bool) -> np.ndarray:
    """A matrix whose columns are these weights, where allowed and but for the mean, scaled to 1."""
    weights = (weights + 1e-20) * allowed * (RADIUS[:, None] > 0)
    return (weights / weights.sum(axis=0)).astype("f4")


@cache
def around(
    reach: float, scale: float = 1, *, to_edge: bool = False, across: bool = False
) -> np.ndarray:
    """A matrix that averages, for each frequency, those within ``reach`` of ``scale`` × it.

    With ``to_edge``, a scale of 1 is the edge of the table in that frequency's direction. With
    ``across``, only the other parity counts.
    """
    distance = sum((k[:, None] - scale * k * (TO_EDGE if to_edge else 1)) ** 2 for k in INDICES)
    return _averaging(np.exp(-distance / (2 * reach**2)), ~_SAME_PARITY if across else True)


@cache
def ring(*, across: bool) -> np.ndarray:
    """A matrix that averages every direction at each radius, in its own parity or the other."""
    widths = np.log2(RADIUS + 0.1) / RING_WIDTH  # the offset only gives the mean a logarithm
    return _averaging(np.exp(-((widths[:, None] - widths) ** 2)), _SAME_PARITY ^ across)


def noise_weights(ratio: np.ndarray) -> np.ndarray:
    """How far each coefficient is free of anatomy: (1 + excess²)⁻², from 1 down to 0.

    The excess is that of its neighbours of the other parity, and of those at a lower frequency in
    its direction, where an edge is stronger. ``ratio`` is the (patch, frequency) energy ÷ that of
    the noise.
    """
    beside = np.maximum(ratio @ around(REACH_BESIDE, across=True) - QUIET, 0)
    below = np.maximum(ratio @ around(REACH_BELOW, BELOW, across=True) - QUIET, 0)
    excess = WEIGHT_BESIDE * beside + WEIGHT_BELOW * below
    return 1 / np.square(1 + np.square(np.minimum(excess, 100)))  # so that no weight underflows


def among_the_quietest(ratio: np.ndarray, fraction: float) -> np.ndarray:
    """For each coefficient, whether the other parity of its patch is among the quietest.

    It fades from 1 to 0 between a half and one and a half times this ``fraction`` of the patches.
    ``ratio`` is as for :func:`noise_weights`.
    """
    weights = []
    for parity in (_SAME_PARITY[0], ~_SAME_PARITY[0]):
        energy = ratio @ (~parity & (RADIUS > 0)).astype(ratio.dtype)
        weights.append(
            np.interp(energy, np.quantile(energy, [fraction / 2, 1.5 * fraction]), [1, 0])
        )
    return np.where(_SAME_PARITY[0], *np.array(weights, "f4")[..., None])


@dataclass(frozen=True, eq=False)
class Patches:
    """The DCT coefficients of the ``usable`` patches on a (slice, row, column) grid.

    ``coefficients`` is (part, patch, frequency, frequency), with two parts for a complex image.
    ``skewness`` is that of each patch's pixels.
    """

    coefficients: np.ndarray
    skewness: np.ndarray
    usable: np.ndarray
    stride: int

    @classmethod
    def cut(cls, stack: np.ndarray, live: np.ndarray, size: int) -> Self | None:
        """The patches of a stack of slices that hold only ``live`` pixels, if any do."""
        wanted = size * np.sqrt(live.sum() / MOST_COEFFICIENTS)
        stride = int(np.clip(np.ceil(wanted), size // DENSEST, size))
        if min(live.shape[1:]) < size:
            return None

        def windows(array: np.ndarray) -> np.ndarray:
            return sliding_window_view(array, (size, size), (1, 2))[:, ::stride, ::stride]

        usable = np.asarray(windows(live).all(axis=(-2, -1)))
        parts = (stack.real, stack.imag) if np.iscomplexobj(stack) else (stack,)
        pixels = np.stack([windows(part)[usable] for part in parts])
        basis = dct.basis([size])
        # Pixels that are nearly all equal show only rounding, or a want of photons.
        varied = (
            np.count_nonzero(pixels[0] != pixels[0].min((1, 2), keepdims=True), (1, 2))
            >= FEWEST_UNEQUAL
        )
        usable[usable] = varied
        pixels = pixels[:, varied]
        coefficients = (basis @ pixels @ basis.T).astype("f4")
        return cls(coefficients, skewness(pixels[0], (1, 2)), usable, stride)

    @property
    def size(self) -> int:
        return self.coefficients.shape[-1]

    @property
    def density(self) -> float:
        """How many patches start along the side of one."""
        return self.size / self.stride

    @property
    def count(self) -> float:
        """How many patches there would be if they did not overlap."""
        return self.coefficients.shape[1] / self.density**2

    @property
    def guess_width(self) -> float:
        return max(GUESS_PIXELS, GUESS_PATCHES * self.size)

    @cached_property
    def all_energy(self) -> np.ndarray:
        """The squares of all the coefficients, as (patch, frequency, frequency)."""
        return np.mean(np.square(self.coefficients), axis=0) + np.float32(1e-24)

    @cached_property
    def energy(self) -> np.ndarray:
        """The squares of the lowest coefficients, as (patch, frequency)."""
        return self.all_energy[:, :SIDE, :SIDE].reshape(len(self.all_energy), -1)

    @cached_property
    def level(self) -> np.ndarray:
        """The mean of each patch."""
        return self.coefficients[0, :, 0, 0].astype(float) / self.size

    def on_grid(self, values: np.ndarray | float) -> np.ndarray:
        """One value for each patch, as an (image, slice, row, column) grid with one image."""
        grid = np.zeros(self.usable.shape)
        grid[self.usable] = values
        return grid[None]

    def nearby(self, values: np.ndarray, weight: np.ndarray | float, width: float) -> np.ndarray:
        """The weighted mean over ``width`` pixels around each patch, within its slice."""
        widths = width / self.stride * np.array([0, 0, 1, 1])
        sums = (smooth(self.on_grid(each), widths) for each in (weight * values, weight))
        return np.divide(*(each[0, self.usable] for each in sums))
