"""The nightly gate: the verdict on one window, from a monitor that has been over the windows before it."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from driftwatch.checks.base import FEWEST_WINDOWS
from driftwatch.encode.windows import NO_TIME, Windowing, require_time_column
from driftwatch.engine.fit import prepare
from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError, OptionError, StorageError
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.core import Core
from driftwatch.monitor.database import FolderInUse
from driftwatch.monitor.following import in_batches
from driftwatch.monitor.identity import require_options
from driftwatch.monitor.inventory import Inventory
from driftwatch.monitor.own_past import OwnPast, TooYoungError, reconciler_after_reference, stored_reference
from driftwatch.monitor.reconciler import Reconciler
from driftwatch.monitor.rejections import Rejections
from driftwatch.monitor.store import Store
from driftwatch.monitor.table import current_key
from driftwatch.options import CheckOptions
from driftwatch.phrases import counted, harmless
from driftwatch.results import Finding, WindowResult, worst
from driftwatch.sources.daily import Daily
from driftwatch.sources.registry import open_source
from driftwatch.sources.source import Source

log = logging.getLogger("driftwatch")

_MADE_BY_CHECK = "made_by_check"
_DAY_SECONDS, _WAIT_SECONDS = 86_400, 60


def run_check(data: Any, options: CheckOptions) -> WindowResult:
    options = options.parse({"window": "1d", "rolling": options.last} | options.given())
    if options.window.unit != "seconds":
        raise OptionError(f"'check' needs windows of event time, such as 1d, but --window is {options.window}")
    require_time_column(options)
    source = open_source(data, options, options.filter)
    with contextlib.closing(Store(options.state, owner=True)) as store:
        if store.fact("engine") and not store.fact(_MADE_BY_CHECK):
            raise StorageError(f"the state in {store.folder} is a monitor's. Give 'check' a --state folder of its own")
        with store.transaction():
            store.set_facts({_MADE_BY_CHECK: True})
        return _Gate(source, options).judge(store, _key_at(options))


def check_monitor(source: Source, options: CheckOptions, reference: str | None) -> WindowResult:
    """As a service's monitor, on its state. Where windows are shorter than a day, it answers for a whole day."""
    at, windowing = _key_at(options), Windowing(options)
    if isinstance(source, Daily):
        at = current_key(options) if options.at in (None, "latest") or at is None else at
        source.day = str(windowing.span(at).label)[:10]
    elif at is not None and options.at and ":" not in options.at and options.window.size < _DAY_SECONDS:
        at = windowing.key_of(str(date.fromisoformat(str(windowing.span(at).label)[:10]) + timedelta(1))) - 1
    gate = _Gate(source, options, reference, max(_DAY_SECONDS // options.window.size, 1))
    with contextlib.closing(_owned(options.state)) as store:
        return gate.judge(store, at)


def _owned(folder: Path | None) -> Store:
    """A running service holds a table's folder only while it visits the table."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return Store(folder, owner=True)
        except FolderInUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _key_at(options: CheckOptions) -> int | None:
    """The window to judge, unless the table is to tell."""
    if options.at is None:
        return current_key(options) - 1
    if options.at == "yesterday":
        return Windowing(options).key_of(str(datetime.now(ZoneInfo(options.timezone)).date() - timedelta(1)))
    return None if options.at == "latest" else Windowing(options).key_of(options.at)


def _last_seen(store: Store, options: CheckOptions) -> int | None:
    """The key of the last window in the state folder, if there is one."""
    if not store.folder or not store.fact("engine"):
        return None
    require_options(store.folder, store.fact("fixed_options"), options)
    last = next(store.windows(last=1), None)  # Feedback can come before the first whole window.
    return Windowing(options).key_of(str(last.window.start)) if last else None


@dataclass(frozen=True)
class _Gate:
    source: Source
    options: CheckOptions
    reference: str | None = None
    """Without one, the table is its own."""
    windows: int = 1
    """How many windows, up to the one that is asked for, can fail it."""

    def judge(self, store: Store, at: int | None) -> WindowResult:
        seen = _last_seen(store, self.options)
        if seen is not None and at is not None and at < seen:
            log.warning("The state has gone past this window, so it is judged without the state and its feedback.")
            with contextlib.closing(Store()) as fresh:
                return self.judge(fresh, at)
        is_first_sight = isinstance(self.source, Daily) and not store.fact("engine")
        inventory = Inventory(self.source, self.options, store.offsets())
        with self.source.resources, contextlib.closing(inventory):
            core, reconciler, key = self._start(inventory, store, at)
            with contextlib.closing(core):
                if fault := inventory.first_fault:
                    raise DataError(fault)
                result = self._replay(core, inventory, reconciler, key)
        if is_first_sight:
            raise TooYoungError(self.source.name, "has no time column, so this first look is only its reference")
        return result

    def _start(self, inventory: Inventory, store: Store, at: int | None) -> tuple[Core, Reconciler, int]:
        """A monitor that has looked at the table, and the window to judge."""
        options, past = self.options, OwnPast(inventory, self.options, self.options.last)
        scanned: dict[int, Closed] = {}
        if self.reference:
            reference, options = prepare(self.reference, options)
            inventory.look()
        elif store.fact("engine"):
            reference, options = stored_reference(store, options)
            seen = _last_seen(store, options) or Windowing(options).key_at(reference.windows[-1].span.start)
            inventory.look(inventory.limits(min(inventory.head.filled or seen, seen) - options.revisited_windows))
        else:
            if at is None:
                at = past.latest()
            else:
                past.look(at, is_final=not store.folder)
            reference, scanned = past.learn(at, checksums=bool(store.folder))
        if at is None:
            now = current_key(options)
            latest = inventory.latest_with_rows(now)
            at = now - 1 if latest is None else max(latest, _last_seen(store, options) or NO_TIME)
        core = Core.start(store, self.reference or reference, reference, options)
        if self.reference:
            return core, Reconciler(inventory, core), at
        return core, reconciler_after_reference(inventory, core, scanned), at

    def _replay(self, core: Core, inventory: Inventory, reconciler: Reconciler, key: int) -> WindowResult:
        options, is_stored = self.options, bool(core.store.folder)
        now = key + 1 if isinstance(self.source, Daily) else current_key(options)
        notes, inventory.rejections = Rejections(inventory.rejections).notes, []
        labels = [Windowing(options).span(each).label for each in range(key + 1 - self.windows, key + 1)]
        *earlier, start = labels
        found = {result.window.start: result for result in core.store.windows(last=self.windows)} if earlier else {}
        found.pop(start, None)
        steps = reconciler.through(min(key, now - 1), in_full=is_stored or key >= now or bool(earlier))
        with reporter.get()("Replaying", key - (inventory.head.filled or key)) as advance:
            for work in in_batches(steps):
                results = core.advance(work, inventory.changes) if is_stored else list(work)
                found |= {result.window.start: result for result in results if result.window.start in labels}
                inventory.changes = {}
                advance(len(results))

        # A window that is unchanged or is not over yet is judged without a trace, by the feedback as it is now.
        result = found.get(start) or reconciler.on_trial(key)
        revised = core.engine.tracker.incidents.revised_findings
        past = [finding for finding in revised if finding.window not in labels]
        past += [replace(each, window=label) for label in earlier if label in found for each in found[label].findings]
        return _with_past(replace(result, notes=[*result.notes, *notes, *_notes(result, options, now - key)]), past)


def _with_past(result: WindowResult, past: list[Finding]) -> WindowResult:
    """The gate also fails for the earlier windows that a change has broken."""
    if not past:
        return result
    leads = result.severity == "broken"
    findings = [*result.findings, *past] if leads else [*past, *result.findings]
    blamed = [finding.columns[0] for finding in findings if finding.columns]
    cause = list(dict.fromkeys([*result.cause, *blamed] if leads else [*blamed, *result.cause]))
    score = max(finding.score for finding in findings)
    return replace(result, status="drift", findings=findings, cause=cause, score=score, severity=worst(findings))


def _notes(result: WindowResult, options: CheckOptions, age: int) -> Iterator[str]:
    if result.rows.expected is None and "volume" not in options.skip_checks:
        yield harmless(f"The row count was not judged: that takes {FEWEST_WINDOWS} windows, one of them like this.")
    if age <= 0:
        yield harmless("This window is not over yet, so it may lack rows. Without --at, the last whole one is judged.")
    elif options.at == "latest" and age > 1:
        yield harmless(f"The latest rows are {counted(age, 'window')} old. Without --at, a missing window fails.")
