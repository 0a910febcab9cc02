"""What has been read of each file of a feed, and what to make of a file that has changed since."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from driftwatch.sources.storage import File

_LOCAL, _S3 = "file:", "s3:"
_DIGEST_BYTES = 4096


@dataclass(frozen=True)
class Progress:
    """How far one version of a file has been delivered."""

    size: int
    modified: int
    head: str = ""
    tail: str = ""
    """With `head`, digests of the two ends: they tell a touched or extended file from a replaced one."""
    rows: int = 0
    rejected: int = 0
    state: Literal["reading", "done", "bad"] = "reading"

    def describes(self, file: File) -> bool:
        return (self.size, self.modified) == (file.size, file.modified)


class Ledger:
    """The offsets of a feed of files. Each method that changes them returns the change, for a `Delivery`."""

    def __init__(self, offsets: Mapping[str, Any]) -> None:
        self._entries = {key: Progress(**at) for key, at in offsets.items() if key.startswith((_LOCAL, _S3)) and at}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, file: File) -> Progress | None:
        return self._entries.get(_key(file))

    def record(self, file: File, progress: Progress) -> dict[str, Any]:
        self._entries[_key(file)] = progress
        return {_key(file): asdict(progress)}

    def resume(self, file: File) -> Progress:
        """Where to go on with `file`: after what was delivered if it still holds that, or else at its start."""
        known = self.get(file)
        if known and known.describes(file) and known.head:
            return replace(known, state="reading")
        fresh = Progress(file.size, file.modified, *_digests(file, file.size))
        if known is None or (file.size < known.size and known.state != "bad"):
            return fresh
        head, tail = _digests(file, min(known.size, file.size))
        if head != known.head or (tail != known.tail and known.state != "bad"):  # A repair may change the end.
            return fresh
        untouched = known.state == "done" and known.size == file.size
        return replace(fresh, rows=known.rows, rejected=known.rejected, state="done" if untouched else "reading")

    def reconcile(self, files: Sequence[File]) -> dict[str, Any]:
        """Follow files that were renamed, and forget those that are gone.

        An empty listing proves nothing: a share that is not mounted looks the same, and would be read all over again.
        """
        listed = {_key(file): file for file in files}
        gone = {key: entry for key, entry in self._entries.items() if files and key not in listed and _is_gone(key)}
        changes: dict[str, Any] = dict.fromkeys(gone)
        for key in gone:
            del self._entries[key]
        movable = {(entry.size, entry.modified): entry for entry in [*gone.values(), *self._displaced(listed)]}
        for file in files if movable else ():
            entry, own = movable.get((file.size, file.modified)), self.get(file)
            if entry and not (own and own.describes(file)) and _has_digests(file, entry):
                changes |= self.record(file, movable.pop((file.size, file.modified)))
        return changes

    def _displaced(self, listed: Mapping[str, File]) -> list[Progress]:
        """Entries whose name now belongs to another file, as when a log is rotated."""
        return [entry for key, entry in self._entries.items() if key in listed and not entry.describes(listed[key])]


def _key(file: File) -> str:
    return _S3 + file.location if file.store else _LOCAL + os.path.normpath(file.location)


def _is_gone(key: str) -> bool:
    """A local file may only be outside today's source, and come back into tomorrow's."""
    return key.startswith(_S3) or not os.path.lexists(key.removeprefix(_LOCAL))


def _has_digests(file: File, entry: Progress) -> bool:
    try:
        return _digests(file, file.size) == (entry.head, entry.tail)
    except OSError:
        return False


def _digests(file: File, size: int) -> tuple[str, str]:
    """Digests of the two ends of the first `size` bytes."""
    length = min(size, _DIGEST_BYTES)
    with file.open() as source:
        head, tail = (hashlib.blake2b(source.read_at(length, at), digest_size=8) for at in (0, size - length))
    return head.hexdigest(), tail.hexdigest()
