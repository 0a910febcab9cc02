"""`driftwatch serve`: threads for each monitor that follows its source, a fleet for the tables, and one port."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from driftwatch.errors import DriftwatchError
from driftwatch.monitor.watch import Watch
from driftwatch.service.access import Access
from driftwatch.service.app import application
from driftwatch.service.config import PUSHED, MonitorConfig, ServiceConfig
from driftwatch.service.fleet import Fleet
from driftwatch.service.http import listening
from driftwatch.service.kin import Kin
from driftwatch.service.logs import Redact, json_logs, log_failure, redactor
from driftwatch.service.monitors import Served
from driftwatch.service.outbox import Outbox, claim_outboxes
from driftwatch.service.signals import stop_on_signals
from driftwatch.service.supervisor import Supervised
from driftwatch.sources.http.inbox import Inbox

GRACE = 20.0
"""How many seconds the monitors get to stop. Their state survives being cut off."""

log = logging.getLogger("driftwatch")


def run_service(service: ServiceConfig, access: Access) -> None:
    """Run the monitors until SIGTERM or SIGINT."""
    redact = redactor(service.variables)
    hidden, kin = set[str](), Kin()
    with stop_on_signals() as stop, json_logs(redact, hidden), claim_outboxes(service.common_folder):
        followers = [_assemble(config, redact, kin) for config in service.monitors if config.reference]
        app = application({}, access, service.common_folder)

        def publish(monitors: Mapping[str, Served]) -> None:
            hidden.update(name for name, served in monitors.items() if served.hide_values)
            app.state.monitors = monitors

        fleet = Fleet(service, {served.status.name: served for _, served in followers}, kin, redact, publish)
        with listening(service.listen, app) as address:
            log.info("listening", extra={"fields": {"address": str(address)}})
            url = service.console_url(address)
            jobs: list[Callable[[], None]] = [partial(supervised.run, stop) for supervised, _ in followers]
            jobs += [partial(served.outbox.run, served, url, stop) for _, served in followers if served.outbox]
            jobs += [partial(fleet.keep_discovering, stop), partial(fleet.keep_visiting, stop)]
            jobs += [partial(fleet.keep_telling, url, stop)]
            _run_all(jobs, stop)


def _run_all(jobs: list[Callable[[], None]], stop: threading.Event) -> None:
    """If one fails, all stop: a service that lacks a part would look well, and judge or tell nothing."""
    has_failed = threading.Event()

    def run(job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            log_failure(error)
            has_failed.set()
            stop.set()

    threads = [threading.Thread(target=run, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    while not stop.wait(0.5):  # Python handles a signal that another thread caught only when this one wakes.
        pass
    log.info("stopping")
    deadline = time.monotonic() + GRACE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if has_failed.is_set():
        raise DriftwatchError("the service has stopped, since a part of it failed. The log has the details")


def _assemble(config: MonitorConfig, redact: Redact, kin: Kin) -> tuple[Supervised, Served]:
    options = config.options
    inbox = Inbox(lambda: monitor.store, by_file=options.window.unit == "file") if config.source == PUSHED else None
    start = partial(Watch, config.reference, inbox or config.source, options, config.source_settings)
    resumable = options.state is not None and config.source != "-"
    monitor: Supervised = Supervised(start, resumable=resumable, redact=redact, hide_values=config.hide_values)
    outbox = Outbox(config.notify, options.state, kin) if config.notify else None
    return monitor, Served(monitor, config.hide_values, inbox, outbox)
