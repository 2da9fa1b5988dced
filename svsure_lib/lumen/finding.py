"""A first outline, good to about a pixel: the nearest closed edge round a point, in every frame.

Places are complex numbers, row + i·column, in pixels. An outline runs along the last axis.
"""

import numpy as np
from scipy import ndimage, spatial

RAYS = np.exp(2j * np.pi * np.arange(64) / 64)
RADII = np.exp(np.arange(0, np.log(80), 0.025))  # pixels, along each ray
TURNS = np.arange(-5, 6)  # steps of RADII between rays: enough from a point 3/4 of the way out
BENDING = 0.012 * TURNS**2  # the penalty for each, which keeps a path from following noise
REACHES = 5 * 1.3 ** np.arange(11)  # within each, the best closed path is a candidate
HELD_BACK = 1.03  # a path that comes within this factor of its reach would have gone beyond it
SMOOTHING = 1.0  # pixels, of the gradient
GAPS = 0.1  # the fraction of an outline that may be weak, as it is beside a branch
WEAK = 0.25  # of the outline's median slope
FAINT = 0.3  # of the strongest closed edge: a fainter one within it is a pattern in the blood
ABOVE_NOISE = 3.0  # the best path through pure noise has a median slope of under 2 deviations
SHORT = 2.0  # pixels of radius, at which a path is so short that it needs twice that
MAD_OF_HALVES = 2 * 0.6745  # the median gap between two halves' means ÷ the noise of the whole
NEARBY = 25  # pixels from the point, within which frames are compared
SCALES = np.geomspace(0.7, 1 / 0.7, 11)  # areas from half to twice that of the first outline
FINER = 0.2  # the fine search spans one step of the coarse one to each side
FARTHEST = 10  # pixels, that a vessel may move between frames, or its radius if that is less


class NoVesselError(ValueError):
    """No closed vessel was found round the given point."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"found no closed vessel round the centre: {reason}")


def places_of(frames: np.ndarray) -> np.ndarray:
    """The place of each pixel of a frame."""
    return np.tensordot([1, 1j], np.indices(frames.shape[1:]), 1)


def normals_of(outlines: np.ndarray) -> np.ndarray:
    """The outward unit vectors."""
    normals = -1j * (np.roll(outlines, -2, -1) - np.roll(outlines, 2, -1))
    return normals / np.abs(normals)


def is_closed(outlines: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whether each edge, with these positive steps, is there along nearly all of its length."""
    along = ndimage.uniform_filter1d(steps, int(GAPS * steps.shape[-1]), mode="wrap")
    is_weak = along <= WEAK * np.median(along, axis=-1, keepdims=True)
    return np.average(is_weak, -1, np.abs(outlines - np.roll(outlines, 1, -1))) < GAPS


def _slopes(gradient: np.ndarray, places: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The derivative of an image at these places, in these directions."""
    found = ndimage.map_coordinates(gradient, [places.real, places.imag], order=1)
    return (found / directions).real


def _best_paths(scores: np.ndarray) -> np.ndarray:
    """For each (ray, radius) table, the radii of the smooth path with the highest total.

    Dynamic programming goes round three times, so that the middle lap forgets both ends.
    """
    sources = np.clip(np.arange(len(RADII))[:, None] + TURNS, 0, len(RADII) - 1)
    totals = scores[:, 0]
    choices = []
    for along_ray in np.tile(scores, (3, 1)).swapaxes(0, 1):
        options = totals[:, sources] - BENDING
        choices.append(options.argmax(axis=2))
        totals = options.max(axis=2) + along_ray
    path = [totals.argmax(axis=1)]
    for turns in reversed(choices):
        path.append(sources[path[-1], turns[range(len(scores)), path[-1]]])
    return RADII[path[2 * len(RAYS) - 1 : len(RAYS) - 1 : -1]].T


def _nearest_edge(gradient: np.ndarray, noise: float, seed: complex) -> np.ndarray:
    """The innermost closed path round ``seed`` across which the image steps one way.

    ``noise`` is the standard deviation of each part of the gradient.
    """
    slopes = _slopes(gradient, seed + np.outer(RAYS, RADII), RAYS[:, None])
    # Saturated, so that a strong edge of something else cannot draw the path away.
    scores = np.arcsinh(2 * slopes / (np.quantile(np.abs(slopes), 0.9) + 1e-300))
    edges = []
    for sign in 1, -1:
        paths = _best_paths(np.where(REACHES[:, None, None] > RADII, sign * scores, -1e3))
        for radii in paths[HELD_BACK * paths.max(axis=1) < REACHES]:
            outline = seed + RAYS * radii
            along = _slopes(gradient, outline, sign * normals_of(outline))
            slope = np.median(along)
            chance = ABOVE_NOISE * noise * (1 + SHORT / radii.mean())
            if slope > chance and is_closed(outline, along):
                edges.append((slope, radii))
    if not edges:
        raise NoVesselError("no edge that stands above the noise goes all the way round")
    strongest = max(slope for slope, _ in edges)
    return seed + RAYS * min((r for slope, r in edges if slope > FAINT * strongest), key=np.sum)


def _followed(
    gradient: np.ndarray, centre: complex, spokes: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """The outline near ``centre``, and a multiple of ``spokes``, with the steepest mean slope."""
    # A coarse search, then a fine one: all the shifts of a fine one would take too long.
    for reach, scales in (min(np.abs(spokes).mean(), FARTHEST), SCALES), (1, SCALES**FINER):
        steps = np.linspace(-reach, reach, 2 * int(reach / 2 + 1) + 1)
        centres = centre + np.add.outer(steps, 1j * steps).ravel()
        outlines = centres[:, None, None] + np.outer(scales, spokes)
        scores = _slopes(gradient, outlines, directions).sum(axis=2)
        shift, size = np.unravel_index(scores.argmax(), scores.shape)
        centre = complex(centres[shift])
        spokes = scales[size] * spokes
    return centre + spokes


def first_outlines(frames: np.ndarray, seed: complex) -> np.ndarray:
    """The (frame, ray) points of the edge round ``seed``.

    The edge is found in the mean of the third of the frames that are most alike, which motion
    blurs little, and is then followed from frame to frame.
    """
    down, across = (
        ndimage.gaussian_filter(frames, SMOOTHING, order, mode="nearest", axes=(1, 2))
        for order in ((1, 0), (0, 1))
    )
    gradients = down + 1j * across
    count = (len(frames) + 2) // 3
    is_near = np.abs(places_of(frames) - seed) < NEARBY
    nearby = np.hstack([down[:, is_near], across[:, is_near]])
    unlike = spatial.distance.cdist(nearby, nearby)
    typical = np.sort(unlike)[:, :count].sum(axis=1).argmin()
    calm = np.sort(np.argsort(unlike[typical])[:count])
    first, second = (nearby[half].mean(axis=0) for half in np.array_split(calm, 2))
    gradient = gradients[calm].mean(axis=0)
    noise = np.median(np.abs(first - second)) / MAD_OF_HALVES
    # From its middle the rays meet the edge squarely, and may find a nearer one.
    for _ in range(2):
        outline = _nearest_edge(gradient, noise, seed)
        seed = complex(np.average(outline, weights=np.abs(outline - np.roll(outline, 1))))
    normals = normals_of(outline)
    directions = normals * np.sign(_slopes(gradient, outline, normals).sum())
    outlines = np.tile(outline, (len(frames), 1))
    spokes = outline - outline.mean()
    for order in range(typical, len(frames)), range(typical, -1, -1):
        last = outline
        for frame in order:
            last = outlines[frame] = _followed(gradients[frame], last.mean(), spokes, directions)
    return outlines
