"""The denoisers that ``denoise_series`` blends.

A series is split in two. The modes that much of the anatomy shares are learnt from all of it, and
their images are denoised. The rest holds whatever happens in one place only, such as an activation.
That is learnt block by block, so that it cannot leak beyond its block.
"""

from functools import partial

import numpy as np
from scipy import special

from svsure_lib import pod
from svsure_lib._base.dct import block_size
from svsure_lib._base.smoothing import smooth
from svsure_lib.denoisers import shrinkage
from svsure_lib.denoisers.blocks import Rule, in_blocks, in_local_modes
from svsure_lib.denoisers.low_rank import Modes, whitened
from svsure_lib.denoisers.residuals import with_spots
from svsure_lib.noise.covariance import Covariance
from svsure_lib.noise.laws import Magnitude
from svsure_lib.risk.blending import Outputs, Run

from . import image_candidates
from .standard import Standard
from .tiles import Plan

Sizes = dict[int, tuple[int, int]]
GRIDS = 4
# The side of a block in a slice and its depth across slices, by the number of axes of space.
SMALL: Sizes = {2: (3, 1), 3: (3, 3)}
MEDIUM: Sizes = {2: (5, 1), 3: (4, 4)}
LARGE: Sizes = {2: (8, 1), 3: (8, 2)}
LOCAL: Sizes = {2: (8, 1), 3: (6, 6)}  # an effect can spread no further than this
SHARED_AREA = 0.2  # the fraction of the image in which a mode must show, to be learnt from all
ENERGY_WIDTHS = {2: 2.5, 3: 1.5}  # voxels, over which its energy is averaged to tell
STRONG = 9.0  # × σ², at which that energy is clipped, so that a strong effect seems no wider
EDGE_MARGIN = 1.02  # the largest eigenvalue of a finite matrix scatters about the edge
# A t-test sees only ratios. Without a little independent noise in each voxel, it would take the
# faint noise of a shared mode for an effect everywhere.
NOISE_KEPT = 0.05
BIAS_WEIGHT = 0.15  # far less than an image's, since that noise raises the Jacobian, and no bias
LOCAL_ENERGY = 1 / 30  # ÷ σ², at which a voxel counts half in learning the shared modes
FEW_VOLUMES, MOST_ALONE = 8, 20  # up to which they are also denoised alone: always, if of full rank


def _is_shared(series: np.ndarray, noise: Covariance) -> np.ndarray:
    """For each mode, whether its local energy is above that of noise in enough of the image."""
    axes = series.ndim - 1
    live = noise.sigma.any(axis=0)
    matrix, of_image = whitened(series, noise)
    modes = Modes.of(pod.time_basis(matrix)[1], of_image, noise)
    images = modes.images(series.astype("f4"))
    # A local effect tilts the first mode, and the others then hold a faint copy of its image.
    bright = live & (abs(images[0]) >= np.median(abs(images[0][live])))
    tilts = images[:, bright] * images[0][bright] / (images[0][bright] ** 2 + 1e-12)
    images -= np.multiply.outer(np.median(tilts, axis=1), images[0])
    images *= live / (modes.noise.sigma + 1e-6)
    local = smooth(np.minimum(images**2, STRONG), [0, *[ENERGY_WIDTHS[axes]] * axes])[:, live]
    edge = EDGE_MARGIN * (1 + np.sqrt(len(series) * noise.overlap / live.sum())) ** 2
    scatter = np.sqrt(2 * noise.overlap / (np.sqrt(4 * np.pi) * ENERGY_WIDTHS[axes]) ** axes)
    of_noise = edge * (1 - special.ndtri(SHARED_AREA) * scatter)
    return np.r_[True, np.quantile(local[1:], 1 - SHARED_AREA, axis=1) > of_noise]


def _each_alone(series: np.ndarray, noise: Covariance, spacing: np.ndarray) -> Outputs:
    """The denoisers for one image, on each volume."""
    results = [
        image_candidates.candidates(volume, noise.of_image(k), spacing)
        for k, volume in enumerate(series)
    ]
    return {
        f"each volume's {name}": np.array([each[name] for each in results]) for name in results[0]
    }


def plan(spacing: np.ndarray, standard: Standard) -> Plan:
    noise = standard.noise
    shape = standard.image.shape[1:]
    noisy = standard.is_noisy
    space = tuple(range(1, 1 + len(shape)))
    gaps = ~noisy & noisy.any(axis=0) & noisy.any(axis=space, keepdims=True)

    def bridged(series: np.ndarray) -> np.ndarray:
        """With a guess at the values that only some volumes lack."""
        return np.where(gaps, standard.extended(series), series) if gaps.any() else series

    is_shared = _is_shared(bridged(standard.image.real), noise)
    sigma = noise.sigma.astype("f4") + 1e-12
    is_alone = len(is_shared) <= (MOST_ALONE if is_shared.all() else FEW_VOLUMES)
    # Volumes that share their noise have more of it in their slow changes.
    slowest = np.sqrt(noise.terms[0][1].of_axes([0]).spectrum(is_shared.shape).max())
    kept: np.ndarray | float = NOISE_KEPT
    if isinstance(law := standard.model.law, Magnitude):  # in air, unbiasing would magnify it
        level = np.where(noisy, standard.values, 0).mean(axis=0)
        kept = NOISE_KEPT * law.tissue_weight(level, standard.model.sigma.max(axis=0))

    def shrunk(
        rule: Rule,
        stack: np.ndarray,
        its_noise: Covariance,
        sizes: Sizes,
        pilot: np.ndarray | None = None,
        grids: int = GRIDS,
    ) -> np.ndarray:
        size = block_size(shape, *sizes[len(shape)])
        return in_blocks(rule, stack, its_noise, size, min(grids, max(size)), pilot)

    def shared_modes(series: np.ndarray) -> Modes:
        """Learnt anew for each probe, so that the risk counts their fit to the noise."""
        matrix, of_image = whitened(series, noise)
        return Modes.of(pod.time_basis(matrix)[1][:, is_shared], of_image, noise)

    def split(series: np.ndarray, modes: Modes, grids: int) -> tuple[np.ndarray, ...]:
        """The images of the shared modes, the rest, and what local PCA keeps of that."""
        images = modes.images(series)
        local = rest = (series - modes.sequence(images)) * noisy
        if not is_shared.all():
            rule = partial(shrinkage.local_pca, removed=is_shared.sum())
            local = sigma * shrunk(
                rule, rest / sigma, noise.scaled(slowest / sigma), LOCAL, grids=grids
            )
        return images, rest, local

    def denoisers(series: np.ndarray) -> Run:
        series = bridged(series)
        # A local effect would leak through the shared modes into every voxel. So they are learnt
        # again without it, and mostly from the voxels that have none.
        found = split(series, shared_modes(series), 1)[2]
        energy = smooth(np.mean((found / sigma) ** 2, axis=0), ENERGY_WIDTHS[3])
        modes = shared_modes((series - found) / (1 + energy / LOCAL_ENERGY))
        images, rest, local = split(series, modes, GRIDS)
        pilot = shrunk(in_local_modes(shrinkage.threshold), images, modes.noise, MEDIUM)

        def guided(rule: Rule, sizes: Sizes) -> np.ndarray:
            shared = modes.sequence(shrunk(in_local_modes(rule), images, modes.noise, sizes, pilot))
            return shared + local + kept * (rest - local)

        outputs = {
            "local modes, small": guided(shrinkage.wiener, MEDIUM),
            "local modes, large": guided(shrinkage.wiener, LARGE),
            "kriging across volumes": guided(shrinkage.kriging, SMALL),
        }
        if is_alone:
            outputs |= _each_alone(standard.extended(series), standard.extended_noise, spacing)
        return outputs, [np.ones((), "f4")]

    def finish(blended: np.ndarray, series: np.ndarray) -> np.ndarray:
        """The lowest MSE shrinks every contrast a little, which biases a lesion or a fitted map.

        So give back the part of the residual that is shaped like the result's clear detail.
        """
        modes = shared_modes(series := bridged(series))
        result = modes.images(blended)
        before = modes.images(series)
        if not is_alone:  # with few modes to spare, as much noise would come back as contrast
            rule = in_local_modes(shrinkage.clear_detail)
            blended = blended + modes.sequence(
                shrunk(rule, before - result, modes.noise, MEDIUM, result)
            )
        return with_spots(blended, series, noise, standard.step, modes.sequence(result))

    return Plan(denoisers, finish, BIAS_WEIGHT)
