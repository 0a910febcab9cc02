"""Between instants and what a time zone's clocks show. Both are microseconds since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import from_numpy, not_null, raw_values
from driftwatch.arrow.casts import TIME

UTC = "UTC"
_RANGE = 2**57
"""About 4,500 years either way. Arrow's calendar overflows on outliers, so they get the offset at the range's end."""


def time_type(zone: str) -> pa.DataType:
    """The plain type of times. It names a zone other than UTC, so that plain times are never taken for local ones."""
    return TIME if zone == UTC else pa.timestamp("us", zone)


def wall_clock(times: Ints, zone: str) -> Ints:
    """What the clocks of `zone` show at some instants."""
    if zone == UTC:
        return times
    near = np.clip(times, -_RANGE, _RANGE)
    shown = pc.local_timestamp(from_numpy(near).view(time_type(zone)))
    return np.asarray(times + (raw_values(shown, np.int64) - near))


def instants(shown: Ints, zone: str) -> Ints:
    """When the clocks of `zone` first show some times. For one that they skip, that is when they go forward."""
    if zone == UTC:
        return shown
    near = np.clip(shown, -_RANGE, _RANGE)
    zoned = pc.assume_timezone(from_numpy(near).view(TIME), zone, ambiguous="earliest", nonexistent="latest")
    return np.asarray(shown + (raw_values(zoned, np.int64) - near))


def in_zone(times: pa.Array, zone: str, stored_as: pa.DataType) -> pa.Array:
    """Timestamps in microseconds as plain times. They are local to `zone` unless the type `stored_as` has a zone."""
    if pa.types.is_dictionary(stored_as) or pa.types.is_run_end_encoded(stored_as):
        stored_as = stored_as.value_type
    if zone != UTC and not getattr(stored_as, "tz", None):
        times = from_numpy(instants(raw_values(times, np.int64), zone), not_null(times))
    return times.view(time_type(zone))
