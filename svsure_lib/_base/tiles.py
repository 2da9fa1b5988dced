"""Cuts an array into boxes of nearly equal size."""

import itertools
from collections.abc import Sequence

import numpy as np

Box = tuple[slice, ...]


def boxes(shape: Sequence[int], counts: Sequence[int] | np.ndarray) -> list[Box]:
    """So many boxes along each axis, and at least one."""
    edges = (
        np.linspace(0, n, max(int(k), 1) + 1).round() for n, k in zip(shape, counts, strict=True)
    )
    spans = ([slice(int(a), int(b)) for a, b in itertools.pairwise(each)] for each in edges)
    return list(itertools.product(*spans))


def fullest(weights: np.ndarray, most: int) -> Box:
    """The box of up to about ``most`` elements whose weights, such as a mask, sum to the most."""
    counts = np.ones(weights.ndim, int)
    while weights.size > most * counts.prod():
        counts[np.argmax(weights.shape / counts)] += 1
    return max(boxes(weights.shape, counts), key=lambda box: weights[box].sum())
