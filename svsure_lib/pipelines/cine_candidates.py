"""The denoisers that ``denoise_cine`` blends."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg, ndimage

from svsure_lib import kriging, pod
from svsure_lib._base.smoothing import smooth
from svsure_lib.denoisers import motion, shrinkage
from svsure_lib.denoisers.blocks import Rule, in_blocks, in_local_modes
from svsure_lib.denoisers.groups import krige_groups
from svsure_lib.denoisers.low_rank import Modes, whitened
from svsure_lib.denoisers.residuals import with_spots
from svsure_lib.noise.covariance import Covariance
from svsure_lib.risk.blending import Run
from svsure_lib.risk.search import search

from .image_candidates import SMALL_PATCHES, regions
from .standard import Standard
from .tiles import Plan

LENGTHS, NUGGETS = (0.1, 0.2, 0.35, 0.6, 1.0), (0.01, 0.1, 1.0)
RANKS = (1, 2, 3, 4, 6, 8, 11, 15, 24)
SIDE, FRAMES_DEEP = 8, 4  # of a block
JUMP = 3.0  # in σ within a block, beyond what a g-factor gives
RARE = 0.01  # the fraction of the pixels in which such a jump may be chance
QUIETEST = 0.02  # the quantile of σ that stands for the quietest region
QUICK_GRIDS, GRIDS = 4, 8  # offsets of the blocks: to tune, and to keep
ACTIVITY_KNOTS = (0.01, 0.1, 1.0)  # variance in time ÷ σ² of still, slow and busy regions


@dataclass(frozen=True, eq=False)
class CineModes:
    """Frames whose RMS σ is 1, their noise and timing, and the three settings of their modes.

    The modes are the mean and the first ``rank`` of the POD, after kriging in time with this
    ``length`` and ``nugget``. A length scale means the same with or without a period.
    """

    frames: np.ndarray
    noise: Covariance
    times: np.ndarray
    period: float | None
    rank: int
    length: float
    nugget: float

    @cached_property
    def modes(self) -> Modes:
        count = len(self.times)
        length = self.length * (1 if self.period else np.ptp(self.times) / np.pi)
        smoother = kriging.weights(self.times, self.times, length, self.nugget, self.period)[0]
        if not self.period:  # kriging would bend the ends of a drift back towards the mean
            line = np.vander(self.times - self.times.mean(), 2)
            smoother = smoother + (np.eye(count) - smoother) @ line @ np.linalg.pinv(line)
        matrix, of_image = whitened(self.frames - self.frames.mean(axis=0), self.noise)
        varying = linalg.null_space(np.ones((1, count)))
        components = (
            varying @ pod.time_basis(varying.T @ smoother @ (matrix * of_image))[1][:, : self.rank]
        )
        return Modes.of(np.column_stack([np.full(count, count**-0.5), components]), 1.0, self.noise)

    @cached_property
    def images(self) -> np.ndarray:
        return self.modes.images(self.frames)

    def shrunk(self, rule: Rule, grids: int, pilot: np.ndarray | None = None) -> np.ndarray:
        return in_blocks(rule, self.images, self.modes.noise, (SIDE, SIDE), grids, pilot)

    def denoised(self, grids: int = GRIDS) -> np.ndarray:
        """The images of the modes, each denoised by itself."""
        return self.shrunk(shrinkage.wiener, grids, self.shrunk(shrinkage.threshold, grids))

    def in_space_and_time(self, rule: Rule, pilot: np.ndarray | None = None) -> np.ndarray:
        """The frames, shrunk in 3-D blocks that reach round the end of a cycle."""
        extra = (FRAMES_DEEP - 1) * bool(self.period)
        count = len(self.frames)
        wrapped = (np.arange(-extra, count + extra) % count,)
        guide = None if pilot is None else pilot[wrapped][None]
        noise = self.noise.indexed(wrapped)
        result = in_blocks(
            rule,
            self.frames[wrapped][None],
            noise.stacked(),
            (FRAMES_DEEP, SIDE, SIDE),
            GRIDS,
            guide,
        )
        return result[0, extra : extra + count]


def _whitened(standard: Standard) -> tuple[np.ndarray, Covariance, np.ndarray]:
    """What to divide by so that σ has no jumps, the noise once that is done, and the quiet pixels.

    A block has one σ. In a velocity cine σ jumps twentyfold at a lung, and a block across that
    edge would otherwise smooth the vessel beside it as if it were as noisy. The lung would also
    rule the risk, so the quiet pixels choose the settings and have weights of their own.
    """
    sigma = np.sqrt(np.mean(standard.extended_noise.sigma**2, axis=0), dtype="f4")
    if np.quantile(sigma / ndimage.minimum_filter(sigma, SIDE), 1 - RARE) < JUMP:
        sigma = np.ones_like(sigma)  # the error of a smooth map would only roughen the anatomy
    is_quiet = sigma < JUMP * np.quantile(sigma, QUIETEST)
    return sigma, standard.extended_noise.scaled(1 / sigma), is_quiet


def tuned(standard: Standard, times: np.ndarray, period: float | None) -> tuple[dict, xr.DataArray]:
    """The settings of the modes that have the lowest svSURE, and its curve ÷ the input's error."""
    sigma, noise, is_quiet = _whitened(standard)

    def denoiser(frames: np.ndarray, **settings: Any) -> np.ndarray:
        cine = CineModes(
            standard.extended(frames.real.astype("f4")) / sigma, noise, times, period, **settings
        )
        return sigma * cine.modes.sequence(cine.denoised(QUICK_GRIDS)) + (frames - frames.real)

    ranks = sorted({min(rank, len(times) - 1) for rank in RANKS})
    scorer = replace(standard.scorer, mask=standard.is_noisy & is_quiet)
    found = search(denoiser, scorer, {"length": LENGTHS, "nugget": NUGGETS, "rank": ranks})
    curve = found.curve / scorer.input_mse
    return found.settings, curve.assign_coords(stderr=curve.stderr / scorer.input_mse)


def plan(standard: Standard, times: np.ndarray, period: float | None, settings: dict) -> Plan:
    sigma, noise, is_quiet = _whitened(standard)

    def denoisers(frames: np.ndarray) -> Run:
        cine = CineModes(standard.extended(frames) / sigma, noise, times, period, **settings)
        images = cine.denoised()
        # The mean frame holds most of the anatomy, and so repays a slower denoiser.
        images[0] = krige_groups(
            cine.images[0], cine.modes.noise.of_image(0), images[0], SMALL_PATCHES[2]
        )
        alone = cine.modes.sequence(images)
        local = cine.modes.sequence(
            cine.shrunk(in_local_modes(shrinkage.faint_wiener), GRIDS, images)
        )
        space_time = cine.in_space_and_time(
            shrinkage.faint_wiener, (local + cine.in_space_and_time(shrinkage.threshold)) / 2
        )
        pilot = (local + space_time) / 2
        shifts = motion.track(pilot)
        still = replace(cine, frames=motion.warp(cine.frames, shifts))
        # Only the change to the pilot is warped back, so the blur of warping twice cancels.
        change = still.modes.sequence(still.denoised()) - motion.warp(pilot, shifts)
        outputs = {
            "modes": alone,
            "local modes": local,
            "space-time patches": space_time,
            "modes, following motion": pilot + motion.warp(change, -shifts),
        }
        outputs = {name: sigma * each for name, each in outputs.items()}
        activity = smooth(alone.var(axis=0), 1)
        classes = regions(activity, np.mean(noise.sigma**2, axis=0), ACTIVITY_KNOTS)
        return outputs, [*(each * is_quiet for each in classes), 1 - is_quiet.astype("f4")]

    return Plan(denoisers, partial(with_spots, noise=standard.noise, step=standard.step))
