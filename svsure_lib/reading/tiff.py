"""Read a TIFF file by its axis labels, or a folder of numbered TIFF files as one stack."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from .errors import DAMAGED, ScanError, reading
from .limits import check_size
from .scan import ENDINGS, Scan, ending, even_times, time_first
from .tiff_calibration import MICROSCOPIC_MM, channel_names, plane_times, read_calibration
from .values import captured_log, grey, to_physical

UNLABELLED = "QI"  # tifffile's labels for an unknown axis and for a run of pages
# The word before the number that counts the files says along which axis they run.
COUNTED_AXES = {"C": "c|ch|channel|w", "T": "t|tp|time|frame"}


def tiff_files(folder: Path) -> list[Path]:
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in visible if ENDINGS.get(ending(file)) == "tiff")


def read_tiff(path: Path) -> Scan:
    files = tiff_files(path) if path.is_dir() else [path]
    with _opened(files[0]) as (tiff, series):
        whole = len(files) == 1 or series[0].is_multifile  # OME gathers its files by itself
        files, counted = (files[:1], "Q") if whole else _in_order(path, files)
        # OME's images are separate fields of view, and never slices.
        outer = (counted, len(files)), ("T" if tiff.is_ome else "Q", len(series))
        inner = zip(_axes(series[0]), series[0].shape, strict=True)
        lengths = _lengths(path, axes := [*((a, n) for a, n in outer if n > 1), *inner])
        check_size(path, [*lengths.values()])
        calibration = read_calibration(tiff, series[0].keyframe)
        names = channel_names(tiff)
        stamps = plane_times(tiff, lengths)
        from_microscope = tiff.is_ome or tiff.is_lsm or tiff.is_stk
    parts = [_read_values(file, series[0].shape) for file in files]
    order = time_first(labels := "".join(lengths))
    stored = np.reshape(parts, [*lengths.values()]).transpose([*map(labels.index, order)])
    data, fits = to_physical(path, stored, calibration.slope, calibration.intercept)
    timed = "T" in order and calibration.interval > 0
    return Scan(
        data,
        path,
        "tiff",
        spacing=tuple(calibration.sizes.get(label, math.nan) for label in order),
        time_axis=0 if "T" in order else None,
        channel_axis=order.index("C") if "C" in order else None,
        times=even_times(calibration.interval, lengths.get("Z", 1), len(data)) if timed else None,
        magnitude=False if from_microscope or 0 < calibration.sizes["X"] < MICROSCOPIC_MM else None,
        labels=labels if dict(axes).keys() & set("TZC") or "C" in labels else None,
        channel_names=names if len(names) == lengths.get("C", 1) else (),
        plane_times=stamps,
        fits_float32=fits,
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, list[Any]]]:
    """The file, and its images without any thumbnails."""
    with reading(path), captured_log("tifffile") as log, tifffile.TiffFile(path) as tiff:
        series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
        if any(each.shape != series[0].shape for each in series):
            raise ScanError(path, "holds images of different sizes; save the one you want alone")
        yield tiff, series
        # tifffile only logs a broken chain of pages or missing data, and returns what it found.
        if any(r.levelno >= logging.ERROR or "missing" in r.getMessage().lower() for r in log):
            raise ScanError(path, DAMAGED)


def _axes(series: Any) -> str:
    """tifffile's labels, with S left only for samples of colour or transparency."""
    page = series.keyframe
    is_grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    return series.axes.replace("S", "C") if is_grey and not any(page.extrasamples) else series.axes


def _lengths(path: Path, axes: list[tuple[str, int]]) -> dict[str, int]:
    """The length of each axis but S, under one of T, Z, C, Y and X, and none twice."""
    stated = set(dict(axes))
    lengths = dict[str, int]()
    for label, length in reversed(axes):
        if label in lengths or label not in "TZCYXS":
            # Any other label, such as wavelength or angle, is at least known not to be depth.
            wanted = "ZT" if label in UNLABELLED else "TC" if label in "TZ" else "CT"
            label = next((a for a in wanted if a not in stated and a not in lengths), "")
        if not label:
            cause = f"axes {axes} are no 2-D or 3-D image or series of them"
            raise ScanError(path, f"{cause}; split the file")
        lengths = {label: length} | lengths
    lengths.pop("S", None)
    return lengths


def _read_values(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    with _opened(path) as (tiff, series):
        if series[0].shape != shape:
            raise ScanError(path, "differs in size from the first file; keep one stack in a folder")
        page = series[0].keyframe
        axes = _axes(series[0])
        check_size(path, (len(series), *shape))
        stored = np.stack([each.asarray() for each in series])
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            colours = np.asarray(page.colormap, int).T
            # ImageJ's palettes, and any that rises steadily, only tint measured values.
            if (
                not (tiff.is_imagej or tiff.is_lsm or tiff.is_stk)
                and np.diff(colours, axis=0).min() < 0
            ):
                stored = grey(path, (colours >> 8 if colours.max() > 255 else colours)[stored])
    return grey(path, np.moveaxis(stored, axes.index("S") + 1, -1)) if "S" in axes else stored


def _in_order(folder: Path, files: list[Path]) -> tuple[list[Path], str]:
    """The files by the one number in which their names differ, and the label of that axis."""
    pieces = [re.split(r"(\d+)", file.stem.lower()) for file in files]
    varying = [i for i, column in enumerate(zip(*pieces, strict=False)) if len(set(column)) > 1]
    if len(set(map(len, pieces))) > 1 or len(varying) != 1 or not pieces[0][varying[0]].isdigit():
        cause = "holds TIFF files whose names do not differ in just one number"
        raise ScanError(
            folder, f"{cause}; keep one stack in the folder, or give the files as inputs"
        )
    numbers = {file: int(piece[varying[0]]) for file, piece in zip(files, pieces, strict=True)}
    files = sorted(files, key=numbers.__getitem__)
    steps = np.diff(sorted(numbers.values()))
    if steps.min() == 0 or steps.max() > steps.min():
        pair = " and ".join(file.name for file in files[steps.argmax() :][:2])
        raise ScanError(folder, f"a slice is missing between {pair}; restore it, or renumber them")
    before = pieces[0][varying[0] - 1]
    for label, words in COUNTED_AXES.items():
        if re.search(rf"(?<![a-z])({words})[-_ ]?$", before):
            return files, label
    return files, "Q"
