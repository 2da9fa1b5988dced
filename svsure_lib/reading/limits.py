"""Refuse what a header claims, before anything is allocated or unpacked for it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import ScanError

MAX_VALUES = 2**28
"""The most values a scan may hold: 2 GiB as float64."""

BYTES_TO_READ = 9  # for each value: a float64, and the stored value beside it
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The most bytes that this process can have, by its machine, container and `ulimit`."""
    limits = [psutil.virtual_memory().total]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one that says "max"
            limits.append(int(Path(file).read_text()))
    with suppress(AttributeError):  # not every system has this limit
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def check_size(path: Path, shape: Sequence[float], bytes_each: float = BYTES_TO_READ) -> None:
    """Refuse a scan that is empty, or too large if each value takes so many bytes."""
    shape = tuple(map(int, shape))
    count = math.prod(shape)
    limit = memory_limit()
    if count < 1:
        raise ScanError(path, f"holds no image: its shape is {shape}")
    if count > MAX_VALUES:
        cause = f"claims shape {shape}, above the limit of {MAX_VALUES:,} values"
        raise ScanError(path, f"{cause}; crop it or split it")
    if count * bytes_each > limit:
        needs = f"shape {shape} needs at least {count * bytes_each / 1e9:.3g} GB of memory"
        raise ScanError(
            path, f"{needs}, and the limit is {limit / 1e9:.3g} GB; crop it or split it"
        )
