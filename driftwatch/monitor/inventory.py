"""What a table held at the last look: its pieces, the windows of their rows, and how far each window is read."""

import collections
import contextlib
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME, Windowing
from driftwatch.engine.backends import open_backend
from driftwatch.engine.census import Census, Extent, row_counts, take_census, total
from driftwatch.errors import DataError
from driftwatch.monitor.rejections import late_rows
from driftwatch.monitor.table import Table, fewest_rows
from driftwatch.options import MonitorOptions
from driftwatch.sources.base import Dataset, Rejection, Selection, Split, fatal_input
from driftwatch.sources.pieces import Look, Piece
from driftwatch.sources.source import Source
from driftwatch.sources.storage import GoneError, UnreachableError
from driftwatch.sources.time_limits import Limits

HEAD = "table"
"""The key of the offsets that only a reconciled table has."""
RETRY_SECONDS = 300.0
"""How often pieces that were set aside get another try: their permissions, say, may have been put right."""
_PIECE, _WINDOW = "piece ", "window "
_STRAY_SHARE, _CHECKED_PIECES = 0.01, 100


@dataclass(frozen=True)
class PieceState:
    """What is known of a piece. A state folder stores the fields of this and the next two classes by name."""

    name: str
    look: int
    """The number of the look that found it."""
    windows: dict[int, Extent] = field(default_factory=dict)
    is_limited: bool = False
    """Whether old rows of it may have been passed over."""
    fault: str | None = None


@dataclass(frozen=True)
class WindowState:
    """How far a window has been read and judged."""

    look: int = 0
    """It has been read from the pieces of the looks up to this one."""
    rows: int = 0
    """How many that gave. The table may hold fewer by now, if they have expired."""
    lost: Extent | None = None
    """The rows of those pieces that are gone since."""
    unplaced: int = 0
    """Rows without a time that came beside its own, and have yet to be added to it."""
    index: int | None = None
    """That of its verdict."""
    judged: Sequence[int] = ()
    """The `fingerprint` of what that verdict was on."""
    starts_late: bool = False
    ends_early: bool = False
    """With `starts_late`, whether the start or the end of the data cut it short."""


@dataclass(frozen=True)
class Head:
    """How far the table as a whole has been followed."""

    look: int = 0
    version: str | None = None
    floor: int = NO_TIME
    """No earlier window is judged, or judged again."""
    filled: int | None = None
    """The last window that was judged with rows, strays aside."""


_UNREAD = WindowState()


def fingerprint(summary: Summary | None, is_partial: bool) -> list[int]:
    """A window is judged again only if this has changed."""
    return [summary.rows, summary.checksum, summary.set_aside, is_partial] if summary else [0, 0, 0, is_partial]


class Inventory:
    """Its offsets are all that it knows. The caller stores the `changes` to them with each step, and clears those."""

    def __init__(self, source: Source, options: MonitorOptions, offsets: Mapping[str, Any]) -> None:
        self.source, self._options, self._windowing = source, options, Windowing(options)
        self.head = Head(**offsets.get(HEAD, {}))
        self.entries: dict[str, PieceState] = {}
        self.windows: dict[int, WindowState] = {}
        for key, stored in offsets.items():
            if key.startswith(_PIECE):
                extents = {window: Extent(*extent) for window, extent in stored["windows"]}
                self.entries[key.removeprefix(_PIECE)] = PieceState(**stored | {"windows": extents})
            elif key.startswith(_WINDOW):
                lost = stored["lost"] and Extent(*stored["lost"])
                self.windows[int(key.removeprefix(_WINDOW))] = WindowState(**stored | {"lost": lost})
        self.replaces_feed = HEAD not in offsets
        self.changes: dict[str, Any] = dict.fromkeys(offsets) if self.replaces_feed else {}
        self.rejections: list[Rejection] = []
        self.seen = Look(())
        self.listing_seconds = 0.0
        self.last_limits: Limits | None = None
        self._pieces: dict[str, Piece] = {}
        self._opened: dict[str, list[tuple[Split, Census]]] = {}
        self._scratch, self._retried = contextlib.ExitStack(), -math.inf
        self._count()

    def look(self, limits: Limits | None = None, wait: bool = False) -> None:
        """Find what has changed. Rows outside the `limits` may be passed over. With `wait`, bad files are set aside."""
        self.close()
        if limits is None and self.source.lists_by_reading and self.head.floor != NO_TIME:
            limits = self.limits(self.head.floor)
        retries = time.monotonic() - self._retried >= RETRY_SECONDS and self.first_fault is not None
        must_list = retries or not self.head.look or (not self._pieces and self.stale())
        started, self.last_limits = time.monotonic(), limits
        seen = self.source.look(self._options, limits, None if must_list else self.head.version, wait)
        self.listing_seconds = time.monotonic() - started
        if seen is None:
            return

        self.seen, self._pieces = seen, {piece.id: piece for piece in seen.pieces}
        if retries:
            self._retried = time.monotonic()
        new = [p for p in seen.pieces if p.id not in self.entries or (retries and self.entries[p.id].fault)]
        gone = self._gone(seen)
        if new or gone or not self.head.look:
            found = self._take_in(new, limits, wait)
            self._account_for(found.values(), [self._lose(id) for id in gone])
            for id, entry in found.items():
                self._set_entry(id, entry)
            self.set_head(look=self.head.look + 1)
            self._count()
        if seen.version != self.head.version:
            self.set_head(version=seen.version)

    def forget(self) -> None:
        """Begin anew, before anything has been stored."""
        self.entries, self.head, self.changes, self.rejections = {}, Head(), {}, []

    def limits(self, first: int, last: int | None = None) -> Limits:
        """Of the windows from `first` to `last`."""
        end = None if last is None else self._windowing.span(last).end
        return Limits(str(self._options.time_column), self._windowing.span(first).start, end)

    def stale(self) -> list[int]:
        """The windows whose rows are not those that were read."""
        recent = (key for key in self._holders if key >= self.head.floor)
        unread = (key for key in recent if self.entries[self._holders[key][-1]].look > self.window(key).look)
        return sorted({*unread, *(key for key, state in self.windows.items() if state.lost or state.unplaced)})

    def holders(self, keys: Collection[int], after: int) -> set[str]:
        """The pieces with rows of some windows that were found `after` some look."""
        return {id for key in keys for id in self._holders.get(key, ()) if self.entries[id].look > after}

    @property
    def first_fault(self) -> str | None:
        """Why a piece has been set aside, if any has."""
        return next((entry.fault for entry in self.entries.values() if entry.fault), None)

    def rows(self, key: int) -> int:
        return self.totals[key].rows if key in self.totals else 0

    def latest_with_rows(self, until: int) -> int | None:
        return max((key for key, extent in self.totals.items() if extent.rows and key <= until), default=None)

    @property
    def horizon(self) -> int:
        """The last window that can have rows by now. Local times may have been taken for UTC."""
        return self._windowing.key_at(round(time.time() * MICROSECONDS) + DAY) + 1

    def is_listed(self, ids: Iterable[str]) -> bool:
        return all(id in self._pieces for id in ids)

    def table(self, ids: Collection[str] | None = None, checksums: bool = True) -> Table:
        """Of some pieces or of all, in the order of the listing. It raises if the time column gives no times."""
        if ids is None:
            ids = {id for id, entry in self.entries.items() if entry.windows}
        if ids and not self._pieces:  # Its version was the known one, so the look has listed nothing.
            seen = self.source.look(self._options, self.last_limits, None, wait=False)
            self._pieces = {piece.id: piece for piece in seen.pieces} if seen else {}
        pieces = [piece for id, piece in self._pieces.items() if id in ids]
        if errors := self._open(pieces):
            raise next(iter(errors.values()))
        parts = [part for piece in pieces for part in self._opened[piece.id]]
        dataset = Dataset(self.source.name, [split for split, _ in parts])
        return Table(dataset, self._options, [census for _, census in parts], checksums)

    def set_aside(self, error: DataError) -> bool:
        """Do without the piece that an error names, if it names one."""
        named = [piece for piece in self._pieces.values() if piece.id in self.entries and piece.name in str(error)]
        if not named or self.source.lists_by_reading or all(self.entries[piece.id].fault for piece in named):
            return False
        piece = max(named, key=lambda piece: len(piece.name))
        self._lose(piece.id)
        if not isinstance(error, GoneError):
            self._set_entry(piece.id, PieceState(piece.name, self.head.look, fault=str(error)))
            self.rejections.append(Rejection("unreadable_file", 1, str(error)))
        self._count()
        return True

    @property
    def complete_until(self) -> int | None:
        """A folder's name counts only if its rows bear it out: it may be that of a load, or in another zone."""
        if self.seen.complete_until is None:
            return None
        named = [(p.period, self.entries[p.id]) for p in self.seen.pieces if p.period and p.id in self.entries]
        rows = strays = 0
        for period, entry in sorted(named, key=lambda pair: pair[0].end)[-_CHECKED_PIECES:]:
            for extent in entry.windows.values():
                rows += extent.rows
                if extent.first < period.start or extent.last >= period.end:
                    strays += extent.rows
        return self.seen.complete_until if strays < _STRAY_SHARE * rows else None

    def window(self, key: int) -> WindowState:
        return self.windows.get(key, _UNREAD)

    def set_window(self, key: int, **changes: Any) -> None:
        self.windows[key] = replace(self.window(key), **changes)
        self.changes[f"{_WINDOW}{key}"] = asdict(self.windows[key])

    def set_head(self, **changes: Any) -> None:
        self.head = replace(self.head, **changes)
        self.changes[HEAD] = asdict(self.head)
        for key in [key for key in self.windows if key < self.head.floor]:
            del self.windows[key]
            self.changes[f"{_WINDOW}{key}"] = None

    def close(self) -> None:
        """Let go of what the last look opened."""
        self._opened = {}
        self._scratch.close()

    def _gone(self, seen: Look) -> list[str]:
        """An empty listing proves nothing: a share that is not mounted looks the same."""
        unknown = tuple(f"{name}/" for name in (*seen.unsettled, *(piece.name for piece in seen.pieces if piece.fault)))
        is_sure = seen.pieces or seen.whole_from is not None
        missing = [id for id in self.entries if id not in self._pieces] if is_sure else []
        return [id for id in missing if not f"{self.entries[id].name}/".startswith(unknown)]

    def _take_in(self, pieces: Sequence[Piece], limits: Limits | None, wait: bool) -> dict[str, PieceState]:
        old = self._named_as_old(pieces, limits) if limits else set()
        errors = self._open([piece for piece in pieces if not (piece.is_unwanted or piece.fault or piece.id in old)])
        found = {}
        for piece in pieces:
            error = errors.get(piece.id)
            if error and (isinstance(error, UnreachableError) or not wait):
                raise error
            if isinstance(error, GoneError):
                continue
            fault = str(error) if error else piece.fault
            if fault and piece.id not in self.entries:
                self.rejections.append(Rejection("unreadable_file", 1, fault))
            windows = total(census.windows for _, census in self._opened.get(piece.id, ()))
            found[piece.id] = PieceState(piece.name, self.head.look + 1, windows, limits is not None, fault)
        return found

    def _named_as_old(self, pieces: Sequence[Piece], limits: Limits) -> set[str]:
        """Rows are filed under their own date or a later one. The last of the earlier folders must bear that out."""
        ends = {p.id: p.period.end for p in pieces if p.period and p.period.end + DAY <= limits.start}
        latest = max(ends.values(), default=None)
        tried = [piece for piece in pieces if piece.id in ends and ends[piece.id] == latest]
        if self._open(tried):
            return set()
        lasts = (e.last for piece in tried for _, census in self._opened[piece.id] for e in census.windows.values())
        return set(ends) if max(lasts, default=NO_TIME) < limits.start else set()

    def _open(self, pieces: Sequence[Piece]) -> dict[str, DataError]:
        """Open some pieces and count their rows, once for each look. Returns what went wrong with any."""
        errors: dict[str, DataError] = {}
        if not (pieces := [piece for piece in pieces if piece.id not in self._opened]):
            return errors
        if not self.source.may_read(f"the pieces after window {self.head.filled}") and not self.source.lists_by_reading:
            errors = {piece.id: error for piece in pieces if (error := self._try_alone(piece))}
            pieces = [piece for piece in pieces if piece.id not in errors]
        splits: list[tuple[str, Split]] = []
        for piece, opened in zip(pieces, self.source.open(pieces, self._scratch) if pieces else (), strict=True):
            if isinstance(opened, DataError):
                errors[piece.id] = opened
            else:
                self._opened[piece.id] = []
                splits += [(piece.id, split) for split in opened]
        if not splits:
            return errors
        with open_backend(self._options) as backend:
            censuses = take_census([split for _, split in splits], self._options, backend, strict=False)
        for (id, split), census in zip(splits, censuses, strict=True):
            self._opened[id].append((split, census))
            if census.error:
                errors[id] = census.error
        self._opened = {id: parts for id, parts in self._opened.items() if id not in errors}
        return errors

    def _try_alone(self, piece: Piece) -> DataError | None:
        """The monitor keeps dying over several pieces. Reading each by itself tells which is at fault."""
        if not self.source.may_read(piece.id):
            return fatal_input(piece.name)
        [opened] = self.source.open([piece], self._scratch)
        with contextlib.suppress(DataError):  # The reading proper will tell of that.
            for split in () if isinstance(opened, DataError) else opened:
                collections.deque(split.read(Selection()), maxlen=0)
        return None

    def _lose(self, id: str) -> PieceState:
        entry = self.entries[id]
        self._set_entry(id, None)
        for key, extent in entry.windows.items():
            if (state := self.window(key)).look >= entry.look:
                self.set_window(key, lost=extent + (state.lost or Extent()))
        return entry

    def _account_for(self, new: Collection[PieceState], gone: Collection[PieceState]) -> None:
        """Count what the `new` pieces have that cannot be judged, unless it was in those that are `gone`."""
        gained, lost = (total(entry.windows for entry in entries) for entries in (new, gone))

        def net(field: str, keys: Collection[int]) -> int:
            return sum(max(getattr(gained[key], field) - getattr(lost.get(key, Extent()), field), 0) for key in keys)

        old = [key for key in gained if NO_TIME < key < self.head.floor]
        if self.head.look and not any(entry.is_limited for entry in (*new, *gone)) and (late := net("rows", old)):
            self.rejections.append(late_rows(late, self._windowing.span(max(old)).label))
        recent, horizon = gained.keys() - old, self.horizon
        future = [key for key in gained if key > horizon]
        earliest = min(gained.keys() - {NO_TIME} | {self.head.filled or math.inf})
        if earliest <= horizon and (ahead := net("rows", future)):
            why = f"a row of {self._windowing.span(max(future)).label} lies in the future, and waits for its time"
            self.rejections.append(Rejection("too_far_ahead", ahead, why))
        if untimed := net("untimed", recent):
            why = f"{self._options.time_column!r} is missing or is no time"
            self.rejections.append(Rejection("bad_time", untimed, why))
        if malformed := net("malformed", recent):
            details = (census.first_malformed for parts in self._opened.values() for _, census in parts)
            self.rejections.append(Rejection("malformed", malformed, next(filter(None, details), "")))
        # What lies among no rows at all goes with the latest ones. At the first look it may be years' worth.
        latest = max(gained.keys() - {NO_TIME}, default=self.head.filled or NO_TIME)
        more = net("set_aside", recent & {NO_TIME})
        if more and self.head.look and latest != NO_TIME and latest >= self.head.floor:
            self.set_window(latest, unplaced=self.window(latest).unplaced + more)

    def _set_entry(self, id: str, entry: PieceState | None) -> None:
        self.changes[_PIECE + id] = entry and vars(entry) | {"windows": list(entry.windows.items())}
        if entry:
            self.entries[id] = entry
        else:
            del self.entries[id]

    def _count(self) -> None:
        self.totals = total(entry.windows for entry in self.entries.values())
        """What the table holds of each window."""
        self.totals.pop(NO_TIME, None)
        self.fewest_rows = fewest_rows(row_counts(self.totals))
        self.solid = sorted(key for key, extent in self.totals.items() if extent.rows >= self.fewest_rows)
        """The windows with more than a few strays."""
        self._holders: dict[int, list[str]] = {}
        for id, entry in sorted(self.entries.items(), key=lambda item: item[1].look):
            for key in entry.windows.keys() - {NO_TIME}:
                self._holders.setdefault(key, []).append(id)
