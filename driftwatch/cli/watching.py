"""Running one monitor in the foreground."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from driftwatch.errors import StorageError
from driftwatch.files import local_path
from driftwatch.monitor.health import Observable
from driftwatch.options import ListenOptions, ReportOptions
from driftwatch.outputs.html import History, monitor_page, write_page
from driftwatch.outputs.sinks import SINKS
from driftwatch.outputs.text import printable
from driftwatch.results import WindowResult
from driftwatch.service.http import listening
from driftwatch.service.pages import Shown, StatusPages
from driftwatch.service.signals import stop_on_signals


def present(
    monitor: Observable,
    run: Callable[[threading.Event], Iterator[WindowResult]],
    as_json: bool,
    listen: ListenOptions,
    report: ReportOptions,
    linger: bool = False,
) -> None:
    """Print each window that `run` yields until it ends or a signal comes. With `linger`, keep serving afterwards."""
    shown = Shown(monitor, History(), report.hide_values)
    sinks = [SINKS["json" if as_json else "terminal"]()]
    with stop_on_signals(exit_if=lambda: not monitor.ready) as stop, contextlib.ExitStack() as stack:
        if listen.listen:
            stack.enter_context(listening(listen.listen, [monitor], StatusPages([shown]).routes))
        if report.report or listen.listen:
            shown.history.resume(monitor)
            sinks.insert(0, shown.history.add)
        with _reported(shown, report.report):
            for result in run(stop):
                for sink in sinks:
                    sink(result)
        while linger and not stop.wait(0.5):
            pass


@contextlib.contextmanager
def _reported(shown: Shown, path: Path | None) -> Iterator[None]:
    """Write the report when the block ends. After a failure too, or an older report would go on looking calm."""

    def write(failure: str | None = None) -> None:
        if path:
            write_page(path, monitor_page(shown.view(live=False, failure=failure)))
            click.echo(f"Report: {printable(str(local_path(path).absolute()))}", err=True)

    try:
        yield
    except Exception as error:
        with contextlib.suppress(StorageError):  # The first error is the one to tell.
            write(str(error) or repr(error))
        raise
    write()
