"""When a source's rows usually arrive, so that only a load that is later than usual counts as missing."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME, Windowing

_LOADS = 14
_MARGIN = 1.25


@dataclass
class Load:
    """The rows that came within a window's length of each other. Times are in microseconds."""

    started: int
    """By the clock."""
    first_end: int
    """The end of the first window that it had new rows for."""
    delay: int = 0
    """How long after its end that window got them, if event time is taken to run on with the clock."""
    pause: int = 0
    """The longest silence before its rows."""


@dataclass
class Arrivals:
    """A state folder stores these fields by name."""

    latest: int = NO_TIME
    """How far event time has come."""
    loads: list[Load] = field(default_factory=list)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Arrivals":
        return cls(stored["latest"], [Load(**fields) for fields in stored["loads"]])

    def note(self, first: int, last: int, silence: int, windowing: Windowing, at: int | None = None) -> None:
        """After some `silence`, rows have come whose new times go from `first` to `last`: now, or `at` some time."""
        now, span = at or int(time.time() * MICROSECONDS), windowing.span(windowing.key_at(first))
        length = span.end - span.start
        if not self.loads or max(now - self.loads[-1].started, silence) >= length:
            self.loads = [*self.loads, Load(now, span.end)][-_LOADS:]
        load = self.loads[-1]
        # Rows that come faster than the clock runs were held back, even if nobody was there to see the silence.
        reached = max(last - (now - load.started), self.latest + silence)
        load.delay = max(load.delay, reached - load.first_end)
        load.pause = max(load.pause, silence, load.delay + length if load.delay else 0)
        if len(self.loads) == 1:  # The first load may be a table's whole past.
            load.delay, load.pause = min(load.delay, DAY), min(load.pause, DAY)
        self.latest = last

    @property
    def delay(self) -> int:
        """For how long after its end a window's rows may still be on their way."""
        return _usual([load.delay for load in self.loads])

    @property
    def pause(self) -> int:
        """For how long the source may be silent."""
        return _usual([load.pause for load in self.loads])


def _usual(waits: list[int]) -> int:
    """The second longest, since the longest may have been an outage."""
    ordered = sorted(waits) or [0]
    return round(_MARGIN * ordered[-2 if len(ordered) > 2 else -1])
