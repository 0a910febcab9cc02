"""The JSON API."""

import asyncio
import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.routing import Match
from starlette.types import Scope

from driftwatch.errors import StorageError
from driftwatch.monitor.health import ProblemName, problems
from driftwatch.monitor.journal import Action, FeedbackKind, IncidentRecord
from driftwatch.outputs.privacy import shown
from driftwatch.results import Incident, WindowResult, plain
from driftwatch.service.monitors import Served
from driftwatch.service.overview import MOST_EVENTS, Event, overview, parse_since
from driftwatch.sources.http.bodies import ENCODINGS, MAX_BODY_BYTES, MEDIA_TYPES
from driftwatch.sources.http.inbox import Behind

PREFIX = "/api/v1"

_MOST_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
_PARSED_AT_ONCE = 2


@dataclass(frozen=True)
class MonitorState:
    """A monitor just now. `health` is ok or the gravest of its `problems`, and `muted` maps columns to an expiry."""

    name: str
    health: Literal["ok", ProblemName]
    problems: dict[str, str]
    alarm: bool
    incident: Incident | None
    muted: dict[str, str | None]


@dataclass(frozen=True)
class Accepted:
    """How many rows of a push were stored."""

    accepted: int


@dataclass(frozen=True)
class Error:
    """Why a request was refused. 429 and 503 are worth a retry."""

    error: str


class Arguments(BaseModel):
    """Of an action. `note` and `by` go on record with it. With `incident`, it is taken only while that one is open."""

    model_config = ConfigDict(extra="forbid")

    incident: int | None = None
    column: str | None = None
    columns: list[str] = []
    until: str | None = None
    note: str | None = Field(None, max_length=1000)
    by: str | None = Field(None, max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _of_any_content_type(cls, body: Any) -> Any:
        """`curl -d` calls its JSON a form."""
        return json.loads(body) if isinstance(body, bytes) else body


@dataclass
class Intake:
    """The pushes that are on their way in, to all monitors."""

    size: int = 0
    parsing: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_PARSED_AT_ONCE))


def answer(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """FastAPI's own encoder would refuse a NaN, and the name of a file that is not UTF-8."""
    return Response(json.dumps(plain(content)), status, headers, "application/json")


async def _named(name: str, request: Request) -> Served:
    monitors: Mapping[str, Served] = request.app.state.monitors
    if name not in monitors:
        raise HTTPException(404, f"there is no monitor {name!r}. {PREFIX}/monitors lists them")
    return monitors[name]


class _AnyPath(PathConvertor):
    """Starlette's own ``path`` stops at a line break, which a name may hold."""

    regex = r"[\s\S]*"


register_url_convertor("any_path", _AnyPath())


class _Route(APIRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """A table called ``support/incidents`` is that, and not the incidents of ``support``."""
        is_a_name = scope["path"].removeprefix(f"{PREFIX}/monitors/") in scope["app"].state.monitors
        if is_a_name and scope["method"] == "GET" and self.endpoint is not get_monitor:
            return Match.NONE, {}
        return super().matches(scope)


Named = Annotated[Served, Depends(_named)]
Limit = Annotated[int, Query(ge=1, le=1000)]

router = APIRouter(prefix=f"{PREFIX}/monitors", route_class=_Route, responses={"default": {"model": Error}})
events_router = APIRouter(prefix=PREFIX, responses={"default": {"model": Error}})


@events_router.get("/events", response_model=list[Event])
def list_events(request: Request, since: str | None = None, limit: Limit = MOST_EVENTS) -> Response:
    """Of all monitors, the newest first. `since` is a date, an ISO time, or a duration such as 7d."""
    state, now = request.app.state, time.time()
    _, events = overview(state.monitors, state.outages.all, parse_since(since, now) if since else 0, now)
    return answer(events[:limit])


@router.get("", response_model=list[MonitorState])
def list_monitors(request: Request) -> Response:
    return answer([_state(monitor) for monitor in request.app.state.monitors.values()])


@router.get("/{name:any_path}/windows", response_model=list[WindowResult])
def list_windows(monitor: Named, limit: Limit = 100, before: int | None = None) -> Response:
    """The newest first, with an index below `before`."""
    return answer([shown(result, monitor.hide_values) for result in monitor.store.windows(limit, before)][::-1])


@router.get("/{name:any_path}/windows/{index}", response_model=WindowResult)
def get_window(monitor: Named, index: int) -> Response:
    if not (result := monitor.store.window(index)):
        raise HTTPException(404, f"there is no stored window {index}")
    return answer(shown(result, monitor.hide_values))


@router.get("/{name:any_path}/incidents", response_model=list[IncidentRecord])
def list_incidents(monitor: Named, limit: Limit = 100, before: int | None = None) -> Response:
    """The newest first, with an id below `before`."""
    found = [each for each in monitor.store.incidents() if before is None or (each.id or 0) < before]
    return answer([shown(incident, monitor.hide_values) for incident in found[:limit]])


@router.get("/{name:any_path}", response_model=MonitorState)  # The last, since a name may hold slashes.
def get_monitor(monitor: Named) -> Response:
    return answer(_state(monitor))


@router.post("/{name:any_path}/rows", openapi_extra={"requestBody": {"content": {kind: {} for kind in MEDIA_TYPES}}})
async def push_rows(
    monitor: Named, request: Request, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Accepted:
    if not monitor.inbox:
        raise HTTPException(409, "this monitor reads a source of its own. Only one with 'source: http' takes rows")
    if not (format := MEDIA_TYPES.get(request.headers.get("content-type", "").partition(";")[0].strip().lower())):
        raise HTTPException(415, f"the Content-Type must be one of {', '.join(MEDIA_TYPES)}")
    if request.headers.get("content-encoding", "identity").lower() not in ENCODINGS:
        raise HTTPException(415, f"the Content-Encoding must be one of {', '.join(ENCODINGS)}")
    intake: Intake = request.app.state.intake
    pieces: list[bytes] = []
    try:
        async for piece in request.stream():
            pieces.append(piece)
            intake.size += len(piece)
            if intake.size > _MOST_BYTES_IN_FLIGHT:
                raise Behind("too many rows are arriving at once, so none of these was taken. Send them again")
        async with intake.parsing:
            return Accepted(await run_in_threadpool(monitor.inbox.push, b"".join(pieces), format, idempotency_key))
    finally:
        intake.size -= sum(map(len, pieces))


def _add_action(kind: FeedbackKind) -> None:
    @router.post(f"/{{name:any_path}}/{kind}", name=kind, response_model=Action)
    def act(monitor: Named, request: Request, given: Arguments | None = None) -> Response:
        given, incident = given or Arguments(), monitor.status.incident
        if given.incident is not None and not (incident and incident.id == given.incident):
            raise HTTPException(409, f"incident {given.incident} is not open. Nothing was changed")
        columns = given.columns if given.column is None else [given.column, *given.columns]
        by = given.by or f"the API, from {request.client.host if request.client else 'nowhere'}"
        return answer(monitor.act(Action(kind, columns, given.until, given.note, by)))


for _kind in get_args(FeedbackKind):
    _add_action(_kind)


def _state(monitor: Served) -> MonitorState:
    ready, status = monitor.ready, monitor.status
    found = problems(status, ready, time.time())
    incident = status.incident
    if not ready:  # An open incident stays in view while its monitor is starting, or cannot.
        with contextlib.suppress(StorageError):
            incident = next((each for each in monitor.store.incidents(1) if each.until is None), None)
    return MonitorState(
        status.name,
        found[0].name if found else "ok",
        {problem.name: shown(problem, monitor.hide_values).sentence for problem in found},
        incident is not None,
        shown(incident, monitor.hide_values),
        dict(status.muted),
    )
