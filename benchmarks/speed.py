"""Measure driftwatch's speed and memory, and print the tables of docs/performance.md."""

import argparse
import json
import logging
import operator
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from pyarrow import csv
from threadpoolctl import threadpool_limits

import driftwatch as dw
from benchmarks import meter
from benchmarks.harness import Pair, categories, floats, print_table, write_pair
from driftwatch.arrays import Singles
from driftwatch.engine.dask_backend import on_cluster

REPEATS, MILLION, BLOCK = 3, 1_000_000, 64
HUGE_FILES, HUGE_SHIFT = 100, 0.1
Row = tuple[object, ...]


def cpu_seconds(job: Callable[[], object]) -> float:
    """The best of several runs in this process, on one thread."""
    seconds = []
    with threadpool_limits(1):
        for _ in range(REPEATS):
            start = time.process_time()
            job()
            seconds.append(time.process_time() - start)
    return min(seconds)


def python(*arguments: object, repeats: int = REPEATS, **environment: str) -> meter.Usage:
    """The cheapest of several runs of a fresh interpreter."""
    runs = [meter.run([sys.executable, *arguments], environment) for _ in range(repeats)]
    for usage in runs:
        if usage.code not in (0, 1) or "Traceback" in usage.errors:  # 1 is a verdict of drift.
            raise SystemExit(f"{arguments} failed:\n{usage.errors}")
    return min(runs, key=lambda usage: usage.cpu)


def compare(pair: Pair, *options: object, workers: int = 1, **how: Any) -> meter.Usage:
    return python("-m", "driftwatch", "compare", *pair, "--json", "--workers", workers, *options, **how)


def compare_uncached(pair: Pair, *options: object) -> meter.Usage:
    def once() -> meter.Usage:
        for path in (path for side in pair for path in side.iterdir()):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return compare(pair, *options, repeats=1)

    return min((once() for _ in range(REPEATS)), key=lambda usage: usage.cpu)


def decode(pair: Pair) -> None:
    for side in pair:
        for path in side.iterdir():
            if path.suffix == ".csv":
                deque(csv.open_csv(path, csv.ReadOptions(use_threads=False)), 0)
            else:
                deque(pq.ParquetFile(path, pre_buffer=False).iter_batches(use_threads=False), 0)


def blocks_by_driftwatch(x: Singles, y: Singles, bandwidth: float) -> float:
    test = dw.BlockMMD(bandwidth=bandwidth, block_size=BLOCK)
    test.update(x, y)
    return test.result().mmd2


def blocks_by_numpy(x: Singles, y: Singles, bandwidth: float) -> float:
    """The same estimate from batched matrix products, in place and in batches that fit the cache."""

    def kernel_sum(u: Singles, v: Singles) -> float:
        exponents = np.matmul(u, v.mT)
        exponents -= np.vecdot(u, u)[..., None] / 2
        exponents -= np.vecdot(v, v)[:, None] / 2
        exponents *= bandwidth**-2
        return float(np.exp(exponents, out=exponents).sum())

    blocks, within, between = len(x) // BLOCK, 0.0, 0.0
    batches = (np.array_split(side.reshape(blocks, BLOCK, -1), blocks // 16) for side in (x, y))
    for u, v in zip(*batches, strict=True):
        within += kernel_sum(u, u) + kernel_sum(v, v) - 2 * len(u) * BLOCK
        between += kernel_sum(u, v)
    return (within / (BLOCK - 1) - 2 * between / BLOCK) / len(x)


def kernel(_: Path) -> None:
    """The block estimator against NumPy and BLAS, in millions of row pairs a CPU second."""

    def row(columns: int) -> Row:
        rows = min(2**18, 2**25 // columns // 1024 * 1024)
        x, y = np.random.default_rng(0).standard_normal((2, rows, columns), dtype=np.float32)
        jobs = [partial(estimator, x, y, columns**0.5) for estimator in (blocks_by_driftwatch, blocks_by_numpy)]
        np.testing.assert_allclose(jobs[0](), jobs[1](), atol=2e-5)
        ours, theirs = (rows / MILLION / cpu_seconds(job) for job in jobs)
        return columns, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.1f}"

    print_table(["Columns", "driftwatch", "NumPy and BLAS", "Ratio"], map(row, (8, 32, 128, 768)))


def scan(scratch: Path) -> None:
    """The cost of a further row under each option, and peak memory: 32 float32 columns."""
    small, large = (write_pair(scratch / str(files), files, partial(floats, rows=MILLION)) for files in (1, 10))
    decoding = cpu_seconds(partial(decode, large)) / (20 * MILLION)
    print(f"\nPyArrow decodes a row in {decoding * 1e9:.0f} ns.")

    def row(options: str, cached: bool = True) -> Row:
        few, many = ((compare if cached else compare_uncached)(pair, *options.split()) for pair in (small, large))
        name = (f"`{options}`" if options else "defaults") + ("" if cached else ", from the disk")
        further = (many.cpu - few.cpu) / (18 * MILLION)
        costs = f"{few.cpu:.2f}", f"{many.cpu:.2f}", f"{further * 1e9:.0f}", f"{further / decoding:.1f}"
        return name, *costs, f"{few.mib:.0f}", f"{many.mib:.0f}"

    choices = "", "--block-size 64", "--columns x0,x1,x2,x3", "--sample 100000"
    print_table(
        ["Options", "CPU s, 1 M", "CPU s, 10 M", "A further row, ns", "Times decoding", "MiB, 1 M", "MiB, 10 M"],
        [*map(row, choices), row("", cached=False)],
    )


def workers(scratch: Path) -> None:
    """The wall time of one worker and of two: as threads, and as the processes of a running Dask cluster."""
    parquet = write_pair(scratch / "parquet", 12, partial(floats, rows=MILLION))
    text = write_pair(scratch / "csv", 1, partial(floats, rows=2 * MILLION), suffix="csv")

    def on_dask(workers: int) -> float:
        with cluster(workers) as client:
            scheduler = "--scheduler", client.scheduler.address
            return min(compare(parquet, *scheduler, repeats=1).wall for _ in range(REPEATS))

    def on_threads(pair: Pair, workers: int) -> float:
        return min(compare(pair, workers=workers, repeats=1).wall for _ in range(REPEATS))

    def row(name: str, wall: Callable[[int], float]) -> Row:
        one, two = wall(1), wall(2)
        return name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"

    cases = {
        "12 M rows in Parquet, threads": partial(on_threads, parquet),
        "the same, Dask worker processes": on_dask,
        "2 M rows in one CSV file, threads": partial(on_threads, text),
    }
    print_table(["Each side", "One worker, s", "Two, s", "Speed-up"], map(row, cases, cases.values()))


def cluster(workers: int) -> Any:
    from distributed import Client

    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    return Client(n_workers=workers, threads_per_worker=1, set_as_default=False, **quiet)


def scheduler(_: Path) -> None:
    """What a Dask cluster takes for a pass that does nothing with its splits. The scheduler shares this process."""

    def row(splits: int) -> Row:
        with cluster(2) as client:
            cpu, wall = time.process_time(), time.monotonic()
            total = on_cluster(client).fold([None] * splits, lambda index, split: 1, operator.add, lambda done: None)
            cpu, wall = time.process_time() - cpu, time.monotonic() - wall
        assert total == splits
        return f"{splits:,}", f"{wall:.0f}", f"{cpu / splits * 1000:.1f}"

    print_table(["Splits", "Wall s", "Scheduler and client, CPU ms a split"], map(row, (10_000, 100_000)))


def startup(scratch: Path) -> None:
    """`compare` on two files of 1,000 rows and 8 columns, beside the imports that it cannot avoid."""
    pair = write_pair(scratch, 1, partial(floats, rows=1000, columns=8))
    runs = {
        '`python -c "import numba, pyarrow"`': python("-c", "import numba, pyarrow"),
        "`driftwatch --help`": python("-m", "driftwatch", "--help"),
        "`driftwatch compare`": compare(pair),
        "the same, with an empty Numba cache": compare(pair, repeats=1, NUMBA_CACHE_DIR=str(scratch / "cache")),
    }
    imports = next(iter(runs.values())).cpu
    print_table(
        ["Command", "CPU s", "Times the imports"],
        [(name, f"{usage.cpu:.2f}", f"{usage.cpu / imports:.1f}") for name, usage in runs.items()],
    )


def shapes(scratch: Path) -> None:
    """Whole runs of `compare` on data of awkward shapes. The ratio leaves out a run on a tiny table."""
    cases = {
        "2 M rows, 32 string columns of 20 values": (2, partial(categories, rows=MILLION), "parquet"),
        "100,000 rows, 1,000 columns": (1, partial(floats, rows=100_000, columns=1000), "parquet"),
        "400,000 rows in 2,000 files": (2000, partial(floats, rows=200), "parquet"),
        "1 M rows in CSV": (1, partial(floats, rows=MILLION), "csv"),
    }
    start = compare(write_pair(scratch / "tiny", 1, partial(floats, rows=1000, columns=8))).cpu

    def rows() -> Iterator[Row]:
        for index, (name, (files, draw, suffix)) in enumerate(cases.items()):
            pair = write_pair(scratch / str(index), files, draw, suffix=suffix)
            usage, decoding = compare(pair), cpu_seconds(partial(decode, pair))
            yield name, f"{usage.cpu:.1f}", f"{(usage.cpu - start) / decoding:.1f}", f"{usage.mib:.0f}"

    print_table(["Each side", "CPU s", "Times decoding", "MiB"], rows())


def monitor(scratch: Path) -> None:
    """`monitor` on 32 float32 columns, against a fitted reference of 200,000 rows, without start-up."""

    def row(window: int, windows: int) -> Row:
        draws = partial(floats, rows=200_000), partial(floats, rows=window * windows)
        history, stream = write_pair(scratch / str(window), 1, *draws)
        reference, seconds = scratch / f"{window}.dw", []
        python("-m", "driftwatch", "fit", history, "--window", window, "--output", reference, repeats=1)
        _, short = write_pair(scratch / f"{window}-short", 1, partial(floats, rows=window * 2))
        for source, expected in (short, 2), (stream, windows):
            usage = python("-m", "driftwatch", "monitor", reference, source, "--json")
            assert len(usage.output.splitlines()) == expected, "one verdict a window"
            seconds.append(usage.cpu)
        each = (seconds[1] - seconds[0]) / (windows - 2)
        return f"{window:,}", f"{each * 1000:.0f}", f"{round(window / each, -3):,.0f}", f"{usage.mib:.0f}"

    print_table(["Window, rows", "CPU ms a window", "Rows a CPU second", "MiB"], map(row, (1000, 100_000), (300, 40)))


def huge(scratch: Path) -> None:
    """One run on 100 million rows a side, with a small shift in one of 32 columns. Needs 26 GB of disk."""
    if shutil.disk_usage(scratch).free < 1.2 * (2 * HUGE_FILES * MILLION * 32 * 4):
        raise SystemExit(f"{scratch} has too little space: set TMPDIR")
    draw = partial(floats, rows=MILLION)
    pair = write_pair(
        scratch, HUGE_FILES, draw, partial(draw, shift=HUGE_SHIFT), use_dictionary=False, compression="none"
    )
    usage = compare(pair, workers=2, repeats=1)
    result = json.loads(usage.output)
    size = sum(path.stat().st_size for side in pair for path in side.iterdir())
    costs = f"{size / 1e9:.1f}", f"{usage.cpu:.0f}", f"{usage.wall:.0f}", f"{usage.mib:.0f}"
    print_table(
        ["Rows a side", "GB in all", "CPU s", "Wall s", "MiB", "Verdict"],
        [(f"{result['rows']['current']:,}", *costs, f"{result['status']}: {', '.join(result['cause'])}")],
    )
    print(f"\n{result['columns'][0]}\n{result['joint']}")
    assert result["cause"] == ["x0"], "the planted shift is found, and nothing else"


USUAL = {section.__name__: section for section in (kernel, scan, startup, shapes, workers, scheduler, monitor)}
SECTIONS = {**USUAL, "huge": huge}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="\n".join(f"{name:8} {section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="section", help="default: all but huge")
    names = parser.parse_args().sections or list(USUAL)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    for name in names:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="driftwatch-speed-") as scratch:
            SECTIONS[name](Path(scratch))


if __name__ == "__main__":
    main()
