"""A monitor's windows from left to right: the score against its threshold, and the columns as a heat map."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.outputs.html.canvas import Chart, Tick, boxes, cells, line, shades, steps
from driftwatch.outputs.html.history import DRIFT_SHADE, Episode, Span

_FEWEST_ROWS, _MOST_ROWS = 6, 16
_LOWEST, _HIGHEST = -1, 4
"""Powers of ten."""
_FULL = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Timeline:
    """`flags` are the numbers of the incidents, where they begin."""

    scores: Chart
    flags: list[Tick]
    heat: Chart
    more_columns: bool
    unjudged: bool


def timeline(spans: Sequence[Span], episodes: Sequence[Episode]) -> Timeline:
    first, end = spans[0].first, spans[-1].first + spans[-1].windows
    edges = (np.array([*(span.first for span in spans), end]) - first) / (end - first)
    chosen = sorted({len(spans) * quarter // 4 for quarter in range(4)})
    ticks = list(map(Tick, edges[chosen].tolist(), _short([spans[i].start for i in chosen])))
    flags: list[Tick] = []
    for episode in episodes:
        at = max(episode.first - first, 0) / (end - first)
        if episode.first + episode.windows > first and (not flags or at - flags[-1].at > 0.08):
            flags.append(Tick(at, f"#{episode.number}"))
    names = _ranked(spans)
    return Timeline(
        _scores(spans, edges, ticks),
        flags,
        _heat(spans, edges, ticks, names[:_MOST_ROWS]),
        len(names) > _MOST_ROWS,
        any(span.unjudged for span in spans),
    )


def moment(start: int | str) -> str:
    """Where a window starts or ends.

    >>> moment("2013-06-01T00:00:00Z"), moment("2013-06-01T09:30:00Z"), moment(25000)
    ('2013-06-01', '2013-06-01 09:30 UTC', 'row 25,000')
    """
    if isinstance(start, int):
        return f"row {start:,}"
    day, _, time = start.removesuffix("Z").partition("T")
    return day if time in ("", "00:00:00") else f"{day} {time.removesuffix(':00')} UTC"


def _short(starts: Sequence[int | str]) -> list[str]:
    texts = [moment(start).removesuffix(" UTC") for start in starts]
    days = [text.partition(" ")[0] for text in texts]
    return days if isinstance(starts[0], str) and len(set(days)) == len(days) > 1 else texts


def _scores(spans: Sequence[Span], edges: Floats, ticks: list[Tick]) -> Chart:
    scores = np.array([span.score or 0 for span in spans])
    powers = np.log10(np.clip(scores, 1.15 * 10.0**_LOWEST, 10.0**_HIGHEST))
    top = max(float(powers.max()), 1) + 0.15

    def height(power: Floats) -> Floats:
        return (power - _LOWEST) / (top - _LOWEST)

    judged, decades = np.array([span.score is not None for span in spans]), np.arange(_LOWEST + 1, top)
    alarms, over = np.array([[span.alarm for span in spans]]), scores > 1
    marks = [
        cells("incident", edges, _FULL, alarms),
        *(line("rule", _FULL, [level, level]) for level in height(decades[1:])),
        steps("score", edges, height(powers) * (judged & (scores <= 1))),
        boxes("score over", edges[:-1][over], edges[1:][over], np.zeros(over.sum()), height(powers)[over]),
        cells("incident-top", edges, np.array([0.975, 1]), alarms),
        cells("unjudged", edges, np.array([-0.04, 0]), np.array([[span.unjudged for span in spans]])),
        line("threshold", _FULL, height(np.zeros(2))),
    ]
    labels = [f"{10**power:,.0f}" if power else "threshold 1" for power in decades]
    return Chart(marks, ticks, list(map(Tick, height(decades).tolist(), labels)))


def _ranked(spans: Sequence[Span]) -> list[str]:
    """One window of drift counts for more than any number that came near it."""
    weights: Counter[str] = Counter()
    for span in spans:
        weights.update({name: s * s * len(spans) if s >= DRIFT_SHADE else s for name, s in span.shades.items()})
    return [name for rank, (name, weight) in enumerate(weights.most_common()) if weight or rank < _FEWEST_ROWS]


def _heat(spans: Sequence[Span], edges: Floats, ticks: list[Tick], names: list[str]) -> Chart:
    rows = np.linspace(1, 0, len(names) + 1)
    levels = np.array([[span.shades.get(name, 0) for span in spans] for name in names])
    marks = [*shades("heat", edges, rows, levels), *(line("gap", _FULL, [level, level]) for level in rows[1:-1])]
    return Chart(marks, ticks, list(map(Tick, ((rows[:-1] + rows[1:]) / 2).tolist(), names)))
