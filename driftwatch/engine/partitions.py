"""Which files of the two sides make up a partition, and which partitions are namesakes."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.encode.clocks import named_as_calendar_field
from driftwatch.encode.layout import Layout, groups
from driftwatch.encode.sample import Drawn
from driftwatch.engine.guesses import date_keys
from driftwatch.engine.scan import Scan
from driftwatch.engine.side import Side, file_numbers
from driftwatch.explanation.partitions import Partition
from driftwatch.native.bins import BINS
from driftwatch.sources.names import HiveKeys, natural_key

_MOST_BYTES = 96 * 2**20
"""For the histograms of one side's partitions."""
_NUMBERING = re.compile(r"(?i)(part|partition|bucket|shard|chunk|split|batch|fold|file)(_?(id|no|num|number))?")


class Partitioning:
    """It numbers each split's partition: first those that both sides have, and then each other file.

    If their histograms would fill memory, neighbours share a number.
    """

    def __init__(self, reference: Side | None, current: Side, layout: Layout, two_periods: bool) -> None:
        self._reference, self._current = reference, current
        names = _shared_keys(reference, current, two_periods) if reference else []
        self.rows_before = _rows_by_keys(reference, names) if reference and names else Counter[HiveKeys]()
        self.rows_now = _rows_by_keys(current, names)
        self._namesakes = [keys for keys in self.rows_now if keys in self.rows_before]
        sides = [side for side in (reference, current) if side and side.dataset.partitioned]
        most = max(int(self._numbers(side, names, 1).max()) + 1 for side in sides)
        self._size = 1 + most * (len(layout.encoders) + 8) * BINS * 8 // _MOST_BYTES  # How many share a number
        self.now = self._numbers(current, names, self._size)
        self.before = self._numbers(reference, names, self._size) if reference and reference in sides else None

    def _numbers(self, side: Side, names: Sequence[str], size: int) -> Ints:
        places = {keys: place for place, keys in enumerate(self._namesakes)}
        numbers = np.array([places.get(_only(keys, names), -1) for keys in side.folder_keys])
        alone = numbers < 0
        files = np.unique(file_numbers(side.dataset)[alone], return_inverse=True)[1]
        numbers[alone] = files + size * math.ceil(len(places) / size)  # They share no number with a namesake.
        return np.asarray(numbers // size)

    def partitions(self, before: Scan | None, now: Scan) -> list[Partition]:
        found, splits = [], self._current.dataset.splits
        for number, members in groups(self.now):
            keys = self._namesakes[number * self._size : (number + 1) * self._size]
            path = _name(list(dict.fromkeys(splits[index].path for index in members)), keys)
            namesake = before.partitions[number] if before and keys else None
            found.append(Partition(number, path, keys[0] if len(keys) == 1 else (), now.partitions[number], namesake))
        return found

    def sample(self, partitions: Sequence[Partition]) -> tuple[pa.Table | None, Drawn]:
        """Read some partitions again for a sample of their namesakes' rows, if they have any, and of their own."""
        numbers = [partition.number for partition in partitions]
        now = self._current.sample_of(np.flatnonzero(np.isin(self.now, numbers)))
        if self._reference is None or self.before is None or partitions[0].namesake is None:
            return None, now
        return self._reference.sample_of(np.flatnonzero(np.isin(self.before, numbers))).rows, now


def _shared_keys(reference: Side, current: Side, two_periods: bool) -> list[str]:
    """The keys whose values mean the same on both sides."""
    if not reference.dataset.partitioned:
        return []
    shared, dates = [], date_keys(reference.folder_keys)
    for name, _ in current.folder_keys[0]:
        before, now = _rows_by_keys(reference, [name]), _rows_by_keys(current, [name])
        both = before.keys() & now.keys()
        is_calendar = name in dates or named_as_calendar_field(name)
        if () in before or () in now or not both or len(before | now) < 2 or (is_calendar and two_periods):
            continue
        # Ten numbered parts that have become eight, or 31 days that have become 30, have lost nothing.
        is_recut = _last(before) != _last(now) and 2 * sum(before[keys] == now[keys] for keys in both) < len(both)
        if not (is_recut and (is_calendar or _NUMBERING.fullmatch(name))):
            shared.append(name)
    return shared


def _last(rows: Counter[HiveKeys]) -> HiveKeys:
    return max(rows, key=lambda keys: natural_key(keys[0][1] or ""))


def _only(keys: HiveKeys, names: Sequence[str]) -> HiveKeys:
    return tuple(sorted(pair for pair in keys if pair[0] in names))


def _rows_by_keys(side: Side, names: Sequence[str]) -> Counter[HiveKeys]:
    found = Counter[HiveKeys]()
    for keys, rows in zip(side.folder_keys, side.split_rows, strict=True):
        found[_only(keys, names)] += rows
    return found


def _name(files: Sequence[str], keys: Sequence[HiveKeys]) -> str:
    """Its one file, its one folder or its keys; or else the first and the last of the files that share it."""
    if len(files) == 1:
        return files[0]
    if len(keys) != 1:
        return f"{files[0]} to {files[-1]}"
    folders = {file.rpartition("/")[0] for file in files}
    return folders.pop() if len(folders) == 1 else "/".join(f"{name}={value}" for name, value in keys[0])
