"""What is left of a series once each tile's strong principal components are removed.

Noise alone gives eigenvalues up to the Marchenko–Pastur edge, and correlation widens that range as
fewer voxels would. The tiles are far larger than MP-PCA's, so that it is narrow even then.
"""

import numpy as np

from svsure_lib._base.tiles import boxes

TILE_VOXELS, TILE_SLICES = 1024, 4
MOST_IMAGES = 96  # taken together; more would widen the range and gain nothing
VOXELS_PER_IMAGE = 8  # at the least, so a tiny series has fewer images taken together
EDGE_MARGIN = 1.05  # the largest eigenvalue of a finite matrix scatters about the edge
# Real noise is never quite even within a tile, which also widens its range as fewer voxels would.
MOST_SAMPLES = 250


def signal_rank(eigenvalues: np.ndarray, samples: float) -> int:
    """How many of these falling eigenvalues stand above the edge that the others give.

    That edge is their mean × (1 + √(count ÷ samples))², for so many independent ``samples``. If it
    leaves under half of them, the wider edge of uneven noise is used.
    """
    means = np.cumsum(eigenvalues[::-1])[::-1] / np.arange(len(eigenvalues), 0, -1)
    aspects = len(means) / np.array([samples, min(samples, MOST_SAMPLES)])
    edges = EDGE_MARGIN * (1 + np.sqrt(aspects)) ** 2
    strict, lenient = np.argmax(eigenvalues <= np.outer(edges, means), axis=1).tolist()
    return strict if 2 * strict <= len(means) else lenient


def residuals(
    series: np.ndarray, variance: np.ndarray, overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """The residual of each value, and the fraction of its noise's variance that is left in it.

    That fraction is near 0 in an image whose contrast no other has.

    Parameters
    ----------
    series
        (image, slice, row, column).
    variance
        It need only be proportional to the noise's, and is 0 where nothing was measured.
    overlap
        How many voxels share one noise value.
    """
    residual, left = np.zeros((2, *series.shape), np.float32)
    count, slices, *sides = series.shape
    depth = slices / max(round(slices / TILE_SLICES), 1)
    side = max(np.sqrt(TILE_VOXELS / depth), TILE_VOXELS / depth / min(sides))
    runs = np.ceil(
        count / np.clip(np.count_nonzero(variance) / count / VOXELS_PER_IMAGE, 2, MOST_IMAGES)
    )
    for box in boxes(series.shape, [runs, *np.round([slices / depth, *np.divide(sides, side)])]):
        if not (seen := variance[box].all(axis=0)).any():
            continue
        # Scaling whole rows and columns evens out the noise, and keeps the rank.
        of_voxel = (of_value := variance[box][:, seen]).mean(axis=0)
        scale = np.sqrt(np.outer((of_value / of_voxel).mean(axis=1), of_voxel))
        matrix = series[box][:, seen] / scale
        samples = seen.sum() / overlap
        eigenvalues, components = np.linalg.eigh(matrix @ matrix.T)
        rank = signal_rank(np.maximum(eigenvalues[::-1], 0), samples)
        weak = components[:, : len(components) - rank]
        residual[box][:, seen] = weak @ weak.T @ matrix * scale
        # The strong components were fitted to this noise, and took their part of it.
        left[box][:, seen] = np.sum(weak**2, axis=1)[:, None] * max(1 - rank / samples, 0)
    return residual, left
