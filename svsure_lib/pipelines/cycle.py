"""The timing of a sequence: the order of its frames, and whether it returns to its start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from svsure_lib import kriging
from svsure_lib._base.arrays import Image, is_labelled

from .layout import distinct

FEWEST_DISTINCT = 5  # the shortest cine, less a last frame that is a copy of its first


def ends_with_its_start(frames: np.ndarray) -> bool:
    """Whether the last frame is a copy of the first, and so one period after it."""
    return np.array_equal(frames[0], frames[-1], equal_nan=True)


def _frame_times(frames: Image, times: ArrayLike | None) -> np.ndarray:
    if times is None and is_labelled(frames) and frames[frames.dims[0]].dtype.kind in "fiu":
        times = frames[frames.dims[0]]
    found = kriging.as_times(np.arange(len(frames)) if times is None else times, len(frames))
    if len(np.unique(found)) < len(found):
        raise ValueError("two frames have the same time")
    return found


@dataclass(frozen=True, eq=False)
class Cycle:
    """``frames[order]`` are the distinct frames in time, and ``[places]`` undoes that."""

    times: np.ndarray
    order: np.ndarray
    places: np.ndarray
    period: float

    @classmethod
    def of(
        cls, frames: Image, times: ArrayLike | None, period: float | None, wanted: np.ndarray
    ) -> Self:
        """A frame counts as a copy only if the same pixels of it are ``wanted``."""
        if period is not None and not 0 < period < np.inf:
            raise ValueError(f"period must be positive, not {period}")
        known = _frame_times(frames, times)
        order = np.argsort(known)
        span = float(np.ptp(known))
        ordered = np.asarray(frames)[order]
        steps = len(order) - 1
        period = period or (span if ends_with_its_start(ordered) else span + span / steps)
        if period < 2 * span / steps:
            raise ValueError(
                f"period {period:g} is under two frames: give it in the units of times"
            )
        kept, places = distinct(np.where(wanted[order], ordered, np.nan))
        if len(kept) < FEWEST_DISTINCT:  # too few for a cycle, as in a blank or a frozen cine
            kept = places = np.arange(len(order))
        return cls(known, order[kept], places[np.argsort(order)], period)

    def closes(self, ordered: np.ndarray) -> bool:
        """Whether the step from the last frame round to the first is like the other steps."""
        times = self.times[self.order]
        if np.ptp(times) < self.period / 2:  # too little of the cycle to tell
            return False
        coarse = ndimage.gaussian_filter(ordered, (0, 2, 2))
        steps = np.mean(np.abs(coarse - np.roll(coarse, 1, axis=0)) ** 2, axis=(1, 2))
        gap = abs(times[0] + self.period - times[-1]) / np.median(np.diff(times))
        return bool(steps[0] <= 2 * steps[1:].max() * max(gap, 1) ** 2)
