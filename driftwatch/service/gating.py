"""`check --config`: each table of a service, judged once with the service's options and state."""

import contextvars
import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from driftwatch.engine.fit import as_fitted
from driftwatch.errors import OptionError, StorageError
from driftwatch.monitor.own_past import TooYoungError, is_own, require_a_past
from driftwatch.monitor.visit import too_young
from driftwatch.options import CheckOptions, MonitorOptions, WatchOptions
from driftwatch.outputs.ci import Gated
from driftwatch.outputs.privacy import message_without_values, shown
from driftwatch.phrases import listed
from driftwatch.replay.gate import check_monitor
from driftwatch.service.config import PUSHED, MonitorConfig, ServiceConfig
from driftwatch.service.discovery import discover
from driftwatch.service.guesses import has_begun, settle
from driftwatch.service.kin import Kin
from driftwatch.service.lineage import Lineage
from driftwatch.service.logs import current_monitor, reason_of, redactor
from driftwatch.service.monitors import Served
from driftwatch.service.outbox import Outbox, claim_outboxes
from driftwatch.service.visited import GONE, Visited
from driftwatch.sources.source import Source

log = logging.getLogger("driftwatch")

_CUT = ("window", "time_column", "timezone")


class _Options(CheckOptions):
    retain: int


def gate_service(service: ServiceConfig, only: str | None, asked: CheckOptions, hide_values: bool) -> Iterator[Gated]:
    """Whatever goes wrong with one table is its own result, and stops no other."""
    found, redact = discover(service), redactor(service.variables)
    if only is not None and only not in found.monitors and not found.failures:
        raise OptionError(f"there is no monitor {only!r}. There are {listed(list(found.monitors), most=20)}")
    for mistake in found.mistakes(service):
        log.warning("%s", mistake)

    def failed(name: str, error: Exception, is_hidden: bool) -> Gated:
        return Gated(name, error=redact(message_without_values(error) if is_hidden else reason_of(error)))

    if only not in found.monitors:
        for name, error in found.failures.items():
            yield failed(name, error, hide_values or service.defaults.hide_values)
    to_tell = []
    for config in found.monitors.values():
        if only in (None, config.name):
            try:
                gated = contextvars.copy_context().run(_gate, config, asked, hide_values or config.hide_values)
                if gated.result and config.notify and config.options.state:
                    to_tell.append(config.name)
                yield gated
            except TooYoungError as error:
                yield Gated(config.name, remark=too_young(error))
            except Exception as error:
                yield failed(config.name, error, hide_values or config.hide_values)
    if to_tell:
        with claim_outboxes(service.common_folder) as is_ours:
            if is_ours:
                contextvars.copy_context().run(_tell, to_tell, service, found.monitors, hide_values)


def _tell(names: list[str], service: ServiceConfig, configs: Mapping[str, MonitorConfig], hide_values: bool) -> None:
    """Send these tables' messages on incidents, as the service would. What is not taken waits for the next run."""
    tables = {name: Visited(config, str) for name, config in configs.items() if config.options.state}
    for table in tables.values():
        table.ready, table.looked_at = True, math.inf  # No message has to wait for a look at a relative.
        table.status = replace(table.status, remark=GONE if table.config.is_gone else None)
    kin = Kin()
    kin.configs = configs
    kin.monitors = {name: Served(table, hide_values or table.config.hide_values) for name, table in tables.items()}
    try:
        kin.lineage = Lineage(configs.values(), service.lineage)
    except OptionError as error:
        log.warning("Each table tells of its own incident: %s", error)
    for name in names:
        current_monitor.set(name)
        try:
            tables[name].mark_the_past()
            outbox = Outbox(configs[name].notify, configs[name].options.state, kin, replays=True)
            outbox.deliver(kin.monitors[name], service.console_url(service.listen), time.time())
        except StorageError as error:
            log.warning("Its receivers were not told: %s", error)


def _gate(config: MonitorConfig, asked: CheckOptions, hide_values: bool) -> Gated:
    current_monitor.set(config.name)
    if config.reference:
        if not (table := _followed_table(config)):
            return Gated(config.name, remark="No verdict: only 'serve' judges a stream, or windows of rows.")
        source, options = table
    else:
        settled = settle(config, _clock(asked.at))
        source, options = settled.source, settled.options
        require_a_past(source, options)
    given = options.given(MonitorOptions) | {"state": options.state, "retain": options.retain} | asked.given()
    has_own_copy = is_own(config.reference, config.source) and options.state and has_begun(config)
    reference = None if has_own_copy else config.reference
    result = check_monitor(source, _Options.parse(given), reference)
    return Gated(config.name, shown(result, hide_values), remark=GONE if config.is_gone else None)


def _followed_table(config: MonitorConfig) -> tuple[Source, WatchOptions] | None:
    """The source of a monitor with a reference, if it is a table with windows of time."""
    if config.source == PUSHED:
        return None
    fitted = as_fitted(config.reference)
    cut = {name: value for name, value in fitted.settings.items() if name in _CUT} if fitted else {}
    options = WatchOptions.parse(cut | config.options.given())
    source = config.open(options)
    return (source, options) if options.window.unit == "seconds" and source.is_table({}, options.follow) else None


def _clock(at: str | None) -> float | None:
    return None if at in (None, "yesterday", "latest") else datetime.fromisoformat(str(at)).timestamp()
