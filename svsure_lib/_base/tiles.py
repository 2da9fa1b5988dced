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


def counts_for(shape: Sequence[int], most: float) -> np.ndarray:
    """How many boxes along each axis hold up to about ``most`` elements, with the evenest sides."""
    counts = np.ones(len(shape), int)
    while np.prod(shape) > most * counts.prod():
        counts[np.argmax(shape / counts)] += 1
    return counts


def fullest(weights: np.ndarray, most: int) -> Box:
    """The box of up to about ``most`` elements whose weights, such as a mask, sum to the most."""
    counts = counts_for(weights.shape, most)
    return max(boxes(weights.shape, counts), key=lambda box: weights[box].sum())
