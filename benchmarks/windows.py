"""What tables with windows of time cost: python -m benchmarks.windows [duckdb] [dask] [tenfold] [lake]."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import meter
from benchmarks.harness import floats, print_table
from benchmarks.speed import REPEATS, cluster, cpu_seconds, python

DAILY = "--time-column", "t", "--window", "1d"
HALVES = "half=first", "half=second"
LAKE_TABLES, IDLE_SECONDS = 300, 60


def write_days(folder: Path, days: int = 112, rows: int = 1000, columns: int = 16, files: int = 1) -> Path:
    """A table up to yesterday, with a folder for each half. A quarter of its columns are labels."""
    labels = pa.array([f"label-{index}" for index in range(20)])
    for number, day in enumerate(np.datetime64("today") - np.arange(days, 0, -1)):
        rng = np.random.default_rng(number)
        table = floats(rng, rows, columns - columns // 4)
        table = table.append_column("t", pa.array(day + np.sort(rng.integers(0, 86_400, rows)).astype("m8[s]")))
        for index in range(columns // 4):
            table = table.append_column(f"c{index}", labels.take(rng.integers(0, len(labels), rows)))
        (half := folder / HALVES[2 * number >= days]).mkdir(parents=True, exist_ok=True)
        for index in range(files):
            pq.write_table(table.slice(index * rows // files, rows // files), half / f"{day}-{index}.parquet")
    return folder


def driftwatch(*arguments: object, repeats: int = 1) -> meter.Usage:
    return python("-m", "driftwatch", *arguments, "--json", repeats=repeats)


def faster_of_two(*arguments: object) -> meter.Usage:
    return min(driftwatch(*arguments), driftwatch(*arguments), key=lambda usage: usage.wall)


def jobs(table: Path) -> dict[str, tuple[object, ...]]:
    return {"`check`": ("check", table, *DAILY), "`compare`": ("compare", *(table / half for half in HALVES), *DAILY)}


def duckdb(scratch: Path) -> None:
    """Beside each day's count, distinct values, range, mean and deviation of each column, on one thread."""
    import duckdb

    table = write_days(scratch, rows=90_000)
    with duckdb.connect(config={"threads": 1}) as database:
        profile = [f"{function}(columns(*))" for function in ("count", "approx_count_distinct", "min", "max")]
        rows = f"read_parquet('{table}/*/*.parquet', hive_partitioning = false)"
        profile += [f"{function}(columns('x.*'))" for function in ("avg", "stddev")]
        query = f"select {', '.join(profile)} from {rows} group by t::date"
        seconds = cpu_seconds(lambda: database.execute(query).fetchall())
    used = {name: driftwatch(*job, "--workers", 1, repeats=REPEATS) for name, job in jobs(table).items()}
    lines = [(name, f"{u.cpu:.1f}", f"{u.cpu / seconds:.1f}", f"{u.mib:.0f}") for name, u in used.items()]
    print_table(["", "CPU s", "Times DuckDB", "MiB"], [("DuckDB's profile", f"{seconds:.1f}", 1, ""), *lines])


def dask(scratch: Path) -> None:
    """Two threads beside a scheduler with two warm workers, and then with one of those killed in mid-run."""
    table = write_days(scratch, rows=90_000)

    def rows() -> Iterator[tuple[object, ...]]:
        for name, job in jobs(table).items():
            threads = faster_of_two(*job, "--workers", 2)
            with cluster(2) as client:
                on_dask = (*job, "--scheduler", client.scheduler.address)
                calm = faster_of_two(*on_dask)
                victim = next(iter(client.run(os.getpid).values()))
                threading.Timer(calm.wall / 3, os.kill, [victim, signal.SIGKILL]).start()
                hit = driftwatch(*on_dask)
            is_same = json.loads(threads.output) == json.loads(calm.output) == json.loads(hit.output)
            yield name, *(f"{usage.wall:.1f}" for usage in (threads, calm, hit)), "the same" if is_same else "DIFFERS"

    print_table(["Wall s", "Threads", "Dask", "With a worker killed", "Result"], rows())


def tenfold(scratch: Path) -> None:
    """112 days of 1,000 rows and 16 columns in a file each, and ten times as much of each in turn."""
    shapes = {"usual": {}, "rows": {"rows": 10_000}, "columns": {"columns": 160}, "windows": {"days": 1120}}

    def rows() -> Iterator[tuple[object, ...]]:
        for name, shape in (shapes | {"files": {"files": 10}}).items():
            used = [driftwatch(*job, "--workers", 1) for job in jobs(write_days(scratch / name, **shape)).values()]
            yield name, *(f"{usage.cpu:.1f} s, {usage.mib:.0f} MiB" for usage in used)
        for tables in 1, 10:
            for number in range(tables):
                write_days(scratch / f"{tables}/lake/table{number}")
            (config := scratch / f"{tables}/serve.yml").write_text("discover: [{source: lake}]")
            usage = driftwatch("check", "--config", config, "--workers", 1)
            yield f"{tables} by `--config`", f"{usage.cpu:.1f} s, {usage.mib:.0f} MiB", ""

    print_table(["Ten times the", "`check`", "`compare`"], rows())


def lake(scratch: Path) -> None:
    """A service's first pass over small tables of 60 days, and a minute in which nothing changes."""
    import psutil

    rows = pq.read_table(write_days(scratch / "days", days=60, rows=300, columns=8), partitioning=None)
    for number in range(LAKE_TABLES):
        (folder := scratch / "lake" / f"table{number}").mkdir(parents=True)
        pq.write_table(rows, folder / "part-0.parquet")
    (scratch / "serve.yml").write_text("listen: 127.0.0.1:19464\ndiscover: [{source: lake}]")
    command = [sys.executable, "-m", "driftwatch", "serve", scratch / "serve.yml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            assert service.stderr
            process, ready = psutil.Process(service.pid), 0
            for line in service.stderr:
                if (ready := ready + ('"message": "ready"' in line)) == LAKE_TABLES:
                    break
            busy = sum(process.cpu_times()[:2])
            time.sleep(IDLE_SECONDS)
            idle, mib = sum(process.cpu_times()[:2]) - busy, process.memory_info().rss / 2**20
        finally:
            service.terminate()
    row = LAKE_TABLES, f"{busy / LAKE_TABLES:.2f}", f"{idle / IDLE_SECONDS:.1%}", f"{mib:.0f}"
    print_table(["Tables", "First pass, CPU s a table", "Idle, of a core", "MiB"], [row])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (duckdb, dask, tenfold, lake)}
    for name in sys.argv[1:] or ["duckdb", "dask", "tenfold"]:
        print(f"\n## {name}\n\n{sections[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="driftwatch-speed-") as scratch:
            sections[name](Path(scratch))
