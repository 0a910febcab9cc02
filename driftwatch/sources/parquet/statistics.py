"""What a row group's statistics promise about a column, in the terms of a filter."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from driftwatch.arrow.buffers import from_numpy, from_strings
from driftwatch.arrow.casts import TIME
from driftwatch.sources.filters import Bounds

_TIME_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def bounds_of(column: pq.ColumnSchema, chunk: pq.ColumnChunkMetaData) -> Bounds:
    statistics = chunk.statistics if chunk.physical_type == column.physical_type else None  # Or PyArrow aborts.
    if statistics is None or column.max_repetition_level:
        return Bounds()
    floats = column.physical_type in ("FLOAT", "DOUBLE") or column.logical_type.type == "FLOAT16"
    complete = statistics.has_null_count and statistics.null_count == 0 and not floats  # NaN is missing, too.
    return Bounds(_extremes(statistics) if statistics.has_min_max else None, complete)


def _extremes(statistics: pq.Statistics) -> pa.Array | None:
    """The least and greatest value as a plain array, for the types that keep their order when they are made plain."""
    logical, physical = statistics.logical_type, statistics.physical_type
    raw = [statistics.min_raw, statistics.max_raw]
    if logical.type == "STRING":
        try:
            return from_strings([value.decode() for value in raw])
        except UnicodeDecodeError:  # A writer may cut a long value short, within a character.
            return None
    if logical.type == "DATE":
        return from_numpy(np.array(raw, np.int32)).view(pa.date32()).cast(TIME, safe=False)
    if logical.type == "TIMESTAMP":
        stored = json.loads(logical.to_json())
        times = from_numpy(np.array(raw, np.int64)).view(pa.timestamp(_TIME_UNITS[stored["timeUnit"]]))
        return times.cast(pa.timestamp("us", "UTC" if stored["isAdjustedToUTC"] else None), safe=False)
    if logical.type in ("NONE", "INT") and physical in ("INT32", "INT64") and statistics.max < 2**63:
        return from_numpy(np.array([statistics.min, statistics.max], np.int64))
    if physical in ("FLOAT", "DOUBLE") and not np.isnan(raw).any():
        return from_numpy(np.array(raw, np.float32 if physical == "FLOAT" else np.float64))
    return None
