"""What a command costs: CPU time, wall time and peak memory, under caps. Linux only.

A process inherits its parent's peak memory, so `run` starts each command through this file, which stays small.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
_ENVIRONMENT = dict(os.environ)
"""As it is before a local Dask cluster sets MALLOC_TRIM_THRESHOLD_ in it, which would slow every later command."""


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    mib: float
    code: int | None
    """The exit status, or None if the command ran out of time."""
    output: str
    errors: str


def run(
    command: Sequence[object], environment: Mapping[str, str] | None = None, *, seconds: int = 3600, gib: int = 16
) -> Usage:
    """Run `command` in the checkout, with one thread for numerical libraries and bytecode cached."""
    metered = [sys.executable, "-I", __file__, *map(str, [seconds, gib, *command])]
    variables = {**_ENVIRONMENT, **ONE_THREAD, "PYTHONDONTWRITEBYTECODE": "", **(environment or {})}
    return Usage(**json.loads(subprocess.check_output(metered, env=variables, cwd=ROOT)))


def _meter(command: Sequence[str], seconds: int, gib: int) -> Usage:
    resource.setrlimit(resource.RLIMIT_DATA, (gib << 30, gib << 30))
    start = time.monotonic()
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
        outcome = done.returncode, done.stdout, done.stderr
    except subprocess.TimeoutExpired:
        outcome = None, "", ""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Usage(used.ru_utime + used.ru_stime, time.monotonic() - start, used.ru_maxrss / 1024, *outcome)


if __name__ == "__main__":
    print(json.dumps(asdict(_meter(sys.argv[3:], int(sys.argv[1]), int(sys.argv[2])))))
