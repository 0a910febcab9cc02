"""Which files a path, folder, glob or URL stands for, and in what order."""

import errno
import fnmatch
import functools
import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.sources.addresses import CLOUDS, Url, parse_url
from driftwatch.sources.names import hive_keys, is_hidden, is_sidecar, natural_key, notes_among
from driftwatch.sources.storage import File, UnreachableError
from driftwatch.sources.stores import Store

logger = logging.getLogger(__name__)

_MARKER = "_SUCCESS"
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Listing:
    name: str
    """The source as the user gave it, less any credentials."""
    files: Sequence[File]
    single: bool
    """Whether the source is one file, and not a folder or a glob."""


@dataclass(frozen=True)
class _Entry:
    parts: tuple[str, ...]
    size: int
    modified: int
    fault: str | None = None


def list_files(source: str, following: bool = False) -> Listing:
    """The data files of `source` in natural order.

    A folder may have none. A prefix without objects does not exist, which is no error if one is `following` it.
    """
    if not (url := parse_url(source)):
        return _list_local(source)
    if url.scheme == "file":
        return _list_local(unquote(source[len("file://") :]))
    if url.scheme not in CLOUDS:
        raise DataError(f"{url.scheme}:// cannot be read: no source takes such an address")
    return _list_store(url, following)


def _list_local(source: str) -> Listing:
    if not source:
        raise DataError("the path of the data is empty")
    path = local_path(source)
    try:
        if path.exists() and not path.is_dir():
            found = path.stat()
            return Listing(source, [File(source, str(path.absolute()), found.st_size, found.st_mtime_ns)], single=True)
        fixed = len(path.parts) if path.is_dir() else _fixed_parts(path.parts)
        root, pattern = Path(*path.parts[:fixed]), path.parts[fixed:]
        if not root.is_dir():
            raise UnreachableError(f"{source} does not exist")
        for folder in (root.absolute(), *root.absolute().parents):
            _refuse_table_at(folder)
        entries = list(_walk(str(root), (), pattern, frozenset({root.stat().st_ino})))
    except OSError as error:
        raise UnreachableError(f"{error.filename or source} cannot be listed: {error.strerror}") from None
    shown = "" if root == Path() else os.path.join(root, "")  # noqa: PTH118 - adds the separator where one is lacking
    return Listing(source, _data_files(source, entries, pattern, shown, f"{root.absolute()}/", None), single=False)


def _fixed_parts(parts: Sequence[str]) -> int:
    return next((index for index, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))


def _walk(folder: str, parts: tuple[str, ...], pattern: tuple[str, ...], above: frozenset[int]) -> Iterator[_Entry]:
    """Every file below `folder` that `pattern` could match. Broken links, and what vanishes, are passed over."""
    try:
        with os.scandir(folder) as scan:
            children = list(scan)
    except FileNotFoundError:
        return
    step = pattern[len(parts)] if len(parts) < len(pattern) and "**" not in pattern[: len(parts) + 1] else "*"
    for child in children:
        if step != "*" and child.name != _MARKER and not fnmatch.fnmatchcase(child.name, step):
            continue
        below = (*parts, child.name)
        try:
            found = child.stat()
            if stat.S_ISREG(found.st_mode):
                yield _Entry(below, found.st_size, found.st_mtime_ns)
            elif is_hidden(child.name) and not table_format(child.name, ""):
                continue
            elif stat.S_ISDIR(found.st_mode) and not (child.is_symlink() and found.st_ino in above):
                yield from _walk(child.path, below, pattern, above | {found.st_ino})
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                yield _Entry(below, 0, 0, f"{child.path} cannot be listed: {error.strerror}")


def _list_store(url: Url, following: bool) -> Listing:
    store, parts = Store.of(url), url.path.strip("/").split("/")
    fixed = _fixed_parts(parts)
    root, pattern = store.locate("/".join(parts[:fixed])), tuple(parts[fixed:])
    name, shown = "/".join([store.url.shown, *parts[1:]]), "/".join([store.url.shown, *parts[1:fixed]])
    if not root:
        raise DataError(f"{name} names no bucket")
    try:
        found = store.objects(root)
        if len(found) == 1 and found[0].path == root:
            return Listing(name, [File(name, root, found[0].size, found[0].mtime_ns, store)], single=True)
        if not found and not (following and store.may_exist(root.partition("/")[0])):
            raise UnreachableError(f"{name} does not exist")
        _refuse_table_above(store, root, name)
    except OSError as error:
        raise UnreachableError(f"{name} cannot be listed: {url.scrub(error)}") from None
    entries = [_Entry(tuple(f.path[len(root) + 1 :].split("/")), f.size, f.mtime_ns) for f in found if f.is_file]
    # A Delta table in a subfolder that the glob does not enter is no reason to refuse it.
    entries = [entry for entry in entries if len(entry.parts) <= 2 or _matches(entry.parts, pattern[:1])]
    return Listing(name, _data_files(name, entries, pattern, f"{shown}/", f"{root}/", store), single=False)


def _data_files(
    source: str, entries: list[_Entry], pattern: tuple[str, ...], shown: str, root: str, store: Store | None
) -> list[File]:
    for entry in entries:
        if len(entry.parts) > 1 and (kind := table_format(*entry.parts[-2:])):
            raise _refusal(source, kind)
    markers = {entry.parts[:-1] for entry in entries if entry.parts[-1] == _MARKER}
    entries = [e for e in entries if (e.fault or _matches(e.parts, pattern)) and not is_sidecar(e.parts)]
    notes = notes_among([entry.parts[-1] for entry in entries])
    files = []
    for entry in entries:
        relative = "/".join(entry.parts)
        if entry.parts[-1] in notes:
            _warn_once(f"{shown}{relative} is taken for a note beside the data and is not read; a glob can name it")
        else:
            above = (entry.parts[:depth] for depth in range(len(entry.parts) if markers else 0))
            marked = tuple(root + "/".join(folder) for folder in above if folder in markers)
            details = entry.size, entry.modified, store, hive_keys(entry.parts), marked, entry.fault
            files.append(File(shown + relative, root + relative, *details))
    return sorted(files, key=lambda file: (natural_key(file.name), file.name))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether `pattern` matches a path or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts)))
    return bool(parts) and fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def table_format(folder: str, name: str) -> str | None:
    if folder == "metadata" and ".metadata.json" in name:
        return "Iceberg"
    return {"_delta_log": "Delta", ".hoodie": "Hudi"}.get(folder)


def _refuse_table_at(folder: Path) -> None:
    for pattern in "_delta_log/*", ".hoodie/*", "metadata/*.metadata.json":
        if found := next(folder.glob(pattern), None):
            raise _refusal(str(folder), table_format(found.parent.name, found.name) or "")


def _refuse_table_above(store: Store, prefix: str, name: str) -> None:
    """Look for the table that a prefix belongs to, if it is named like a partition or like Iceberg's data."""
    table = re.sub(r"(/data)?(/[^/]+=[^/]*)*$", "", prefix, count=1)
    for folder in ("_delta_log", ".hoodie", "metadata") if table != prefix else ():
        try:
            found = store.entries(f"{table}/{folder}")
        except OSError:  # The credentials may cover only the prefix itself.
            return
        if kind := next(filter(None, (table_format(folder, info.base_name) for info in found)), None):
            raise _refusal(name, kind)


def _refusal(name: str, kind: str) -> DataError:
    advice = "From Python, pass the record batches of a hudi.HudiTable"
    return DataError(
        f"{name} holds, or is part of, a table in the {kind} format. As plain files it would yield deleted rows too. "
        + (advice if kind == "Hudi" else "Start again with the table's own folder, and choose rows with --filter")
    )


@functools.lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    logger.warning(message)
