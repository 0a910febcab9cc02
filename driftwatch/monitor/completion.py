"""Which of a table's windows have all their rows by now, or should have."""

import itertools
import time

from driftwatch.encode.coverage import Coverage
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.inventory import Inventory

QUIET_SECONDS = 10.0
"""How long a followed window's rows must stay as they are before it is judged again. Each revision doubles that."""
_FEWEST_LOADS, _RECENT_WINDOWS = 4, 7


class Completion:
    """A follower counts a silence from when it last saw rows come, so event time may lag the clock by any amount.

    A table that is only visited goes `by_the_clock`: its silence is the age of its latest row.
    """

    def __init__(self, inventory: Inventory, engine: Engine, coverage: Coverage, by_the_clock: bool) -> None:
        self._inventory, self._arrivals, self._coverage = inventory, engine.arrivals, coverage
        self._windowing, self._lateness = Windowing(engine.options), engine.options.lateness_microseconds
        self._by_the_clock = by_the_clock
        self._heard, self._moves = time.monotonic(), 0
        """When event time last moved on, and how often it has."""

    def note_arrival(self, until: int) -> bool:
        """Of rows in the windows before `until`. Returns whether event time has moved on."""
        arrivals = self._arrivals
        if self._by_the_clock and arrivals.latest == NO_TIME:
            self._note_earlier_loads(until)
        newer = [e for key, e in self._inventory.totals.items() if key < until and e.last > arrivals.latest]
        if newer:
            first = max(min(extent.first for extent in newer), arrivals.latest + 1)
            was_heard = arrivals.latest != NO_TIME if self._by_the_clock else self._moves
            arrivals.note(first, max(e.last for e in newer), self._silence if was_heard else 0, self._windowing)
            self._heard, self._moves = time.monotonic(), self._moves + 1
        return bool(newer)

    def resume_listening(self) -> None:
        """The time that judging took was no silence of the source."""
        self._heard = time.monotonic()

    def first_incomplete(self, frontier: int) -> int:
        """A window is complete once later rows have come, its writer has said so, or its load is overdue."""
        inventory, arrivals, key_at = self._inventory, self._arrivals, self._windowing.key_at
        if arrivals.latest == NO_TIME:
            return frontier
        lateness = self._lateness
        silence = 0 if inventory.seen.unsettled else self._silence
        limit = key_at(min(arrivals.latest, self._windowing.span(frontier).end - 1) - lateness)
        if self._moves > 1 and arrivals.loads[-1].delay and silence < min(QUIET_SECONDS * MICROSECONDS, lateness):
            limit = min(limit, key_at(arrivals.loads[-1].first_end - 1))  # The files of one export come in any order.
        if (marked := inventory.complete_until) is not None:
            limit = max(limit, key_at(marked))

        # In a silence, event time runs on with the clock. Only a window that looks whole need not wait for a load.
        now, last = arrivals.latest + silence - lateness, key_at(arrivals.latest)
        if not inventory.seen.unsettled and self._looks_whole(last, now):
            limit = max(limit, last + 1)
        return max(limit, key_at(now - arrivals.delay)) if silence > lateness else limit

    def next_deadline(self, key: int) -> float:
        """When the clock alone may next complete a window, in seconds since the epoch."""
        end = self._windowing.span(key).end + self._lateness
        deadlines = ((end + wait) / MICROSECONDS for wait in (0, self._arrivals.delay))
        return next((deadline for deadline in deadlines if deadline > time.time()), float("inf"))

    def _looks_whole(self, key: int, now: int) -> bool:
        """Dates do not tell how far a day has come, but as many rows as on any recent day do."""
        totals, span, latest = self._inventory.totals, self._windowing.span(key), self._arrivals.latest
        rows = max(self._inventory.rows(key), self._inventory.window(key).rows)
        recent = [totals[earlier].rows for earlier in range(key - _RECENT_WINDOWS, key) if earlier in totals]
        is_full = self._by_the_clock and latest == span.start and rows >= max(recent, default=rows + 1)
        return (now >= span.end or is_full) and not self._coverage.is_partial(span, max(rows, 1), last=latest)

    @property
    def _silence(self) -> int:
        if self._by_the_clock:
            return max(round(time.time() * MICROSECONDS) - self._arrivals.latest, 0)
        return round((time.monotonic() - self._heard) * MICROSECONDS)

    def _note_earlier_loads(self, until: int) -> None:
        """The times of a table's files tell its rhythm at first sight, unless they were all copied at once."""
        inventory, arrivals, key_at = self._inventory, self._arrivals, self._windowing.key_at
        pieces = [piece for piece in inventory.seen.pieces if piece.written and piece.id in inventory.entries]
        pieces.sort(key=lambda piece: piece.written)
        loads = [list(load) for _, load in itertools.groupby(pieces, key=lambda piece: key_at(piece.written))]
        if len(loads) < _FEWEST_LOADS:
            return
        for load in loads:
            windows = (window for piece in load for window in inventory.entries[piece.id].windows.items())
            if newer := [extent for key, extent in windows if NO_TIME < key < until and extent.last > arrivals.latest]:
                first, written = max(min(extent.first for extent in newer), arrivals.latest + 1), load[-1].written
                silence = max(written - arrivals.latest, 0) if arrivals.loads else 0
                arrivals.note(first, max(extent.last for extent in newer), silence, self._windowing, written)
