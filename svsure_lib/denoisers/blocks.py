"""Cuts images into small blocks, shrinks the DCT coefficients of each by a rule, and averages."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from svsure_lib._base import dct
from svsure_lib._base.threads import in_order
from svsure_lib.noise.covariance import Covariance

from .shrinkage import Shrunk

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], Shrunk]
LATTICE = np.array([1, 3, 5])  # spreads the offsets of the grids evenly over 2 or 3 axes


def in_local_modes(rule: Rule) -> Rule:
    """The rule, applied to the principal components of the pilot's detail in each block."""

    def rotated(noisy: np.ndarray, pilot: np.ndarray, spectrum: np.ndarray) -> Shrunk:
        modes = np.linalg.eigh(pilot[..., 1:] @ pilot[..., 1:].mT)[1]
        shrunk, weight = rule(modes.mT @ noisy, modes.mT @ pilot, spectrum)
        return modes @ shrunk, weight

    return rotated


def in_blocks(
    rule: Rule,
    stack: np.ndarray,
    noise: Covariance,
    size: Sequence[int],
    grids: int,
    pilot: np.ndarray | None = None,
) -> np.ndarray:
    """Apply a rule on several offset grids of blocks, and average the results.

    Blocks at a border are moved inside, since padding would repeat their noise.

    Parameters
    ----------
    rule
        One of :mod:`~svsure_lib.denoisers.shrinkage`.
    stack, noise
        (image, ...) images of one anatomy, and their noise, which is independent between them.
    size
        The sides of a block.
    grids
        How many offsets to use.
    pilot
        A first estimate of the stack, for a rule that needs one.
    """
    shape = stack.shape[1:]
    space = range(1, stack.ndim)
    sides = np.minimum(size, shape)
    basis = dct.basis(sides.tolist()).astype("f4")
    spectra = np.array(
        [each.of_axes(space).dct_variances(sides.tolist()).flat for _, each in noise.terms], "f4"
    )
    variances = ndimage.uniform_filter(noise.variances, [1, 1, *sides]).reshape(
        len(spectra), len(stack), -1
    )
    within = np.ravel_multi_index(np.ix_(*map(range, sides)), shape).ravel()
    centre = np.ravel_multi_index(sides // 2, shape)
    inputs = [
        each.astype("f4").reshape(len(stack), -1) for each in (stack, pilot) if each is not None
    ]

    def on_grid(offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        axes = zip(offset, shape, sides, strict=True)
        starts = [np.unique(np.arange(-k, n, side).clip(0, n - side)) for k, n, side in axes]
        corners = np.ravel_multi_index(np.ix_(*starts), shape).ravel()
        index = corners[:, None] + within
        parts = variances[..., corners + centre].clip(1e-10)
        sigma = np.sqrt(parts.sum(axis=0))[..., None]
        mix = parts.sum(axis=1)
        cut = [(each.take(index, axis=1) @ basis.T / sigma).swapaxes(0, 1) for each in inputs]
        shrunk, weight = rule(cut[0], cut[-1], ((mix / mix.sum(axis=0)).T @ spectra)[:, None])
        blocks = (shrunk.swapaxes(0, 1) * (sigma * weight[:, None])) @ basis
        # Where a block at the border overlaps the one before, each voxel is taken from one.
        source = np.empty(stack[0].size, np.intp)
        source[index.ravel()] = np.arange(index.size)
        return blocks.reshape(len(stack), -1).take(source, axis=1), weight[source // len(within)]

    offsets = np.outer(range(grids), LATTICE[: len(shape)]) % grids * sides // grids
    total = np.zeros_like(inputs[0])
    weights = np.zeros_like(inputs[0][0])
    for weighted, weight in in_order(on_grid, np.unique(offsets * (sides < shape), axis=0)):
        total += weighted
        weights += weight
    return (total / weights).reshape(stack.shape)
