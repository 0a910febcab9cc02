"""The status pages: `/`, and a page for each monitor where there are several."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from driftwatch.monitor.health import Observable
from driftwatch.outputs.html import History, MonitorView, monitor_page, overview_page
from driftwatch.outputs.text import label
from driftwatch.service.monitors import Served


@dataclass(frozen=True)
class Shown:
    """A monitor, and what its page needs besides."""

    monitor: Observable
    history: History
    hide_values: bool = False

    def view(self, live: bool, failure: str | None = None) -> MonitorView:
        """`failure` says why the run has ended, in case the monitor itself does not know."""
        ready, status = self.monitor.ready, self.monitor.status
        status = replace(status, failure=status.failure or failure)
        return MonitorView.of(status, ready, self.history.past, self.hide_values, time.time() if live else None)


def routes(monitors: Sequence[Served]) -> list[Route]:
    def respond(request: Request) -> HTMLResponse:
        pages = StatusPages([Shown(each, History.of(each.store), each.hide_values) for each in monitors])
        if (page := pages("/" + request.path_params["page"])) is None:
            raise HTTPException(404)
        return HTMLResponse(page)

    return [Route("/{page:path}", respond)]


class StatusPages:
    """It reads only finished snapshots, so no monitor and no scrape ever waits for it."""

    def __init__(self, monitors: Sequence[Shown]) -> None:
        # Every page is at the top level and links are relative, so a proxy may put them under any prefix.
        self._monitors = {f"monitor-{label(shown.monitor.status.name)}": shown for shown in monitors}
        self._drawing = threading.Lock()  # However many people look, they take one thread's time at most.

    def __call__(self, path: str) -> str | None:
        several, shown = len(self._monitors) > 1, self._monitors.get(path.removeprefix("/"))
        if path != "/" and shown is None:
            return None
        with self._drawing:
            if several and shown is None:
                return overview_page({quote(key, safe=""): s.view(live=True) for key, s in self._monitors.items()})
            shown = shown or next(iter(self._monitors.values()))
            return monitor_page(shown.view(live=True), live=True, home="./" if several else None)
