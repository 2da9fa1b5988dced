"""What a denoiser keeps of small features, measured by putting some into the image."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice, product

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from svsure_lib._base.arrays import Image, as_float, as_mask, rms
from svsure_lib._base.progress import progress_bar
from svsure_lib.noise.model import NoiseLike, as_noise

from .black_box import Denoiser, guarded
from .probes import Seed
from .scoring import inner

GAP = 10  # pixels between lesions: more than the side of most denoisers' patches
MOST_COUNT = 1000  # by then the error of a mean is under 1%


def _check_counts(most: float, **counts: object) -> None:
    for name, value in counts.items():
        if not (isinstance(value, int | np.integer) and 0 < value <= most):
            raise ValueError(f"{name} must be a whole number from 1 to {most}, not {value!r}")


def _profile(size: ArrayLike, shape: tuple[int, ...], duration: int | None) -> np.ndarray:
    """A lesion's contrast at each pixel of its box, as a fraction of the largest."""
    space = shape[1:] if duration else shape
    if np.ndim(size) == 0:
        _check_counts(np.inf, size=size)
        sides = np.minimum(size, space)  # a thin volume is crossed from face to face
        if np.count_nonzero(sides == size) < min(2, len(space)):
            raise ValueError(f"a lesion of size {size!r} does not fit an image of shape {space}")
        size = np.ones(sides)
    profile = as_float(size, "a lesion's shape")
    if profile.ndim != len(space) or not profile.any():
        raise ValueError(f"a lesion's shape needs {len(space)} axes, and a pixel that is set")
    profile = profile / abs(profile).max()
    return np.stack([profile] * duration) if duration else profile


def _in_one_box(profiles: list[np.ndarray]) -> list[np.ndarray]:
    """The profiles, each centred in the smallest box that holds them all."""
    box = np.max([each.shape for each in profiles], axis=0)
    return [np.pad(each, [(n // 2, n - n // 2) for n in box - each.shape]) for each in profiles]


def _fits(footprint: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Where the footprint's box may start, so that it covers only allowed pixels."""
    origin = [-(side // 2) for side in footprint.shape]
    fits = ndimage.minimum_filter(allowed, footprint=footprint, mode="constant", origin=origin)
    fits = fits[*map(slice, np.maximum(np.subtract(fits.shape, footprint.shape) + 1, 0))]
    if not fits.any():
        raise ValueError(
            f"a lesion of shape {footprint.shape} fits nowhere among the pixels that are in the "
            "mask and hold noise"
        )
    return fits


def _grids(
    fits: np.ndarray, pitch: np.ndarray, has_time: bool, total: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each run, the shuffled corners of a grid through a random place, until there are enough.

    A grid favours no place. Packing lesions one by one would crowd them at the edge of the mask.
    """
    places = np.flatnonzero(fits)
    while total:
        first = np.array(np.unravel_index(rng.choice(places), fits.shape)) % pitch
        points = rng.permutation(np.argwhere(fits[*map(slice, first, fits.shape, pitch)]))
        if has_time:  # of the frames in which a lesion could start at a place, one is taken
            _, one_each = np.unique(points[:, 1:], axis=0, return_index=True)
            points = rng.permutation(points[one_each])
        corners = first + pitch * points[:total]
        total -= len(corners)
        yield corners


def lesion_test(
    denoiser: Denoiser,
    image: Image,
    noise: NoiseLike,
    *,
    sizes: Sequence[int] | Mapping[str, ArrayLike] = (1, 3, 5),
    strengths: Sequence[float] = (1, 2, 4),
    mask: ArrayLike | None = None,
    duration: int | None = None,
    count: int = 16,
    gap: int = GAP,
    most_runs: int | None = None,
    rng: Seed = 0,
) -> xr.DataArray:
    """Add small lesions to an image, and measure how much of their contrast a denoiser keeps.

    The image is denoised with and without them. The fraction kept of a lesion ``a`` is
    ``a · (f(y + a) − f(y)) / (a · a)``: for a uniform one, the mean change over its pixels divided
    by its contrast. Many lesions go into each run, on a grid that is shifted at random.

    Parameters
    ----------
    denoiser
        ``denoiser(image) -> image``.
    image, noise
        As for :func:`sure`, but the image may hold NaN. Only the noise's σ is used.
    sizes
        The sides of square or cubic lesions, in pixels. Or a dictionary of named shapes, each an
        array of relative contrasts, such as ``{"diagonal line": np.eye(15)}``. In a series with no
        ``duration``, a shape spans the volumes too, so ``weights[:, None, None] * np.ones((3, 3))``
        is a change that varies from one volume to the next.
    strengths
        The peak contrasts, in units of the local σ. A negative one is a dark lesion.
    mask
        Where lesions may lie; a place is used only if every size fits there. Give the tissue that
        matters: air is flat, and is treated otherwise.
    duration
        For a series or a cine with time on axis 0, the number of frames that a lesion lasts.
        With 1, each lesion is in a single volume, chosen at random.
    count
        How many lesions of each size and strength to average, up to 1000.
    gap
        The least number of pixels between two lesions in a run. A denoiser that learns from the
        whole image keeps more when it sees many; a gap as large as the image tests each alone.
    most_runs
        Stop after this many runs with lesions, even if fewer than ``count`` were placed.
    rng
        The seed of the places.

    Returns
    -------
    xarray.DataArray
        The mean fraction kept, by ``size`` and ``strength``. Its coordinates give the ``count`` of
        lesions, their ``spread`` (a standard deviation) and the mean's ``stderr``. What too few
        lesions leave unknown is NaN.

    Examples
    --------
    A 3×3 average keeps a ninth of one pixel, and most of a large lesion.

    >>> from scipy.ndimage import uniform_filter
    >>> noisy = sv.Noise(1).sample((100, 100))
    >>> inside = np.pad(np.ones((90, 90)), 5)
    >>> kept = sv.lesion_test(lambda image: uniform_filter(image, 3), noisy, 1, mask=inside)
    >>> kept.sel(strength=2).values.round(2)
    array([0.11, 0.6 , 0.75])

    References
    ----------
    Barrett, Yao, Rolland and Myers (1993), *PNAS* 90(21), on judging an image by a task. Contrast
    that is kept is not the same as a lesion that can be seen: see :doc:`detection`.
    """
    values = as_float(image, allow_nan=True)
    levels = as_float(strengths, "strengths")
    if levels.ndim != 1 or np.iscomplexobj(levels) or not levels.all():
        raise ValueError(f"strengths must be a list of real numbers other than 0, not {strengths}")
    if not (isinstance(sizes, Mapping) or np.ndim(sizes) == 1) or not len(sizes):
        raise ValueError(f"sizes must be a list of sides or a dictionary of shapes, not {sizes}")
    if duration is not None:
        _check_counts(
            len(values) * (values.ndim > 1), **{"duration, a number of frames,": duration}
        )
    _check_counts(MOST_COUNT, count=count)
    _check_counts(np.inf, gap=gap, most_runs=1 if most_runs is None else most_runs)
    sigma = as_noise(noise, image).sigma
    rng = np.random.default_rng(rng)
    values = np.where(np.isfinite(values), values, np.nan)  # two infinities have no difference
    allowed = as_mask(mask, image) & np.isfinite(values) & (sigma > 0)
    shapes = sizes.values() if isinstance(sizes, Mapping) else sizes
    profiles = _in_one_box([_profile(each, values.shape, duration) for each in shapes])
    kinds = list(product(levels, profiles))  # every shape has a turn before any has a second
    fits = _fits(np.any(profiles, axis=0), allowed)
    pitch = np.add(profiles[0].shape, gap)
    if duration:
        pitch[0] = 1
    grids = list(islice(_grids(fits, pitch, bool(duration), count * len(kinds), rng), most_runs))

    run = guarded(denoiser, image, allow_nan=True)
    # The kinds take turns, so a denoiser that pools similar patches finds few that are alike.
    turns = cycle(enumerate(kinds))
    kept: list[list[float]] = [[] for _ in kinds]
    with progress_bar("testing lesions", len(grids)) as bar:
        without = run(values)
        for corners in grids:
            added = np.zeros_like(values)
            placed = []
            for corner, (kind, (strength, profile)) in zip(corners, turns, strict=False):
                at = tuple((corner + np.argwhere(profile)).T)
                # In a complex image, a lesion takes the phase of its tissue.
                phase = np.exp(1j * np.angle(values[at].sum())) if np.iscomplexobj(values) else 1
                added[at] = strength * rms(sigma[at]) * phase * profile[profile != 0]
                placed.append((kind, at))
            change = run(values + added) - without
            for kind, at in placed:
                if not np.isfinite(change[at]).all():
                    raise ValueError(
                        "the denoiser's output holds NaN or infinite values in a lesion"
                    )
                kept[kind].append(inner(added[at], change[at]) / inner(added[at], added[at]))
            bar.update()
    return _summary(kept, {"size": list(sizes), "strength": list(strengths)})


def _summary(kept: list[list[float]], labels: dict[str, list]) -> xr.DataArray:
    """The mean and its statistics, from the fractions kept of each kind of lesion."""
    rows = [(each.mean(), each.size, each.std(), each.sem()) for each in map(pd.Series, kept)]
    axes = tuple(labels)
    mean, count, spread, stderr = np.reshape(rows, (len(labels["strength"]), -1, 4)).T
    more = {"count": (axes, count.astype(int)), "spread": (axes, spread), "stderr": (axes, stderr)}
    return xr.DataArray(mean, labels | more, axes, name="kept")
