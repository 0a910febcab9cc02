"""How many rows each window has, from the time column alone. It tells a scan which windows there are."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.layout import groups
from driftwatch.encode.windows import NO_TIME, Windowing
from driftwatch.engine.backends import Backend
from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.sources.base import Selection, Split


class Extent(NamedTuple):
    """Some rows of one window: their first and last times, and what was set aside among them."""

    rows: int = 0
    first: int = -(NO_TIME + 1)
    last: int = NO_TIME
    untimed: int = 0
    malformed: int = 0

    def __add__(self, other: "Extent") -> "Extent":  # type: ignore[override]
        rows, first, last = self.rows + other.rows, min(self.first, other.first), max(self.last, other.last)
        return Extent(rows, first, last, self.untimed + other.untimed, self.malformed + other.malformed)

    @property
    def set_aside(self) -> int:
        return self.untimed + self.malformed


@dataclass
class Census:
    """Of one split. What was set aside belongs to the window of the rows around it, or else to `NO_TIME`."""

    windows: dict[int, Extent] = field(default_factory=dict)
    first_malformed: str = ""
    error: DataError | None = None
    """Why it could not be read to its end."""

    @property
    def size(self) -> int:
        return sum(extent.rows + extent.untimed for extent in self.windows.values())


def _count_split(options: FitOptions, index: int, split: Split) -> list[Census]:
    census, windowing = Census(), Windowing(options)
    latest = NO_TIME  # The window of the last row that had a time
    try:
        for chunk in split.read(Selection((), time=options.time_column)):
            if options.window.unit == "seconds":
                found, latest = _by_time(windowing.times(chunk.batch), windowing, latest)
            else:
                found, latest = [(0, Extent(len(chunk.batch)))], 0
            for rejection in chunk.rejected:
                found.append((latest, Extent(malformed=rejection.count)))
                census.first_malformed = census.first_malformed or rejection.detail
            for key, extent in found:
                census.windows[key] = census.windows.get(key, Extent()) + extent
    except DataError as error:
        census.error = error
    return [census]


def _by_time(times: Ints, windowing: Windowing, latest: int) -> tuple[list[tuple[int, Extent]], int]:
    """Some rows by window, and the new `latest`. A row without a time goes with the one before it, or the next."""
    keys, timed = windowing.keys_at(times), np.flatnonzero(times != NO_TIME)
    found = []
    for key, members in groups(keys):
        if key != NO_TIME:
            found.append((key, Extent(len(members), int(times[members].min()), int(times[members].max()))))
        else:
            leading = keys[timed[0]] if latest == NO_TIME and len(timed) else latest
            beside = np.append(leading, keys[timed])[np.searchsorted(timed, members)]
            found += [(near, Extent(untimed=len(own))) for near, own in groups(beside)]
    return found, int(keys[timed[-1]]) if len(timed) else latest


def take_census(splits: Sequence[Split], options: FitOptions, backend: Backend, strict: bool = True) -> list[Census]:
    """Unless it is `strict`, a split that cannot be read stops no other."""
    if not splits:
        return []
    with reporter.get()("Counting rows", len(splits)) as advance:
        found: list[Census] = backend.fold(splits, functools.partial(_count_split, options), operator.add, advance)
    if strict and (error := next((census.error for census in found if census.error), None)):
        raise error

    # A split without any time goes with the one before it in its folder.
    last_in_folder: dict[str, int] = {}
    for split, census in zip(splits, found, strict=True):
        folder = split.path.rpartition("/")[0]
        if set(census.windows) == {NO_TIME} and folder in last_in_folder:
            census.windows = {last_in_folder[folder]: census.windows[NO_TIME]}
        last_in_folder[folder] = max(census.windows, default=last_in_folder.get(folder, NO_TIME))
    return found


def total(windows: Iterable[dict[int, Extent]]) -> dict[int, Extent]:
    summed: dict[int, Extent] = {}
    for own in windows:
        for key, extent in own.items():
            summed[key] = summed[key] + extent if key in summed else extent
    return summed


def rows_by_place(sizes: Sequence[int], files: Sequence[int], options: FitOptions) -> list[dict[int, Extent]]:
    """Each split's rows by window, where windows are files or numbers of rows. It takes only the splits' `sizes`."""
    found, start, size = [], 0, options.window.size
    for rows, file in zip(sizes, files, strict=True):
        if options.window.unit == "file":
            found.append({file: Extent(rows)} if rows else {})
        else:
            keys = range(start // size, (start + rows - 1) // size + 1) if rows else ()
            found.append({key: Extent(min(start + rows, (key + 1) * size) - max(start, key * size)) for key in keys})
        start += rows
    return found


def row_counts(windows: dict[int, Extent]) -> Counter[int]:
    return Counter({key: extent.rows for key, extent in windows.items() if extent.rows})
