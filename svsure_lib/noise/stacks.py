"""The one layout in which the noise is estimated: (image, slice, row, column), in plain units."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svsure_lib._base.background import saturated
from svsure_lib._base.dct import plane_axes
from svsure_lib._base.smoothing import smooth

from .correlation import Correlation
from .laws import Gaussian
from .model import Noise

# From some images, which of their values are live, and whether they are known to be magnitudes.
Estimator = Callable[[np.ndarray, np.ndarray, bool | None], Noise]
IN_PLANE = np.array([0, 1, 1])  # the widths of an average over one pixel, within each slice
FAINTEST_SIGMA = 1e-11  # of the range of the values: less is the rounding of a transform


def on_stacks(
    estimate: Estimator, images: np.ndarray, live: np.ndarray, magnitude: bool | None
) -> Noise:
    """Call ``estimate`` for 2-D or 3-D images along axis 0, which may have axes of length 1.

    It gets those images that have live values, with slices along their shortest axis, 0 where they
    are not live, and a range of about 1. Its noise comes back in their own layout and units.

    Saturated values would be the quietest, so they are passed on as not live, with their values.
    Their σ is the local mean of the others', in which they count as 0: the deeper one lies among
    saturated values, the less it varies.
    """
    used = live.reshape(len(live), -1).any(axis=1)
    if not used.any():
        return Noise(np.zeros(images.shape), Correlation.white(images.ndim), law=Gaussian())
    plane = np.add(plane_axes(images.shape[1:]), 1).tolist()
    moved, alive = (np.moveaxis(each[used], plane, (-2, -1)) for each in (images, live))
    moved[~alive] = 0
    moved /= (unit := np.ptp(moved.real[alive]) or np.abs(moved).max())
    stacked = len(moved), -1, *moved.shape[-2:]
    clipped = saturated(moved, alive).reshape(stacked)
    alive = alive.reshape(stacked) & ~clipped
    noise = estimate(moved.reshape(stacked), alive, magnitude)
    if clipped.any():
        around = smooth(noise.sigma * alive, [0, *IN_PLANE])
        noise = replace(noise, sigma=np.where(clipped, around, noise.sigma))

    def back(array: np.ndarray) -> np.ndarray:
        between = [array.shape[1] if n > 1 else 1 for n in moved.shape[1:-2]]
        return np.moveaxis(array.reshape(len(array), *between, *array.shape[2:]), (-2, -1), plane)

    noise = noise.rearranged(back)
    sigma = np.zeros(images.shape)
    sigma[used] = noise.sigma
    sigma *= live & (sigma > FAINTEST_SIGMA)
    return replace(noise, sigma=sigma).scaled(unit)
