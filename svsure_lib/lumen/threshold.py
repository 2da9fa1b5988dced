"""The plainest measure of a lumen: the pixels above a grey level."""

import numpy as np
from scipy import ndimage

ZOOM = 4


def lumen_area(
    frames: np.ndarray, centre: tuple[int, int], *, level: float, reach: float
) -> np.ndarray:
    """The area, in pixels, of the largest region above ``level`` within ``reach`` of ``centre``.

    It gives one value a frame. Holes count as lumen, and the border is interpolated between pixels.

    Examples
    --------
    A disc of radius 9 has an area of 254.

    >>> depth = 9 - np.hypot(*np.indices((41, 41)) - 20)
    >>> sv.lumen.lumen_area([depth], (20, 20), level=0, reach=13).round(-1)
    array([250.])
    """
    offsets = np.arange(-reach, reach, 1 / ZOOM)
    rows, columns = np.meshgrid(offsets, offsets, indexing="ij")
    near = np.hypot(rows, columns) < reach
    areas = []
    for frame in np.asarray(frames, float):
        fine = ndimage.map_coordinates(frame, [rows + centre[0], columns + centre[1]], order=1)
        labels, _ = ndimage.label(near & (fine > level))
        largest = 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
        areas.append(ndimage.binary_fill_holes(labels == largest).sum() / ZOOM**2)
    return np.array(areas)
