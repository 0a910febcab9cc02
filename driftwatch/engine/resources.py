"""How many workers this process can afford. A container sees all of its host's cores, but may not use them."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_BASE_BYTES, _WORKER_BYTES = 512 * 2**20, 256 * 2**20
"""Room for the program with its samples, and for each worker. One needs about 150 MiB, and more on a wide table."""


def default_workers() -> int:
    """One for each core, as far as the limits of the process's control groups on CPU and memory allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    by_cpu = [math.ceil(quota / period) for quota, period in _limits("cpu.max")]
    memory = [*_limits("memory.max"), *_limits("memory/memory.limit_in_bytes")]
    return max(min([cores, *by_cpu, *((limit - _BASE_BYTES) // _WORKER_BYTES for [limit] in memory)]), 1)


def _limits(file: str) -> Iterator[list[int]]:
    """The numbers in `file` of the process's control group and of each above it, where they set a limit."""
    group = Path()
    with contextlib.suppress(OSError):
        group = Path(MEMBERSHIP.read_text().rpartition("::/")[2].strip())
    for folder in group, *group.parents:
        with contextlib.suppress(OSError, ValueError):  # No such controller, or a limit of "max".
            yield [int(word) for word in (CGROUPS / folder / file).read_text().split()]
