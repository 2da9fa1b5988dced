"""A denoiser that kriges groups of similar patches, each with the covariance of a first result.

This is the second step of non-local Bayes (Lebrun, Buades and Morel, 2013), for noise with any σ
map and correlation. Members fade out towards the edge of a group, so the result has no jumps.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from svsure_lib._base.threads import in_order
from svsure_lib._base.tiles import Box, counts_for
from svsure_lib.noise.covariance import Covariance

LOST_DETAIL = 1.2  # a pilot is smoother than the truth, so its covariance is raised by this factor
# What counts as a difference between patches, in σ at every pixel: one pixel of distance, since
# what looks alike from afar is often only noise; and a factor of e in σ.
PER_PIXEL, PER_LOG_SIGMA = 0.03, 1.0
LONGEST_VOXEL = 10  # times the shortest side. Slices any thicker are no further apart.
FADING = 8  # a member's weight is 1 − (its squared distance ÷ that of the first left out) ** this
WINDOW_SHAPE = 2.0  # Kaiser's β. A patch is known best at its centre.
PILOT_WEIGHT = 1e-4  # a pixel that no group holds keeps the pilot's value
ROUNDING = 3e-7  # of a covariance's trace: what single precision may have got wrong
TILE_PIXELS = 2**11  # the groups that start in a tile share one search, as a product of matrices


@dataclass(frozen=True)
class Grouping:
    """Groups of ``members`` patches with this ``side``, one for every ``stride`` pixels along each
    axis, gathered from at least ``reach`` pixels around."""

    side: int
    members: int
    stride: int
    reach: int


def _tiles(corners: Sequence[int], stride: int) -> list[tuple[np.ndarray, ...]]:
    """For each tile, where the first patches of its groups lie along each axis."""
    lines = [np.linspace(0, n - 1, -(-(n - 1) // stride) + 1).round().astype(int) for n in corners]
    return list(itertools.product(*map(np.array_split, lines, counts_for(corners, TILE_PIXELS))))


def _features(
    guide: np.ndarray, size: np.ndarray, places: np.ndarray, sigmas: np.ndarray
) -> np.ndarray:
    """A column for each patch of the ``guide``: its pixels, its place and its σ."""
    count = size.prod()
    shape = guide.shape - size + 1
    features = np.empty((count + guide.ndim + 1, len(sigmas)), "f4")
    features[:count].reshape(*size, *shape)[...] = sliding_window_view(guide, tuple(shape))
    features[count:-1] = PER_PIXEL * places
    features[-1] = PER_LOG_SIGMA * np.log(sigmas)
    features[count:] *= sigmas.mean() * count**0.5
    return features


def _nearest(features: np.ndarray, first: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of ``features`` that are most like each of the ``first``, and their weights."""
    squares = np.einsum("kp,kp->p", features, features)
    distances = (-2 * features[:, first].T) @ features
    distances += squares
    distances += squares[first, None]
    # Positive floats sort as their bits do. With the column in the lowest bits, a partition in
    # place does the work of argpartition in a third of the time.
    keys = distances.view("i4")
    columns = 2 ** len(squares).bit_length() - 1
    keys &= ~columns
    keys |= np.arange(len(squares), dtype="i4")
    count = min(count, len(squares) - 1)
    keys.partition(count, axis=1)
    nearest = np.maximum(distances[:, : count + 1], 1e-12)
    weights = np.maximum(1 - (nearest / nearest[:, -1:]) ** FADING, 1e-9)
    return keys[:, : count + 1] & columns, weights


def krige_groups(
    image: np.ndarray,
    noise: Covariance,
    pilot: np.ndarray,
    grouping: Grouping,
    spacing: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Krige each patch with the mean and covariance of the ``pilot``'s patches that are like it.

    A patch y in a group with mean m, covariance K and noise Σ becomes y − Σ (K + Σ)⁻¹ (y − m).
    Each pixel is then the average over all patches that hold it, favouring the simplest groups.
    """
    size = np.minimum(image.shape, grouping.side)
    corners = image.shape - size + 1
    within = np.indices(tuple(size)).reshape(image.ndim, -1)
    image = image.astype("f4", copy=False)
    pilot = pilot.astype("f4", copy=False)
    identity = np.eye(size.prod(), dtype="f4")
    sigma = noise.sigma.astype("f4") + 1e-6
    terms = [
        (np.sqrt(part * sigma, dtype="f4"), each.between(within.T).astype("f4"))
        for part, each in noise.terms
    ]
    tapers = [np.kaiser(n, WINDOW_SHAPE).astype("f4") for n in size]
    window = reduce(np.multiply.outer, tapers).ravel()
    lengths = np.minimum(spacing, LONGEST_VOXEL).reshape(-1, 1)

    def krige_tile(starts: tuple[np.ndarray, ...]) -> tuple[Box, np.ndarray]:
        low = np.maximum([line[0] - grouping.reach for line in starts], 0)
        shape = np.minimum([line[-1] + grouping.reach + 1 for line in starts], corners) - low
        box = tuple(map(slice, low, low + shape + size - 1))
        level = pilot[box].mean()
        noisy, guide = (np.subtract(each[box], level, order="C") for each in (image, pilot))
        places = np.indices(shape).reshape(image.ndim, -1)
        strides = np.array(guide.strides) // guide.itemsize
        corner = strides @ places
        offsets = strides @ within
        first = np.ravel_multi_index(np.ix_(*map(np.subtract, starts, low)), shape).ravel()

        centres = corner + strides @ (size // 2)
        features = _features(guide, size, places * lengths, sigma[box].take(centres))
        members, weights = _nearest(features, first, grouping.members)

        pixels = corner[members][..., None] + offsets  # (group, member, pixel)
        fractions = (weights / weights.sum(axis=1, keepdims=True))[:, None]
        deviations = guide.take(pixels)
        mean = fractions @ deviations
        deviations -= mean
        prior = (deviations * (LOST_DETAIL * fractions.mT)).mT @ deviations
        prior += identity * (1e-12 + ROUNDING * np.trace(prior, axis1=1, axis2=2))[:, None, None]
        roots = ((root[box].take(corner[first, None, None] + offsets), c) for root, c in terms)
        of_noise = sum(root.mT * root * correlation for root, correlation in roots)
        removal = np.linalg.inv(prior + of_noise) @ of_noise  # faster than solve, at this size
        weights /= 1 + np.square(identity - removal).sum(axis=(1, 2))[:, None]
        removed = (noisy.take(pixels) - mean) @ (removal * window) * weights[..., None]
        sums = np.zeros((2, *guide.shape), "f4")
        np.add.at(sums[0].ravel(), pixels.ravel(), removed.ravel())
        np.add.at(sums[1].ravel(), centres[members].ravel(), weights.ravel())
        return box, sums

    # What the patches lost, and the weights of those that are centred on each pixel.
    totals = np.zeros((2, *image.shape))
    for box, sums in in_order(krige_tile, _tiles(corners, grouping.stride)):
        totals[:, *box] += sums
    weight = ndimage.convolve(totals[1], window.reshape(size), mode="constant") + PILOT_WEIGHT
    return (image - (totals[0] + PILOT_WEIGHT * (image - pilot)) / weight).astype("f4")
