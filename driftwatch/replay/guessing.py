"""Guessing a new table's time column, window and key, with the reasons."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.encode.buffers import column, storage
from driftwatch.engine.backends import open_backend
from driftwatch.engine.guesses import (
    BUSY_HOUR,
    ENOUGH_ROWS,
    ENOUGH_WINDOWS,
    KEY_NAME,
    Guess,
    TimeGuesser,
    date_keys,
    guess_window,
)
from driftwatch.engine.side import REFERENCE, Keys, Side, select
from driftwatch.monitor.own_past import FEWEST_WINDOWS, TooYoungError
from driftwatch.monitor.table import Table
from driftwatch.options import FitOptions, Window
from driftwatch.sources.base import Dataset
from driftwatch.sources.listing import list_files
from driftwatch.sources.paths import Files, is_pipe
from driftwatch.sources.registry import source_for

_SAMPLED_SPLITS, _IDLE_DAYS = 64, 56
_STATE_NAME = re.compile(r"(?i)updat|modif|birth|dob|expir")
_AS_A_WHOLE = "all its rows are judged each day"


class Guesser:
    """It reads some of the table for a sample, and then all of its time column."""

    def __init__(self, data: Any, dataset: Dataset, options: FitOptions) -> None:
        self._dataset, self._options = dataset, options
        self._date_keys = _date_keys(data)
        selection = replace(select(options), include=None, exclude=(), keys=self._date_keys)
        stride = math.ceil(len(dataset.splits) / _SAMPLED_SPLITS)
        keys = Keys(options.seed, REFERENCE)
        with open_backend(options) as backend:
            for splits in dataset.splits[::-stride][::-1], dataset.splits:  # A few up to the last, or else all.
                side = Side.draw(replace(dataset, splits=splits), backend, keys, selection)
                if side.rows:
                    break
            else:
                raise TooYoungError(dataset.name, "has no rows")
        self.rows = side.rows * len(dataset.splits) // len(splits)
        self._hours: Mapping[int, int] = {}
        self._sample = side.drawn.take(np.lexsort(side.drawn.origins.T[::-1])).rows
        self._head = next(c.batch for split in dataset.splits for c in split.read(selection) if len(c.batch))

    def time_column(self) -> Guess:
        return TimeGuesser(self._sample, self._options, self._date_keys).time_column()

    def window(self, time_column: str | None) -> Guess:
        if "window" in self._options.model_fields_set:
            return Guess("window", str(self._options.window), "as given")
        if time_column is None:
            size = int(np.clip(10 ** int(np.log10(max(self.rows / ENOUGH_WINDOWS, 1))), ENOUGH_ROWS, 100_000))
            return Guess("window", str(size), f"without times, {self.rows:,} rows are cut by their number")
        hourly = self._options.parse(self._options.given() | {"time_column": time_column, "window": "1h"})
        counts = self._hours = Table(self._dataset, hourly).counts
        return guess_window(np.array(list(counts)), np.array(list(counts.values())))

    def for_a_lake(self, now: float) -> list[Guess]:
        """All three, where a table that is no log of events is better judged as a whole each day."""
        if self._date_keys and len(column(self._sample, self._date_keys[0]).unique()) == 1:
            raise TooYoungError(self._dataset.name, "has the partition of only one day")
        time = self.time_column()
        key = self.key(time.value)
        if time.value is None:
            return [replace(time, reason=f"{time.reason}, so {_AS_A_WHOLE}"), key]
        window = self.window(time.value)
        if not self._hours:
            return [time, window, key]
        days = {hour // 24 for hour in self._hours if hour * 3600 <= now}
        if not self._options.time_column and (why := self._why_no_log(time.value, key, window, days, now)):
            return [Guess("time_column", None, f"{time.value} {why}, so {_AS_A_WHOLE}"), key]
        # The guess will stand, so it must suit the table when that is older.
        if len(days) < FEWEST_WINDOWS:
            lack = f"has too little history: that takes {FEWEST_WINDOWS} days with rows"
            raise TooYoungError(self._dataset.name, lack)
        if window.value == "1h" and np.median(list(self._hours.values())) < BUSY_HOUR:
            window = Guess("window", "1d", "its hours have few rows")
        return [time, window, key]

    def _why_no_log(self, time_column: str, key: Guess, window: Guess, days: set[int], now: float) -> str | None:
        if key.value and _STATE_NAME.search(time_column):
            return "is a property of a row, and not when it came"
        is_small = len(days) < FEWEST_WINDOWS or sum(self._hours.values()) < ENOUGH_ROWS * len(days)
        idle_days = now / 86_400 - max(days, default=0)
        if is_small and idle_days > max(_IDLE_DAYS, 3 * Window.parse(window.value).size / 86_400):
            return "has few rows or few days, and none of late"
        return None

    def key(self, time_column: str | None) -> Guess:
        if self._options.key:
            return Guess("key", list(self._options.key), "as given")
        # A sample of a large table seldom holds both rows of a pair, but repeats tend to be stored side by side.
        unique = [
            name
            for name in self._sample.column_names
            if name != time_column and all(_is_unique(column(rows, name)) for rows in (self._sample, self._head))
        ]
        if named := [name for name in unique if KEY_NAME.search(name)]:
            return Guess("key", named[:1], "it is named like a key, and is never missing or repeated in a sample")
        if texts := [name for name in unique if _is_code(column(self._sample, name))]:
            return Guess("key", texts[:1], "it is never missing or repeated in a sample")
        return Guess("key", None, "no column looks like a key, so whole rows are compared for duplicates")


def _is_unique(values: pa.Array) -> bool:
    is_whole = pa.types.is_integer(values.type) or storage(values.type) == "text"
    return is_whole and not values.null_count and len(values.unique()) == len(values)


def _is_code(values: pa.Array) -> bool:
    return storage(values.type) == "text" and not pc.any(pc.match_substring(values, " ")).as_py()


def _date_keys(data: Any) -> tuple[str, ...]:
    is_listed = isinstance(data, str | os.PathLike) and source_for(data) is Files and not is_pipe(str(data))
    return date_keys(file.keys for file in list_files(os.fsdecode(data)).files) if is_listed else ()
