"""Follows small movements through a sequence, so that it can be smoothed as if it were still."""

import numpy as np
from scipy import ndimage

WINDOW = 4.5  # pixels over which the movement is taken to be uniform
RIDGE = 0.01  # of the mean squared gradient, so that flat areas stay put


def warp(frames: np.ndarray, shifts: np.ndarray, order: int = 3) -> np.ndarray:
    """Each frame, sampled at its pixels plus (time, 2, row, column) ``shifts``."""
    grid = np.indices(frames.shape[1:])
    pairs = zip(frames, shifts, strict=True)
    return np.stack(
        [ndimage.map_coordinates(f, grid + s, None, order, "reflect") for f, s in pairs]
    )


def track(frames: np.ndarray) -> np.ndarray:
    """The shifts that warp each frame onto their mean. Their negatives nearly undo that.

    This is Lucas and Kanade's method on all frames at once; the frames should be nearly clean.
    """

    def pool(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, WINDOW, truncate=2.5, axes=(-2, -1))

    shifts = np.zeros((len(frames), 2, *frames.shape[1:]), np.float32)
    for turn in range(3):
        still = warp(frames, shifts, order=1) if turn else frames
        reference = still.mean(axis=0)
        down, across = np.gradient(reference)
        a = pool(down * down)
        b = pool(down * across)
        c = pool(across * across)
        a, c = (term + RIDGE * (a + c).mean() + 1e-6 for term in (a, c))
        # The mismatch that each frame would have with no shift, so that the fit is of the total.
        mismatch = reference - still + down * shifts[:, 0] + across * shifts[:, 1]
        p = pool(down * mismatch)
        q = pool(across * mismatch)
        shifts = np.stack([c * p - b * q, a * q - b * p], axis=1) / (a * c - b * b)
    return shifts
