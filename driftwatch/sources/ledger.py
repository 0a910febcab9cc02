"""What has been read of each file of a feed, and what to make of a file that has changed since."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from driftwatch.errors import DataError
from driftwatch.sources.compaction import Fingerprint
from driftwatch.sources.storage import File

_LOCAL, _S3, _GONE = "file:", "s3:", "gone:"
_REMEMBERED_SECONDS = 86_400
"""How long the rows of a deleted file are still recognised in a new one."""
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
    fingerprint: Sequence[int] | None = None
    """The fields of the `Fingerprint` of its first `rows`."""
    copies: Sequence[Sequence[int]] = field(default_factory=list)
    """Where the ranges of rows start and stop that are passed over, because they were delivered from other files."""

    def describes(self, file: File) -> bool:
        return (self.size, self.modified) == (file.size, file.modified)


class Ledger:
    """The offsets of a feed of files. Each method that changes them returns the change, for a `Delivery`."""

    def __init__(self, offsets: Mapping[str, Any]) -> None:
        self._entries = {key: Progress(**at) for key, at in offsets.items() if key.startswith((_LOCAL, _S3)) and at}
        self._gone = {key: at for key, at in offsets.items() if key.startswith(_GONE) and at}

    def __len__(self) -> int:
        return len(self._entries) + len(self._gone)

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
        state: Literal["reading", "done"] = "done" if untouched else "reading"
        return replace(known, size=fresh.size, modified=fresh.modified, head=fresh.head, tail=fresh.tail, state=state)

    def fingerprints(self, files: Sequence[File], gone: bool) -> dict[str, Fingerprint]:
        """Those of the files that are `gone` or replaced, or else of those among `files` that are as they were."""
        prints = {key: at["fingerprint"] for key, at in self._gone.items()} if gone else {}
        for file in files:
            if (entry := self.get(file)) and entry.fingerprint and entry.describes(file) != gone:
                prints[_key(file)] = entry.fingerprint
        return {key: Fingerprint(*fields) for key, fields in prints.items()}

    def forget(self, keys: Iterable[str]) -> dict[str, Any]:
        """Drop the fingerprints of files that are gone."""
        return {key: None for key in keys if self._gone.pop(key, None)}

    def reconcile(self, files: Sequence[File]) -> dict[str, Any]:
        """Follow files that were renamed, and keep only the fingerprint of those that are gone, for a while.

        An empty listing proves nothing: a share that is not mounted looks the same, and would be read all over again.
        """
        listed = {_key(file): file for file in files}
        gone = {key: entry for key, entry in self._entries.items() if files and key not in listed and _is_gone(key)}
        changes: dict[str, Any] = dict.fromkeys(gone)
        for key in gone:
            del self._entries[key]
        movable = {(entry.size, entry.modified): entry for entry in [*gone.values(), *self._displaced(listed)]}
        moved = set()
        for file in files if movable else ():
            entry, own = movable.get((file.size, file.modified)), self.get(file)
            if entry and not (own and own.describes(file)) and _has_digests(file, entry):
                changes |= self.record(file, movable.pop((file.size, file.modified)))
                moved.add(id(entry))
        now = time.time()
        changes |= self.forget([key for key, at in self._gone.items() if now - at["time"] > _REMEMBERED_SECONDS])
        for key, entry in gone.items():
            if entry.fingerprint and id(entry) not in moved:
                changes[_GONE + key] = self._gone[_GONE + key] = {"time": now, "fingerprint": entry.fingerprint}
        return changes

    def _displaced(self, listed: Mapping[str, File]) -> list[Progress]:
        """Entries whose name now belongs to another file, as when a log is rotated."""
        return [entry for key, entry in self._entries.items() if key in listed and not entry.describes(listed[key])]


def _key(file: File) -> str:
    return _S3 + file.location if file.store else _LOCAL + os.path.normpath(file.location)


def _is_gone(key: str) -> bool:
    """A local file may only be outside today's source, or in a folder that cannot be listed just now."""
    if key.startswith(_S3):
        return True
    try:
        os.lstat(key.removeprefix(_LOCAL))
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _has_digests(file: File, entry: Progress) -> bool:
    try:
        return _digests(file, file.size) == (entry.head, entry.tail)
    except (OSError, DataError):
        return False


def _digests(file: File, size: int) -> tuple[str, str]:
    """Digests of the two ends of the first `size` bytes."""
    length = min(size, _DIGEST_BYTES)
    with file.open() as source:
        head, tail = (hashlib.blake2b(source.read_at(length, at), digest_size=8) for at in (0, size - length))
    return head.hexdigest(), tail.hexdigest()
