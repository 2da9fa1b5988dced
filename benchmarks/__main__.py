"""``python -m benchmarks [NAME ...]``; by default, all but ``block_matching``, which needs more."""

import json
import platform
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import joblib
import pandas as pd

from svsure_lib._base.version import full_version

from . import scans

DATA = Path(__file__).parents[1] / "data"
NAMES = (
    "speed",
    "jobs",
    "tuning",
    "reconstructions",
    "decisions",
    "images",
    "heads",
    "cines",
    "series",
    "moving",
    "measurements",
    "lumens",
    "flows",
)
NEED_SCANS = {
    "speed",
    "images",
    "cines",
    "series",
    "lumens",
    "flows",
    "measurements",
    "block_matching",
}
PACKAGES = ("numpy", "scipy", "numba", "scikit-image", "dipy")


@cache  # before the first stored file marks the checkout as edited
def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next(
        (line.split(": ")[1] for line in lines if "model name" in line), platform.machine()
    )
    others = [f"{name} {version(name)}" for name in PACKAGES]
    versions = ", ".join([f"svsure {full_version()}", *others])
    python = platform.python_version()
    return (
        f"{joblib.cpu_count()} cores of {model}, {platform.system()}; Python {python}, {versions}"
    )


def run(name: str) -> None:
    """Print a benchmark's tables, and store them unless they lack the real scans."""
    stored = {"machine": machine()}
    for measure in import_module(f"benchmarks.{name}").TABLES:
        table = pd.DataFrame(measure())
        print(f"\n{name}: {measure.__name__}\n{table.round(3).to_string(index=False)}")
        stored[measure.__name__] = json.loads(table.to_json(orient="records", double_precision=6))
    file = DATA / f"benchmark_{name}.json"
    # The whole file is kept, since it names one machine and one version for all of its tables.
    if name in NEED_SCANS and not scans.FOLDER:
        print(f"\nKept data/{file.name} as it is: it needs the real scans. Run `make data`.")
    else:
        file.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        run(name)
