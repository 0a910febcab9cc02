"""Cutting a stream into windows. Those of event time are in `timing`."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftwatch.encode.buffers import Rows
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import Windowing
from driftwatch.monitor.spill import Part, SpillStore, rows_in
from driftwatch.options import MonitorOptions
from driftwatch.sources.base import Rejection

_SMALL_PART, _MOST_SMALL_PARTS, _SMALL_PARTS_IN_ALL = 1024, 64, 4096


@dataclass(frozen=True, eq=False)
class Closed:
    """A complete window, which has no parts if it is empty. `start` and `end` are as results show them."""

    span: Span
    start: int | str
    end: int | str
    parts: list[Part]
    summary: Summary | None = None
    """In place of the parts, if a scan has read the rows."""
    paths: Sequence[str] = ()
    """The file of each split of that scan, where it is known."""
    age: int = 0
    """How many windows have passed since."""
    index: int | None = None
    """That of its earlier verdict, if these are all the rows that it has now."""
    is_late: bool = False
    """Whether these rows came after it had closed."""

    @classmethod
    def at(cls, key: int, windowing: Windowing) -> "Closed":
        """A window of time, without rows."""
        span = windowing.span(key)
        return cls(span, span.label, windowing.label(span.end), [])

    @property
    def rows(self) -> int:
        return self.summary.rows if self.summary else rows_in(self.parts)


class WindowAssigner:
    """Cuts by rows or by file: there is one open window, and rows are never late."""

    patience = math.inf
    """For how many seconds rows can arrive without closing a window, if nothing is wrong with them."""

    def __init__(self, options: MonitorOptions, spill: SpillStore) -> None:
        self._options, self._spill = options, spill
        self._open: dict[int, list[Part]] = {}
        self._closed_rows = 0

    def in_order(self, batches: Iterable[Rows]) -> Iterable[Rows]:
        """Rows that are all there, in the order of their windows."""
        return batches

    def add(self, rows: Rows) -> Iterator[Closed | Rejection]:
        """Take rows, and yield the windows that they complete and the rows that fit none, in the stream's order."""
        if self._options.window.unit != "rows":
            self._keep(self._open, 0, rows)
            return
        while rows.num_rows:
            room = self._options.window.size - rows_in(self._open.get(0, ()))
            self._keep(self._open, 0, rows.slice(0, room))
            if rows.num_rows < room:
                return
            rows = rows.slice(room)
            yield from self.flush()

    def end_file(self) -> list[Closed]:
        return self.flush() if self._options.window.unit == "file" else []

    def wait(self, seconds: float) -> list[Closed]:
        """The windows that are complete if no row has come for `seconds`."""
        return []

    def flush(self) -> list[Closed]:
        if not (parts := self._open.pop(0, None)):
            return []
        start = self._closed_rows
        self._closed_rows += rows_in(parts)
        return [Closed(Span.of_rows(start, self._closed_rows), start, self._closed_rows, parts)]

    @property
    def parts(self) -> list[Part]:
        return [part for parts in self._open.values() for part in parts]

    def state(self) -> dict[str, Any]:
        held = [[key, [part.number for part in parts]] for key, parts in self._open.items()]
        return {"open": held, "closed_rows": self._closed_rows}

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        self._open = {key: [parts[number] for number in numbers] for key, numbers in state["open"]}
        self._closed_rows = state["closed_rows"]

    def _keep(self, windows: dict[int, list[Part]], key: int, rows: Rows) -> None:
        parts = windows.setdefault(key, [])
        parts.append(self._spill.put([rows]))
        # Merge runs of small parts: each costs far more memory than its values.
        small = len(list(itertools.takewhile(lambda part: part.rows < _SMALL_PART, reversed(parts))))
        if small >= min(_MOST_SMALL_PARTS, _SMALL_PARTS_IN_ALL // len(windows)):
            parts[-small:] = [self._spill.put([part.table() for part in parts[-small:]])]
