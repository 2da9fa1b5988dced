"""Write NIfTI with the geometry of the input, and none of its text."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from svsure_lib.reading.scan import Scan

LONGEST_NIFTI_1_AXIS = 2**15 - 1


def write_nifti(path: Path, scan: Scan, values: np.ndarray) -> None:
    """Write values that are in the order of `scan.axes_in("nifti")`."""
    build = _with_new_header if scan.header is None else _with_its_header
    build(scan, values).to_filename(path)


def _with_its_header(scan: Scan, values: np.ndarray) -> nib.Nifti1Image:
    header: Any = scan.header
    if values.size == np.prod(header.get_data_shape()):
        values = values.reshape(header.get_data_shape())  # a series may lie along a fifth axis
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(values, None, header, dtype=values.dtype)


def _with_new_header(scan: Scan, values: np.ndarray) -> nib.Nifti1Image:
    space = [axis for axis in scan.axes_in("nifti") if axis in scan.space_axes]
    sizes = np.take(scan.spacing or np.full(scan.data.ndim, np.nan), space)
    if scan.series_axes and len(sizes) == 2:
        values = values[:, :, np.newaxis]
    kind = nib.Nifti2Image if max(values.shape) > LONGEST_NIFTI_1_AXIS else nib.Nifti1Image
    image = kind(values, None)
    header: Any = image.header
    header["pixdim"][1 : len(sizes) + 1] = np.nan_to_num(sizes, nan=1.0)
    if scan.affine is not None:
        image.set_sform(scan.affine, "scanner")
        # A qform cannot hold the shear of a tilted stack.
        directions = scan.affine[:3, :3] / nib.affines.voxel_sizes(scan.affine)
        square = np.allclose(directions.T @ directions, np.eye(3), atol=1e-3)
        image.set_qform(scan.affine, "scanner" if square else "unknown")
    interval = scan.frame_interval
    if scan.times is not None:
        header["pixdim"][4] = interval
        header["toffset"] = scan.times[:, 0].mean()
    header.set_xyzt_units(None if np.isnan(sizes).all() else "mm", "sec" if interval else None)
    return image
