"""The synthetic data that the speed benchmarks read, and the Markdown tables that they print."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

Draw = Callable[[np.random.Generator], pa.Table]
Pair = tuple[Path, Path]


def floats(rng: np.random.Generator, rows: int, columns: int = 32, shift: float = 0.0) -> pa.Table:
    """Standard normal float32 columns, of which the first, x0, is moved by `shift`."""
    values = rng.standard_normal((columns, rows), dtype=np.float32)
    values[0] += shift
    return pa.table({f"x{index}": column for index, column in enumerate(values)})


def categories(rng: np.random.Generator, rows: int, columns: int = 32) -> pa.Table:
    """String columns of 20 values each, with 5% nulls."""
    names = pa.array([f"category-{index}" for index in range(20)])
    codes = (pa.array(rng.integers(len(names), size=rows), mask=rng.random(rows) < 0.05) for _ in range(columns))
    return pa.table({f"c{index}": names.take(column) for index, column in enumerate(codes)})


def write_pair(
    folder: Path, files: int, reference: Draw, current: Draw | None = None, suffix: str = "parquet", **how: Any
) -> Pair:
    """Write two data sets of so many files each. Every file has a seed of its own, so no row repeats."""
    pair = folder / "reference", folder / "current"
    draws = reference, current or reference

    def write(number: int) -> None:
        side, index = divmod(number, files)
        pair[side].mkdir(parents=True, exist_ok=True)
        writer = csv.write_csv if suffix == "csv" else pq.write_table
        writer(draws[side](np.random.default_rng([side, index])), pair[side] / f"{index}.{suffix}", **how)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(2 * files)))
    return pair


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
