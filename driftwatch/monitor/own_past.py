"""A table as its own reference: earlier windows are learned from, and the later ones are judged as if they came now."""

from dataclasses import replace
from typing import Any, TypeVar

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.history import FEWEST_POOLED
from driftwatch.detect.reference import Reference
from driftwatch.encode.windows import NO_TIME, Windowing
from driftwatch.engine.fit import BAKED_IN, prepare
from driftwatch.errors import DataError, OptionError
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.core import Core
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.identity import load_copy
from driftwatch.monitor.inventory import Inventory, fingerprint
from driftwatch.monitor.reconciler import Reconciler
from driftwatch.monitor.store import Store
from driftwatch.monitor.table import Table, current_key, reference_length
from driftwatch.options import MonitorOptions
from driftwatch.sources.daily import Daily
from driftwatch.sources.source import Source

Options = TypeVar("Options", bound=MonitorOptions)

FEWEST_WINDOWS, REPLAYED_WINDOWS = 7, 56


class TooYoungError(DataError):
    """The table has too few windows with rows to learn from. Later it may have more."""

    def __init__(self, table: str, lack: str, advice: str = "") -> None:
        super().__init__(f"{table} {lack}. {advice}".removesuffix(". "))
        self.lack = lack


class OwnPast:
    """The `last` windows are judged. The reference lies before them, so that a lasting fault is seen to begin."""

    def __init__(self, inventory: Inventory, options: MonitorOptions, last: int, wait: bool = False) -> None:
        self._inventory, self._options, self._last, self._wait = inventory, options, last, wait
        self._reach = last + reference_length(options.window, last)

    def latest(self) -> int:
        """The latest window with rows. Those that are dated in the future are mistakes, and must not hide it."""
        inventory, now = self._inventory, current_key(self._options)
        if isinstance(inventory.source, Daily):
            return now
        for limits in inventory.limits(now - 2 * self._reach), None:
            inventory.forget()
            inventory.look(limits, self._wait)
            latest = inventory.latest_with_rows(now)
            if latest is not None and (limits is None or latest >= now - self._reach):
                return latest
        inventory.table()  # It raises if the time column is at fault.
        if fault := inventory.first_fault:
            raise DataError(fault)
        raise TooYoungError(inventory.source.name, "has no rows", "Look at it, at --time-column and at any --filter")

    def look(self, key: int, is_final: bool) -> None:
        """At what is needed to judge the window `key`, and unless that `is_final`, any later one."""
        if not isinstance(self._inventory.source, Daily):
            self._inventory.look(self._inventory.limits(key - self._reach, key if is_final else None))

    def learn(self, key: int, checksums: bool = True) -> tuple[Reference, dict[int, Closed]]:
        """The reference for a replay up to `key`, and those of the later windows that the same scan has read."""
        if isinstance(source := self._inventory.source, Daily):
            return self._learn_first_sight(source, key), {}
        table = self._inventory.table(checksums=checksums)
        first = max(table.extent(before=key).start, key - self._reach)
        filled = [number for number in range(first, key) if table.counts[number]]
        if len(filled) < FEWEST_WINDOWS or key - filled[-1] > self._last:  # An outage must not become the reference.
            raise TooYoungError(table.name, *self._lack_of_history(table, filled, key))
        stop = max(key - self._last, first + (key - first) // 3, filled[:FEWEST_POOLED][-1] + 1)
        enough = (number + 1 for number in range(stop - 1, key) if table.rows_in(range(first, number + 1)) >= MIN_ROWS)
        if (until := next(enough, None)) is None:
            raise TooYoungError(table.name, f"has too little history: that takes {MIN_ROWS} rows")
        return table.learn(range(first, until), key + 1)

    def _learn_first_sight(self, source: Daily, key: int) -> Reference:
        """A table without times has no past. Its present rows stand in for those of the day before."""
        inventory, day = self._inventory, source.day
        source.day = str(Windowing(self._options).span(key - 1).label)[:10]
        try:
            inventory.look(wait=self._wait)
            table = inventory.table()
            if table.counts[key - 1] < MIN_ROWS:
                raise TooYoungError(table.name, f"has fewer than {MIN_ROWS} rows")
            reference, _ = table.learn(range(key - 1, key), key)
        finally:
            source.day = day
        inventory.forget()
        inventory.look(wait=self._wait)
        return reference

    def _lack_of_history(self, table: Table, filled: list[int], key: int) -> tuple[str, str]:
        """What it lacks, and what to do."""
        windowing, window = Windowing(self._options), self._options.window
        label, earlier = windowing.span(key).label, [number for number in table.counts if number < key]
        if earlier and key - max(earlier) > self._last:
            last = windowing.span(max(earlier)).label
            return f"has stopped: its last rows before {label} are of {last}", "To check those, pass --at latest"
        if not filled:
            return (
                f"has too little history before {label}: none of the {self._reach} windows before it has rows",
                f"Either it has stopped, or it starts later. Look at --at, such as 'latest', and --window ({window})",
            )
        return (
            f"has too little history before {label}: that takes {FEWEST_WINDOWS} windows with rows among the "
            f"{self._reach} before it",
            f"Look at --at and --window ({window}), or use 'compare'",
        )


def own_past_options(options: Options) -> Options:
    return options.parse({"window": "1d", "rolling": REPLAYED_WINDOWS} | options.given())


def require_a_past(source: Source, options: MonitorOptions) -> None:
    if options.window.unit != "seconds" or not options.time_column or not source.is_table({}, wait=False):
        raise OptionError(
            f"{source.name} needs a reference. Only a folder, a file or a table with a time column and windows of time "
            "can be its own"
        )


def is_own(reference: Any, source: Any) -> bool:
    """Whether a monitor's reference is the past of its source."""
    return reference is None or (isinstance(reference, str) and isinstance(source, str) and reference == source)


def known_reference(store: Store, reference: Any, source: Any, options: Options) -> tuple[Reference, Options] | None:
    """The stored one, where a state has begun with the past of its source."""
    return stored_reference(store, options) if is_own(reference, source) and store.fact("engine") else None


def stored_reference(store: Store, options: Options) -> tuple[Reference, Options]:
    """The table's past may have changed since it was learned from, so the state goes on with its own copy."""
    assert store.folder
    copy = load_copy(store.folder)
    kept = {name: value for name, value in copy.settings.items() if name in (*BAKED_IN, "window", "time_column")}
    return prepare(replace(copy, settings=kept), options)


def reconciler_after_reference(
    inventory: Inventory, core: Core, scanned: dict[int, Closed], by_the_clock: bool = False
) -> Reconciler:
    """Its first new window is the one after the reference's last, whose row counts are those of the real traffic."""
    engine = core.engine
    if inventory.head.floor == NO_TIME:
        _mark_reference_as_judged(inventory, engine)
    engine.tracker.keep_level()
    return Reconciler(inventory, core, scanned, by_the_clock)


def _mark_reference_as_judged(inventory: Inventory, engine: Engine) -> None:
    """Its windows count as read and judged, so that a change of their rows revises them like any others."""
    key_at = Windowing(engine.options).key_at
    last = key_at(engine.reference.windows[-1].span.start)
    floor = last + 1
    for window in reversed(engine.tracker.detector.memory.history.windows[-engine.options.revisited_windows :]):
        summary = window.summary
        if isinstance(inventory.source, Daily) or not summary.span.label or key_at(summary.span.start) != floor - 1:
            break
        floor -= 1
        inventory.set_window(floor, index=window.number, look=inventory.head.look, rows=summary.rows)
        inventory.set_window(floor, judged=fingerprint(summary, summary.span.partial), starts_late=summary.span.partial)
    inventory.set_head(floor=floor, filled=last)
