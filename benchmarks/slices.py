"""How often `where` names the slice in which a fault was planted, and how often it makes one up.

    python -m benchmarks.slices [FOLDER] [--trials N] [--periods]

It takes each Parquet or CSV table in FOLDER, or else the demo's flights.
Rows are dealt at random to the two sides. With --periods, runs of consecutive rows are, and the window null applies.
"""

import argparse
from collections.abc import Container, Iterator
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

import driftwatch as dw
from benchmarks.harness import print_table
from driftwatch.results import Slice

SHARES = (0.02, 0.1, 0.3)
ROWS, WINDOW_ROWS, MOST_COLUMNS = 5000, 2000, 24
OVERLAP = 0.8
"""A named slice is right if it shares this much with the planted one, as intersection over union."""
FAULTS = {
    "x10": lambda values, rng: values * 10,
    "shift": lambda values, rng: values + 2 * values.std(),
    "nulls": lambda values, rng: values.mask(rng.random(len(values)) < 0.5),
    "stuck": lambda values, rng: values * 0 + values.quantile(0.9),
}


def slices(
    table: pd.DataFrame, numbers: Container[str], share: float, rng: np.random.Generator
) -> Iterator[tuple[str, pd.Series]]:
    """For each column: a random value, or for `numbers` else a range, with about this share of the rows."""
    for name, values in table.items():
        shares = values.value_counts() / len(values)
        fitting = shares.index[shares.between(share / 1.4, share * 1.4)]
        if len(fitting):
            yield name, values == rng.choice(fitting)
        elif name in numbers and pd.api.types.is_numeric_dtype(values):
            start = rng.uniform(0, 1 - share)
            inside = values.between(*values.astype(float).quantile([start, start + share]))
            if share / 1.4 <= inside.mean() <= share * 1.4:
                yield name, inside


def rows_in(where: Slice, table: pd.DataFrame) -> pd.Series:
    inside = pd.Series(True, table.index)
    for condition in where.conditions:
        values = table[condition.column]
        if condition.value is not None:
            inside &= values.astype(str).str.lower().str.removesuffix(".0") == condition.value.lower()
        else:
            inside &= values.isna() if condition.low is None else values.between(condition.low, condition.high)
    return inside


def measure(table: pd.DataFrame, trials: int, periods: bool) -> list[str] | None:
    """For each share, the faults whose slice was named and those whose column was blamed; then the slices made up."""
    rng = np.random.default_rng(0)
    if periods:
        rows = min(WINDOW_ROWS, len(table) // 40)
        windows = [table[start : start + rows] for start in rng.permutation(len(table) // rows)[:160] * rows]
        cut = min(56, 3 * len(windows) // 4)
        monitor, others = dw.Monitor(pd.concat(windows[:cut], ignore_index=True), window=rows), windows[cut:]
    else:
        table = table.sample(min(len(table), 100_000), random_state=rng)
        cut = min(4 * ROWS, len(table) // 2)
        rows = min(ROWS, len(table) - cut)
        monitor = dw.Monitor(table[:cut].reset_index(drop=True), window=rows, null="sampling")
        others = [table[cut:].sample(rows, random_state=rng) for _ in range(trials)]
    others = [other.reset_index(drop=True) for other in others]
    kinds = {column.name: column.kind for column in monitor.update(others[-1])[0].columns}
    slicers = sorted(name for name, kind in kinds.items() if kind in ("numeric", "categorical"))
    numbers = [name for name in slicers if kinds[name] == "numeric"]
    # A fault leaves a column of mostly one value as it is, so that there would be nothing to find.
    targets = [n for n in numbers if table[n].value_counts(normalize=True).iloc[0] < 0.5]
    if not targets or len(slicers) < 2:
        return None

    def trial(share: float | None, number: int) -> tuple[bool, bool] | None:
        current, target = others[number % len(others)], rng.choice(targets)
        inside = pd.Series(True, current.index)
        if share:
            if not (choices := list(slices(current[slicers].drop(columns=target), numbers, share, rng))):
                return None
            _, inside = choices[rng.integers(len(choices))]
        values, fault = current[target].astype(float), list(FAULTS.values())[number % len(FAULTS)]
        [result] = monitor.update(current.assign(**{target: values.mask(inside, fault(values, rng))}))
        if not share or not result.where:
            return target in result.cause, result.where is not None
        named = rows_in(result.where, current)
        overlaps = (named & inside).sum() >= OVERLAP * (named | inside).sum()
        return target in result.cause, result.where.changed == target and overlaps

    cells = []
    for share in *SHARES, None:
        outcomes = [outcome for number in range(trials) if (outcome := trial(share, number))]
        drift, named = np.mean(outcomes, axis=0) if outcomes else (np.nan, np.nan)
        cells.append(f"{named:.0%} ({drift:.0%})" if outcomes else "")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=resources.files("driftwatch.cli") / "data")
    parser.add_argument("--trials", type=int, default=32, help="for each table and share")
    parser.add_argument("--periods", action="store_true")
    arguments = parser.parse_args()
    readers = {".parquet": pd.read_parquet, ".csv": pd.read_csv}

    def rows() -> Iterator[list[str]]:
        for path in sorted(path for path in arguments.folder.iterdir() if path.suffix in readers):
            table = readers[path.suffix](path)
            if table.shape[1] <= MOST_COLUMNS and (cells := measure(table, arguments.trials, arguments.periods)):
                yield [path.stem, *cells]

    print_table(["table", *(f"{share:.0%} of the rows" for share in SHARES), "made up"], rows())


if __name__ == "__main__":
    main()
