"""The work of ``svsure denoise`` and ``svsure cine``: from files to files.

A scan is cut into parts, each with a result of its own: volumes, or the slices of a cine.
"""

import os
from pathlib import Path

import numpy as np

from svsure_lib.pipelines.result import Denoised
from svsure_lib.reading import read_like, read_scan
from svsure_lib.reading.errors import ScanError
from svsure_lib.reading.limits import check_size
from svsure_lib.reading.scan import Scan
from svsure_lib.reading.sidecars import json_fields
from svsure_lib.report.summary import figures, notes

from .denoising import denoise_parts, noises_of
from .job import Job, split
from .outputs import check_outputs, sidecars_to_write, write_outputs

# Lower bounds, so that only hopeless work is refused. The scan is held as input, result, σ map and
# output, and the denoisers keep dozens of copies of the volume in hand.
BYTES_PER_VALUE, BYTES_PER_VOXEL = 80, 200


def run(job: Job) -> str:
    """Denoise the file, write every output, and return a summary."""
    results, written = denoise_file(job)
    lines = [f"{label}: {value}" for label, value in figures(results).items()]
    wrote = f"Wrote {', '.join(map(str, written))}"
    return "\n".join([*lines, *notes(results), wrote])


def denoise_file(job: Job) -> tuple[list[Denoised], list[Path]]:
    """The result for each part, and the files that were written."""
    check_outputs(job)
    scan = _checked_scan(job)
    sidecars_to_write(job, scan)  # to refuse before the work
    parts = split(job, scan, scan.data)
    masks = _masks(job, scan)
    try:
        noises, noise_source = noises_of(job, scan, parts, masks)
        results = denoise_parts(job, scan, parts, masks, noises)
    except ScanError:
        raise
    except ValueError as error:  # the numerics know no file
        raise ScanError(job.source, str(error)) from error
    page = _page(job, scan, parts, results, noise_source) if job.report else ""
    return results, write_outputs(job, scan, results, page)


def _checked_scan(job: Job) -> Scan:
    scan = read_scan(job.source, select=job.select)
    scan = scan.as_cine() if job.is_cine else scan
    check_size(scan.path, scan.data.shape, BYTES_PER_VALUE + BYTES_PER_VOXEL / len(scan.volumes()))
    # A TIFF file never states that it is no magnitude image: that is a guess from its origin.
    if job.unbias and (
        np.iscomplexobj(scan.data) or (scan.magnitude is False and scan.format != "tiff")
    ):
        raise ScanError(scan.path, "is not a magnitude image, so it has no Rician bias to remove")
    only_itself = {path.resolve() for path in job.repeats} == {job.source.resolve()}
    if only_itself and scan.channel_axis is not None:
        raise ScanError(scan.path, "has channels, which are no repeats; give another acquisition")
    has_echoes = scan.format == "dicom" and isinstance(
        json_fields(scan.sidecars).get("EchoTime"), list
    )
    if job.is_cine and has_echoes:
        raise ScanError(
            scan.path, "holds echoes, and not the frames of a cycle; use svsure denoise"
        )
    return scan


def _masks(job: Job, scan: Scan) -> list[np.ndarray]:
    if job.mask is None:
        return split(job, scan, np.ones(scan.volume_shape, bool))
    selected = np.abs(read_like(job.mask, scan)) > 0
    if not selected.any():
        raise ScanError(job.mask, "the mask selects no pixel")
    return split(job, scan, selected)


def _page(
    job: Job, scan: Scan, parts: list[np.ndarray], results: list[Denoised], noise_source: str
) -> str:
    from svsure_lib.report.html import render  # Matplotlib is slow to import

    is_nifti = scan.format == "nifti"
    spacing = scan.voxel_size
    if job.is_cine and spacing:
        spacing = spacing[:2] if is_nifti else spacing[-2:]
    return render(
        results,
        parts,
        name=os.path.abspath(job.source),
        noise_source=noise_source,
        masked=job.mask is not None,
        spacing=spacing,
        x_first=is_nifti,
    )
