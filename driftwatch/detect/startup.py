"""A detector's first history: each of the reference's windows is measured, and judged by all the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import FEWEST_WINDOWS, Observation
from driftwatch.detect import forecast as forecasting
from driftwatch.detect.detector import Detector, Memory, Outlook
from driftwatch.detect.forecast import METHODS, Choice
from driftwatch.detect.history import GAP, LINKED, ROWS, WEIGHT, History, PastWindow, Row, ids_of
from driftwatch.detect.reference import Reference
from driftwatch.detect.rule import Scores
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.sample import kept_capacity
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Context
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
from driftwatch.options import FitOptions

_FEWEST_TO_MEASURE = 4


@dataclass(frozen=True, eq=False)
class Started:
    """A detector, and how it judged the windows that it started from."""

    detector: Detector
    verdicts: Sequence[Verdict]


def start(reference: Reference, options: FitOptions, rolling: int | None = None, is_contextual: bool = True) -> Started:
    """Rows that span many windows have no time of the week, so the forecasts for them are not `is_contextual`."""
    if options.null == "windows" and len(reference.filled) < FEWEST_WINDOWS:
        raise DataError(
            f"the window null needs at least {FEWEST_WINDOWS} reference windows, but --window {options.window} "
            f"gives {len(reference.filled)}. Use a smaller window or a longer reference"
        )
    if not is_contextual:
        spans = (
            replace(w.span, context=w.span.context and Context(special=w.span.is_special)) for w in reference.windows
        )
        windows = tuple(replace(window, span=span) for window, span in zip(reference.windows, spans, strict=True))
        reference = replace(reference, windows=windows)
    return start_from(reference, options, rolling, Memory(History(reference_windows(reference))))


def reference_windows(reference: Reference) -> tuple[PastWindow, ...]:
    """If none of them has enough rows, the whole stands in as one more."""
    summaries = reference.windows if reference.filled else (reference.whole, *reference.windows)
    return tuple(PastWindow(number, summary) for number, summary in enumerate(summaries, -len(summaries)))


def start_from(reference: Reference, options: FitOptions, rolling: int | None, memory: Memory) -> Started:
    """From a `memory` whose windows have not been measured."""
    memory = replace(memory, pooled_until=memory.history.windows[-1].number)
    detector = Detector(reference, options, rolling, memory)
    history = memory.history.pruned(detector.horizon) if rolling else memory.history
    observations = _observations(detector, history.windows)
    if len(history.windows) > 1:
        capacity = kept_capacity(reference.whole.sample, detector.horizon.errors)
        history = replace(
            history, windows=tuple(w.cut(capacity) if w.summary.span.label else w for w in history.windows)
        )

    verdicts = list[Verdict]()
    if sum(bool(window.summary.span.label) for window in history.windows) >= _FEWEST_TO_MEASURE:
        measured = _measure_across_halves(detector, history, observations)
        detector.remember(replace(memory, history=history))
        detector.pool()
        candidates, choice = _learn_errors(detector, measured)
        verdicts = _judge_by_the_others(detector, observations, measured, candidates, choice)
    else:
        detector.remember(replace(memory, history=history))
    detector.pool()
    detector.remember(replace(detector.memory, null=detector.choose_null()))
    return Started(detector, verdicts)


def _observations(detector: Detector, windows: Sequence[PastWindow]) -> list[Observation]:
    found = []
    for place, window in enumerate(windows):
        previous, silence = just_before(windows[:place], window.summary)
        summary = window.summary.recounted(detector.layout, own=True)
        found.append(Observation(summary, detector.layout, previous, silence, draw=2**32 + place))
    return found


def just_before(windows: Sequence[PastWindow], summary: Summary) -> tuple[Mapping[str, Sketch], int]:
    """The sketches of the last window with rows, and how many empty ones came after it, if `summary` follows those."""
    silence, start = 0, summary.span.start
    for window in reversed(windows):
        earlier = window.summary
        if earlier.span.end != start:
            break
        if earlier.rows:
            return earlier.sketches, silence
        silence, start = silence + 1, earlier.span.start
    return {}, silence


def _measure_across_halves(detector: Detector, history: History, observations: Sequence[Observation]) -> list[Floats]:
    """A window that is part of the rows which it is measured against would look more ordinary than any new one can."""
    windows = history.windows
    filled = [place for place, window in enumerate(windows) if window.is_filled]
    middle = filled[len(filled) // 2]
    measured = list[Floats]()
    for own, others in (slice(middle), slice(middle, None)), (slice(middle, None), slice(middle)):
        detector.pool(replace(history, windows=windows[others] if len(filled) > 1 else windows))
        for observation in observations[own]:
            measured.append(detector.suite.measure(observation))
            observation.forget()
    return measured


def _remember_windows(detector: Detector, windows: Iterable[PastWindow]) -> None:
    history = replace(detector.memory.history, windows=tuple(windows))
    detector.remember(replace(detector.memory, history=history))


def _learn_errors(detector: Detector, measured: Sequence[Floats]) -> tuple[list[Floats], Choice]:
    """Give the history its rows: first the values, then each method's errors, and then those of the method that won.

    Returns each window's candidate forecasts, and the choice among them.
    """
    rule, windows = detector.rule, detector.memory.history.windows
    windows = tuple(
        replace(w, row=_unjudged_row(detector, lines, w)) for w, lines in zip(windows, measured, strict=True)
    )
    _remember_windows(detector, windows)

    candidates = [_candidates(detector, window) for window in windows]
    typical = detector.typical_rows()
    for window, found in zip(windows, candidates, strict=True):
        numbers = window.row.numbers
        numbers[WEIGHT] = rule.error_weight(numbers[ROWS], rule.unlink(forecasting.usual(found)), typical)
    _remember_windows(detector, windows)

    choice = Choice.of(detector.tables.past, detector.follows, np.ones((METHODS, 1), np.bool_))
    for window in windows:
        window.row.numbers[GAP] = window.row.errors[choice.method, np.arange(len(rule.ids))]
    _remember_windows(detector, windows)
    return candidates, choice


def _judge_by_the_others(
    detector: Detector,
    observations: Sequence[Observation],
    measured: Sequence[Floats],
    candidates: Sequence[Floats],
    choice: Choice,
) -> list[Verdict]:
    """It also labels the windows that are broken."""
    rule, windows, past = detector.rule, detector.memory.history.windows, detector.tables.past
    # Faulty windows would excuse each other, so more episodes are ignored than later, and few precedents count.
    none = np.zeros((2, len(rule.ids)))
    common = replace(
        detector.outlook(windows[-1].summary.span, 0).forecast,
        spreads=choice.spreads(ignoring=2),
        precedents=np.where(rule.form, 0, detector.recurred_breaks(among=detector.tables.learned)),
        episodes=none,
        dismissed=none,
        windows=choice.windows,
    )
    verdicts, labelled = [], []
    before_fault = fault = np.full(len(rule.ids), np.nan)
    for window, observation, lines, found in zip(windows, observations, measured, candidates, strict=True):
        span = window.summary.span
        forecast = replace(common, centres=detector.centres(span, found, choice))
        outlook = Outlook(forecast, found, choice, past)
        scores = Scores(rule, lines, forecast, detector.design_effect, span.is_special)
        verdict = Verdict(detector, observation, scores, outlook)
        verdicts.append(verdict)

        # A recent level follows a fault after two windows. So a vast change stays a fault until the level is back.
        is_lasting = np.abs(scores.linked - fault) < np.abs(scores.linked - before_fault)
        begins = scores.doubtful & scores.broken & ~rule.form & ~rule.traffic & ~is_lasting
        fault = np.where(begins, scores.linked, np.where(is_lasting | np.isnan(scores.linked), fault, np.nan))
        before_fault = np.where(begins, scores.centre, before_fault)
        known = window.label.broken.union(statistic.subject for statistic in rule.among(is_lasting))

        frozen = ids_of(rule, verdict.unlearned() | rule.about(known))
        label = replace(window.label, frozen=frozen, broken=known | verdict.unsound_subjects)
        labelled.append(replace(window, row=detector.row(scores, outlook), label=label))
    _remember_windows(detector, labelled)
    return verdicts


def _unjudged_row(detector: Detector, lines: Floats, window: PastWindow) -> Row:
    linked = detector.rule.link(lines[:, 0])
    if window.summary.span.is_special:
        linked[:] = np.nan
    unknown = np.full(len(lines), np.nan)
    numbers = np.array([lines[:, 0], lines[:, 1], lines[:, 3], linked, np.ones(len(lines)), unknown, unknown])
    return Row(detector.rule.ids, numbers, np.full((METHODS, len(lines)), np.nan, np.float32))


def _candidates(detector: Detector, window: PastWindow) -> Floats:
    """It also enters the errors, on which the next window's candidates draw."""
    past = detector.tables.past
    found = forecasting.candidates(past, window.summary.span.context, window.number)
    place = int(np.searchsorted(past.numbers, window.number))
    window.row.errors[:] = window.row.numbers[LINKED] - found
    past.errors[:, place] = past.values[place] - found
    return found
