"""Telling a table's new rows by a cursor, a lag and a key.

Rows can share a value of the cursor, and can commit after rows with a greater one. So each scan starts a lag before
the greatest value seen, and a hash of every row from there on is stored, to tell those that were delivered.
"""

import base64
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags, Hashes, Ints
from driftwatch.arrow.buffers import matches, not_null, raw_values, string_buffers
from driftwatch.arrow.casts import as_text, is_number, plain_array, without_nan
from driftwatch.arrow.times import as_times
from driftwatch.errors import DataError, OptionError
from driftwatch.native.hashing import hash_strings
from driftwatch.options import ReadOptions
from driftwatch.options.values import parse_duration
from driftwatch.sources.hashes import KnownRows

log = logging.getLogger("driftwatch")

TIME_LAG, NUMBER_LAG = "15m", "10000"
MOST_REMEMBERED = 10_000_000
FIRST_ROWS = 16
"""A table was emptied and its sequence reset if so many first rows are all others."""
_RECOUNT_SECONDS, _REST_FACTOR = 300.0, 1000
"""A count is repeated after so long, or after so many times as long as it took."""
_LOWEST, _UNKNOWN = -(2**63), 2**63 - 1


class Cursor:
    """Its offsets are a head, under `prefix`, and a numbered page of hashes for each delivery within the lag.

    A row's *rank* is its cursor as a whole number. A row without one ranks last, and is remembered for good.
    """

    def __init__(
        self, prefix: str, offsets: Mapping[str, Any], lag: str | None, is_time: bool, reading: ReadOptions
    ) -> None:
        self._prefix, self._lag, self.is_time = prefix, lag, is_time
        self._reading = ReadOptions(time_unit=reading.time_unit)
        self._next_count = -math.inf
        unread = {"start": None, "floor": _LOWEST, "high": _LOWEST, "pages": 0, "key": None}
        self._head = unread | offsets.get(prefix, {})
        self._pages = {key: page for key, page in offsets.items() if key.startswith(prefix) and key != prefix and page}

    @property
    def start(self) -> Any:
        """The stored value at which the next scan starts, or None for the first row."""
        return self._head["start"]

    @property
    def hashed_columns(self) -> list[str]:
        """Those that the stored hashes are of. They must be fetched even if they are no longer tested."""
        return [*(self._head["key"] or ()), *self._head.get("first", {}).get("columns", ())]

    def rewind(self, column: str, key: Sequence[str], has_open_writes: bool) -> None:
        """Begin a scan. The key stays what it first was, so that a column which is added makes no old row new."""
        self._has_open_writes = has_open_writes
        self._column, self._head["key"] = column, self._head["key"] or list(dict.fromkeys([column, *key]))
        hashes = np.frombuffer(b"".join(base64.b64decode(page["hashes"]) for page in self._pages.values()), "<u8")
        self._known = KnownRows(hashes)
        self._rank: int = self._head["floor"]
        self._starts: deque[tuple[int, Any]] = deque()
        """Where a later scan could start, once the lag has passed: the ranks and stored values of some rows."""

    def advance(self, stored: pa.RecordBatch, cursor: pa.Array) -> tuple[Flags, dict[str, Any]]:
        """Which rows of the scan's next batch are new, and the changes to the offsets once they are delivered."""
        before = dict(self._head)
        ranks, lag = self._ranks(cursor)
        hashes = hash_rows(stored, self._head["key"])
        new = ~self._known.match(hashes)
        self._move_start(stored.column(self._column), ranks, lag)

        floor = self._head["floor"]
        changes: dict[str, Any] = {key: None for key, page in self._pages.items() if page["last"] < floor}
        if (kept := new & (ranks >= floor)).any():
            self._head["pages"] += 1
            text = base64.b64encode(hashes[kept].astype("<u8").tobytes()).decode()
            changes[f"{self._prefix}{self._head['pages']}"] = {"last": int(ranks[kept].max()), "hashes": text}
        self._pages = {key: page for key, page in (self._pages | changes).items() if page}
        if self._remembered > MOST_REMEMBERED:
            raise DataError(
                f"more than {MOST_REMEMBERED:,} rows are within the lag of the cursor {self._column!r}: "
                "add a shorter &lag= or a finer &cursor= to the address"
            )
        if not new.any() and self._head == before:
            return new, {}
        return new, changes | {self._prefix: dict(self._head)}

    def restart_if_replaced(self, column: str, rows_from: Callable[[Any], pa.RecordBatch | None]) -> dict[str, Any]:
        """Start anew if the table's first rows are gone, and others have their numbers. Returns the changed offsets."""
        if self.is_time or (first := rows_from(None)) is None or not is_number(first.column(column).type):
            return {}
        before, changes = self._head.get("first"), dict[str, Any]()
        columns = before["columns"] if before else first.schema.names
        number = first.column(column)[0].as_py()
        now = {"columns": columns, "hashes": hash_rows(first, columns).tolist(), "number": number}
        if now == before or number is None:
            return {}
        if before and number <= before["number"] and len(before["hashes"]) == FIRST_ROWS:
            in_their_place = rows_from(before["number"])
            if in_their_place is None or set(before["hashes"]).isdisjoint(hash_rows(in_their_place, columns).tolist()):
                log.warning("The cursor %r has started again, so the table is read from its first row.", column)
                changes, self._pages = dict.fromkeys(self._pages), {}
                self._head |= {"start": None, "floor": _LOWEST, "high": _LOWEST, "behind": None}
        self._head["first"] = now
        return changes | {self._prefix: dict(self._head)}

    def count_missed(self, count_before: Callable[[Any], int], version: str | None) -> tuple[int, dict[str, Any]]:
        """How many rows have come further behind than the lag, and the changed offsets.

        Counting passes over the whole table. So it is done only now and then, and once for each `version`.
        """
        began = time.monotonic()
        is_unchanged = version is not None and version == self._head.get("counted_version")
        if self.start is None or began < self._next_count or is_unchanged:
            return 0, {}
        count = count_before(self.start)
        earlier_start, earlier_count = self._head.get("behind") or (self.start, count)
        recount = count if earlier_start == self.start else count_before(earlier_start)
        self._next_count = began + max(_RECOUNT_SECONDS, _REST_FACTOR * (time.monotonic() - began))
        counted = {"behind": [self.start, count], "counted_version": version}
        if counted.items() <= self._head.items():
            return 0, {}
        self._head |= counted
        return max(recount - earlier_count, 0), {self._prefix: dict(self._head)}

    @property
    def _remembered(self) -> int:
        return sum(len(page["hashes"]) for page in self._pages.values()) * 3 // 4 // 8  # Base64 of 8 bytes each

    def _move_start(self, values: pa.Array, ranks: Ints, lag: int) -> None:
        """A scan starts at the value of a real row, so that the database compares like with like."""
        head, rows = self._head, np.flatnonzero(ranks != _UNKNOWN)
        if not len(rows):
            return
        if pa.types.is_timestamp(values.type):  # Python's times have no nanoseconds.
            values = values.cast(pa.timestamp("us", values.type.tz), safe=False)
        head["high"] = max(head["high"], _latest_time(ranks) if self.is_time else int(ranks[rows[-1]]))
        limit = max(head["high"] - lag, _LOWEST)
        for row in [*rows[ranks[rows] <= limit][-1:], rows[-1]]:
            value = values[int(row)].as_py()
            self._starts.append((int(ranks[row]), value if isinstance(value, int | float) else str(value)))
        if self._has_open_writes:  # Their rows may lie anywhere after the start, however long the lag is.
            if self._remembered + len(ranks) < MOST_REMEMBERED // 2:
                return
            log.warning(
                "A transaction has been open for millions of rows. Its own are missed if they lie beyond the lag."
            )
            self._has_open_writes = False
        passed = [start for start in self._starts if start[0] <= limit]
        self._starts = deque(start for start in self._starts if start[0] > limit)
        if passed:
            head["floor"], head["start"] = passed[-1]

    def _ranks(self, cursor: pa.Array) -> tuple[Ints, int]:
        """The ranks of a batch, which never fall within a scan, and the lag in their unit."""
        cursor = without_nan(plain_array(cursor))
        if cursor.null_count == len(cursor):
            return np.full(len(cursor), _UNKNOWN), 0
        if pa.types.is_string(cursor.type) and not matches(cursor, r"^\d{4}-\d\d-\d\d").any():
            raise DataError(
                f"the column {self._column!r} holds text that does not sort by time, so it cannot tell new rows: "
                "add &cursor=COLUMN to the address, for a column of timestamps, ISO 8601 text or rising numbers"
            )
        self.is_time = self.is_time or not is_number(cursor.type)
        numbers = as_times(cursor, self._column, self._reading) if self.is_time else cursor.cast(pa.int64(), safe=False)
        known = not_null(numbers)
        ranks = np.maximum.accumulate(np.where(known, raw_values(numbers, np.int64), _LOWEST).clip(self._rank))
        self._rank = int(ranks[-1])
        try:
            lag = parse_duration(self._lag or TIME_LAG) * 10**6 if self.is_time else abs(int(self._lag or NUMBER_LAG))
        except ValueError:
            expected = "a duration such as 15m" if self.is_time else "a whole number"
            message = f"lag={self._lag} does not suit the cursor {self._column!r}: expected {expected}"
            raise OptionError(message) from None
        return np.where(known, ranks, _UNKNOWN), int(lag)


def _latest_time(times: Ints) -> int:
    """Those in the future come from wrong clocks."""
    return int(times.max(where=times <= int(time.time() * 1e6), initial=_LOWEST))


def hash_rows(batch: pa.RecordBatch, key: Sequence[str]) -> Hashes:
    """By way of text, since the type of a column may differ from batch to batch."""
    texts = [as_text(plain_array(batch.column(name))) for name in key if name in batch.schema.names]
    joined = pc.binary_join_element_wise(*texts, "\x1f", null_handling="replace", null_replacement="\x1e")
    return hash_strings(*string_buffers(joined))
