"""Finding the tables in a folder or an object store, by names alone."""

import contextlib
import fnmatch
import glob
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from driftwatch.sources.addresses import parse_url
from driftwatch.sources.formats import BY_SUFFIX
from driftwatch.sources.listing import list_files, table_format
from driftwatch.sources.markers import period_of
from driftwatch.sources.names import Series, is_hidden, is_sidecar, notes_among, series_of, stem_of, suffix_of
from driftwatch.sources.storage import UnreachableError, is_refusal
from driftwatch.sources.tables.folder import Folder


@dataclass(frozen=True)
class _Found:
    """A table. Its name and its path are relative to the folder that is being searched."""

    name: str
    path: str
    is_glob: bool = False


def find_tables(address: str) -> dict[str, str]:
    """The name and the address of each table at `address`. No partition is listed, and no file opened."""
    root = Folder.at(address)
    try:
        found = _search(root, "", frozenset()) if root else []
    except (FileNotFoundError, NotADirectoryError):
        root = None
    except OSError as error:
        reason = root.store.url.scrub(error) if root and root.store else error.strerror
        raise UnreachableError(f"{root.name if root else address} cannot be listed: {reason}") from None
    if root is None:  # A file, a glob, or nothing at all.
        list_files(address)
        return {"": address}
    if len(found) == 1 and not found[0].path:
        return {"": address}
    names = [table.name or table.path for table in found]
    # Of orders.csv and orders.parquet, each keeps its suffix.
    while shared := {name for name, count in Counter(names).items() if count > 1}:
        names = [table.path if name in shared else name for name, table in zip(names, found, strict=True)]
    return dict(sorted((name, _address_of(table, address)) for name, table in zip(names, found, strict=True)))


def _search(root: Folder, path: str, above: frozenset[str]) -> list[_Found]:
    """The tables in the folder `path`. `above` holds the folders that lead to it, since links may form a loop."""
    location = f"{root.location}/{path}".rstrip("/") or "/"
    real = location if root.store else os.path.realpath(location)
    if real in above:
        return []
    folders, files = _children(root, location)
    if _is_table_format(root, location, folders):
        return [_Found(path, path)]

    folders = [name for name in folders if not is_hidden(name)]
    partitions = {name: series for name in folders if (series := _partition_series(name))}
    below = []
    for name in folders:
        if name not in partitions:
            below += _search_subfolder(root, _joined(path, name), above | {real})

    members = partitions | {name: series_of(name) for name in _data_files(files, bool(partitions or below))}
    series_names = {series.name if series else None for series in members.values()}
    if not below and len(series_names) == 1 and None not in series_names:
        return [_Found(path, path)]
    return below + _tables_among(path, members, [*folders, *files])


def _search_subfolder(root: Folder, path: str, above: frozenset[str]) -> list[_Found]:
    try:
        found = _search(root, path, above)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return []
        if root.store and not is_refusal(error):  # An outage must not pass for tables that have gone.
            raise
        found = [_Found(path, path)]  # Reading it will say what is wrong.
    if found == [_Found(path, path)] and suffix_of(path) in BY_SUFFIX:  # Spark calls a folder orders.parquet.
        return [_Found(stem_of(path), path)]
    return found


def _children(root: Folder, location: str) -> tuple[list[str], list[str]]:
    """The names of the folders, and of the files."""
    if root.store:
        if not (infos := root.store.entries(location)):
            raise FileNotFoundError(location)
        return [info.base_name for info in infos if not info.is_file], [i.base_name for i in infos if i.is_file]
    folders, files = [], []
    with os.scandir(location) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    folders.append(entry.name)
                elif entry.is_file():
                    files.append(entry.name)
            except PermissionError:  # A link into a private folder.
                folders.append(entry.name)
            except OSError:  # A link to itself.
                continue
    return folders, files


def _is_table_format(root: Folder, location: str, folders: Sequence[str]) -> bool:
    if "metadata" in folders:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if any(table_format("metadata", name) for name in _children(root, f"{location}/metadata")[1]):
                return True
    return any(table_format(name, "") for name in folders)


def _partition_series(folder: str) -> Series | None:
    if "=" in folder[1:]:
        return Series("", glob.escape(folder.partition("=")[0]) + "=*")
    return Series("", "[12][0-9][0-9][0-9]*") if period_of(folder, "UTC") else None


def _data_files(files: Sequence[str], is_beside_folders: bool) -> list[str]:
    """A file whose suffix leaves doubt counts if it is numbered, and a .json also if it lies only among its like."""
    files = [name for name in files if not is_sidecar([name])]
    notes = notes_among(files)

    def is_data(name: str) -> bool:
        suffix = suffix_of(name)
        return suffix in BY_SUFFIX or series_of(name) is not None or (suffix == ".json" and not is_beside_folders)

    return [name for name in files if name not in notes and is_data(name)]


def _tables_among(path: str, members: dict[str, Series | None], everything: Sequence[str]) -> list[_Found]:
    """The tables of a folder that has several: a glob for each series of parts, and each other file on its own."""
    groups = defaultdict(list)
    for name, series in members.items():
        groups[series].append(name)
    found = []
    for series, names in groups.items():
        if series and _is_picked_by_glob(series, names, everything):
            found.append(_Found(_joined(path, series.name), _joined(glob.escape(path), series.pattern), is_glob=True))
        else:
            found += [_Found(_joined(path, stem_of(name)), _joined(path, name)) for name in names]
    return found


def _is_picked_by_glob(series: Series, names: Sequence[str], everything: Sequence[str]) -> bool:
    matches = [name for name in everything if fnmatch.fnmatchcase(name, series.pattern) and not is_sidecar([name])]
    return len(matches) == len(names)


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def _address_of(table: _Found, root: str) -> str:
    if (url := parse_url(root)) is None:
        return str(Path(glob.escape(root) if table.is_glob else root, table.path))
    query = f"?{url.query}" if url.query else ""
    path = quote(table.path) if url.scheme == "file" else table.path
    return f"{root.removesuffix(query).rstrip('/')}/{path}{query}"
