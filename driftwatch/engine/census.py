"""How many rows each window has, from the time column alone. It tells a scan which windows there are."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.encode.layout import groups
from driftwatch.encode.windows import Windowing
from driftwatch.engine.backends import Backend
from driftwatch.engine.progress import reporter
from driftwatch.options import FitOptions
from driftwatch.sources.base import Selection, Split


@dataclass(frozen=True)
class Census:
    """Of one split: its rows by window of time, and how many lines were malformed."""

    rows: Counter[int]
    malformed: int


@dataclass(frozen=True)
class _CensusTask:
    options: FitOptions

    def __call__(self, index: int, split: Split) -> list[Census]:
        windowing, rows, malformed = Windowing(self.options), Counter[int](), 0
        for chunk in split.read(Selection((), time=self.options.time_column)):
            is_timed = self.options.window.unit == "seconds"
            keys = windowing.keys(chunk.batch) if is_timed else np.zeros(len(chunk.batch), np.int64)
            rows.update({key: len(members) for key, members in groups(keys)})
            malformed += sum(rejection.count for rejection in chunk.rejected)
        return [Census(rows, malformed)]


def take_census(splits: Sequence[Split], options: FitOptions, backend: Backend) -> list[Census]:
    with reporter.get()("Counting rows", len(splits)) as advance:
        found: list[Census] = backend.fold(splits, _CensusTask(options), operator.add, advance)
    return found


def rows_by_place(sizes: Sequence[int], files: Sequence[int], options: FitOptions) -> list[Counter[int]]:
    """Each split's rows by window, where windows are files or numbers of rows. It takes only the splits' `sizes`."""
    found, start, size = [], 0, options.window.size
    for rows, file in zip(sizes, files, strict=True):
        if options.window.unit == "file":
            found.append(Counter({file: rows} if rows else {}))
        else:
            keys = range(start // size, -(-(start + rows) // size) if rows else 0)
            found.append(Counter({key: min(start + rows, (key + 1) * size) - max(start, key * size) for key in keys}))
        start += rows
    return found


def total(counts: Sequence[Counter[int]]) -> Counter[int]:
    summed = Counter[int]()
    for own in counts:
        summed.update(own)
    return summed
