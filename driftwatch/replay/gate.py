"""The nightly gate: the verdict on one window, from a monitor that has been over the windows before it."""

import contextlib
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from driftwatch.checks.base import FEWEST_WINDOWS
from driftwatch.detect.history import FEWEST_POOLED
from driftwatch.detect.reference import Reference
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import MICROSECONDS, Windowing, require_time_column
from driftwatch.engine.fit import prepare
from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError, OptionError, StorageError
from driftwatch.monitor.core import Core
from driftwatch.monitor.identity import load_copy, require_options
from driftwatch.monitor.store import Store
from driftwatch.options import CheckOptions
from driftwatch.phrases import counted, flag, harmless
from driftwatch.replay.pruning import Pruner
from driftwatch.replay.table import Table, current_key, reference_length, require_times
from driftwatch.results import WindowResult
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.memory import Memory
from driftwatch.sources.paths import is_pipe
from driftwatch.sources.registry import source_for

log = logging.getLogger("driftwatch")

_FEWEST_WINDOWS = 7
_MADE_BY_CHECK = "made_by_check"


def run_check(data: Any, options: CheckOptions) -> WindowResult:
    options = options.parse({"window": "1d", "rolling": options.last} | options.given())
    if options.window.unit != "seconds":
        raise OptionError(f"'check' needs windows of event time, such as 1d, but --window is {options.window}")
    require_time_column(options)
    at = None if options.at is None else Windowing(options).key_at(_instant(options.at, ZoneInfo(options.timezone)))
    with contextlib.closing(Store(options.state, owner=True)) as store:
        seen = _last_seen(store, options)
        if seen is None or at is None or at >= seen:
            return _Gate(data, options, store, seen).judge(at)
    log.warning("The state has gone past this window, so it is judged without the state and its feedback.")
    with contextlib.closing(Store()) as store:
        return _Gate(data, options, store, None).judge(at)


def _instant(when: str, zone: ZoneInfo) -> int:
    if when == "yesterday":
        moment = datetime.combine(datetime.now(zone).date() - timedelta(1), time())
    else:
        moment = datetime.fromisoformat(when)
    return math.floor(moment.replace(tzinfo=moment.tzinfo or zone).timestamp()) * MICROSECONDS


def _last_seen(store: Store, options: CheckOptions) -> int | None:
    """The key of the last window in the state folder, if there is one."""
    if not store.folder or not store.fact("engine"):
        return None
    if not store.fact(_MADE_BY_CHECK):
        raise StorageError(f"the state in {store.folder} is a monitor's. Give 'check' a --state folder of its own")
    require_options(store.folder, store.fact("fixed_options"), options)
    if not (last := next(store.windows(last=1), None)):  # Feedback can come before the first whole window.
        return None
    return Windowing(options).key_at(_instant(str(last.window.start), ZoneInfo(options.timezone)))


class _Gate:
    def __init__(self, data: Any, options: CheckOptions, store: Store, seen: int | None) -> None:
        self._data, self._options, self._store, self._seen = data, options, store, seen
        self._windowing, self._now = Windowing(options), current_key(options)
        self._reach = options.last + reference_length(options.window, options.last)

    def judge(self, at: int | None) -> WindowResult:
        with self._open(at) as table:
            key = self._latest(table) if at is None else at
            core, first, scanned = self._start(table, key)
            core.engine.tracker.keep_level()
            with contextlib.closing(core), reporter.get()("Replaying", key + 1 - first) as advance:
                windows = table.windows(range(first, key + 1), core.engine.tracker.detector, scanned)
                for number, window in enumerate(windows, first):
                    # A window that is judged again, or is not over yet, leaves the state as it is.
                    if number == self._seen or number >= self._now or not self._store.folder:
                        result = core.engine.judge(window, in_full=number == key)
                    else:
                        [result] = core.advance(map(core.engine.judge, [window]), {})
                    advance(1)
        if key == self._seen:
            result = replace(result, window=replace(result.window, index=result.window.index - 1))
        return replace(result, notes=[*result.notes, *table.notes, *self._notes(result, key, at)])

    @contextlib.contextmanager
    def _open(self, at: int | None) -> Iterator[Table]:
        """As little of the data as is sure to hold the window to judge, and those before it that are needed."""
        filter, end = self._options.filter, self._windowing.span(self._now if at is None else at).end
        if source_for(self._data) is not Memory and not is_pipe(str(self._data)):  # Those may not open twice.
            pruner = Pruner(self._data, self._options, end)
            if self._seen is not None:
                filter = pruner.filter(self._windowing.span(self._seen + (at not in (None, self._seen))).start, end)
            elif at is not None:
                filter = pruner.filter(self._windowing.span(at - self._reach).start, end)
            elif (recent := pruner.recent_time()) is not None:
                filter = pruner.filter(self._windowing.span(self._windowing.key_at(recent) - self._reach).start, end)
        with contextlib.ExitStack() as stack:
            try:
                dataset = stack.enter_context(open_dataset(self._data, self._options, filter))
            except OptionError:  # A wrong time column must not be blamed on a filter that the user did not write.
                with open_dataset(self._data, self._options, self._options.filter) as whole:
                    require_times(whole, self._options)
                raise
            yield Table(dataset, self._options)

    def _latest(self, table: Table) -> int:
        """Rows that are dated in the future are mistakes, and must not hide the real latest window."""
        keys = [key for key in table.counts if key <= self._now] + ([] if self._seen is None else [self._seen])
        if not keys:
            raise DataError(f"{table.name} has no rows to check. Look at it, at --time-column and at any --filter")
        return max(keys)

    def _start(self, table: Table, key: int) -> tuple[Core, int, dict[int, Summary]]:
        """A monitor, the first window that it has yet to see, and the summaries that are at hand of those."""
        if self._store.folder and self._seen is not None:
            return self._resume(load_copy(self._store.folder)), min(self._seen + 1, key), {}
        learned = self._reference_windows(table, key)
        reference, scanned = table.learn(learned, key + 1)
        with self._store.transaction():
            self._store.set_facts({_MADE_BY_CHECK: True})
        return Core.start(self._store, reference, reference, self._options), learned.stop, scanned

    def _resume(self, copy: Reference) -> Core:
        reference, options = prepare(copy, self._options)
        kept = [flag(name) for name in copy.settings if name not in self._options.model_fields_set]
        kept += ["--ignore"] * bool(self._options.ignore and set(options.ignore) - set(self._options.ignore))
        if kept:
            log.warning("The state keeps %s from an earlier run. To drop that, use a new folder.", ", ".join(kept))
        return Core.start(self._store, copy, reference, options)

    def _reference_windows(self, table: Table, key: int) -> range:
        """They lie as early as the data allows, so that a lasting fault begins after them and is seen to begin."""
        extent = table.extent(before=key)
        first = max(extent.start, key - self._reach)
        filled = [number for number in range(first, key) if table.counts[number]] if extent else []
        if len(filled) < _FEWEST_WINDOWS:
            raise DataError(f"{table.name} {self._lack_of_history(filled, key)}")
        enough = filled[:FEWEST_POOLED][-1]
        return range(first, max(key - self._options.last, first + (key - first) // 3, enough + 1))

    def _lack_of_history(self, filled: list[int], key: int) -> str:
        label = self._windowing.span(key).label
        if filled and key - filled[-1] > self._options.last:
            return f"has stopped: its last rows before {label} are of {self._windowing.span(filled[-1]).label}"
        if not filled:
            return (
                f"has too little history before {label}: none of the {self._reach} windows before it has rows. Either "
                f"the table has stopped, or it starts later. Look at --at and --window ({self._options.window})"
            )
        return (
            f"has too little history before {label}: 'check' needs {_FEWEST_WINDOWS} windows with rows among the "
            f"{self._reach} before it. Look at --at and --window ({self._options.window}), or use 'compare'"
        )

    def _notes(self, result: WindowResult, key: int, at: int | None) -> Iterator[str]:
        if result.rows.expected is None and "volume" not in self._options.skip_checks:
            yield harmless(f"The row count was not judged: that takes {FEWEST_WINDOWS} windows, one of them like this.")
        if key >= self._now:
            yield harmless("This window is not over yet, so it may lack rows. --at yesterday judges a whole day.")
        elif at is None and key < self._now - 1:
            age = counted(self._now - key, "window")
            yield harmless(f"The latest rows are {age} old. To fail when a day is missing, pass --at yesterday.")
