"""Measure the noise from the differences of repeated acquisitions."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from svsure_lib._base import background
from svsure_lib._base.arrays import Image, as_float, is_labelled, with_labels

from .model import Noise
from .residual_fit import ResidualFit
from .stacks import IN_PLANE, on_stacks

DRIFT_WIDTH = 16  # pixels: a change between repeats that is smoother than this is not noise
NOISE_WIDTHS = (0, 8, 8)  # of the average that gives the noise around an edge
EDGE_REACH = (1, 5, 5)  # the box in which an edge counts, since it may have moved that far
LEAST_STILL = 0.25  # of the pixels. If fewer are left, the noise was taken for movement.
SHARP = 0.9  # the quantile of the edges' strength, above which movement would show
MOVED = 0.1  # of the noise's variance. Where movement adds more, a pixel is left out.


def _unmoved(changes: np.ndarray, scene: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The live pixels, less those at edges that moved. A shift adds shift² × slope² to a change."""
    smoothed = background.local_mean(scene, live, IN_PLANE)
    energy = np.mean(changes**2, axis=0)
    logs = background.local_mean(np.log(changes**2 + 1e-30).mean(axis=0), live, NOISE_WIDTHS)
    variance = np.exp(logs - special.digamma(0.5)) / 2  # a geometric mean ignores a few edges
    edges = ndimage.morphological_gradient(smoothed, EDGE_REACH) ** 2 / variance
    sharp = live & (edges >= np.quantile(edges[live], SHARP))
    # Nothing is left out until the energy at edges has doubled, since a peak of σ also raises it.
    shift = np.mean(energy / variance - 2, where=sharp) / (edges[sharp].mean() + 1e-30)
    still = live & (shift * edges <= MOVED)
    return still if still.mean() > LEAST_STILL * live.mean() else live


def _without_drift(change: np.ndarray, scene: np.ndarray, live: np.ndarray) -> np.ndarray:
    """A difference of two repeats, less what a gain, an offset and a smooth field explain."""
    design = np.stack([live, scene], axis=-1)
    change = change - design @ np.linalg.lstsq(design[live], change[live])[0]
    return (change - background.local_mean(change, live, DRIFT_WIDTH)) * live


def _of_repeats(repeats: np.ndarray, alive: np.ndarray, magnitude: bool | None) -> Noise:
    """The noise of one of some (repeat, slice, row, column) stacks."""
    magnitude = np.isrealobj(repeats) and magnitude
    if np.iscomplexobj(repeats):  # their phase drifts too
        turns = np.angle([np.vdot(each, repeats[0]) for each in repeats])
        repeats = (repeats.T * np.exp(1j * turns)).T.real
    live = np.all(alive, axis=0)
    scene = repeats.mean(axis=0)
    raw = [each for each in np.diff(repeats, axis=0) / 2**0.5 if each.any()]
    if not raw:
        raise ValueError("the repeats that are not blank are identical, or there is only one")
    still = _unmoved(np.array([_without_drift(each, scene, live) for each in raw]), scene, live)
    changes = np.array([_without_drift(each, scene, still) for each in raw])
    level = background.local_mean(scene, live, IN_PLANE)
    # Successive differences share a repeat, so each has only this many degrees of freedom.
    dof = 2 / (3 - 1 / len(raw))
    changes *= dof**0.5
    left = np.broadcast_to(dof * still, changes.shape)
    fit = ResidualFit.of(
        repeats[: len(raw)], level, changes, left, np.ones((len(raw), 1, 1, 1)), magnitude
    )
    noise = fit.with_map().with_correlation().noise()
    return replace(noise, sigma=np.sqrt(np.mean(noise.sigma**2, axis=0, keepdims=True)))


def measure_noise(repeats: Image) -> Noise:
    """Measure the σ map and the spatial correlation from two or more repeats along axis 0.

    The result is the noise of one repeat. It comes from the differences of successive repeats,
    less any drift in gain, offset or phase, and away from edges that moved. Areas that never
    change get σ = 0.

    Examples
    --------
    >>> repeats = sv.phantoms.brain() + sv.Noise(50).sample((4, 98, 116))
    >>> print(f"{np.median(sv.measure_noise(repeats).sigma):.0f}")
    50
    """
    values = as_float(repeats, "the stack of repeats", allow_nan=True)
    if values.ndim < 3 or len(values) < 2:
        raise ValueError(f"need two or more images along axis 0, not shape {values.shape}")
    if not (finite := np.isfinite(values).all(axis=0)).any():
        raise ValueError("no pixel is finite in every repeat")
    if not np.diff(values[:, finite], axis=0).any():
        raise ValueError("the repeats are identical, so they show no noise")
    live = background.live_in_sequence(values, np.broadcast_to(finite, values.shape))
    if not live.any():
        raise ValueError("cannot measure the noise: each repeat is constant; give sigma")
    noise = on_stacks(_of_repeats, values, live, None).rearranged(lambda each: each.max(axis=0))
    like = repeats.isel({repeats.dims[0]: 0}, drop=True) if is_labelled(repeats) else None
    return replace(noise, sigma=with_labels(noise.sigma, like))
