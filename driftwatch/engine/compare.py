"""One verdict on two data sets of any size: sample both, place them in time, read every row once, and judge.

The `source` of the reference is either a `Side` that is yet to be read, or a `Reference` that was fitted beforehand.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from driftwatch.checks.base import FEWEST_WINDOWS, MIN_ROWS, Observation
from driftwatch.checks.joint import JointTest, WholeRows
from driftwatch.detect.reference import Reference, most_windows
from driftwatch.detect.startup import start
from driftwatch.detect.verdict import Verdict, judge
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import NO_TIME, Windowing, require_time_column
from driftwatch.engine.backends import open_backend
from driftwatch.engine.census import row_counts
from driftwatch.engine.fit import adapt, as_fitted, assemble, has_every_column, learn_layout, plan_windows, spanned
from driftwatch.engine.partitions import Partitioning
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.scan import Scan, scan
from driftwatch.engine.side import CURRENT, REFERENCE, Side, open_side
from driftwatch.engine.timeline import Timeline, find_timeline, sampled_times, time_column_of
from driftwatch.explanation.examples import with_examples
from driftwatch.explanation.inspection import reference_notes
from driftwatch.explanation.location import located
from driftwatch.explanation.losses import lost_partitions, lost_windows, shifted_times
from driftwatch.explanation.model import require_model, with_model
from driftwatch.explanation.partitions import judge_partitions
from driftwatch.explanation.parts import Part, leading_part, with_parts
from driftwatch.explanation.pictures import with_own_rows
from driftwatch.explanation.results import annotated, tabulate, too_few_rows
from driftwatch.explanation.windows import broken_windows
from driftwatch.options import CompareOptions, FitOptions
from driftwatch.phrases import NOTHING, Phrase, harmless, listed
from driftwatch.results import Finding, Question, Result, Rows

_MISLED_Z = 4
_UNEQUAL_SIZES = 1.5
_MARGIN = 100
"""The tests share `alpha` unequally, so a column's p-value must be this far below an even share to be remarked on."""
_PART_SHARE = 0.1
"""Of alpha: one such share for all partitions, one for all windows, and one for the partitions that may be lost."""
_MOST_UNREADABLE = 0.05
"""More lines than this that cannot be read are never ordinary, even if the reference has as many."""


class Comparison(NamedTuple):
    """A result, and the verdict behind it. There is none with too few rows."""

    result: Result
    verdict: Verdict | None = None


@dataclass(frozen=True, eq=False)
class _Scans:
    """What reading both sides gave."""

    options: FitOptions
    """With the time column and the window, where those were guessed."""
    timeline: Timeline | None
    reference: Reference
    before: Scan | None
    """None if the reference was fitted beforehand."""
    current: Side
    now: Scan
    windows: Sequence[Summary]
    """Of the current side, if it is another period."""
    partitioning: Partitioning | None
    pooled: PooledBlocks | None
    has_head_anchors: bool
    """Whether the anchors of the `pooled` blocks come from a head sample."""


def run_comparison(reference: Any, current: Any, options: CompareOptions) -> Comparison:
    if fitted := as_fitted(reference):
        reference, options = adapt(fitted, options)
    require_time_column(options)
    with _sampled(reference, current, options) as (source, side, layout):
        if layout is None or side.rows < MIN_ROWS:
            result = too_few_rows(Rows(source.rows, side.rows), "sampling", options.method)
            return Comparison(annotated(result, side.rejected, [*source.notes, *side.notes]))
        side = side.evenly_sampled(layout)

        timeline, question = None, None
        if _time_decides(options):
            time_column = time_column_of(source, layout, options)
            timeline = find_timeline(source, side, time_column, options) if time_column else None
            question = timeline.question() if timeline else Question("no_time", time_column)

        completed: FitOptions = options
        if timeline and not timeline.is_same_period and isinstance(source, Side) and not _uses_windows(options):
            # Two periods are judged by the windows that were guessed, as if the options had named them.
            completed = timeline.options
            source, layout = _learn_again(source.timed(completed), layout, completed)
            side = side.timed(completed)
        result, verdict = _evaluate(_scan_both(source, side, layout, completed, timeline), options)
    return Comparison(replace(result, question=question, _filters=_filters(options, question)), verdict)


@contextlib.contextmanager
def _sampled(
    reference: Any, current: Any, options: CompareOptions
) -> Iterator[tuple[Reference | Side, Side, Layout | None]]:
    """Both sides, and the reference's layout unless it has too few rows to learn one."""
    with open_backend(options) as backend, contextlib.ExitStack() as stack:
        source: Reference | Side
        layout = None
        if isinstance(reference, Reference):
            source = reference if _uses_windows(options) else replace(reference, windows=())
            layout = reference.layout
        else:
            opening = open_side(reference, REFERENCE, backend, options, options.reference_filter, allow_heads=True)
            source = stack.enter_context(opening)
            if source.rows >= MIN_ROWS:
                source, layout = learn_layout(source, options)
        with open_side(current, CURRENT, backend, options, options.filter, layout, allow_heads=True) as side:
            yield source, side, layout


def _uses_windows(options: FitOptions) -> bool:
    return options.null == "windows" or (options.null == "auto" and "window" in options.model_fields_set)


def _time_decides(options: FitOptions) -> bool:
    """Whether time decides how the sides are judged, which it does unless the options have."""
    return options.window.unit == "seconds" if _uses_windows(options) else options.null == "auto"


def _learn_again(source: Side, earlier: Layout, options: FitOptions) -> tuple[Side, Layout]:
    """A time column that was only guessed is in the `earlier` layout. It stays watched for gaps and form."""
    source, layout = learn_layout(source, options)
    encoders = [*layout.encoders, *(encoder for encoder in earlier.encoders if encoder.name == options.time_column)]
    return source, replace(layout, encoders=tuple(sorted(encoders, key=lambda encoder: encoder.name)))


def _scan_both(
    source: Reference | Side, current: Side, layout: Layout, options: FitOptions, timeline: Timeline | None
) -> _Scans:
    two_periods = timeline is not None and not timeline.is_same_period
    pooled, has_head_anchors = _pooled_blocks(source, current, layout, options), current.heads_only
    partitioning = None
    if current.dataset.partitioned:
        partitioning = Partitioning(source if isinstance(source, Side) else None, current, layout, two_periods)

    if isinstance(source, Reference):
        reference, before = source, None
    else:
        has_head_anchors |= source.heads_only
        counted = timeline.before if timeline else None
        plan = plan_windows(source, layout, options, counted) if _uses_windows(options) else None
        partitions = partitioning.before if partitioning else None
        before = scan(source, layout, options, windows=plan, pooled=pooled, partitions=partitions)
        if not has_every_column(source, before.summary.sample):  # Start again, from the sample that the scan drew.
            source, layout = _learn_again(source.with_sample(before.summary.reservoir), layout, options)
            return _scan_both(source, current, layout, options, timeline)
        unreadable = min(source.unreadable, int(_MOST_UNREADABLE * source.rows))
        before = replace(before, summary=replace(before.summary, set_aside=unreadable))
        reference = assemble(source, layout, before, plan, options)

    plan = None
    if timeline and two_periods and len(timeline.now) > 1 and len(reference.filled) >= FEWEST_WINDOWS:
        plan = timeline.current_plan(current, layout)
    partitions = partitioning.now if partitioning else None
    now = scan(current, layout, options, windows=plan, pooled=pooled, partitions=partitions)
    current = current.with_sample(now.summary.reservoir)
    windows = spanned(list(plan.extents), now.windows, layout, current.sample, (), options) if plan else ()
    return _Scans(options, timeline, reference, before, current, now, windows, partitioning, pooled, has_head_anchors)


def _pooled_blocks(source: Reference | Side, current: Side, layout: Layout, options: FitOptions) -> PooledBlocks | None:
    """Of a fitted reference, only the rows of its sample can be scored."""
    sample = source.sample if isinstance(source, Side) else source.whole.sample
    rows = source.rows if isinstance(source, Side) else sample.num_rows
    return PooledBlocks.between(layout, None, sample, rows, current.sample, current.rows, options)


def _evaluate(scans: _Scans, given: CompareOptions) -> Comparison:
    """Judge the whole and then its parts, and explain what was found."""
    side, layout = scans.current, scans.reference.layout
    require_model(scans.reference, scans.options)
    span = _one_window(side, scans.options)
    started = start(scans.reference, _options_for_whole(scans, given), is_contextual=bool(span.label or scans.windows))
    summary = replace(side.summary(scans.now.summary), span=span, set_aside=side.unreadable)
    sample = layout.encode(side.sample)
    joint = _joint_test(scans, started.detector.suite.joint.rows, sample)
    verdict = judge(started.detector, Observation(summary, layout, every_row=sample, joint=joint))

    result, parts = _judge_parts(tabulate(verdict, thorough=True), verdict, scans)
    result = with_parts(result, _losses(scans, given), parts)
    result = with_model(result, verdict)
    result = _illustrated(result, verdict, scans, parts)
    result = replace(result, rows=replace(result.rows, reference=scans.reference.rows))
    notes = [*reference_notes(started), *side.notes, *_notes(result, verdict, scans)]
    return Comparison(annotated(result, side.rejected, notes), verdict)


def _options_for_whole(scans: _Scans, given: CompareOptions) -> FitOptions:
    """With the alpha that the parts leave."""
    changes, shares = dict[str, Any](), 0
    if scans.partitioning:
        shares += 2
    if scans.timeline:
        shares += 1
        changes["time_column"] = scans.timeline.options.time_column
    if scans.windows and not _uses_windows(given):  # Periods vary, even where single windows are too small to show it.
        changes["null"] = "windows"
    changes["alpha"] = scans.options.alpha * (1 - _PART_SHARE * shares)
    return scans.options.model_copy(update=changes)


def _judge_parts(result: Result, whole: Verdict, scans: _Scans) -> tuple[Result, list[Part]]:
    """Each current partition and each current window."""
    alpha, parts = scans.options.alpha * _PART_SHARE, list[Part]()
    if partitioning := scans.partitioning:
        earlier = list(scans.before.partitions.values()) if scans.before else []
        own = partitioning.partitions(scans.before, scans.now)
        partitions, parts = judge_partitions(whole, own, earlier, partitioning.sample, alpha)
        result = replace(result, partitions=partitions)
    if scans.windows:
        in_windows, notes = broken_windows(result, whole, scans.windows, alpha)
        result = replace(result, notes=[*result.notes, *notes])
        parts = [*in_windows, *parts]
    return result, parts


def _losses(scans: _Scans, given: CompareOptions) -> list[Finding]:
    """What the current side lacks. Partitions that only its own filter leaves out are not lost."""
    timeline, partitioning = scans.timeline, scans.partitioning
    found, share = [], {"alpha": given.alpha * _PART_SHARE / 2}
    if partitioning and given.filter in (None, given.reference_filter):
        found += lost_partitions(partitioning.rows_before, partitioning.rows_now, given.model_copy(update=share))
    if timeline and timeline.is_same_period:
        options = timeline.options.model_copy(update=share)
        before, now = (sampled_times(rows, options) for rows in (scans.reference.whole.sample, scans.current.sample))
        shifted = shifted_times(before, now, timeline.exact_shift, options)
        # Shifted times also move rows between windows, which is then no loss.
        found += shifted or lost_windows(row_counts(timeline.before), row_counts(timeline.now), options)
    return found


def _illustrated(result: Result, whole: Verdict, scans: _Scans, parts: Sequence[Part]) -> Result:
    """`result` with its slice, onset, pictures and examples, all from the rows that its first finding is about."""
    detector, side = whole.detector, scans.current
    for part in parts:
        if part.column is not None and result.finding_on(part.column) is part.finding:
            result = with_own_rows(result, detector.layout, part.column, part.before, part.now.rows)
    lead = leading_part(result, parts)
    rows, candidates = (lead.now, None) if lead else (side.drawn, scans.now.candidates)
    if lead and lead.finding.partition:
        result = replace(result, where=lead.where)
    else:
        result = located(result, detector, rows.rows)
    if side.sampled_from:  # Its rows have lost their places in the files.
        return result
    return with_examples(result, detector, rows, [split.path for split in side.dataset.splits], candidates)


def _filters(options: CompareOptions, question: Question | None) -> Phrase:
    """What a filtered comparison is of: its two periods, or else the filters themselves."""
    filters = options.filter, options.reference_filter
    if not any(filters):
        return NOTHING
    if question and question.kind == "two_periods":
        return harmless(question.periods)
    return Phrase(" against ".join(text or "all rows" for text in filters), "filtered rows")


def _joint_test(scans: _Scans, whole_rows: WholeRows, sample: Encoded) -> JointTest:
    """By pooled blocks, which score every row, unless the samples hold all rows."""
    pooled, layout = scans.pooled, scans.reference.layout
    if pooled:
        before = scans.before.witness if scans.before else pooled.score_spare(layout, scans.reference.whole.sample)
        test = pooled.test(whole_rows, before, scans.now.witness)
        if test and test.estimate:
            # Anchors from heads keep the level, but miss a change that only later rows have. The samples have those.
            other = whole_rows.test_window(sample.points(), 0).estimate if scans.has_head_anchors else None
            if not other or other.z < _MISLED_Z or other.mmd2 < 2 * test.estimate.mmd2:
                return test
    return whole_rows.test_once(sample.points())


def _one_window(side: Side, options: FitOptions) -> Span:
    """The window of time that all the rows lie in, if any. It counts as partial, so that volume is not judged."""
    if options.window.unit != "seconds":
        return Span()
    windowing = Windowing(options)
    keys = np.unique(windowing.keys(side.sample))
    return replace(windowing.span(int(keys[0])), partial=True) if len(keys) == 1 and keys[0] != NO_TIME else Span()


def _notes(result: Result, whole: Verdict, scans: _Scans) -> Iterator[Phrase]:
    """On what a reader might have expected to be drift, or to be judged."""
    options, rows, windows = scans.options, scans.current.rows, len(scans.windows)
    other, usual = "the reference", float(scans.reference.rows)
    if whole.observation.summary.span.label:
        other, usual = "a typical window of the reference", whole.detector.window_rows
    is_alike = 1 / _UNEQUAL_SIZES < rows / usual < _UNEQUAL_SIZES
    if not is_alike and all(finding.check != "volume" for finding in result.findings):
        yield harmless(f"The sizes differ, which is no drift here: {rows:,} rows, where {other} has {usual:,.0f}.")

    if scans.timeline and len(scans.timeline.now) > windows == most_windows(scans.reference.layout):
        yield harmless(f"Only {windows} of the current windows were also judged one by one.")

    beyond_doubt = options.alpha / (_MARGIN * max(len(result.columns), 1))
    small = [c.name for c in result.columns if c.p_value < beyond_doubt and c.effect < options.min_effect]
    if small and result.status != "drift" and result.null == "sampling":
        yield harmless(
            f"There is a real change in {listed(small)}, but it is smaller than --min-effect {options.min_effect:g}. "
            "To check that a copy is faithful, pass --min-effect 0."
        )
