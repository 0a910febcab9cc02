"""Whether a state folder belongs to the monitor that is being started on it."""

from collections.abc import Mapping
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
from driftwatch.options import MonitorOptions
from driftwatch.phrases import flag

REFERENCE_COPY = "reference-copy.driftwatch"
_FIXED_OPTIONS = ("window", "time_column", "by", "seed")
"""Stored windows and samples mean something only while these stay the same."""
_ROWS_COMPARED = 256


def fixed_options(options: MonitorOptions) -> dict[str, Any]:
    """Given or not, since a default may change."""
    return options.model_dump(mode="json", include=set(_FIXED_OPTIONS))


def require_options(folder: Path, stored: Mapping[str, Any], options: MonitorOptions) -> None:
    for name, value in fixed_options(options).items():
        if stored[name] != value:
            was = f"without {flag(name)}" if stored[name] is None else f"with {flag(name)} {stored[name]}"
            raise StorageError(f"the state in {folder} was made {was}. Do the same, or use a new --state folder")


def load_copy(copy: Path) -> Reference:
    try:
        return load(copy)
    except StorageError as error:
        raise StorageError(
            f"{error}. The state beside it needs this copy of its reference. "
            "Put it back, or write it there again with 'driftwatch fit' and the monitor's reference and options"
        ) from None


def require_reference(copy: Path, data: Any, reference: Reference, options: MonitorOptions) -> None:
    """`reference`, which was prepared from `data`, must be of the same rows and columns as the folder's `copy`."""
    stored = load_copy(copy)
    same_shape = (stored.rows, stored.layout.names) == (reference.rows, reference.layout.names)
    if not same_shape or not (_same_sample(stored, reference) or _counts_again(stored, data, options)):
        raise StorageError(
            f"the state in {copy.parent} was made with another reference, or other columns of it. "
            f"Use that one (there is a copy in {copy}), or a new --state folder"
        )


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
