"""Find each frame in dcm2niix's array, by its position and its pixels.

dcm2niix can scramble, drop or repeat images and still exit 0, so no voxel is taken on trust.
"""

import zlib
from pathlib import Path

import nibabel as nib
import numpy as np

from ..errors import ScanError
from .converter import Converted
from .frames import Frame, agree, each, grouped

LPS_TO_RAS = np.array([-1, -1, 1])
SAME_POSITION_MM = 0.05
UNEVEN = 0.1  # voxels by which a position may miss the grid; rounding explains less
COPY_AGAIN = "copy the whole series again"


def check_frames(path: Path, slices: list[list[Frame]]) -> None:
    """Refuse frames that are no greyscale, have no place, or cannot be told apart."""
    first = slices[0][0]
    last = slices[-1][-1]
    if "MONOCHROME" not in first.fields.get("PhotometricInterpretation", "MONOCHROME"):
        raise ScanError(first.file, "is a colour image; only greyscale DICOM can be denoised")
    if "ModalityLUTSequence" in first.fields:
        raise ScanError(path, "scales its values by a lookup table; export it with a rescale slope")
    if first.file != last.file and "ImagePositionPatient" not in first.fields:
        cause = "has no slice positions"
        raise ScanError(path, f"{cause}; export it again, or give each file as an input")
    for frames in slices:
        for twin, *others in grouped(frames, lambda f: (f.index, f.contrast, f.order)).values():
            if others:
                pair = f"{twin.file.name} and {others[0].file.name}"
                cause = f"{pair} are duplicates: same position, time and number"
                raise ScanError(path, f"{cause}; remove one")


def locate(parts: list[Converted], frames: list[Frame]) -> list[tuple[Converted, list[Frame]]]:
    """Each volume that consists of these frames, with its output. None unless all are found.

    A frame is one block of a volume: a slice, or all the slices of a mosaic or a stack. Its
    `pixels` become that block. Other volumes are passed over, since an enhanced file is converted
    with all its images.
    """
    left = dict.fromkeys(frames)
    found = []
    positions = np.array([frame.position for frame in frames]) * LPS_TO_RAS
    one_place = np.ptp(positions, axis=0).max() < SAME_POSITION_MM
    for part in parts:
        _, depth, *size = part.stored.shape
        shape = depth if frames[0].is_mosaic or frames[0].is_stack else 1, *size
        indices = nib.affines.apply_affine(np.linalg.pinv(part.affine), positions) * (not one_place)
        places = indices.round() * [0, 0, 1]
        places[abs(indices - places).max(axis=1) > UNEVEN] = np.nan
        keys = {
            frame: (z, _checksum(frame.pixels, shape))
            for frame, z in zip(frames, places[:, 2], strict=True)
            if frame in left
        }
        waiting = grouped(keys, keys.get)
        for blocks in part.stored.reshape(-1, 1 if one_place else depth, *shape):
            matches = [waiting[z, _checksum(block, shape)] for z, block in enumerate(blocks)]
            if all(matches):
                volume = [alike.pop(0) for alike in matches]
                for frame, block in zip(volume, blocks, strict=True):
                    frame.pixels = block
                    del left[frame]
                found.append((part, volume))
            elif part.gradients:  # the tables would no longer fit the volumes
                return []
    return found if len(left) <= sum(part.trace_slices for part in parts) else []


def _checksum(values: np.ndarray, shape: tuple[int, ...]) -> frozenset[int]:
    """Of the first tiles of an image, given as (count, rows, columns), in any order."""
    count, rows, columns = shape
    down = values.shape[-2] // rows
    across = values.shape[-1] // columns
    tiles = values[..., : down * rows, : across * columns].reshape(-1, rows, across, columns)
    flat = tiles.swapaxes(1, 2).astype("f4", order="C").reshape(-1, rows * columns)
    return frozenset(map(zlib.crc32, flat[:count]))


def check_contrasts(path: Path, table: np.ndarray, slices: list[list[Frame]]) -> None:
    """Refuse a volume whose slices differ in contrast, if another order would have matched them."""
    can_match = len({tuple(sorted(frame.contrast for frame in frames)) for frames in slices}) == 1
    if can_match and not agree(each(table, "contrast")):
        cause = "is numbered so that dcm2niix mixes up its slices or volumes"
        raise ScanError(path, f"{cause}; export it again, with its times and private fields")


def why_not_found(slices: list[list[Frame]]) -> str:
    """The likely reason for which dcm2niix's array does not hold these slices."""
    fewest = min(slices, key=len)
    most = max(map(len, slices))
    if len(fewest) < most:
        counts = f"the slice of {fewest[0].file.name} has {len(fewest)}, another {most}"
        step = f"{COPY_AGAIN}, or remove the files of an unfinished volume"
        return f"frames are missing or duplicated: {counts}; {step}"
    gaps = np.linalg.norm(np.diff([frames[0].position for frames in slices], axis=0), axis=1)
    if gaps.size and gaps.max() > (1 + UNEVEN) * gaps.min():
        gap = f"{gaps.max():.3g} mm after {slices[gaps.argmax()][0].file.name}"
        cause = f"a slice is missing or the spacing is uneven: {gap}"
        return f"{cause}; {COPY_AGAIN}, or if it is meant so, use dcm2niix"
    return (
        "holds images that dcm2niix fails on or misplaces, such as stacks side by side; "
        "give each stack as an input, or run dcm2niix on it for the details"
    )
