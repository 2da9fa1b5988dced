"""Pixels that carry no measurement: missing values, and backgrounds that were filled in."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .dct import plane_axes
from .smoothing import smooth

RUN = 12  # equal values in a row: noise does not do that, unless it often takes that very value
COMMON = 0.2  # lone pixels for each step along a value's border, from which its runs can be chance
# Interpolation leaves a ripple in a zeroed background. A value counts as zero if it is below this
# fraction of this quantile of the values' sizes. Noise is seldom so faint.
RIPPLE, BRIGHT = 1e-4, 0.95
SAMPLED = 10_000  # values, which are enough for that quantile
PILED_UP = 4  # times as many pixels as have the next value, which chance seldom gives


def filled(image: np.ndarray, is_alone: bool = True) -> np.ndarray:
    """Where the image was zeroed, padded or saturated, and so holds no noise.

    If it ``is_alone``, a large blank area among dim counts is taken for a fill too. In a sequence
    it is not, since counts may fall there in the next image.
    """
    flat = np.zeros(image.shape, bool)
    for axis, length in enumerate(image.shape):
        if length >= RUN:
            lines = np.moveaxis(image, axis, 0)
            same = lines[1:] == lines[:-1]
            runs = ndimage.minimum_filter1d(same, RUN - 1, axis=0, mode="constant")
            pairs = ndimage.maximum_filter1d(runs, RUN - 1, axis=0)
            np.moveaxis(flat, axis, 0)[1:] |= pairs
            np.moveaxis(flat, axis, 0)[:-1] |= pairs
    values, counts = np.unique(image[flat], return_counts=True)
    for value in values[np.argsort(-counts)[:8]]:
        equal = image == value
        if _is_speckled(equal):  # dim counts, or noise below one step of rounding
            flat[equal] = is_alone and _far_from_others(equal)[equal]
        else:  # follow the fill into corners too tight for a run
            flat |= ndimage.binary_propagation(flat & equal, mask=equal)
    return flat


def _is_speckled(equal: np.ndarray) -> bool:
    """Whether a value's border is lone pixels along every axis, where a fill's is a line."""
    lines = (np.moveaxis(equal, axis, 0) for axis, n in enumerate(equal.shape) if n >= RUN)
    changes = (line[1:] != line[:-1] for line in lines)
    return all(np.sum(each[1:] & each[:-1]) > COMMON * each.sum() for each in changes)


def _far_from_others(equal: np.ndarray) -> np.ndarray:
    """The large blank boxes, which chance does not leave."""
    axes = plane_axes(equal.shape) if equal.ndim > 1 else (0,)
    others = (
        np.sum(~equal & (ndimage.uniform_filter(1.0 * equal, 3, axes=axes) > 0.8)) / equal.sum()
    )
    side = max(RUN, int(np.sqrt(RUN / (others + 1e-4)))) | 1
    return ndimage.maximum_filter(ndimage.minimum_filter(equal, side, axes=axes), side, axes=axes)


def live(image: np.ndarray, wanted: np.ndarray, is_alone: bool = True) -> np.ndarray:
    """The ``wanted`` pixels that hold noise: they are finite, not filled in, and not all equal."""
    seen = np.where(wanted, image, np.nan)
    if not (alive := np.isfinite(seen)).any():
        return alive
    sizes = np.abs(seen)
    levels = np.unique(sizes[alive][:: 1 + sizes.size // SAMPLED])  # in which a fill counts once
    is_ripple = sizes < RIPPLE * np.quantile(levels, BRIGHT, method="lower")
    alive &= ~filled(np.where(is_ripple, 0, seen), is_alone)
    return alive & (seen[alive] != seen[alive][:1]).any()


def live_in_sequence(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The same for each image along axis 0, less the areas that are the same in all of them."""
    alive = np.array([live(*each, is_alone=False) for each in zip(images, wanted, strict=True)])
    seen = np.where(alive, images, 0)
    change = np.abs(np.diff(seen, axis=0)).sum(axis=0)
    return alive & ~(filled(change) & (change == 0))


def saturated(values: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The ``live`` values that pile up at the highest of them, where a tail of noise thins out."""
    top = live & (values == values.real.max(where=live, initial=-np.inf))
    below = live & (values == values.real.max(where=live & ~top, initial=-np.inf))
    return top & (PILED_UP * below.sum() < top.sum() < live.sum() / 2)


def nearest(missing: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each pixel, the index of the nearest one that is not missing."""
    return tuple(ndimage.distance_transform_edt(missing, None, False, return_indices=True))


def bridge(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Replace each missing pixel by its nearest neighbour that is not."""
    if not missing.any():
        return image
    return np.zeros_like(image) if missing.all() else image[nearest(missing)]


def local_mean(
    image: np.ndarray, live: np.ndarray, width: float | Sequence[float] | np.ndarray
) -> np.ndarray:
    """The Gaussian average of the ``live`` pixels nearby."""
    total = smooth(np.where(live, image, 0.0), width)
    total /= np.maximum(smooth(live.astype(float), width), 1e-12)
    return total
