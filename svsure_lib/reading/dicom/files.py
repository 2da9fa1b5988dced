"""Find DICOM files, read their headers, and copy them uncompressed for dcm2niix."""

import gzip
import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.tag import Tag

from ..errors import DAMAGED, ScanError, reading
from .frames import NAMES, Frame, frames_of

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# Nothing else is read but the fields of a frame. The second is all that is read of a DICOMDIR.
STRUCTURE = """
    SOPClassUID FileSetConsistencyFlag SamplesPerPixel BitsAllocated BitsStored PixelRepresentation
    RealWorldValueMappingSequence SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
PRIVATE_CREATORS = (0x00210010, 0x00430010, 0x20010010)  # they give private fields their types
TAGS = [*NAMES, *PRIVATE_CREATORS, *map(Tag, (*STRUCTURE.split(), *PIXEL_KEYWORDS))]
MARKER = slice(128, 132)  # where a file says "DICM"
DICOM_ENDINGS = (".dcm", ".dcm.gz", ".dicom", ".ima")
DECODERS: dict[str, Any] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
SMALL_FILE = 2**21  # bytes
PLAIN = uid.ExplicitVRLittleEndian
JPEG_END = b"\xff\xd9"
LONGEST_PADDING = 16  # bytes after the end of a stream


def _start(path: Path, opener: Any = open) -> bytes:
    with opener(path, "rb") as stream:
        return stream.read(MARKER.stop)


def has_dicom_marker(path: Path) -> bool:
    return _start(path)[MARKER] == b"DICM"


def _opener(path: Path) -> Any:
    return gzip.open if _start(path).startswith(b"\x1f\x8b") else open


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, also if zipped, without the preamble, or cut off inside it."""
    with reading(path):
        start = _start(path, _opener(path))
    cut_off = len(start) < MARKER.stop and not any(start[: MARKER.start])
    named = path.name.lower().endswith(DICOM_ENDINGS) or (cut_off and path.name[-1].isdigit())
    marked = start[MARKER] == b"DICM" or start.startswith((b"\x02\0", b"\x08\0"))
    return marked or (named and not path.name.startswith("."))


def dicom_files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    # A dangling link may be a lost slice, so it is opened and fails like any unreadable file.
    return [file for file in files if (file.is_file() or not file.exists()) and is_dicom(file)]


@contextmanager
def _header(file: Path) -> Iterator[pydicom.Dataset]:
    """The fields that are needed. Long ones, such as the pixels, are read when they are used.

    pydicom asks for its position after each field, so it is nearly twice as fast in memory.
    """
    with (
        (opener := _opener(file))(file, "rb") as stream,
        io.BytesIO(stream.read(SMALL_FILE)) as start,
    ):
        source = start if len(start.getvalue()) < SMALL_FILE else stream
        source.seek(0)
        header = pydicom.dcmread(source, defer_size="4 KB", force=True, specific_tags=TAGS)
        header.filename = str(file)
        header.fileobj_type = opener
        yield header


def read_frames(path: Path) -> list[Frame]:
    """Each frame in a file or folder, with its pixels left on disk. Reports are passed over."""
    frames = []
    decoded = dict[Any, Any]()
    for file in dicom_files(path):
        with reading(file), _header(file) as header:
            if any(keyword in header for keyword in PIXEL_KEYWORDS):
                frames += frames_of(file, header, decoded)
                continue
            kind = header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID
            if "Image Storage" in kind.name or not header:  # it was cut off
                raise ScanError(file, DAMAGED)
    if not frames:
        raise ScanError(path, "holds no DICOM image (subfolders are not searched)")
    return frames


def unpack(frames: list[Frame], copy: Path) -> None:
    """Give the frames of one file their `pixels`, and write the whole file to `copy`, uncompressed.

    dcm2niix makes up the pixels of a JPEG stream that is cut off, and can scramble the slices of
    an enhanced file in JPEG 2000, so it is given no compressed file.
    """
    file = frames[0].file
    header = frames[0].header
    with reading(file):
        with _opener(file)(file, "rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        syntax = header.file_meta.setdefault("TransferSyntaxUID", PLAIN).value
        shape = int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns
        if syntax in DECODERS:
            streams = list(generate_frames(header.PixelData, number_of_frames=shape[0]))
            decoded = np.stack([*map(DECODERS[syntax], streams)])
            if decoded.shape != shape or any(JPEG_END not in s[-LONGEST_PADDING:] for s in streams):
                raise ScanError(file, DAMAGED)
            header.PixelData = decoded.astype(f"<u{header.BitsAllocated // 8}").tobytes()
            header.file_meta.TransferSyntaxUID = PLAIN
        stored = pydicom.pixels.pixel_array(header).reshape(shape)
        header.clear()  # or it would hold a second copy of the pixels
        if syntax.is_compressed or syntax.is_deflated:
            image = pydicom.dcmread(copy)
            image.add_new("PixelData", "OW", stored.tobytes())
            image.file_meta.TransferSyntaxUID = PLAIN
            image.save_as(copy)
    for frame in frames:
        frame.pixels = stored if frame.is_stack else stored[frame.index]


def renumber(copies: Iterable[Path]) -> None:
    """Number copies in this order. Their icons go, which dcm2niix can take for the image."""
    for number, copy in enumerate(dict.fromkeys(copies), 1):
        image = pydicom.dcmread(copy, force=True)
        image.InstanceNumber = number
        image.pop("IconImageSequence", None)
        image.save_as(copy)
