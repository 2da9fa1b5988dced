"""From dcm2niix's volumes to a `Scan`, with its values, times and sidecar."""

import math
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ScanError, warn
from ..scan import Scan, even_times
from ..sidecars import as_json, is_magnitude
from ..values import to_physical
from .checking import COPY_AGAIN, check_contrasts
from .choosing import Selection
from .converter import Converted, slice_distance
from .frames import SLICE_COUNTS, Frame, each
from .timing import elapsed, in_order, is_gated

SHORTEST_VOLUME_TIME = 0.1  # seconds; a shorter repetition time is that of one line of k-space
# For a setting that differs between volumes: the sidecar's key for the list, the divisor that gives
# its unit, and the fields that it replaces. BIDS allows only one RepetitionTime and InversionTime.
LISTED = {
    "EchoTime": (1000, "EffectiveEchoTime", "EchoTime", "EchoNumber"),
    "RepetitionTimes": (1000, "RepetitionTime"),
    "InversionTimes": (1000, "InversionTime"),
    "FlipAngle": (1, "FlipAngle"),
}


def as_scan(
    selection: Selection, part: Converted, table: np.ndarray, slices: list[list[Frame]]
) -> Scan:
    """The scan of an output of dcm2niix, whose frames are `table`: (volume, slice)."""
    path = selection.path
    gated = is_gated(table)
    if not part.gradients:  # which are in dcm2niix's order
        table = in_order(table, gated)
    check_contrasts(path, table, slices)
    _check_counts(path, table, gated)
    if part.trace_slices:
        warn(path, "the trace image that the scanner computed is left out, as it has no direction")
    first = table[0, 0]
    count = len(table)
    stored = each(table, "pixels").reshape(count, -1, *part.stored.shape[2:])
    depth = stored.shape[1]
    data, fits_float32 = to_physical(path, stored, *each(table.T, "scale").T[..., None, None])
    fields = _fields(part, table)
    repetition = fields.get("RepetitionTime", 0)
    times, by_repetition = None, False
    if count > 1 and not isinstance(fields.get("EchoTime"), list):
        times = each(table, "trigger_time").T if gated else elapsed(table, repetition)
        if by_repetition := times is None and repetition >= SHORTEST_VOLUME_TIME:
            times = even_times(repetition, 1, count)
    has_depth = not first.is_stack or first.number("SpacingBetweenSlices", "SliceThickness")
    between = round(slice_distance(part.affine), 5) if has_depth else math.nan
    spacing = math.nan, between, *(size or math.nan for size in first.grid[:2])
    kept = [count > 1, depth > 1, True, True]
    placed = "DetectorInformationSequence" if first.is_stack else "ImagePositionPatient"
    return Scan(
        data.reshape([*compress(data.shape, kept)]),
        path,
        "dicom",
        spacing=tuple(compress(spacing, kept)),
        time_axis=0 if count > 1 else None,
        times=None if times is None else np.broadcast_to(times, (depth, count)),
        timed_by_repetition=by_repetition,
        period=tuple(np.resize(each(table[:1], "period"), depth).tolist()) if gated else None,
        magnitude=is_magnitude(fields),
        affine=part.affine if placed in first.fields and all(first.grid[:2]) else None,
        sidecars={".json": as_json(fields)} | part.gradients,
        selection=selection.names,
        fits_float32=fits_float32,
    )


def _check_counts(path: Path, table: np.ndarray, gated: bool) -> None:
    """A last frame or slice leaves no gap, so only a count in the header can show its loss."""
    first = table[0, 0]
    volumes, depth = table.shape
    if gated and volumes < (phases := first.number("CardiacNumberOfImages")):
        cause = f"frames are missing: the header counts {phases:g}, and there are {volumes}"
        raise ScanError(path, f"{cause}; {COPY_AGAIN}")
    if 1 < volumes < (planned := first.number("NumberOfTemporalPositions")):
        warn(path, f"frames are missing: the header counts {planned:g}, and {volumes} were read")
    images = first.number("ImagesInAcquisition")  # this can count those of all volumes
    counts = (n for n in map(first.fields.get, SLICE_COUNTS) if isinstance(n, int))
    count = next(counts, images * (images < 2 * depth))
    if 1 < depth < count and "DERIVED" not in first.kind:  # which keeps its source's counts
        warn(path, f"slices are missing: the header counts {count:g}, and {depth} were read")


def _fields(part: Converted, table: np.ndarray) -> dict[str, Any]:
    """The .json sidecar. What differs between volumes is listed for each."""
    first = table[0, 0]
    field_map = ["FIELDMAPHZ"] * (part.name == "field-map")
    fields = part.fields | {"ImageType": [*first.kind, *field_map]}
    fields["Modality"] = first.fields.get("Modality", "OT")  # other
    for key, (divisor, *names) in LISTED.items():
        values = [round(frame.number(*names) / divisor, 9) for frame in table[:, 0]]
        if len(set(values)) > 1:
            fields = {name: value for name, value in fields.items() if name not in names}
            fields[key] = values
    return fields
