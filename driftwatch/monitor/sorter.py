"""Putting data that is all there in the order of its windows, so that none of it is late."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwatch.encode.buffers import Rows
from driftwatch.encode.layout import groups
from driftwatch.encode.windows import NO_TIME, Windowing, rows_at
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.sources.plain import concat

_ANY_KEY = 2**60
"""No window's key is as far from 0."""
_RADIX_BITS = 3
_SMALL_RUN = 8192


class _Run(NamedTuple):
    """Some rows, the keys of whose windows go from `low` to `high`."""

    low: int
    high: int
    part: Part


class Sorter:
    """Holds rows back while rows of an earlier window are still to come. Within a window, rows keep their order.

    Data that is in order passes straight through. The rest waits in the spill store, and leaves it by a radix sort.
    """

    def __init__(self, windowing: Windowing, spill: SpillStore) -> None:
        self._windowing, self._spill = windowing, spill
        self._held: list[_Run] = []
        self._keys = self._until = np.zeros(0, np.int64)
        """The expected windows in order, and how many rows must come before each is complete, with all before it."""
        self._rows = 0

    def expect(self, preview: Iterable[Rows] | None) -> Iterator[Rows]:
        """Learn the times of all the rows to come, and yield what need not wait. With None, any time may come."""
        ends, position = {-_ANY_KEY: _ANY_KEY} if preview is None else {}, 0
        for rows in preview or ():
            keys = self._windowing.keys(rows)
            lasts = np.flatnonzero(np.append(keys[1:], NO_TIME) != keys)
            ends.update(zip(keys[lasts].tolist(), (position + lasts + 1).tolist(), strict=True))
            position += rows.num_rows
        ends.pop(NO_TIME, None)
        self._keys, until = np.array(sorted(ends.items()), np.int64).reshape(-1, 2).T
        self._until, self._rows = np.maximum.accumulate(until), 0
        return self._release()

    def add(self, rows: Rows) -> Iterator[Rows]:
        """Take rows, and yield all that are due. Those that were not expected are a stream, and stay as they come."""
        is_expected = self._due() < _ANY_KEY
        self._rows += rows.num_rows
        if not is_expected:
            yield from self._release()
            yield rows
            return
        keys = self._windowing.keys(rows)
        last = min([self._due(), *(run.low - 1 for run in self._held)])
        timed = keys[keys != NO_TIME]
        if (timed[1:] >= timed[:-1]).all() and (timed[-1:] <= last).all():
            yield rows
        else:
            if len(timed) < len(keys):
                yield rows_at(rows, np.flatnonzero(keys == NO_TIME))
            self._append(self._held, rows_at(rows, np.flatnonzero(keys != NO_TIME)))
        yield from self._release()

    @property
    def parts(self) -> list[Part]:
        return [run.part for run in self._held]

    def state(self) -> list[list[int]]:
        return [[run.low, run.high, run.part.number] for run in self._held]

    def restore(self, state: Sequence[Any], parts: Mapping[int, Part]) -> None:
        self._held = [_Run(low, high, parts[number]) for low, high, number in state]

    def _due(self) -> int:
        """The earliest window of which rows are still to come."""
        index = int(np.searchsorted(self._until, self._rows, side="right"))
        return int(self._keys[index]) if index < len(self._keys) else _ANY_KEY

    def _release(self) -> Iterator[Rows]:
        runs, self._held = self._held, []
        if runs:
            yield from self._drain(runs, self._due())

    def _drain(self, runs: list[_Run], due: int) -> Iterator[Rows]:
        """Yield the rows of windows up to `due`, and hold the others again. This empties `runs`, to free their room."""
        low, high = min(run.low for run in runs), max(run.high for run in runs)
        if low > due:
            self._held += runs
        elif low == high:
            while runs:
                yield runs.pop(0).part.table()
        else:
            # Buckets always start at the same keys, so that no run is cut twice at one level.
            shift = max(((low + _ANY_KEY) ^ (high + _ANY_KEY)).bit_length() - _RADIX_BITS, 0)
            for _, bucket in sorted(self._distribute(runs, shift).items()):
                yield from self._drain(bucket, due)

    def _distribute(self, runs: list[_Run], shift: int) -> dict[int, list[_Run]]:
        buckets: dict[int, list[_Run]] = {}
        while runs:
            run = runs.pop(0)
            if run.low >> shift == run.high >> shift:
                buckets.setdefault(run.low >> shift, []).append(run)
                continue
            rows = run.part.table()
            for number, members in groups(self._windowing.keys(rows) >> shift):
                self._append(buckets.setdefault(number, []), rows_at(rows, members))
        return buckets

    def _append(self, runs: list[_Run], rows: Rows) -> None:
        """Add a run. Small ones are merged, or they would get ever smaller and ever more."""
        if runs and runs[-1].part.rows + rows.num_rows <= _SMALL_RUN:
            rows = concat([runs.pop().part.table(), rows])
        keys = self._windowing.keys(rows)
        runs.append(_Run(int(keys.min()), int(keys.max()), self._spill.put([rows])))
