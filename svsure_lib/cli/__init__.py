"""The ``svsure`` command. It imports nothing heavy until its arguments are parsed."""

import argparse
import io
import math
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

from svsure_lib import __version__

from .messages import describe, tell, with_notes
from .startup import hurry


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell("error", f"{message} (see {self.prog} --help)")
        self.exit(2)


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")


def _value_or_file(text: str) -> float | Path:
    try:
        float(text)
    except ValueError:
        return Path(text)
    return _positive(text)


def _jobs(text: str) -> int:
    if text == "-1" or (text.isdecimal() and int(text) > 0):
        return int(text)
    raise argparse.ArgumentTypeError(f"must be at least 1, or -1 for every core, not {text}")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add_path = partial(parser.add_argument, type=Path, metavar="FILE")
    formats = "NIfTI, DICOM or TIFF (a file or a folder), PNG or .npy"
    add_path("sources", metavar="IN", nargs="+", help=f"{formats}; one or several")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help=".nii, .nii.gz, .tif, .ome.tif or .npy; or a folder, which several inputs need",
    )
    parser.add_argument(
        "--select",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="NAME",
        help="which images to take from DICOM that holds several kinds, such as magnitude, water "
        "or series-7,echo-2; without it, the error lists the choices",
    )
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument(
        "--sigma",
        type=_value_or_file,
        metavar="VALUE_OR_FILE",
        help="the noise's standard deviation (not its variance) or a map of it; default: estimated",
    )
    noise.add_argument(
        "--repeats",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="measure the noise from IN and these further acquisitions, or from a stack of them",
    )
    add_path("--mask", help="denoise and score only where this is not zero")
    add_path("--save-noise", help="also write the map of the noise's standard deviation")
    add_path("--save-std", help="also write the standard deviation of each pixel's remaining error")
    add_path("--report", metavar="FILE.html", help="also write a self-contained report")
    parser.add_argument(
        "--unbias",
        action=argparse.BooleanOptionalAction,
        help="remove the Rician bias of a magnitude image; default: if its SNR is low",
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="svsure", description="Denoise biomedical images without ground truth.")
    parser.add_argument("--version", action="version", version=f"svsure {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    denoise, cine, reproduce = (
        commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        for name, purpose in {
            "denoise": "denoise an image, a volume, or each volume of a series",
            "cine": "denoise each slice of a sequence over one cycle",
            "reproduce": "write every sweep and figure of both studies, and check their claims",
        }.items()
    )
    _add_file_options(denoise)
    _add_file_options(cine)
    cine.add_argument(
        "--period",
        type=_positive,
        metavar="SECONDS",
        help="the length of the cycle; default: from the header, or else from the frames",
    )
    reproduce.add_argument(
        "-o", "--output", type=Path, metavar="DIR", required=True, help="the folder to write to"
    )
    reproduce.add_argument(
        "--jobs", type=_jobs, default=-1, metavar="N", help="processes; default: one for each core"
    )
    reproduce.add_argument(
        "--figure", metavar="NAME", help="make one figure, such as figure3, and only its sweep"
    )
    for command in (denoise, cine, reproduce):
        command.add_argument("--overwrite", action="store_true", help="replace existing outputs")
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.command != "reproduce" and len(options.sources) > 1:
        for name in ("repeats", "save_noise", "save_std", "report"):
            if getattr(options, name):
                parser.error(f"--{name.replace('_', '-')} goes with one input; run each by itself")
    return options


def _run(options: argparse.Namespace, signals: list[int]) -> int:
    if options.command == "reproduce":
        from svsure_lib.sweeps.reproduce import reproduce

        return (
            0 if reproduce(options.output, options.jobs, options.overwrite, options.figure) else 1
        )
    from .batch import into_folder, run_batch
    from .commands import run
    from .job import Job

    settings = vars(options)
    sources = settings.pop("sources")
    output = settings.pop("output")
    job = Job(source=sources[0], output=Path(output), **settings)
    if len(sources) > 1:
        return run_batch(job, sources, signals)
    names_a_folder = job.output.is_dir() or output.endswith(("/", os.sep))
    print(run(into_folder(job) if names_a_folder else job))
    return 0


@contextmanager
def _stopping_on_signals(received: list[int]) -> Iterator[None]:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that temporary files are removed."""

    def stop(number: int, frame: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    allowed = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM) if allowed}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has a σ
    try:
        options = _parse(argv)
    except SystemExit as finished:
        return int(finished.code or 0)
    if argv is None and options.command != "reproduce":
        hurry()
    signals: list[int] = []
    try:
        with _stopping_on_signals(signals), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            code = _run(options, signals)
    except (KeyboardInterrupt, Exception) as error:
        # Compiled code can turn the interrupt into another exception.
        if signals or isinstance(error, KeyboardInterrupt):
            tell("stopped", with_notes("interrupted before the work was finished", error))
            return 128 + (signals or [signal.SIGINT])[0]
        tell("error", describe(error))
        return 1
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        tell("warning", message)
    return code
