"""Where finished results and messages go. A new receiver of messages is one callable, and one line in a table."""

import json
import logging
from collections.abc import Callable
from typing import Protocol, TypeVar

from driftwatch.outputs.notifications import Apprise, Message, Webhook
from driftwatch.results import WindowResult, plain

Finished = TypeVar("Finished", contravariant=True)


class Sink(Protocol[Finished]):
    """Takes each result or event once it is stored, in order, from one thread. It raises if it cannot."""

    def __call__(self, item: Finished, /) -> None: ...


def print_json_line(result: WindowResult) -> None:
    print(json.dumps(result.to_dict(), allow_nan=False), flush=True)


def log_window(result: WindowResult) -> None:
    summaries = {column.name: column.summary for column in result.columns}
    summaries |= {column.name: column.summary for column in result.skipped}
    fields = {
        "window": result.window,
        "status": result.status,
        "score": result.score,
        "rows": result.rows.current,
        "alarm": result.alarm,
        "cause": result.cause,
        "changes": {name: summaries[name] for name in result.cause if name in summaries},
    }
    level = logging.WARNING if result.alarm else logging.INFO
    logging.getLogger("driftwatch").log(level, "window closed", extra={"fields": plain(fields)})


RECEIVERS: dict[str, Callable[[str], Sink[Message]]] = {
    "webhook": Webhook,
    "apprise": Apprise,
}
"""By their keys under `notify`. Each is made from its address, and fed from an outbox that retries."""
