"""Read NIfTI files, and .hdr/.img pairs of NIfTI or Analyze."""

import math
import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from .limits import check_size
from .scan import Scan, even_times, squeezed
from .sidecars import is_magnitude, json_fields, read_sidecars
from .values import MILLIMETRES, SECONDS, captured_log, to_physical

# Only these are kept, because a header's text fields and extensions can name the subject.
GEOMETRY = (
    *("dim", "dim_info", "pixdim", "xyzt_units", "toffset"),
    *("slice_start", "slice_end", "slice_code", "slice_duration"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
SPACE_UNIT_BITS, TIME_UNIT_BITS = 0o07, 0o70
DCM2NIIX_DESCRIPTION = re.compile(rb"TE=[^;]*;Time=")


def read_nifti(path: Path) -> Scan:
    with captured_log("nibabel.global"):
        image: Any = nib.load(path, mmap=False)
    check_size(path, image.shape)
    original = image.header
    header = _geometry(image.header)
    values = image.dataobj
    with nib.openers.ImageOpener(values.file_like) as values.file_like:
        stored = values.get_unscaled()
        values.file_like.read(1)  # gzip verifies its checksum only on reaching the end
    if stored.ndim > 4 and stored.shape[3] == 1:  # as ITK stores a series, with time unused
        stored = stored.reshape(stored.shape[:3] + (squeezed(stored.shape[3:]) or stored.shape[3:]))
    data, fits = to_physical(path, stored, values.slope, values.inter)
    unit_names: Any = nib.nifti1.unit_codes.label
    units = int(header["xyzt_units"])
    millimetres = MILLIMETRES.get(unit_names.get(units & SPACE_UNIT_BITS), 1.0)
    seconds = SECONDS.get(unit_names.get(units & TIME_UNIT_BITS), 0.0)
    affine = np.diag([millimetres] * 3 + [1]) @ header.get_best_affine()
    sizes = np.abs(header["pixdim"][1:4].astype(float)) * millimetres
    if header["sform_code"] and not header["qform_code"]:  # nothing then binds pixdim to it
        sizes = nib.affines.voxel_sizes(affine)
    step = float(header["pixdim"][4]) * seconds
    times = None
    if data.ndim > 3 and header["dim"][4] == data.shape[3] and step > 0:
        times = even_times(step, data.shape[2], data.shape[3], float(header["toffset"]) * seconds)
    sidecars = read_sidecars(path)
    fields = json_fields(sidecars)
    repetition = fields.get("RepetitionTime")
    return Scan(
        data,
        path,
        "nifti",
        spacing=(*sizes.tolist(), *[math.nan] * data.ndim)[: data.ndim],
        time_axis=3 if data.ndim > 3 else None,
        channel_axis=4 if squeezed(data.shape[4:5]) else None,
        times=times,
        timed_by_repetition=bool(DCM2NIIX_DESCRIPTION.match(original["descrip"].item()))
        or (isinstance(repetition, float) and math.isclose(repetition, step, rel_tol=1e-3)),
        magnitude=is_magnitude(fields),
        affine=affine if header["qform_code"] or header["sform_code"] else None,
        header=header,
        sidecars=sidecars,
        fits_float32=fits,
    )


def _geometry(original: Any) -> Any:
    header = nib.Nifti2Header() if isinstance(original, nib.Nifti2Header) else nib.Nifti1Header()
    for name in set(GEOMETRY) & set(original.keys()):
        header[name] = original[name]
    return header
