"""Whether the files of a followed folder are complete, or still being written."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from driftwatch.sources.names import is_plain_text
from driftwatch.sources.storage import File

SETTLE_SECONDS = 5.0
"""How long a file that ends with a whole line must stay as it is to count as complete."""
PATIENCE_SECONDS = 15.0
"""How long a file that looks unfinished must stay as it is before it is read, or set aside, as it is."""
GROWING_SECONDS = 900.0
"""How often the lines so far are read of a text file that keeps growing."""

_END_BYTES = 2**20
_SEALS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0")


@dataclass
class _Wait:
    """For a file to settle: when that began, how large the file was then, and the part that stands in for it."""

    since: float
    size: int
    part: File | None = None


class Settling:
    def __init__(self) -> None:
        self.first_seen: dict[File, float] = {}
        """When each file was first listed with its present size and time."""
        self._waits: dict[str, _Wait] = {}

    def quiet_seconds(self, files: Sequence[File]) -> dict[File, float]:
        """All at one moment: otherwise a later file could ripen while an earlier one is being passed over."""
        now, clock = time.monotonic(), time.time()
        self.first_seen = {file: self.first_seen.get(file, now) for file in files}
        # An object appears whole or not at all.
        return {
            file: float("inf") if file.store else max(now - seen, clock - file.modified / 1e9)
            for file, seen in self.first_seen.items()
        }

    def parts_so_far(self, unsettled: Iterable[File]) -> list[File]:
        """The first lines of those that have long been growing. A part stays the same for `GROWING_SECONDS`."""
        now, waits = time.monotonic(), {}
        for file in unsettled:
            wait = self._waits.get(file.location)
            if wait is None or file.size < wait.size:
                wait = _Wait(now, file.size)
            elif now - wait.since >= GROWING_SECONDS and is_plain_text(file.name):
                part = _without_last_line(file)
                if part and part.size >= wait.size:  # Less than was read before would pass for another file.
                    wait = _Wait(now, file.size, part)
            waits[file.location] = wait
        self._waits = waits
        return [wait.part for wait in waits.values() if wait.part]


def _without_last_line(file: File) -> File | None:
    """That line is left even if it is whole, so that the file's end comes with a row."""
    end = _end_of(file, _END_BYTES)
    cut = end.rfind(b"\n", 0, -1) + 1
    return replace(file, size=file.size - len(end) + cut) if cut else None


def _end_of(file: File, length: int) -> bytes:
    """Its last bytes, or none if it cannot be read."""
    try:
        with file.open() as source:
            return bytes(source.read_at(min(file.size, length), max(file.size - length, 0)))
    except OSError:
        return b""


def is_settled(file: File, quiet_seconds: float) -> bool:
    """How long a file is watched for further writes depends on how it ends."""
    if quiet_seconds >= PATIENCE_SECONDS or file.fault:
        return True
    end = _end_of(file, 8)
    is_sealed = file.size > 12 and end.endswith(_SEALS)
    return is_sealed or (quiet_seconds >= SETTLE_SECONDS and end.endswith((b"\n", b"\n\0")))
