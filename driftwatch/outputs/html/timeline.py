"""A monitor's windows from left to right: scores against the threshold, and numbers against their expected range."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from driftwatch.arrays import Floats
from driftwatch.monitor.journal import IncidentRecord, WindowBrief
from driftwatch.outputs.html.canvas import Chart, Step, Tick, boxes, cells, line, shades, steps
from driftwatch.outputs.html.scales import Scale, numerals
from driftwatch.outputs.html.typography import moment

SHADE_STEPS = (0.7, 1, 3, 10)
"""The scores above which a column is one shade darker in the heat map."""

_MOST_STEPS, _MOST_COLUMNS = 400, 16
_LOWEST, _HIGHEST = -1, 4
"""Powers of ten."""
_FULL = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Timeline:
    """Each step is the worst of `step_windows` windows. `flags` are the ids of the incidents, where they begin."""

    step_windows: int
    scores: Chart
    flags: list[Tick]
    heat: Chart
    rows: Chart | None
    unjudged: bool


def timeline(windows: Sequence[WindowBrief], incidents: Sequence[IncidentRecord]) -> Timeline:
    """Of one window or more, in their order."""
    size = math.ceil(len(windows) / _MOST_STEPS)
    worst = [_worst(windows[start : start + size]) for start in range(0, len(windows), size)]
    flags: list[Tick] = []
    for incident in sorted(incidents, key=lambda incident: incident.first_window):
        at = bisect_left(windows, incident.first_window, key=lambda window: window.index) // size / len(worst)
        if at < 1 and incident.last_window >= windows[0].index and (not flags or at - flags[-1].at > 0.08):
            flags.append(Tick(at, str(incident.id)))
    return Timeline(
        size,
        score_chart(worst, [window.score for window in worst]),
        flags,
        _heat_map(worst),
        rows_chart(worst) if len({window.rows for window in worst}) > 1 else None,
        any(window.status == "too_few_rows" for window in worst),
    )


def score_chart(windows: Sequence[WindowBrief], scores: Sequence[float | None]) -> Chart:
    known = np.array([score or 0 for score in scores])
    powers = np.log10(np.clip(known, 1.15 * 10.0**_LOWEST, 10.0**_HIGHEST))
    top = max(float(powers.max()), 1) + 0.15

    def height(power: Floats) -> Floats:
        return (power - _LOWEST) / (top - _LOWEST)

    edges, decades, over = _edges(windows), np.arange(_LOWEST + 1, top), known > 1
    unjudged = np.array([window.status == "too_few_rows" for window in windows])
    marks = [
        *(line("rule", _FULL, [level, level]) for level in height(decades[1:])),
        steps("score", edges, height(powers) * np.array([score is not None and score <= 1 for score in scores])),
        boxes("score over", edges[:-1][over], edges[1:][over], np.zeros(over.sum()), height(powers)[over]),
        cells("unjudged", edges, np.array([0, 0.05]), unjudged[None]),
        line("threshold", _FULL, height(np.zeros(2))),
    ]
    labels = [f"{10**power:,.0f}" if power else "threshold 1" for power in decades]
    tips = ["no verdict" if score is None else f"score {score:,.2f}" for score in scores]
    return _over_time(windows, marks, list(map(Tick, height(decades).tolist(), labels)), tips)


def level_chart(windows: Sequence[WindowBrief], levels: ArrayLike, unit: str = "", hidden: bool = False) -> Chart:
    """A value and its band in each window, at least one of them known. A `hidden` one shows its shape only."""
    table = np.array(levels, float)
    is_finite, table = np.isfinite(table), np.clip(table, -1e300, 1e300) * (100 if unit == "%" else 1)
    least, most = float(table[is_finite].min()), float(table[is_finite].max())
    margin = (most - least) / 8 or abs(most) / 8 or 1
    scale = Scale(0 if 0 <= least < most / 2 else least - margin, most + margin, 1)
    value, low, high = np.clip(scale.place(np.clip(table, least - 2 * margin, most + 2 * margin)), 0, 1).T
    edges = _edges(windows)
    known, ranged, outside = np.isfinite(value), np.isfinite(low), (value < low) | (value > high)
    middles = (edges[:-1] + edges[1:]) / 2
    marks = [
        boxes("band", edges[:-1][ranged], edges[1:][ranged], low[ranged], high[ranged]),
        line("level", middles[known], value[known]),
        boxes("outside", middles[outside], middles[outside], value[outside], value[outside]),
    ]
    if hidden:
        return _over_time(windows, marks, [], [""] * len(windows))
    ticks = [Tick(tick.at, tick.text + unit) for tick in scale.ticks(3)]
    tips = [numerals([number])[0] + unit if np.isfinite(number) else "" for number in table[:, 0]]
    return _over_time(windows, marks, ticks, tips)


def rows_chart(windows: Sequence[WindowBrief]) -> Chart:
    return level_chart(windows, [(window.rows, *(window.expected or (np.nan, np.nan))) for window in windows])


def _worst(windows: Sequence[WindowBrief]) -> WindowBrief:
    scores = dict(sorted((item for window in windows for item in window.scores.items()), key=lambda item: item[1]))
    worst = max(windows, key=lambda window: (window.status != "ok", window.score or 0))
    return replace(worst, alarm=any(window.alarm for window in windows), scores=scores)


def _edges(windows: Sequence[WindowBrief]) -> Floats:
    return np.linspace(0, 1, len(windows) + 1)


def _over_time(windows: Sequence[WindowBrief], marks: list[Markup], y: list[Tick], tips: list[str]) -> Chart:
    """`marks` on a ground that shows the incidents."""
    edges, alarms = _edges(windows), np.array([[window.alarm for window in windows]])
    ground = [cells("incident", edges, _FULL, alarms), cells("incident-top", edges, np.array([0.975, 1]), alarms)]
    texts = [f"{moment(window.start)} · {tip}".removesuffix(" · ") for window, tip in zip(windows, tips, strict=True)]
    links = list(map(Step, edges[:-1], edges[1:], [window.index for window in windows], texts))
    return Chart([*ground, *marks], _time_ticks(windows), y, links)


def _time_ticks(windows: Sequence[WindowBrief]) -> list[Tick]:
    chosen = sorted({len(windows) * quarter // 4 for quarter in range(4)})
    texts = [moment(windows[i].start).partition(" UTC")[0] for i in chosen]
    days = [text.partition(" ")[0] for text in texts]
    is_by_day = isinstance(windows[0].start, str) and len(set(days)) == len(days) > 1
    return [Tick(i / len(windows), text) for i, text in zip(chosen, days if is_by_day else texts, strict=True)]


def _heat_map(windows: Sequence[WindowBrief]) -> Chart:
    """One window of drift ranks a column above any number that came near it."""
    weights: Counter[str] = Counter()
    shaded = [{name: bisect_left(SHADE_STEPS, score) for name, score in window.scores.items()} for window in windows]
    for each in shaded:
        weights.update({name: shade * shade * len(windows) if shade > 1 else shade for name, shade in each.items()})
    names = [name for name, _ in weights.most_common(_MOST_COLUMNS)]
    rows = np.linspace(1, 0, len(names) + 1)
    levels = np.array([[each.get(name, 0) for each in shaded] for name in names])
    marks = [*shades("heat", _edges(windows), rows, levels), *(line("gap", _FULL, [y, y]) for y in rows[1:-1])]
    return Chart(marks, _time_ticks(windows), list(map(Tick, ((rows[:-1] + rows[1:]) / 2).tolist(), names)))
