"""Read a DICOM file or series folder into a `Scan`.

dcm2niix makes the array, the affine and the sidecar. pydicom reads what is needed to choose the
images, to check where each one landed, and to time it.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..errors import ScanError
from ..limits import check_size
from ..scan import Scan
from .checking import check_frames, locate, why_not_found
from .choosing import Selection, pick, pick_output
from .converter import convert
from .describing import as_scan
from .files import read_frames, renumber, unpack
from .frames import grouped


def read_dicom(path: Path, select: Sequence[str], *, strict: bool) -> Scan:
    """Read the images that `select` names. If `strict`, every name must match."""
    selection = Selection(path, tuple(name.strip().lower() for name in select))
    frames = pick(read_frames(path), selection)
    places = grouped(frames, lambda frame: tuple(round(mm, 2) for mm in frame.position))
    slices = [places[place] for place in sorted(places)]
    first = frames[0]
    check_frames(path, slices)
    files = grouped(frames, lambda frame: frame.file)
    count = sum(own[0].number("NumberOfFrames") or 1 for own in files.values())
    check_size(path, (count, *first.grid[2:4]))

    settings = {(f.number("RepetitionTime"), f.number("FlipAngle"), f.grid) for f in frames}
    varies = first.is_mosaic or len(settings) > 1  # a mosaic can follow the head's motion
    with tempfile.TemporaryDirectory(prefix="svsure-") as folder:
        copies = {file: Path(folder, str(number)) for number, file in enumerate(files)}
        for file, own in files.items():
            unpack(own, copies[file])
        if not (found := locate(convert(path, folder, first, merge=varies), frames)):
            # dcm2niix goes by the instance numbers, and expects one volume after another.
            renumber(copies[f.file] for volume in zip(*slices, strict=False) for f in volume)
            found = locate(convert(path, folder, first, merge=True), frames)
    if not found:
        raise ScanError(path, why_not_found(slices))
    part, table = pick_output(found, selection)
    if strict and (unknown := set(selection.names) - set(selection.matched)):
        cause = f"holds no image called {min(unknown)}"
        raise ScanError(path, f"{cause}; leave out --select to see any choices")
    return as_scan(selection, part, table, slices)
