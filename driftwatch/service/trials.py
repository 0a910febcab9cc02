"""A backtest of a service's monitor: where its history is, and which of its options apply."""

import logging
from collections.abc import Iterator
from typing import Any

from driftwatch.engine.fit import as_fitted
from driftwatch.errors import DataError, DriftwatchError
from driftwatch.monitor.own_past import is_own
from driftwatch.options import BacktestOptions, MonitorOptions
from driftwatch.replay.backtest import run_backtest
from driftwatch.replay.outcome import Backtest
from driftwatch.service.config import PUSHED, MonitorConfig, ServiceConfig
from driftwatch.service.discovery import discover
from driftwatch.service.guesses import settle
from driftwatch.sources.daily import Daily
from driftwatch.sources.filters import Filter
from driftwatch.sources.paths import Files, is_pipe
from driftwatch.sources.registry import source_for
from driftwatch.sources.source import Source

log = logging.getLogger("driftwatch")


def try_service(service: ServiceConfig, overrides: BacktestOptions) -> Iterator[Backtest]:
    """A discovered table that cannot be replayed, such as a young one, is passed over with a warning."""
    found = discover(service)
    for error in found.failures.values():
        raise error
    for monitor in found.monitors.values():
        try:
            if not monitor.is_gone:
                yield _try_monitor(monitor, overrides)
        except DriftwatchError as error:
            blamed = DataError(f"monitor {monitor.name!r}: {error}")
            if not monitor.lake:
                raise blamed from None
            log.warning("Not replayed: %s", blamed)


def _try_monitor(monitor: MonitorConfig, overrides: BacktestOptions) -> Backtest:
    """Replay all the history that a monitor's reference and source hold, under its own options."""
    fitted = as_fitted(monitor.reference)
    given = (fitted.settings if fitted else {}) | monitor.options.given(MonitorOptions)
    if not monitor.reference:
        settled = settle(monitor, store=False)
        if isinstance(settled.source, Daily):
            raise DataError("it has no time column, and so no past")
        given = settled.options.given(MonitorOptions)
    given = {"window": str(monitor.options.window)} | given | {"reference_filter": None}
    filter = given.get("filter") or ""
    if filter.strip() and Filter(filter, monitor.options).columns == (given.get("time_column"),):
        del given["filter"]  # It says where the live monitor starts, and would hide the past.
    options = BacktestOptions.parse(given | overrides.given())
    return run_backtest(_history(monitor, is_fitted=fitted is not None), options, rolls=False, whole_weeks=True)


def _history(monitor: MonitorConfig, is_fitted: bool) -> Any:
    has_a_past = monitor.source != PUSHED and not is_pipe(monitor.source)
    has_a_past = has_a_past and source_for(monitor.source).snapshot is not Source.snapshot
    if is_fitted and not has_a_past:
        raise DataError("neither its fitted reference nor its source holds past rows. Backtest an export of them")
    if is_fitted or is_own(monitor.reference, monitor.source):
        return monitor.source
    if has_a_past and source_for(monitor.reference) is source_for(monitor.source) is Files:
        return [monitor.reference, monitor.source]
    return monitor.source if has_a_past else monitor.reference
