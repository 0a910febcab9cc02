"""Bringing a table's windows up to date: a new piece adds to their summaries, and a lost one has them read again."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from driftwatch.encode.keys import ROWS
from driftwatch.encode.sample import capacity_for
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import Windowing
from driftwatch.engine.census import Extent, total
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.inventory import Inventory
from driftwatch.monitor.measuring import remembered, together
from driftwatch.monitor.table import STRETCH

_LATEST_WINDOWS = 8
"""So many get a full sample. Those of a backlog get a replay's."""
_OLDER_SHARE = 0.25
"""Rows leave from the old end if the older ones that remain are at most this many beside them, such as strays."""


class Reader:
    """The windows that are `scanned` already are handed out once, unless the table changes first."""

    def __init__(self, inventory: Inventory, engine: Engine, scanned: dict[int, Closed]) -> None:
        self._inventory, self._engine = inventory, engine
        self._scanned, self._scanned_look = scanned, inventory.head.look
        self._windowing = Windowing(engine.options)

    def read(self, keys: Sequence[int]) -> Iterator[Closed | None]:
        """Each window with all its rows as they are now, or None if some of those cannot be reached just now."""
        inventory, latest = self._inventory, set(keys[-_LATEST_WINDOWS:])
        for start in range(0, len(keys), STRETCH):
            looks = {key: self._read_up_to(key) for key in keys[start : start + STRETCH]}
            reachable = {key for key, look in looks.items() if inventory.is_listed(inventory.holders([key], look))}
            found = dict[int, Closed]()
            for look in set(looks.values()):
                found |= self._scan([key for key in looks if looks[key] == look and key in reachable], look, latest)
            for key, look in looks.items():
                yield self._updated(key, look, found.pop(key, None)) if key in reachable else None

    def as_read(self, key: int) -> Closed | None:
        """The window as it was last read, unless it has left the history."""
        if key in self._engine.waiting:
            return self._engine.waiting[key]
        empty, state = Closed.at(key, self._windowing), self._inventory.window(key)
        if state.index is None:
            return empty
        past = self._engine.tracker.detector.memory.history.window(state.index)
        return remembered(past, self._windowing) if past and past.summary.span.label == empty.start else None

    def whole(self, key: int) -> Closed:
        return self._scan([key], 0, {key}).get(key) or Closed.at(key, self._windowing)

    def _read_up_to(self, key: int) -> int:
        """The last look whose pieces need not be read again."""
        state = self._inventory.window(key)
        if self._has_expired_rows(key):
            return state.look
        return 0 if state.lost or self.as_read(key) is None else state.look

    def _has_expired_rows(self, key: int) -> bool:
        """Whether rows of it have left the table from the old end, by retention or because it is an inbox."""
        inventory, state = self._inventory, self._inventory.window(key)
        if inventory.seen.whole_from is not None:
            return self._windowing.span(key).start < inventory.seen.whole_from
        held, gained = inventory.totals.get(key, Extent()), self._gained(key)
        # A compaction writes its files first, so it is the rows' old copies that leave.
        was_doubled = not gained.rows and (held == state.lost or [held.rows] == list(state.judged[:1]))
        older = (extent.rows for at, extent in inventory.totals.items() if at < key)
        if state.lost and not was_doubled and sum(older) <= _OLDER_SHARE * state.rows:
            return True
        still_there = held.rows - gained.rows
        return still_there + (state.lost.rows if state.lost else 0) < state.rows

    def _gained(self, key: int) -> Extent:
        new = self._inventory.holders([key], self._inventory.window(key).look)
        return total(self._inventory.entries[id].windows for id in new).get(key, Extent())

    def _updated(self, key: int, after: int, new: Closed | None) -> Closed:
        """`new` has the rows of the pieces that came `after` some look."""
        state, detector = self._inventory.window(key), self._engine.tracker.detector
        earlier, has_expired_rows = self.as_read(key), self._has_expired_rows(key)
        if not after and not has_expired_rows:
            found = new or Closed.at(key, self._windowing)
        elif earlier is None:  # It has left the history, so only the table can tell its rows.
            found = replace(self.whole(key), index=state.index if has_expired_rows else None)
        elif new is None:
            found = earlier
        elif has_expired_rows and (self._gained(key) == state.lost or _share_rows(earlier, new)):
            # They were written anew. If they are fewer, the others have expired.
            found = self.whole(key) if self._inventory.rows(key) >= state.rows else earlier
        else:
            found = together(detector, earlier, new)
        if not state.unplaced:
            return found
        unplaced = replace(Summary.empty(detector.layout), set_aside=state.unplaced)
        return together(detector, found, replace(found, summary=unplaced))

    def _scan(self, keys: Sequence[int], after: int, latest: set[int]) -> Mapping[int, Closed]:
        if self._inventory.head.look != self._scanned_look:
            self._scanned.clear()
        found = {key: self._scanned.pop(key) for key in keys if key in self._scanned and not after}
        wanted, detector = [key for key in keys if key not in found], self._engine.tracker.detector
        if not (ids := self._inventory.holders(wanted, after)):
            return found
        like = detector.reference.whole.sample
        capacities = dict.fromkeys(latest, capacity_for(like))
        return found | self._inventory.table(ids).scan(wanted, detector.layout, like, capacities)


def _share_rows(earlier: Closed, new: Closed) -> bool:
    """Whether most rows of the one are rows of the other. Their content alone counts only if they have no key."""
    old, now = (window.summary.sketches if window.summary else {} for window in (earlier, new))
    names = old.keys() & now.keys()
    for first, second in itertools.permutations([old, now]):
        for name in names - {ROWS} or names:
            comparable, common = first[name].found_in(second[name])
            if 2 * common > comparable:
                return True
    return False
