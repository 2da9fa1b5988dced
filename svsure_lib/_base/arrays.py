"""Checks on what callers pass in, and the labels that go back out."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Image = Any  # a NumPy array, or an xarray.DataArray whose labels are kept


def is_labelled(array: object) -> bool:
    """Whether this is a DataArray, without paying to import xarray for callers who have none."""
    return "xarray" in sys.modules and isinstance(array, sys.modules["xarray"].DataArray)


def with_labels(values: np.ndarray, like: Image) -> Image:
    """Give ``values`` the dimensions, coordinates and attributes of ``like``, if it has any."""
    if not is_labelled(like):
        return values
    labelled = like.copy(data=values)
    labelled.encoding = {}  # or saving it would round the result to the input's stored type
    return labelled


def as_float(image: ArrayLike, name: str = "the image", *, allow_nan: bool = False) -> np.ndarray:
    """The values as float64 or complex128. It may be the caller's array: never write to it."""
    values = np.asarray(image)
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}")
    if values.size == 0:
        raise ValueError(f"{name} is empty: its shape is {values.shape}")
    values = values.astype(complex if values.dtype.kind == "c" else float, copy=False)
    if isinstance(image, np.ma.MaskedArray):
        values = np.where(image.mask, np.nan, values)
    if not allow_nan and not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values, or masked ones")
    return values


def as_image(image: ArrayLike) -> np.ndarray:
    """The values of a 2-D or 3-D image, which may have NaN pixels and further axes of length 1."""
    values = as_float(image, allow_nan=True)
    if values.squeeze().ndim not in (2, 3):
        raise ValueError(f"the image must be 2-D or 3-D, but its shape is {values.shape}")
    return values


def fit_to(array: ArrayLike, image: Image, name: str) -> np.ndarray:
    """Broadcast a scalar or a map to the image's shape, where only one reading is possible.

    Labelled maps are matched by dimension name. NumPy's rule of aligning the last axes is not
    used, since on a square image it would silently spread a row of σ along the wrong axis.
    """
    shape = np.shape(image)
    labelled: Any = array
    if is_labelled(array) and is_labelled(image) and set(labelled.dims) <= set(image.dims):
        try:
            aligned, _ = sys.modules["xarray"].align(array, image, join="exact")
        except ValueError as error:
            raise ValueError(f"{name} and the image differ in shape or coordinates") from error
        array = aligned.broadcast_like(image).transpose(*image.dims)
    values = np.asarray(array)
    fits = values.ndim == len(shape) and all(
        n in (1, m) for n, m in zip(values.shape, shape, strict=True)
    )
    if values.ndim and not fits:
        raise ValueError(
            f"{name} has shape {values.shape} but the image has shape {shape}; "
            "give it the same axes, with length 1 where it does not vary"
        )
    return np.broadcast_to(values, shape)


def as_sigma(sigma: ArrayLike, image: Image) -> np.ndarray:
    """A scalar σ or a σ map, checked and broadcast to the image's shape."""
    values = as_float(sigma, "sigma")
    if np.iscomplexobj(values) or (values < 0).any():
        raise ValueError("sigma is a standard deviation: it cannot be negative or complex")
    return fit_to(with_labels(values, sigma), image, "sigma")


def as_mask(mask: ArrayLike | None, image: Image) -> np.ndarray:
    """The pixels to score, as booleans of the image's shape."""
    if mask is None:
        return np.broadcast_to(True, np.shape(image))
    selected = fit_to(with_labels(as_float(mask, "the mask") != 0, mask), image, "the mask")
    if not selected.any():
        raise ValueError("the mask selects no pixel")
    return selected


def as_spacing(spacing: ArrayLike | None, ndim: int) -> np.ndarray:
    """One positive voxel size for each axis."""
    sizes = np.ones(ndim) if spacing is None else as_float(spacing, "spacing")
    if sizes.shape != (ndim,) or not (sizes > 0).all():
        raise ValueError(f"spacing must be {ndim} positive voxel sizes, not {spacing!r}")
    return sizes


def rms(values: np.ndarray) -> float:
    """Root mean square."""
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


WIDE_GAP = 100  # times another gap between values, from which the two are of different kinds
FEWEST_ZEROS = 0.005  # of the values. A rarer lowest value may be an outlier.


def lattice_step(values: np.ndarray) -> float:
    """The spacing of the lattice that the values were rounded to, or 0 if there is none.

    Counts that were divided by a shading lie on no lattice, but keep the gap above their zeros.
    """
    sample = values.real.flat[:: 1 + values.size // 100_000]
    gaps = np.diff(np.unique(sample))
    if gaps.size < 2:
        return 0.0
    if gaps[0] > WIDE_GAP * gaps[1] and np.mean(sample == sample.min()) > FEWEST_ZEROS:
        return float(gaps[0])
    multiples = gaps[gaps < WIDE_GAP * gaps.min()] / gaps.min()
    on_lattice = np.sum(multiples < 1.01) > 1 and np.allclose(multiples, multiples.round(), 0, 0.02)
    return float(gaps.min()) if on_lattice else 0.0


def skewness(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """The third standardised moment, which is 0 where the values are equal."""
    centred = values - values.mean(axis, keepdims=True)
    squares = np.square(centred)
    return np.mean(squares * centred, axis) / (squares.mean(axis) ** 1.5 + 1e-30)
