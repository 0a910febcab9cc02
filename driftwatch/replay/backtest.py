"""A monitor's trial on a table's past: the incidents that it would have raised, and the faults that it would catch."""

import contextlib
import logging
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from driftwatch.detect.reference import Reference
from driftwatch.encode.coverage import Coverage
from driftwatch.encode.windows import Windowing, require_time_column
from driftwatch.engine.progress import reporter
from driftwatch.engine.side import select
from driftwatch.errors import DataError
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.journal import IncidentRecord, WindowBrief
from driftwatch.monitor.table import Table, reference_length
from driftwatch.options import BacktestOptions
from driftwatch.phrases import Phrase, counted, harmless, joined, percent
from driftwatch.replay.advice import advised
from driftwatch.replay.guessing import Guesser
from driftwatch.replay.outcome import Backtest, PastIncident
from driftwatch.replay.planting import Planter
from driftwatch.replay.remedies import Missed
from driftwatch.results import Finding, WindowResult
from driftwatch.sources.base import Dataset
from driftwatch.sources.datasets import open_dataset

_FEWEST_WINDOWS = 14
_TWO_WEEKS = 14 * 86_400
_MOST_WARNINGS = 30
_ADDED_UP = harmless("weak evidence added up over several windows")

log = logging.getLogger("driftwatch")


def run_backtest(data: Any, options: BacktestOptions, *, rolls: bool = True, whole_weeks: bool = False) -> Backtest:
    """Unless `rolls`, the reference rolls only with ``--rolling``. `whole_weeks` lengthens it for short windows."""
    selection = select(options) if options.time_column else None  # Any column may be guessed to be the time.
    with open_dataset(data, options, options.filter, selection) as dataset:
        options, notes = _completed(data, dataset, options)
        if rolls and not options.rolling:
            options = options.parse(options.given() | {"rolling": options.last})

        def replay(changes: Mapping[str, Any], only: Collection[Missed]) -> Backtest:
            return _backtest(dataset, options.parse(options.given() | dict(changes)), whole_weeks, only)[0]

        trial, reference = _backtest(dataset, options, whole_weeks)
        return advised(replace(trial, notes=[*notes, *trial.notes]), reference, options, replay)


def _backtest(
    dataset: Dataset, options: BacktestOptions, whole_weeks: bool, only: Collection[Missed] | None = None
) -> tuple[Backtest, Reference]:
    """With `only` some faults, it tries a remedy, and needs to explain no incident."""
    with _warnings() as warnings:
        table = Table(dataset, options)
        extent = table.extent()
        usual = reference_length(options.window, options.last) if whole_weeks else options.last
        length = _reference_length(table, extent, options, usual)
        reference, scanned = table.learn(extent[:length], extent.stop)
        trial = _replay(table, reference, scanned, extent[length:], options, only)
    notes = [*table.notes, *_caveats(table, extent, length, options), *trial.notes, *warnings]
    return replace(trial, reference_windows=length, notes=notes), reference


@contextlib.contextmanager
def _warnings() -> Iterator[list[str]]:
    """What a monitor would log is of the past, so it goes into the notes. Other threads log as usual."""
    thread, found = threading.get_ident(), list[str]()

    def is_logged(record: logging.LogRecord) -> bool:
        if record.thread != thread or record.levelno != logging.WARNING:
            return True
        phrase = record.args[0] if record.msg == "%s" and isinstance(record.args, tuple) else None
        text = phrase if isinstance(phrase, Phrase) else record.getMessage()
        if text not in found and len(found) < _MOST_WARNINGS:
            found.append(text)
        return False

    log.addFilter(is_logged)
    try:
        yield found
    finally:
        log.removeFilter(is_logged)


def _completed(data: Any, dataset: Dataset, options: BacktestOptions) -> tuple[BacktestOptions, list[str]]:
    """The options with a time column and a window, guessed where the user gave none."""
    if "window" in options.model_fields_set and (options.time_column or options.window.unit != "seconds"):
        return options, []
    guesser = Guesser(data, dataset, options)
    column = guesser.time_column()
    guesses = [g for g in (column, guesser.window(column.value)) if g.value and g.option not in options.given()]
    options = options.parse(options.given() | {guess.option: guess.value for guess in guesses})
    require_time_column(options)
    return options, [harmless(f"Guessed {guess}.") for guess in guesses]


def _reference_length(table: Table, extent: range, options: BacktestOptions, usual: int) -> int:
    """Without ``--last``, it is the `usual` number of windows, or half of a history that is short."""
    is_given = "last" in options.model_fields_set
    length = usual if len(extent) >= 1.25 * usual else len(extent) // 2
    if is_given:
        length = options.last
    is_short = length >= len(extent) or (not is_given and length < _FEWEST_WINDOWS // 2)
    if is_short or not table.rows_in(extent[:length]):
        needed = length + 1 if is_given else _FEWEST_WINDOWS
        raise DataError(
            f"{table.name} has {counted(len(extent), 'window')} of {options.window}, and a backtest needs at least "
            f"{needed}. Use a shorter --window" + (", or a smaller --last" if is_given else "")
        )
    return length


def _caveats(table: Table, extent: range, length: int, options: BacktestOptions) -> list[str]:
    notes = []
    if strays := table.counts.total() - table.rows_in(extent):
        notes.append(f"Left out {counted(strays, 'stray row')}, dated before or after the bulk of the data.")
    if options.window.unit == "seconds" and length * options.window.size < _TWO_WEEKS:
        notes.append(
            "The reference spans under two weeks, so it cannot know how weekdays differ. "
            f"With enough history, pass --last {_TWO_WEEKS // options.window.size} or more."
        )
    return [harmless(note) for note in notes]


def _replay(
    table: Table,
    reference: Reference,
    scanned: dict[int, Closed],
    replayed: range,
    options: BacktestOptions,
    only: Collection[Missed] | None,
) -> Backtest:
    engine, planter = Engine(reference, options), Planter(reference, options, replayed, only)
    engine.tracker.keep_level()
    timeline, notes = list[WindowBrief](), list[str]()
    records: dict[int | None, IncidentRecord] = {}
    summaries: dict[int, Phrase] = {}
    openings: dict[int | None, WindowResult] = {}
    task = "Replaying, and planting faults" if only is None else "Trying other options"
    with reporter.get()(task, len(replayed) + planter.steps) as advance:
        for key, window in zip(replayed, table.windows(replayed, engine.tracker.detector, scanned), strict=True):
            if key == replayed[-1] and timeline and _is_cut_short(window, reference, options):
                notes.append(harmless(f"The data ends within the window from {window.start}, which is left out."))
                break
            planter.offer(key, window, engine, advance)
            engine.tracker.explains_drift = only is None and not engine.tracker.incidents.open
            result = engine.judge(window, in_full=False)
            timeline.append(WindowBrief.of(result))
            for entry in engine.journal:
                latest = next(reversed(records.values()), None)
                records |= {record.id: record for _, record in entry.changes(latest)}
            engine.journal.clear()
            if result.incident and result.findings:
                summaries[result.window.index] = _summary(result)
                if engine.tracker.explains_drift:  # Pictures are large, so only those that may yet be shown are kept.
                    openings = {id: openings[id] for id in [_worst_of(records, openings)] if id}
                    openings[result.incident.id] = result
            advance(1)
    return Backtest(
        name=options.name if "name" in options.model_fields_set else table.name,
        time_column=options.time_column,
        window=str(options.window),
        reference_windows=0,
        windows=len(timeline),
        flagged=sum(window.status == "drift" for window in timeline),
        in_alarm=sum(window.alarm for window in timeline),
        incidents=[_past(record, summaries) for record in records.values()],
        faults=planter.results,
        advice=[],
        notes=[*notes, *_unjudged(timeline), *planter.notes],
        _timeline=timeline,
        _records=list(records.values()),
        _worst=openings.get(_worst_of(records, openings)),
    )


def _worst_of(records: Mapping[int | None, IncidentRecord], ids: Collection[int | None]) -> int | None:
    return max(ids, key=lambda id: records[id].gravity, default=None)


def _is_cut_short(window: Closed, reference: Reference, options: BacktestOptions) -> bool:
    """An export may have been taken in the middle of its last window."""
    if options.window.unit != "seconds":
        return options.window.unit == "rows" and window.rows < options.window.size
    windowing = Windowing(options)
    assert window.summary
    times = windowing.times(window.summary.sample)
    return Coverage(windowing, reference.whole.sample).is_partial(window.span, len(times), last=int(times.max()))


def _summary(result: WindowResult) -> Phrase:
    def clause(finding: Finding) -> Phrase:
        text = finding.summary if isinstance(finding.summary, Phrase) else Phrase(finding.summary, "it changed")
        return text.after(" and ".join(finding.columns) + ": " if finding.columns else "")

    clauses = list(map(clause, result.findings[:2]))
    if (where := result.where) and isinstance(where.summary, Phrase) and isinstance(where.description, Phrase):
        rows = f" in the {percent(where.share)} of rows where "
        redacted = where.summary.redacted + rows + where.description.redacted
        within = Phrase(where.summary + rows + where.description, redacted)
        others = [clause(finding) for finding in result.findings[:2] if where.changed not in finding.columns]
        clauses = [within.after(f"{where.changed}: "), *others[:1]]
    return joined(clauses)


def _past(record: IncidentRecord, summaries: dict[int, Phrase]) -> PastIncident:
    """The window that opened it tells where it lay. Causes that it gained later are told by its clearest one."""
    has_grown = any(record.blamed.get(name, 0) > record.first_window for name in record.cause[:1])
    told = [record.first_window]
    if has_grown or record.first_window not in summaries:
        told.append(record.exhibit)
    summary = joined(summaries[index] for index in told if index in summaries) or _ADDED_UP
    return PastIncident(record.since, record.until, record.cause, summary)


def _unjudged(timeline: list[WindowBrief]) -> list[str]:
    count = sum(window.status == "too_few_rows" and window.rows > 0 for window in timeline)
    note = f"{counted(count, 'window')} had too few rows for a verdict. Try a longer --window."
    return [harmless(note)] if count else []
