"""The denoisers that ``denoise`` blends."""

from functools import partial

import numpy as np

from svsure_lib._base.dct import block_size
from svsure_lib._base.smoothing import smooth
from svsure_lib.denoisers import shrinkage
from svsure_lib.denoisers.blocks import in_blocks
from svsure_lib.denoisers.groups import Grouping, krige_groups
from svsure_lib.denoisers.residuals import with_lines
from svsure_lib.noise.covariance import Covariance
from svsure_lib.risk.blending import Outputs, Run, memberships

from .standard import Standard
from .tiles import Plan

# By the number of axes. A few groups of large patches make the pilot for many of small ones.
LARGE_PATCHES = {2: Grouping(6, 48, stride=8, reach=9), 3: Grouping(4, 96, stride=6, reach=2)}
SMALL_PATCHES = {2: Grouping(4, 24, stride=4, reach=6), 3: Grouping(3, 32, stride=3, reach=2)}
BLOCK_SIDE, BLOCK_DEPTH = 8, 4  # of the pilot's DCT blocks
WIENER_SIDE = 4  # of the Wiener filter that refines it, in independent noise values
GRIDS = 4  # twice as many improve the pilot, but hardly what is built on it
NOISE_LEFT = 0.3  # about the fraction of σ that kriging leaves
DETAIL_KNOTS = (0.03, 0.5, 8.0)  # energy ÷ σ² of flat regions, of texture and of edges
PIXELS_FOR_REGIONS = 2000  # each region has weights of its own to fit


def thresholded(image: np.ndarray, noise: Covariance, side: int) -> np.ndarray:
    """The image without the small DCT coefficients of its blocks, which have this side."""
    rule = partial(shrinkage.threshold, keep_mean=True)
    size = block_size(image.shape, side, BLOCK_DEPTH)
    return in_blocks(rule, image[None], noise.stacked(), size, GRIDS)[0]


def candidates(image: np.ndarray, noise: Covariance, spacing: np.ndarray) -> Outputs:
    """Several results for an image whose RMS σ is 1, each guided by the one before.

    ``spacing`` is the voxel sizes ÷ the smallest.
    """
    first = thresholded(image, noise, BLOCK_SIDE)[None]
    side = min(round(WIENER_SIDE * noise.overlap**0.5), BLOCK_SIDE)
    rule = partial(shrinkage.wiener, keep_mean=True)
    size = block_size(image.shape, side, BLOCK_DEPTH)
    second = in_blocks(rule, image[None], noise.stacked(), size, GRIDS, first)[0]
    pilot = with_lines(second, image, noise)
    coarse = krige_groups(image, noise, pilot, LARGE_PATCHES[image.ndim], spacing)
    fine = krige_groups(image, noise, coarse, SMALL_PATCHES[image.ndim], spacing)
    return {
        "kriged groups": fine,
        # Less the broad ripples that small patches cannot tell from anatomy.
        "kriged groups, smoothed": thresholded(fine, noise.scaled(NOISE_LEFT), 2 * BLOCK_SIDE),
    }


def regions(detail: np.ndarray, variance: np.ndarray, knots: tuple[float, ...]) -> list[np.ndarray]:
    """Classes of pixel, by the energy of the ``detail`` around each ÷ the noise's ``variance``."""
    if np.count_nonzero(variance) < PIXELS_FOR_REGIONS:
        return [np.ones((), "f4")]
    return memberships(detail / (variance + 1e-12), knots)


def plan(spacing: np.ndarray, standard: Standard) -> Plan:
    def denoisers(image: np.ndarray) -> Run:
        outputs = candidates(standard.extended(image), standard.extended_noise, spacing)
        first = next(iter(outputs.values()))
        detail = smooth((first - smooth(first, 2)) ** 2, 2)
        return outputs, regions(detail, standard.noise.sigma**2, DETAIL_KNOTS)

    return Plan(denoisers)
