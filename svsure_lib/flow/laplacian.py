"""The Laplacian in a lumen of any shape, with zero velocity at a wall that lies between pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.sparse.linalg import splu
from skimage import measure

FINE_POINTS = 10_000  # in the lumen, enough for a layer at the wall that is thinner than a pixel
ZOOMS = (3, 9)  # the range of the fine grid's points across a pixel
SMOOTHING, MASK_SMOOTHING = 0.8, 1.8  # pixels, to hide their corners in fractions and in a mask
DIRECTIONS = 24  # of the Krylov space, which then holds the response at every frequency
NEAREST_WALL = 1e-3  # of a step, so that the matrix stays finite


def minus_laplacian(height: np.ndarray, steps: np.ndarray) -> sparse.csc_array:
    """−∇² on the points where ``height`` is positive, for a function that is 0 where that is.

    A neighbour beyond the wall takes the value of a straight line through zero at the wall. That
    changes only the diagonal, so the matrix stays symmetric (Gibou et al. 2002).
    """
    height = np.pad(height, 1, constant_values=-1)
    inside = height > 0
    index = np.cumsum(inside).reshape(height.shape) - 1
    own = height[inside]
    matrix = sparse.csc_array((len(own), len(own)))
    for axis, shift in (0, 1), (0, -1), (1, 1), (1, -1):
        other, neighbour = (np.roll(each, shift, axis)[inside] for each in (height, index))
        to_wall = np.maximum(own / (own - np.minimum(other, 0)), NEAREST_WALL)
        linked = np.flatnonzero(other > 0)
        links = sparse.csc_array((np.ones(len(linked)), (linked, neighbour[linked])), matrix.shape)
        matrix += (sparse.diags_array(1 / to_wall) - links) / steps[axis] ** 2
    return matrix


@dataclass(frozen=True, eq=False)
class Section:
    """A vessel's cross-section, from the fraction of each pixel that is inside it."""

    fractions: np.ndarray
    spacing: np.ndarray

    @cached_property
    def zoom(self) -> int:
        """Odd, so that the centre of a pixel is a point of the fine grid."""
        return int(np.clip(np.sqrt(FINE_POINTS / self.fractions.sum()), *ZOOMS)) // 2 * 2 + 1

    @cached_property
    def _smooth(self) -> np.ndarray:
        width = MASK_SMOOTHING if np.isin(self.fractions, (0, 1)).all() else SMOOTHING
        once = ndimage.gaussian_filter(self.fractions, width, mode="constant")
        # Blurring draws a curved wall inwards. Adding back the blur of what was lost undoes that.
        twice = once + ndimage.gaussian_filter(self.fractions - once, width, mode="constant")
        return ndimage.zoom(twice, self.zoom, order=3, mode="grid-constant", grid_mode=True)

    def height(self, growth: float = 0.0) -> np.ndarray:
        """Positive in the lumen, whose area is that of the fractions and ``growth`` pixels more."""
        part = (self.fractions.sum() + growth) / self.fractions.size
        return self._smooth - np.quantile(self._smooth, 1 - part)

    def perimeter(self, spacing: np.ndarray) -> float:
        walls = measure.find_contours(self.height(), 0)
        steps = np.concatenate([np.diff(wall, axis=0) for wall in walls]) * spacing / self.zoom
        return float(np.hypot(*steps.T).sum())

    def response(self, growth: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues λ and fine images ψ such that Σ ψ/(s + λ) solves (s − ∇²) φ = 1, for any s.

        They come from a shift-and-invert Krylov space, so one factorisation serves every frequency
        and viscosity. ``growth`` is as for :meth:`height`.
        """
        height = self.height(growth)
        matrix = minus_laplacian(height, self.spacing / self.zoom)
        # Midway, in ratio, between the rates of the whole lumen and of one pixel.
        shift = 10 / (np.sqrt(self.fractions.sum()) * self.spacing.prod())
        shifted = sparse.csc_array(matrix + shift * sparse.eye_array(matrix.shape[0]))
        solve = splu(shifted, "MMD_AT_PLUS_A").solve
        basis = np.zeros((DIRECTIONS, matrix.shape[0]))
        vector = np.ones(matrix.shape[0])
        for row in basis:
            vector = solve(vector)
            for _ in range(2):  # once is not enough against rounding
                vector -= basis @ vector @ basis
            row[:] = vector = vector / np.linalg.norm(vector)
        rates, turn = linalg.eigh(basis @ (matrix @ basis.T))
        modes = turn.T @ basis
        shapes = np.zeros((DIRECTIONS, *height.shape))
        shapes[:, height > 0] = modes * modes.sum(axis=1, keepdims=True)
        return rates, shapes

    def in_pixels(self, fine: np.ndarray, width: float) -> np.ndarray:
        """What each pixel shows, if it averages over a Gaussian that is so many pixels wide."""
        rows, columns = (
            ndimage.gaussian_filter(np.eye(n), (0, width * self.zoom))[self.zoom // 2 :: self.zoom]
            for n in fine.shape[-2:]
        )
        return rows @ fine @ columns.T
