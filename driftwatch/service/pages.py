"""The console's routes. Every page is at the top level and links are relative, so a proxy may put them anywhere."""

import re
import time
from collections.abc import Mapping
from typing import Any, get_args
from urllib.parse import parse_qsl, unquote

from anyio import to_thread
from markupsafe import escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from driftwatch.errors import DriftwatchError, OptionError
from driftwatch.monitor.journal import Action, FeedbackKind
from driftwatch.outputs.html import render
from driftwatch.outputs.html.views import MonitorView, page_address
from driftwatch.outputs.text import label
from driftwatch.service.monitors import Served
from driftwatch.service.overview import MOST_EVENTS, Standing, overview, parse_since

_ASSETS = {"console.css": "text/css", "console.js": "text/javascript"}
_USUAL_SINCE = "7d"
_ACTIONS: tuple[FeedbackKind, ...] = get_args(FeedbackKind)


class _NotFound(Exception):
    """An address names nothing, or nothing that is still stored."""


async def page(request: Request) -> Response:
    """`/`, and `/monitor-NAME` with `?incident=ID`, `?window=INDEX`, `?column=NAME` or `?windows=LAST_INDEX`."""
    address = request.path_params["address"]
    monitors, drawing = request.app.state.monitors, request.app.state.drawing
    if address in _ASSETS:
        return Response(render(address), media_type=_ASSETS[address])
    # Our own links hold a name's label, and those that others make may hold the name itself.
    by_address = {f"monitor-{spell(name)}": monitor for spell in (str, label) for name, monitor in monitors.items()}
    if len(monitors) == 1:
        [by_address[""]] = monitors.values()
    if monitor := by_address.get(address):
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        if request.method == "POST" and "token" not in form:  # With one, a second tab has signed in again.
            return await to_thread.run_sync(_act, request, monitor, form)
        return await to_thread.run_sync(_show, request, monitor, limiter=drawing)
    if not address:
        return await to_thread.run_sync(_overview, request, monitors, limiter=drawing)
    if address.endswith("/") and (monitor := by_address.get(address[:-1])):
        return RedirectResponse(f"{monitor.link('..')}?{request.url.query}".removesuffix("?"))
    return _error(404, "Not found", "There is no page at this address.", "./")


def _overview(request: Request, monitors: Mapping[str, Served]) -> Response:
    now, words = time.time(), request.query_params.get("q", "")
    since = request.query_params.get("since") or _USUAL_SINCE
    try:
        standings, events = overview(monitors, request.app.state.outages.all, parse_since(since, now), now)
    except OptionError as error:
        return _error(400, "Not understood", str(error), "./")

    def matches(*texts: str | None) -> bool:
        text = " ".join(filter(None, texts)).casefold()
        return all(word in text for word in words.casefold().split())

    def is_wanted(standing: Standing) -> bool:
        told = [each.word if each.tone == "calm" else f"{each.word} {each.sentence}" for each in standing.verdicts]
        return matches(standing.status.name, *told, *(f"muted {name}" for name in standing.status.muted))

    return _page(
        request,
        "overview.html",
        total=len(standings),
        troubled=sum(standing.verdicts[0].tone != "calm" for standing in standings),
        standings=list(filter(is_wanted, standings)),
        events=[event for event in events if matches(event.monitor, event.event, event.summary, event.ending)],
        most_events=MOST_EVENTS,
        words=words,
        since=since,
        address=lambda name: escape(page_address(name)) if name in monitors else None,
    )


def _show(request: Request, monitor: Served, status: int = 200, **more: Any) -> Response:
    view = MonitorView(monitor, monitor.hide_values, time.time())
    try:
        template, context = _page_for(view, request.query_params)
    except _NotFound as error:
        return _error(404, "Not found", f"This monitor has no such {error}, or no longer keeps it.", view.address)
    return _page(request, template, status, view=view, hide_values=view.hide_values, **context, **more)


def _page(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    signed_in = request.app.state.access.is_signed_in(request)
    return HTMLResponse(render(template, live=True, signed_in=signed_in, **context), status)


def _page_for(view: MonitorView, query: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
    """A template, and what it shows."""

    def number(name: str) -> int | None:
        """None stands for the latest."""
        if not re.fullmatch(r"latest|[0-9]{1,18}", text := query.get(name, "latest")):
            raise _NotFound(name)
        return None if text == "latest" else int(text)

    def found(what: str, **context: Any) -> tuple[str, dict[str, Any]]:
        if not all(context.values()):
            raise _NotFound(what)
        return f"{what}.html", context

    if "incident" in query and (query["incident"] != "latest" or view.latest):
        wanted = number("incident")
        return found("incident", incident=view.latest if wanted is None else view.store.incident(wanted))
    if "window" in query:
        index = number("window")
        index = view.last.window.index if index is None and view.last else index
        return found("window", evidence=index is not None and view.evidence(index))
    if "column" in query:
        return found("column", column=query["column"], course=view.course(query["column"], number("windows")))
    if "windows" in query:
        return found("windows", windows=view.briefs(number("windows")))
    return "monitor.html", {}


def _act(request: Request, monitor: Served, form: Mapping[str, str]) -> Response:
    """Carry out a form, and go back to its page. That shows the action's trace, or else keeps what was typed."""
    view = MonitorView(monitor, monitor.hide_values, time.time())
    kind, typed = form.get("action"), {"action": "", **form}
    back = f"{view.address}?{request.url.query}".removesuffix("?")
    if "column" in request.query_params:
        back = f"{view.address}#feedback"
    if form.get("version") != view.version:
        sentence = "The incident has changed since that page was drawn, or someone has acted on it. Look again."
        return _show(request, monitor, 409, refused=typed, refusal=sentence)
    columns = [unquote(form["column"])] if "column" in form else []
    by = f"the console at {request.client.host}" if request.client else "the console"
    try:
        if kind not in _ACTIONS:
            raise OptionError(f"the action must be one of {', '.join(_ACTIONS)}")
        monitor.act(Action(kind, columns, form.get("until"), form.get("note"), by))
    except DriftwatchError as error:
        status = 400 if isinstance(error, OptionError) else 503
        return _show(request, monitor, status, refused=typed, refusal=str(error))
    return RedirectResponse(back, 303)


def _error(status: int, word: str, sentence: str, back: str) -> Response:
    return HTMLResponse(render("error.html", live=True, word=word, sentence=sentence, back=back), status)
