"""Several inputs in one call: each goes into a folder under its own name."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from svsure_lib.reading.dicom.files import DICOM_ENDINGS
from svsure_lib.reading.errors import ScanError
from svsure_lib.reading.formats import format_of
from svsure_lib.reading.scan import ENDINGS, ending, with_ending
from svsure_lib.report.summary import ERROR_LEFT, caveat, figures
from svsure_lib.writing import OUTPUT_ENDINGS

from .commands import denoise_file
from .job import Job
from .messages import describe, tell

COLUMNS = {"Verdict": "Verdict", "Error left": ERROR_LEFT, "Noise σ": "Noise σ"}


def into_folder(job: Job, stem: str | None = None) -> Job:
    """The job with a file in its output folder, which is made if need be, as its output."""
    job.output.mkdir(exist_ok=True)
    name = f"{stem or _stems([job.source])[0]}{output_ending(job.source)}"
    return replace(job, output=job.output / name)


def output_ending(source: Path) -> str:
    """The ending of the source, or if that cannot be written, the nearest that can."""
    kind = format_of(source)
    own = ending(source)
    if own in OUTPUT_ENDINGS and ENDINGS[own] == kind:
        return own
    return ".tif" if kind in ("tiff", "png") else ".nii.gz"


def run_batch(job: Job, sources: Sequence[Path], signals: Sequence[int]) -> int:
    """Do the job for each source, going on past any that fails. Return the exit code."""
    if not job.output.is_dir() and (job.output.exists() or ending(job.output) in OUTPUT_ENDINGS):
        cause = "several inputs need a folder as the output"
        step = "for the files of one series, give their folder as IN"
        raise ScanError(job.output, f"{cause}; {step}")
    job.output.mkdir(exist_ok=True)
    sources = list({os.path.abspath(source): source for source in sources}.values())
    # Looking through every other folder for each output would take long, and find nothing.
    exposed = [path for path in sources if not path.is_dir() or path.samefile(job.output)]
    rows, failures = [["Input", *COLUMNS, "Output"]], 0
    owners: dict[str, Path] = {}
    try:
        for source, stem in zip(sources, _stems(sources), strict=True):
            try:
                one = into_folder(replace(job, source=source, other_sources=exposed), stem)
                if (owner := owners.setdefault(one.output.name.lower(), source)) != source:
                    raise ScanError(source, f"would replace the output of {owner}; rename one")
                rows.append(_row(one))
            except Exception as error:
                if signals:  # compiled code can turn an interrupt into another exception
                    raise
                _tell_of(source, "error", describe(error))
                rows.append([str(source), *"-" * len(COLUMNS), "failed"])
                failures += 1
    finally:
        print(_table(rows))
    return 1 if failures else 0


def _stems(sources: Sequence[Path]) -> list[str]:
    """The names without endings. Those that are alike get their folders in front."""
    paths = [Path(os.path.abspath(source)) for source in sources]
    paths = [
        with_ending(path, "") if ending(path) in (*ENDINGS, *DICOM_ENDINGS) else path
        for path in paths
    ]
    counts = Counter(path.name.lower() for path in paths)
    common = os.path.commonpath([path.parent for path in paths])
    return [
        path.name if counts[path.name.lower()] == 1 else "_".join(path.relative_to(common).parts)
        for path in paths
    ]


def _row(job: Job) -> list[str]:
    with warnings.catch_warnings(record=True) as caught:
        results, written = denoise_file(job)
    for note in filter(None, dict.fromkeys([*(str(w.message) for w in caught), caveat(results)])):
        _tell_of(job.source, "warning", note)
    found = figures(results)
    cells = [found.get(label, "unchanged") for label in COLUMNS.values()]
    return [str(job.source), *cells, ", ".join(map(str, written))]


def _tell_of(source: Path, kind: str, text: str) -> None:
    tell(kind, text if text.startswith(str(source)) else f"{source}: {text}")


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
