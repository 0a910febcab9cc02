"""What a copy or a split must share with its original: its days, its partitions and its times of day."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from driftwatch.arrays import Floats, Ints
from driftwatch.checks.base import MIN_ROWS, UP, Statistic, measured
from driftwatch.checks.histograms import deviance, mmd, mmd_test
from driftwatch.detect.rule import HIGHEST_SCORE, Forecast, Rule, Scores
from driftwatch.encode.windows import DAY, HOUR, Windowing
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase, counted, harmless, listed, number, quoted
from driftwatch.results import Finding
from driftwatch.sources.names import HiveKeys

_ROWS = Statistic("rows", (), "share", gross=0, odds=1.5, form=True, check="volume")
_TIME_OF_DAY = Statistic("MMD of the time of day", (), "mmd", UP, gross=0, form=True, check="timing")
_QUARTER_HOURS = 96
_STEADY_ROWS = 20
"""With fewer rows in a typical window, the ratios of two sides' counts are mostly noise."""
_CERTAIN = 1000
"""A copy has no sampling noise, so each of its rows counts as so many."""
_USUAL, _EMPTY, _TOO_FEW, _TOO_MANY = range(4)
_UNITS = {"1h": "hour", "1d": "day", "1w": "week", "1mo": "month"}


def lost_windows(before: Mapping[int, int], now: Mapping[int, int], options: FitOptions) -> list[Finding]:
    """A finding each on the runs of windows that have no rows, too few and too many. A side may have grown since."""
    first, last = min(before), max(before)
    keys = sorted(key for key in {*before, *now} if first <= key <= last)
    old, new = (np.array([side.get(key, 0) for key in keys]) for side in (before, now))
    ratio, is_copy = _ratio(old, new)
    is_low, is_high = new * _ROWS.odds < old * ratio, new > old * ratio * _ROWS.odds
    is_high[[0, -1]] = False  # The reference may begin and end within a window.
    states = np.select([new == 0, is_low, is_high], [_EMPTY, _TOO_FEW, _TOO_MANY], _USUAL)
    runs = [list(run) for state, run in itertools.groupby(range(len(keys)), states.__getitem__) if state != _USUAL]
    old_runs, new_runs = (np.array([side[run].sum() for run in runs]) for side in (old, new))
    possible_runs = len(keys) * (len(keys) + 1) // 2
    scores = _score_counts(old_runs, new_runs, old.sum(), ratio, is_copy, options, tries=possible_runs)

    found, windowing = [], Windowing(options)
    for state in _EMPTY, _TOO_FEW, _TOO_MANY:
        if not (own := [i for i, run in enumerate(runs) if states[run[0]] == state and scores[i] > 1]):
            continue
        spans = [(keys[runs[i][0]], keys[runs[i][-1]]) for i in own]
        rows, expected = int(new_runs[own].sum()), float(old_runs[own].sum() * ratio)
        what = {_TOO_FEW: "lost rows", _TOO_MANY: "extra rows"}.get(state) or _what_is_lost(spans, windowing, options)
        when = listed([_dates(*span, windowing) for span in spans], 3, each=str)
        words = f"{what}: {counted(rows, 'row') if rows else 'no rows'} in {when}, where {expected:,.0f} were expected"
        found.append(_finding(harmless(words), scores[own].max(), rows, expected))
    return found


def lost_partitions(before: Mapping[HiveKeys, int], now: Mapping[HiveKeys, int], options: FitOptions) -> list[Finding]:
    """One finding on all that are gone, the largest first. A small one may be absent from a sample by chance."""
    gone = sorted((keys for keys in before if not now.get(keys)), key=lambda keys: -before[keys])
    if not gone:
        return []
    old, new = np.array(list(before.values())), np.array([now.get(keys, 0) for keys in before])
    ratio, is_copy = _ratio(old, new)
    rows = np.array([before[keys] for keys in gone])
    scores = _score_counts(rows, np.zeros_like(rows), old.sum(), ratio, is_copy, options, tries=len(before))
    if not is_copy:
        scores = np.where(rows * ratio >= MIN_ROWS, scores, 0)
    paths = ["/".join(f"{name}={value}" for name, value in keys) for keys in itertools.compress(gone, scores > 1)]
    if not paths:
        return []
    lost = int(rows[scores > 1].sum())
    what = "a lost partition" if len(paths) == 1 else f"{len(paths):,} lost partitions"
    had = f"{counted(lost, 'row')} in the reference"
    words = Phrase(f"{what}: {listed(paths, 3)}, with {had}", f"{what}, with {had}")
    return [replace(_finding(words, scores.max(), 0, lost * ratio), partition=paths[0])]


def shifted_times(before: Ints, now: Ints, exact_shift: int, options: FitOptions) -> list[Finding]:
    """Whether the times of day differ, and a shift accounts for most of that. An `exact_shift` is known already."""
    shift, score = exact_shift, float(HIGHEST_SCORE)
    if "timing" in options.skip_checks or not len(before) or not len(now):
        return []
    if not shift:
        step = DAY // _QUARTER_HOURS
        old, new = (np.bincount(times % DAY // step, minlength=_QUARTER_HOURS) for times in (before, now))
        steps = sorted(range(1 - _QUARTER_HOURS // 2, 1 + _QUARTER_HOURS // 2), key=abs)
        misfits = deviance(np.array([np.roll(old, each) for each in steps]), new)
        if misfits.min() >= misfits[0] / 2:
            return []
        kernel, old, new = np.eye(_QUARTER_HOURS)[None], old[None], new[None]
        lines = measured(mmd(kernel, old, new), len(now), *mmd_test(kernel, old, new))
        shift = steps[int(misfits.argmin())] * step
        score = float(_scores(_TIME_OF_DAY, lines, np.zeros(1), len(before), options, tries=1)[0])
    hours, way = number(abs(shift) / HOUR), "later" if shift > 0 else "earlier"
    unit = "hour" if hours == "1" else "hours"
    words = f"the times in {quoted(options.time_column or '')} are shifted by {hours} {unit}, to {way}"
    finding = Finding("timing", [], score, harmless(words), statistic=harmless("hours shifted"))
    return [replace(finding, value=shift / HOUR, expected=0.0)] if score > 1 else []


def _ratio(old: Ints, new: Ints) -> tuple[float, bool]:
    """How many current rows there are to one of the reference where none are lost, and whether one side is a copy."""
    both = (old > 0) & (new > 0)
    if both.sum() > 2 and np.mean(old[both] == new[both]) > 0.9:
        return 1.0, True
    if not both.any() or min(np.median(old[both]), np.median(new[both])) < _STEADY_ROWS:
        return float(max(new.sum(), 1) / old.sum()), False
    ratios = new / np.maximum(old, 1)
    middle = np.quantile(ratios[both], 0.5, weights=(old + new)[both], method="inverted_cdf")
    usual = both & (ratios > middle / _ROWS.odds) & (ratios < middle * _ROWS.odds)
    return float(new[usual].sum() / old[usual].sum()), False


def _score_counts(
    old: Ints, new: Ints, total: int, ratio: float, is_copy: bool, options: FitOptions, tries: int
) -> Floats:
    """Of some counts, each as a share of the rows that there would be if none were lost."""
    if not len(old):
        return np.zeros(0)
    worth = _CERTAIN if is_copy else 1
    lines = measured(np.minimum(new / (total * ratio), 1), total * ratio * worth)
    return _scores(_ROWS, lines, old / total, total * worth, options, tries)


def _scores(
    statistic: Statistic, lines: Floats, expected: Floats, rows: int, options: FitOptions, tries: int
) -> Floats:
    """By the rule, for independent rows. One lost day in a year is a fault, so no effect is too small."""
    alpha = options.alpha * len(lines) / tries
    options = options.model_copy(update={"alpha": alpha, "min_effect": 0, "tolerance": ()})
    none, ones = np.zeros((2, len(lines))), np.ones(len(lines))
    forecast = Forecast(
        none * np.nan, none, none, none, none, np.zeros(len(lines), np.int64), ones, expected, rows * ones
    )
    return Scores(Rule([statistic] * len(lines), (), options), lines, forecast, None).score


def _finding(words: Phrase, score: float, rows: int, expected: float) -> Finding:
    return Finding(_ROWS.check, [], float(score), words, statistic=harmless(_ROWS.name), value=rows, expected=expected)


def _dates(first: int, last: int, windowing: Windowing) -> str:
    """A run of windows, in local times to the minute, or in whole days."""
    since, until = windowing.starts(np.array([first, last + 1])).tolist()
    start, end = windowing.label(since)[:16], windowing.label(until - 1)[:16]
    if start.endswith("T00:00") and end.endswith("T23:59"):
        start, end = start[:10], end[:10]
    return " to ".join(dict.fromkeys([start, end])).replace("T", " ")


def _what_is_lost(spans: Sequence[tuple[int, int]], windowing: Windowing, options: FitOptions) -> str:
    """Such as "a lost month" or "3 lost days"."""
    count, unit = sum(last - first + 1 for first, last in spans), _UNITS.get(str(options.window), "window")
    starts = windowing.starts((np.array(spans) + np.array([0, 1])).ravel())
    edges = [windowing.label(start) for start in starts.tolist()]
    if all(edge[8:16] == "01T00:00" for edge in edges):
        months = np.array([edge[:7] for edge in edges], "datetime64[M]").astype(int)
        count, unit = int((months[1::2] - months[::2]).sum()), "month"
    return f"a lost {unit}" if count == 1 else f"{count:,} lost {unit}s"
