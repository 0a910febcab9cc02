"""The reference: what has been learned from the data that counts as normal."""

import functools
import operator
import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.detect.archive import read_archive, write_archive
from driftwatch.encode.buffers import take
from driftwatch.encode.layout import Counts, Layout
from driftwatch.encode.sample import Sample, capacity_for
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.errors import StorageError
from driftwatch.options import FitOptions
from driftwatch.phrases import counted
from driftwatch.sources.plain import concat

_MOST_WINDOWS = 128


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """What `fit` learned. It stands wherever reference data does.

    It holds exact histograms of all the rows, and *a sample of the rows themselves*: guard a saved reference as you
    guard the data. Its attributes other than `rows` are internal.
    """

    settings: dict[str, Any]
    """The options that it was fitted with, as they were given."""
    layout: Layout
    whole: Summary
    windows: tuple[Summary, ...]
    """Some of its windows, in their order."""
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        """How many rows it was learned from."""
        return self.whole.rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load`, and every command that takes a reference, can read."""
        write_archive(Path(path), vars(self))

    def __repr__(self) -> str:
        columns, windows = counted(len(self.layout.tested), "tested column"), counted(len(self.windows), "window")
        return f"<Reference of {self.rows:,} rows, {columns}, {windows}>"

    def restricted(self, wanted: Container[str]) -> "Reference":
        """The same reference for some of its columns."""
        kept = [i for i, name in enumerate(self.layout.names) if name in wanted]
        if len(kept) == len(self.layout.names):
            return self
        features = [row for row, i in enumerate(self.layout.with_features) if i in kept]

        def cut(counts: Counts) -> Counts:
            return Counts(counts.rows, counts.bins[kept], counts.unseen[kept], counts.features[features])

        def restrict(summary: Summary) -> Summary:
            segments = {value: cut(counts) for value, counts in summary.segments.items()}
            return replace(summary, counts=cut(summary.counts), segments=segments)

        layout = replace(self.layout, encoders=tuple(self.layout.encoders[i] for i in kept))
        return replace(self, layout=layout, whole=restrict(self.whole), windows=tuple(map(restrict, self.windows)))

    def refit(self, windows: Sequence[tuple[str, pa.Table]], options: FitOptions) -> "Reference":
        """A reference for the same columns, learned anew from the labelled rows of some windows."""
        rows = concat([table for _, table in windows])
        chosen = np.random.default_rng(options.seed).permutation(rows.num_rows)[: capacity_for(rows)]
        sample = take(rows, chosen)
        layout = self.layout.relearn(sample, rows.num_rows, options)
        counted = [Summary.of(layout, table, own=True) for _, table in windows]
        whole = replace(functools.reduce(operator.add, counted), reservoir=Sample.of(sample, rows.num_rows))
        kept = (
            replace(counted[i], reservoir=Sample.of(windows[i][1], counted[i].rows), span=Span(label=windows[i][0]))
            for i in windows_to_keep(len(windows))
        )
        return Reference(self.settings, layout, whole, tuple(kept))


def windows_to_keep(count: int) -> Ints:
    """Which of `count` windows a reference keeps: all, or else the latest and some from all over the earlier ones."""
    if count <= _MOST_WINDOWS:
        return np.arange(count)
    latest = _MOST_WINDOWS // 2
    # At random, because even steps could fall in with a daily or weekly cycle.
    earlier = np.random.default_rng(count).choice(count - latest, _MOST_WINDOWS - latest, replace=False)
    return np.concatenate([np.sort(earlier), np.arange(count - latest, count)])


def load(path: str | os.PathLike[str]) -> Reference:
    """Read a reference that `Reference.save` or ``driftwatch fit`` wrote. This never runs code from the file.

    Parameters
    ----------
    path
        The file. A missing or damaged one raises a `DriftwatchError`.

    Returns
    -------
    Reference

    Examples
    --------
    >>> import driftwatch, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     driftwatch.fit({"price": np.arange(5000) % 97}).save(f"{folder}/prices.driftwatch")
    ...     load(f"{folder}/prices.driftwatch").rows
    5000
    """
    try:
        reference = Reference(**read_archive(Path(path)))
        FitOptions.parse(reference.settings)
        reference.layout.validate(reference.whole.counts)
        if reference.layout.blanks is None:
            reference = replace(reference, layout=reference.layout.upgraded(reference.whole.sample))
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        raise StorageError(f"{path} is a damaged reference file: {error}") from None
    return reference
