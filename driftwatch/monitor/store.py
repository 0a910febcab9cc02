"""What a monitor stores. Its results, its state and its place in the source commit together."""

import functools
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from driftwatch.detect.archive import from_bytes, table_from_bytes, table_to_bytes, to_bytes
from driftwatch.encode.buffers import take
from driftwatch.monitor import upgrade
from driftwatch.monitor.database import Database
from driftwatch.monitor.journal import Action, Entry, IncidentEvent, IncidentRecord, WindowBrief, iso_time
from driftwatch.results import Bands, Record, Samples, StatisticName, WindowResult

AnyRecord = TypeVar("AnyRecord", bound=Record)

_ALL, _PAGE = 2**62, 100
_MOST_RECORDS = 10_000
"""Of incidents, of actions and of events."""
_TIME_KEYS = ("time", "incident.closed_time", "incident.opened_time")
_RESULT_BYTES_IN_MEMORY = 2**24
_PICTURE_BYTES, _BYTES_OF_ALL_PICTURES = 2**18, 2**24


class Store(Database):
    """A state folder, or the same in bounded memory. Any thread may read it.

    Its owner migrates a folder of an older format. Anyone else reads a migrated copy, and leaves the folder as it is.
    """

    def __init__(self, folder: Path | None = None, *, owner: bool = False) -> None:
        super().__init__(folder, owner=owner)
        self._last_names: tuple[object, str, str] = None, "", ""
        try:
            self.is_copy = not upgrade.is_current(self) and bool(folder) and not owner
            if self.is_copy:
                self.detach()
            if not upgrade.is_current(self):
                upgrade.upgrade(self)
        except BaseException:
            self.close()
            raise

    def fact(self, key: str) -> Any:
        with self.explained():
            rows = self.execute("SELECT value FROM facts WHERE key = ?", key)
            return json.loads(rows[0][0]) if rows else None

    def set_facts(self, facts: Mapping[str, Any]) -> None:
        self._set("facts", facts)

    def offsets(self) -> dict[str, Any]:
        with self.explained():
            return {json.loads(key): json.loads(value) for key, value in self.execute("SELECT * FROM offsets")}

    def set_offsets(self, offsets: Mapping[str, Any]) -> None:
        self._set("offsets", {json.dumps(key): value for key, value in offsets.items()})  # Names need not be UTF-8.

    def part_numbers(self) -> set[int]:
        return {number for (number,) in self.execute("SELECT number FROM parts")}

    def part(self, number: int) -> pa.Table:
        with self.explained():
            return table_from_bytes(self.execute("SELECT rows FROM parts WHERE number = ?", number)[0][0])

    def change_parts(self, added: Iterable[tuple[int, pa.Table]], removed: Iterable[int]) -> None:
        for number in removed:
            self.execute("DELETE FROM parts WHERE number = ?", number)
        for number, rows in added:
            self.execute("INSERT INTO parts VALUES (?, ?)", number, table_to_bytes(rows))

    def record_keys(self) -> set[str]:
        return {key for (key,) in self.execute("SELECT key FROM records")}

    def record(self, key: str) -> dict[str, Any]:
        with self.explained():
            return from_bytes(self.execute("SELECT content FROM records WHERE key = ?", key)[0][0])

    def change_records(self, added: Mapping[str, Mapping[str, Any]], removed: Iterable[str]) -> None:
        for key in removed:
            self.execute("DELETE FROM records WHERE key = ?", key)
        for key, content in added.items():
            self.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", key, to_bytes(content))

    def bands(self, after: int | None = None, before: int | None = None) -> Iterator[tuple[int, Bands]]:
        """The statistics of the windows between two indices, the oldest first. The reference's have negative ones."""
        after = -_ALL if after is None else _bounded(after, -_ALL)
        before = _ALL if before is None else _bounded(before)
        names = functools.cache(self._statistic_names)
        query = "SELECT * FROM statistics WHERE number > ? AND number < ? ORDER BY number LIMIT ?"
        while page := self.execute(query, after, before, _PAGE):
            for after, start, key, data in page:
                with self.explained():
                    numbers = np.frombuffer(zlib.decompress(data), "<f8").reshape(5, -1)
                    bands = Bands(json.loads(start), names(key), numbers)
                yield after, bands

    def add_bands(self, index: int, bands: Bands) -> None:
        """Names are stored once for all the windows that share them."""
        if bands.names is not self._last_names[0]:
            names = json.dumps(bands.names)
            self._last_names = bands.names, hashlib.blake2b(names.encode(), digest_size=8).hexdigest(), names
        _, key, names = self._last_names
        self.execute("INSERT OR IGNORE INTO statistic_names VALUES (?, ?)", key, names)
        data = zlib.compress(bands.numbers.astype("<f8").tobytes(), 1)
        self.execute("INSERT OR REPLACE INTO statistics VALUES (?, ?, ?, ?)", index, json.dumps(bands.start), key, data)

    def windows(self, last: int | None = None, before: int | None = None, after: int = -1) -> Iterator[WindowResult]:
        """The results with an index between `after` and `before`, the oldest first: all, or the `last` few."""
        before = _ALL if before is None else _bounded(before)
        [(newest,)] = self.execute("SELECT coalesce(max(number), -1) FROM windows WHERE number < ?", before)
        after = _bounded(after if last is None else max(after, newest - last))
        query = "SELECT * FROM windows WHERE number > ? AND number <= ? ORDER BY number LIMIT ?"
        while page := self.execute(query, after, newest, _PAGE):
            with self.explained():
                results = [WindowResult.from_stored(zlib.decompress(result)) for _, result in page]
            yield from results
            after = page[-1][0]

    def window(self, index: int) -> WindowResult | None:
        """One result, with the rows for its pictures if those are still kept. A revised reference's has one too."""
        if not (found := self.execute("SELECT result FROM windows WHERE number = ?", _bounded(index, -_ALL))):
            return None
        with self.explained():
            result = WindowResult.from_stored(zlib.decompress(found[0][0]))
            pictures = self.execute("SELECT reference, current FROM pictures WHERE number = ?", index)
            return replace(result, _samples=Samples(*map(table_from_bytes, pictures[0]))) if pictures else result

    def timeline(self, after: int = -1, most: int = _ALL) -> list[WindowBrief]:
        """Each window in brief, the oldest first."""
        return self._read(WindowBrief, "timeline WHERE number > ? ORDER BY number LIMIT ?", _bounded(after), most)

    def incidents(self, last: int | None = None) -> list[IncidentRecord]:
        """The newest first."""
        return self._with_actions(self._read(IncidentRecord, "incidents ORDER BY number DESC LIMIT ?", last or -1))

    def incident(self, id: int) -> IncidentRecord | None:
        found = self._read(IncidentRecord, "incidents WHERE number = ?", _bounded(id))
        return next(iter(self._with_actions(found)), None)

    def actions(self) -> list[Action]:
        """The oldest first."""
        return self._read(Action, "actions ORDER BY number")

    def events(self, after: int = 0) -> list[IncidentEvent]:
        """The outbox, the oldest first. A sink keeps the number of the last event that it has delivered."""
        return self._read(IncidentEvent, "events WHERE number > ? ORDER BY number", after)

    def recent(self, since: float, most: int) -> tuple[list[IncidentEvent], list[Action]]:
        """The last `most` events, and as many actions, from a time on. The oldest come first."""
        times = ", ".join(f"json_extract(record, '$.{key}')" for key in _TIME_KEYS)
        latest = f"WHERE coalesce({times}) >= ? ORDER BY number DESC LIMIT ?"
        events = self._read(IncidentEvent, f"events {latest}", since, most)
        return events[::-1], self._read(Action, f"actions {latest}", iso_time(since), most)[::-1]

    def add(self, entries: Sequence[Entry], retain: int) -> None:
        """Store some steps, and forget all but the last `retain` windows."""
        for entry in entries:
            self.index(entry)
            if isinstance(entry.step, WindowResult):
                self._add_window(entry.step, entry.bands, retain)

    def _add_window(self, result: WindowResult, bands: Bands | None, retain: int) -> None:
        index, stored = result.window.index, zlib.compress(result.to_stored().encode(), 1)
        self.execute("INSERT OR REPLACE INTO windows VALUES (?, ?)", index, stored)
        self.execute("DELETE FROM pictures WHERE number = ?", index)
        size = len(stored)
        if bands:
            self.add_bands(index, bands)
            size += bands.numbers.nbytes // 2
        whole = retain if self.folder else min(retain, _RESULT_BYTES_IN_MEMORY // size + 1)
        for table, kept in ("timeline", retain), ("windows", whole), ("pictures", whole), ("statistics", whole):
            self.execute(f"DELETE FROM {table} WHERE number <= ?", index - kept)
        if result._samples:
            self._add_pictures(index, result._samples)

    def index(self, entry: Entry) -> None:
        """Enter a step in the timeline or among the actions, and what it changed among the incidents and events."""
        step, window, action = entry.step, None, None
        if isinstance(step, WindowResult):
            window, brief = step.window.index, WindowBrief.of(step, entry.time)
            self.execute("INSERT OR REPLACE INTO timeline VALUES (?, ?)", window, brief.to_stored())
        else:
            action = step
            self._put("actions", self._next_number("actions"), action)
        latest = self._read(IncidentRecord, "incidents ORDER BY number DESC LIMIT 1")
        for kind, incident in entry.changes(latest[0] if latest else None):
            self._put("incidents", incident.id or 0, incident)
            if kind:
                number = self._next_number("events")
                self._put("events", number, IncidentEvent(number, kind, incident, window, action, entry.time))

    def _add_pictures(self, index: int, samples: Samples) -> None:
        """When room runs out, the windows that best show an incident are the last to lose their pictures."""
        reference, current = _thinned(samples.reference), _thinned(samples.current)
        self.execute("INSERT INTO pictures VALUES (?, ?, ?)", index, reference, current)
        self.execute(
            """
            DELETE FROM pictures WHERE number IN (
                SELECT number FROM (
                    SELECT number, sum(length(reference) + length(current)) OVER (
                        ORDER BY number = ? DESC,
                                 number IN (SELECT json_extract(record, '$.exhibit') FROM incidents) DESC,
                                 number DESC
                    ) AS bytes FROM pictures
                ) WHERE bytes > ?
            )
            """,
            index,
            _BYTES_OF_ALL_PICTURES,
        )

    def _statistic_names(self, key: str) -> tuple[StatisticName, ...]:
        [(names,)] = self.execute("SELECT names FROM statistic_names WHERE key = ?", key)
        return tuple(StatisticName(*name) for name in json.loads(names))

    def _with_actions(self, incidents: list[IncidentRecord]) -> list[IncidentRecord]:
        actions: dict[int | None, list[Action]] = {}
        first = min((incident.id or 0 for incident in incidents), default=_ALL)
        concerned = "actions WHERE json_extract(record, '$.incident') >= ? ORDER BY number"
        for action in self._read(Action, concerned, first):
            actions.setdefault(action.incident, []).append(action)
        return [replace(incident, actions=actions.get(incident.id, [])) for incident in incidents]

    def _read(self, kind: type[AnyRecord], where: str, *values: float | str) -> list[AnyRecord]:
        with self.explained():
            return [kind.from_stored(record) for (record,) in self.execute(f"SELECT record FROM {where}", *values)]

    def _next_number(self, table: str) -> int:
        return int(self.execute(f"SELECT coalesce(max(number), 0) + 1 FROM {table}")[0][0])

    def _put(self, table: str, number: int, record: Record) -> None:
        self.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", number, record.to_stored())
        self.execute(f"DELETE FROM {table} WHERE number <= ?", number - _MOST_RECORDS)

    def _set(self, table: str, values: Mapping[str, Any]) -> None:
        """None deletes a key."""
        for key, value in values.items():
            if value is None:
                self.execute(f"DELETE FROM {table} WHERE key = ?", key)
            else:
                self.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", key, json.dumps(value))


def _bounded(number: int, lowest: int = -1) -> int:
    """Users name indices of any size, and SQLite takes 64 bits."""
    return max(lowest, min(number, _ALL))


def _thinned(rows: pa.Table) -> bytes:
    """As many rows of a sample as fit a picture's share of the room. Those of a slice come last, and get their part."""
    fitting = max(rows.num_rows * _PICTURE_BYTES // max(rows.nbytes, 1), 100)
    if fitting < rows.num_rows:
        rows = take(rows, np.arange(fitting) * rows.num_rows // fitting)
    return table_to_bytes(rows)
