"""When monitors could not judge their data. All are in one file, since a failed monitor may have no state."""

import contextlib
import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from driftwatch.errors import StorageError
from driftwatch.files import local_path, write_text
from driftwatch.monitor.database import make_private
from driftwatch.monitor.health import Observable, problems
from driftwatch.phrases import Phrase, harmless
from driftwatch.results import Record, Sentence
from driftwatch.service.messages import is_grave

FILE_NAME = "outages.json"
_MOST_OF_ONE, _MOST_OF_ALL = 50, 3000

log = logging.getLogger("driftwatch")


@dataclass(frozen=True)
class Outage:
    """From when to when, in seconds since the epoch."""

    monitor: str
    start: float
    summary: Sentence
    end: float | None = None


@dataclass(frozen=True)
class _Saved(Record):
    outages: list[Outage] = field(default_factory=list)


class Outages:
    """One thread notes them. Any other may read `all`, which is replaced and never changed."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder and local_path(folder)
        self._changing: dict[str, float] = {}
        """The monitors that the last look found changed, and its time."""
        self.all: list[Outage] = []
        if self._folder:
            with contextlib.suppress(OSError, ValueError):
                self.all = _Saved.from_stored((self._folder / FILE_NAME).read_bytes()).outages

    def note(self, monitors: Mapping[str, Observable], now: float, excused: Collection[str] = ()) -> None:
        """An outage begins or ends once two looks in a row agree, so that one retry makes none.

        It also ends when its monitor is no longer there, as a lake is not once it can be listed again. Nothing is
        noted of the `excused`, whose outage is their lake's.
        """
        outages = list(self.all)
        earlier, self._changing = self._changing, {}
        lasting = {outage.monitor: place for place, outage in enumerate(outages) if outage.end is None}
        for name in dict.fromkeys([*monitors, *lasting]):
            ready, grave = True, []
            if monitor := monitors.get(name):
                ready = monitor.ready
                grave = [p.sentence for p in problems(monitor.status, ready, now) if is_grave(p)]
            has_changed = (ready and not grave) if name in lasting else bool(grave)
            if not has_changed or name in excused:
                continue
            if name not in earlier:
                self._changing[name] = now
            elif grave:
                summary = grave[0] if isinstance(grave[0], Phrase) else harmless(grave[0])
                outages.append(Outage(name, earlier[name], summary))
            else:
                outages[lasting[name]] = replace(outages[lasting[name]], end=earlier[name])
        if outages != self.all:
            self.all = _latest(outages)
            save_quietly(self._folder, FILE_NAME, _Saved(self.all).to_stored())


def save_quietly(folder: Path | None, name: str, text: str) -> None:
    """On a full disk the service must still tell of its trouble, so a failure costs only what a restart remembers."""
    if folder:
        try:
            make_private(folder)
            write_text(folder / name, text, private=True)
        except (OSError, StorageError) as error:
            log.warning("Cannot store %s: %s", name, error)


def _latest(outages: list[Outage]) -> list[Outage]:
    """One monitor that comes and goes must not push out the others' outages."""
    counts, kept = Counter[str](), []
    for outage in reversed(outages):
        counts[outage.monitor] += 1
        if counts[outage.monitor] <= _MOST_OF_ONE:
            kept.append(outage)
    return kept[:_MOST_OF_ALL][::-1]
