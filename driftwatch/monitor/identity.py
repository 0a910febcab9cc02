"""Whether a state folder belongs to the monitor that is starting on it, and what has changed since its last run."""

import itertools
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from driftwatch.arrays import Hashes
from driftwatch.detect.archive import is_archive
from driftwatch.detect.reference import Reference, load
from driftwatch.encode.buffers import column
from driftwatch.encode.categorical import value_hashes
from driftwatch.engine.backends import open_backend
from driftwatch.engine.scan import scan
from driftwatch.engine.side import REFERENCE, open_side
from driftwatch.errors import StorageError
from driftwatch.monitor.store import Store
from driftwatch.options import MonitorOptions, VerdictOptions
from driftwatch.phrases import flag, listed

REFERENCE_COPY = "reference-copy.driftwatch"
_FIXED_OPTIONS = ("window", "time_column", "timezone", "by", "seed")
"""Stored windows and samples mean something only while these stay the same."""
_LOGGED_OPTIONS = (*VerdictOptions.model_fields, "alarm_budget", "rolling", "accept_after")
_ROWS_COMPARED = 256


@dataclass(frozen=True)
class Changes:
    """How a monitor differs from the one that stored its state."""

    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    options: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.options)

    def __str__(self) -> str:
        columns = {"Now watching": self.added, "No longer watching": self.removed}
        sentences = [f"{verb} {listed(names, most=20)}." for verb, names in columns.items() if names]
        if self.options:
            sentences.append(f"Changed {', '.join(self.options)}.")
        return " ".join(sentences)


def fixed_options(options: MonitorOptions) -> dict[str, Any]:
    """Given or not, since a default may change."""
    return options.model_dump(mode="json", include=set(_FIXED_OPTIONS))


def require_options(folder: Path, fixed: Mapping[str, Any], options: MonitorOptions) -> None:
    for name, value in fixed_options(options).items():
        if (was := fixed.get(name, MonitorOptions.model_fields[name].default)) != value:
            how = f"without {flag(name)}" if was is None else f"with {flag(name)} {shlex.quote(str(was))}"
            raise StorageError(f"the state in {folder} was made {how}. Do the same, or {_start_anew(folder)}")


def require_compatible(store: Store, data: Any, reference: Reference, options: MonitorOptions) -> Changes:
    """Refuse a state that cannot go on with `options` and `reference`, which was prepared from `data`."""
    if not (folder := store.folder) or not store.fact("engine"):  # Until something is stored, any monitor may start.
        return Changes()
    require_options(folder, store.fact("fixed_options"), options)
    stored = load_copy(folder)
    before, now = stored.layout.names, reference.layout.names
    shared = stored.restricted(now) if set(before) & set(now) and stored.rows == reference.rows else None
    if not shared or not (_same_sample(shared, reference) or _counts_again(shared, data, options)):
        raise StorageError(
            f"the state in {folder} was made with another reference, or with none of these columns. "
            f"Use that one (there is a copy in {folder / REFERENCE_COPY}), or {_start_anew(folder)}"
        )
    old, new = (given.model_dump(mode="json") for given in (MonitorOptions.parse(store.fact("options")), options))
    return Changes(
        [name for name in now if name not in before],
        [name for name in before if name not in now],
        [f"{flag(name)} to {json.dumps(new[name])}" for name in _LOGGED_OPTIONS if old[name] != new[name]],
    )


def load_copy(folder: Path) -> Reference:
    try:
        return load(folder / REFERENCE_COPY)
    except StorageError as error:
        raise StorageError(
            f"{error}. The state beside it needs this copy of its reference. Put it back, or write it again: "
            f"driftwatch fit REFERENCE --output {shlex.quote(str(folder / REFERENCE_COPY))}, with the monitor's options"
        ) from None


def _start_anew(folder: Path) -> str:
    folder = folder.resolve()
    aside = next(path for n in itertools.count(1) if not (path := Path(f"{folder}.{n}")).exists())
    return f"set its history aside and start anew: {shlex.join(['mv', str(folder), str(aside)])}"


def _same_sample(first: Reference, second: Reference) -> bool:
    def head(reference: Reference, name: str) -> Hashes:
        return value_hashes(column(reference.whole.sample.slice(0, _ROWS_COMPARED), name))

    return all(np.array_equal(head(first, name), head(second, name)) for name in first.layout.names)


def _counts_again(stored: Reference, data: Any, options: MonitorOptions) -> bool:
    """A later version may draw another sample from the same data, but the data fills the stored bins as it did."""
    if isinstance(data, Reference) or is_archive(data):
        return False
    with (
        open_backend(options) as backend,
        open_side(data, REFERENCE, backend, options, options.reference_filter) as side,
    ):
        counts = scan(side, stored.layout, options).summary.counts
    return np.array_equal(counts.bins, stored.whole.counts.bins)
