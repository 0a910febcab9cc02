"""A new source: ``npz://FOLDER``, a folder of NumPy archives that each hold some rows of a table.

Importing this module registers it: then ``dw.compare("npz://monday", "npz://tuesday")`` works, as does a monitor.
Filters, the choice of columns, types, threads and clusters come with the plug point.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Delivery, Selection
from driftwatch.sources.chunks import numbered
from driftwatch.sources.memory import read_memory
from driftwatch.sources.registry import SOURCES
from driftwatch.sources.source import Source


@dataclass(frozen=True)
class Archive:
    path: str
    reading: ReadOptions
    rows = None  # Not known until it is read.

    def read(self, selection: Selection) -> Iterator[Chunk]:
        with np.load(self.path) as columns:
            yield from numbered(read_memory(dict(columns), selection, self.reading))


class NumpyArchives(Source):
    schemes = ("npz",)

    def snapshot(self) -> list[Archive]:
        if not (folder := Path(self.address.removeprefix("npz://"))).is_dir():
            raise DataError(f"{self.name} does not exist")
        return [Archive(str(path), self.reading) for path in sorted(folder.glob("*.npz"))]

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        """An archive's offset is the number of its rows that were delivered."""
        seen = set()
        while True:
            for archive in (archive for archive in self.snapshot() if archive not in seen):
                for chunk in archive.read(selection):
                    if (end := chunk.start + chunk.batch.num_rows) > offsets.get(archive.path, 0):
                        yield Delivery(chunk.batch, {archive.path: end})
                seen.add(archive)
            if not wait:
                return
            yield Delivery()
            time.sleep(0.2)


SOURCES.insert(0, NumpyArchives)
