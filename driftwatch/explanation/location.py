"""Where and since when: the slice and the onset of a result's first cause. Both come from the two samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import from_numpy
from driftwatch.checks.words import changed_values, risen_words
from driftwatch.detect.detector import Detector
from driftwatch.encode.buffers import Rows, numbers, present, strings, take
from driftwatch.encode.categorical import hash_texts, value_hashes
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.layout import Layout
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME, Windowing, event_times
from driftwatch.explanation.focus import Focus
from driftwatch.explanation.pictures import PICTURED_ROWS, with_own_rows
from driftwatch.explanation.search import Axis, Cut, Search
from driftwatch.phrases import Phrase, harmless, number, numbers_apart, quoted
from driftwatch.results import Condition, Result, Slice

_MOST_AXES = 64
_FEWEST_REFERENCE_ROWS, _REFERENCE_ROWS_PER_ROW = 16_384, 8
_DISCRETE = 32


def located(result: Result, detector: Detector, now: pa.Table) -> Result:
    """`result` with its `where` and `onset`, given the sample of its rows."""
    if not result.cause or not now.num_rows:
        return result
    before = detector.rows_before(result.cause[0]).summary.sample
    before = before.slice(0, max(_FEWEST_REFERENCE_ROWS, _REFERENCE_ROWS_PER_ROW * now.num_rows))
    first, *others = result.cause
    times = list(_time_axis(detector.options.time_column, before, now))
    # A new version of an app is itself the first cause, and the slice in which the next one broke.
    if others and (axis := _axis(detector.layout, first, before, now)) and _is_discrete(axis):
        where = _within(result, others[0], [axis], detector, before, now).where
        if where and not meets(where, detector.layout.tested_values(before, first)).any():
            return replace(_within(result, first, times, detector, before, now), where=where)
    return _within(result, first, [*_axes(result, detector, before, now), *times], detector, before, now)


def meets(condition: Condition, values: pa.Array) -> Flags:
    if condition.value is not None:
        return np.asarray(value_hashes(values) == hash_texts(condition.value)[0])
    if condition.low is None or condition.high is None:
        return ~present(values)
    return (numbers(values) >= condition.low) & (numbers(values) <= condition.high)


def in_location(result: Result, rows: Rows, detector: Detector) -> Flags:
    """Which `rows` lie in the slice of `result`, and after its onset."""
    inside, time_column = np.ones(rows.num_rows, np.bool_), detector.options.time_column
    for condition in result.where.conditions if result.where else ():
        if condition.column in detector.layout.names:  # Any other is the key of the folder that the rows are from.
            inside &= meets(condition, detector.layout.tested_values(rows, condition.column))
    if result.onset and time_column:
        inside &= event_times(rows, time_column) >= datetime.fromisoformat(result.onset).timestamp() * MICROSECONDS
    return inside


def _within(
    result: Result, name: str, axes: Sequence[Axis], detector: Detector, before: pa.Table, now: pa.Table
) -> Result:
    """`result` with the slice and the onset that a search along `axes` finds for the column of this `name`."""
    layout, encoder, finding = detector.layout, detector.layout.encoder(name), result.finding_on(name)
    was, became = (layout.conformed_values(table, name) for table in (before, now))
    counts = replace(layout, encoders=(encoder,)).encode(now).counts
    focus = Focus.of(detector, layout.names.index(name), counts.bins[0], bool(finding and finding.is_of_new_gaps))
    search = Search(encoder, was, became, focus)
    cuts = search.narrow(axes)
    by_content = not cuts and isinstance(encoder, ContentEncoder)  # Its bins tell only of lengths.
    if by_content:
        search = _content_search(encoder, was, became)
        cuts = search.narrow(axes)
    if not cuts:
        return result

    rows = search.meeting(cuts)
    if (rows & ~search.current).sum() < 10:  # The reference lacks this slice, so all of it is the yardstick.
        rows = rows | ~search.current
    old, new = take(before, np.flatnonzero(rows[~search.current])), take(now, np.flatnonzero(rows[search.current]))
    first_time = Windowing(detector.options).times(new).min()
    old, new = old.slice(0, PICTURED_ROWS), new.slice(0, PICTURED_ROWS)
    result = with_own_rows(result, layout, name, old, new)
    was, became = layout.tested_values(old, name), layout.tested_values(new, name)
    if by_content:
        words = risen_words(was, became) if encoder.kind == "text" else harmless("the vectors have shifted")
    else:
        words = changed_values(encoder, was, became, focus.is_on_gaps)

    if any(cut.axis.kind == "time" and cut.low > 0 for cut in cuts):
        result = replace(result, onset=Windowing(detector.options).label(int(first_time)), _since_onset=words)
    if not (cuts := [cut for cut in cuts if cut.axis.kind != "time"]):
        return result
    conditions = [_condition(cut, layout.tested_values(now, cut.axis.name), search.current) for cut in cuts]
    share = float(np.mean(search.meeting(cuts)[search.current]))
    return replace(result, where=slice_of(conditions, share, name, words))


def slice_of(conditions: Sequence[tuple[Condition, Phrase]], share: float, changed: str, summary: str) -> Slice:
    """Of one condition or two, each with its words."""
    (first, *also), words = zip(*conditions, strict=True)
    description = Phrase(" and ".join(words), " and ".join(each.redacted for each in words))
    return Slice(
        **vars(first),
        also=also[0] if also else None,
        share=share,
        description=description,
        changed=changed,
        summary=summary,
    )


def having(name: str, value: str | None) -> tuple[Condition, Phrase]:
    """The condition that a column has one value, or none."""
    if value is None:
        return Condition(name), harmless(f"{name} is missing")
    return Condition(name, value), Phrase(f"{name} = {quoted(value)}", f"{name} has one value")


def _content_search(encoder: Encoder, before: pa.Array, now: pa.Array) -> Search:
    """On how far each text or vector lies in the direction in which their mean has moved."""
    old, new = (Layout((encoder,)).encode(pa.table({encoder.name: side})).points() for side in (before, now))
    old, new = (points @ (new.mean(axis=0) - old.mean(axis=0)) for points in (old, new))
    return Search(NumericEncoder.learn(encoder.name, old), from_numpy(old), from_numpy(new), Focus())


def _axes(result: Result, detector: Detector, before: pa.Table, now: pa.Table) -> Iterator[Axis]:
    """The columns to slice by, categories first. A number that has itself moved much is an effect, not a slice."""
    moved = {c.name: c.effect for c in result.columns if c.drift}
    excluded = {result.cause[0], detector.options.prediction}
    encoders = [e for e in detector.layout.encoders if e.kind in ("categorical", "numeric") and e.name not in excluded]
    for encoder in sorted(encoders, key=lambda e: e.kind != "categorical")[:_MOST_AXES]:
        axis = _axis(detector.layout, encoder.name, before, now)
        if axis and (moved.get(axis.name, 0) <= moved.get(result.cause[0], 0) / 2 or _is_discrete(axis)):
            yield axis


def _axis(layout: Layout, name: str, before: pa.Table, now: pa.Table) -> Axis | None:
    encoder = layout.encoder(name)
    sides = [layout.tested_values(table, name) for table in (before, now)]
    if encoder.kind == "categorical":
        hashes = np.concatenate([value_hashes(side) for side in sides])
        return Axis(name, "category", np.where(hashes == 0, np.nan, np.unique(hashes, return_inverse=True)[1]))
    if encoder.kind != "numeric" or pa.types.is_timestamp(sides[1].type):
        return None
    values = np.concatenate([numbers(side) for side in sides]).astype(np.float64)
    return Axis(name, "number", np.where(np.isinf(values), np.nan, values))


def _is_discrete(axis: Axis) -> bool:
    return axis.kind == "category" or len(np.unique(axis.values)) <= _DISCRETE


def _time_axis(name: str | None, before: pa.Table, now: pa.Table) -> Iterator[Axis]:
    """The time since the first current row. The reference's rows are folded in, so that evenings meet evenings."""
    if name is None:
        return
    times = np.concatenate([event_times(before, name), event_times(now, name)])
    known = times != NO_TIME
    current = times[before.num_rows :][known[before.num_rows :]]
    if len(current) and (span := int(np.ptp(current))):
        period = span + 1 if span < DAY // 2 else (span // DAY + 1) * DAY
        yield Axis(name, "time", np.where(known, (times - current.min()) % period, np.nan))


def _condition(cut: Cut, now: pa.Array, current: Flags) -> tuple[Condition, Phrase]:
    """A cut in the data's own values, and in words."""
    name, values, members = cut.axis.name, cut.axis.values[current], np.flatnonzero(cut.rows[current])
    if np.isnan(cut.low):
        return having(name, None)
    if cut.axis.kind == "category":
        return having(name, strings(now)[int(members[0])].as_py())
    low, high = float(values[members].min()), float(values[members].max())
    least, most = numbers_apart(low, high)
    if low == high:
        words = f"{name} = {number(low, 15 if low.is_integer() else 7)}"
    elif high == np.nanmax(values):
        words = f"{name} >= {least}"
    elif low == np.nanmin(values):
        words = f"{name} <= {most}"
    else:
        words = f"{name} is {least} to {most}"
    return Condition(name, low=low, high=high), Phrase(words, f"{name} lies in one range")
