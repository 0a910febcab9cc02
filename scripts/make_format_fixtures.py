"""Write a reference file and state folders of the current formats into tests/fixtures/.

Run ``python scripts/make_format_fixtures.py`` for each new format version, and keep the files of released versions.
The tests make the same data again to resume those folders, so add to this script but change none of its data.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import driftwatch as dw
from driftwatch.detect import archive
from driftwatch.monitor import requests, upgrade
from driftwatch.monitor.journal import Action
from driftwatch.monitor.watch import Watch
from driftwatch.options import WatchOptions

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
ROWS = 80
"""In a window."""


def orders(first_hour: int, count: int, price_factor: float = 1) -> pa.Table:
    """A column of each kind, and of each way in which a kind is held."""
    rng, row = np.random.default_rng(first_hour), first_hour * ROWS + np.arange(count)
    words = ["fast", "slow", "parcel", "late", "kind", "broken", "box", "grüße"]
    return pa.table(
        {
            "at": np.datetime64("2024-01-01", "s") + row * (3600 // ROWS),
            "order_id": row,
            "price": (price_factor * rng.lognormal(3, 0.3, count)).round(),
            "shop": rng.choice(["north", "south"], count),
            "review": [" ".join(rng.choice(words, 5)) for _ in row],
            "embedding": rng.normal(size=(count, 4)).round(1).tolist(),
            "rating": pa.array(rng.integers(1, 50, count), mask=rng.random(count) < 0.1),
            "gift": rng.random(count) < 0.3,
            "rate": rng.choice([0.07, 0.19, 1.0], count),
            "address": [{"城市": f"city {number}"} for number in rng.zipf(1.3, count) % 100],
        }
    )


def hours() -> list[pa.Table]:
    """Two clean hours, three and a half in which prices are in cents, and a row that is late."""
    return [orders(20, 2 * ROWS), orders(22, 3 * ROWS + ROWS // 2, price_factor=100), orders(3, 1)]


def prices(path: Path, first_hour: int, windows: float, price_factor: float = 1) -> None:
    """Append to a CSV file."""
    rows = orders(first_hour, int(windows * ROWS), price_factor).to_pylist()
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("price;shop\n" * (file.tell() == 0) + "".join(f"{r['price']};{r['shop']}\n" for r in rows))
    os.utime(path, (first_hour * 3600,) * 2)  # By its time and content a monitor knows a file that has moved.


def write_sources() -> None:
    """Into the current folder."""
    prices(Path("reference.csv"), 0, 8)
    prices(Path("inbox/1.csv"), 10, 2)
    prices(Path("inbox/2.csv"), 12, 3, price_factor=100)
    prices(Path("log.csv"), 20, 2.5)


def _run(reference: Any, source: Any, windows: int | None = None, **options: Any) -> None:
    results = Watch(reference, source, WatchOptions.parse(options)).run(threading.Event())
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(results):
        list(itertools.islice(results, windows))


def _cut_off(batches: list[pa.Table]) -> Iterator[pa.Table]:
    yield from batches
    raise KeyboardInterrupt  # A source that ended would have its open window closed.


def write_fixtures(folder: Path) -> None:
    path = folder / f"reference-v{archive.FORMAT_VERSION}.driftwatch"
    states = folder / f"state-v{upgrade.FORMAT_VERSION}"
    columns = {"by": "shop", "text": "review", "identifiers": "order_id", "categorical": "rate,address.城市"}
    dw.fit(orders(0, 6 * ROWS), window="1h", time_column="at", **columns).save(path)
    shutil.rmtree(states, ignore_errors=True)
    # Windows of time, segments, a rolling reference, sums under the sampling null, and an open incident.
    _run(path, _cut_off(hours()), state=states / "hours", rolling=4)
    with tempfile.TemporaryDirectory() as sources, contextlib.chdir(sources):
        write_sources()
        # Windows of rows, the window null, a place in a folder, and an accepted change.
        _run("reference.csv", "inbox", state=states / "accepted", window=ROWS, null="windows")
        requests.send(states / "accepted", Action("accept"))
        # A fixed reference, and a place in a growing text file.
        _run("reference.csv", "log.csv", windows=2, state=states / "tailed", window=ROWS, follow=True)
    for lock in states.glob("*/lock.sqlite"):
        lock.unlink()


if __name__ == "__main__":
    write_fixtures(FIXTURES)
