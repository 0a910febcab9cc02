"""Two columns against each other, before and now, as a pair of density maps on the same axes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.encode.buffers import column, strings, value_counts
from driftwatch.outputs.html.canvas import Chart, Tick, shades
from driftwatch.outputs.html.distributions import leading, names, size_name, sizes
from driftwatch.outputs.html.scales import Scale
from driftwatch.results import ColumnResult, PairResult, Samples

_CATEGORIES, _SHADES = 7, 5


@dataclass(frozen=True)
class Relation:
    pair: PairResult
    across: str
    up: str
    before: Chart
    now: Chart


class _Axis(NamedTuple):
    title: str
    before: Floats
    now: Floats
    edges: Floats
    ticks: list[Tick]


def relation(pair: PairResult, columns: list[ColumnResult], samples: Samples, hide_values: bool) -> Relation:
    # Labels have more room beside a chart than under it, so categories go up.
    x, y = (_axis(c, samples, hide_values) for c in sorted(columns, key=lambda c: c.kind == "categorical"))
    # The same number of rows on each side, or the larger sample would look more spread out.
    rows = min(samples.reference.num_rows, samples.current.num_rows)
    old, new = (
        np.histogram2d(up[:rows], across[:rows], (y.edges, x.edges))[0]
        for across, up in ((x.before, y.before), (x.now, y.now))
    )
    charts = []
    for role, counts in ("cool", old), ("warm", new):
        levels = np.ceil(_SHADES * np.sqrt(counts / max(old.max(), new.max(), 1))).astype(np.int64)
        charts.append(Chart(shades(role, x.edges, y.edges, levels), x.ticks, y.ticks))
    return Relation(pair, x.title, y.title, *charts)


def _axis(described: ColumnResult, samples: Samples, hide_values: bool) -> _Axis:
    """Rows that have no place on it are NaN."""
    name, kind = described.name, described.kind
    arrays = column(samples.reference, name), column(samples.current, name)
    if kind == "categorical":
        values = leading(value_counts(arrays[0]), value_counts(arrays[1]), _CATEGORIES)
        places = {value: (i + 0.5) / len(values) for i, value in enumerate(values)}
        before, now = (np.array([places.get(text, np.nan) for text in strings(a).to_pylist()]) for a in arrays)
        ticks = list(map(Tick, places.values(), names(values, hide_values)))
        return _Axis(name, before, now, np.linspace(0, 1, max(len(values), 1) + 1), ticks)
    before, now = sizes(kind, *arrays)
    bins = int(np.clip(min(len(before), len(now)) ** 0.5, 12, 48))
    scale = Scale.fit(before[np.isfinite(before)], now[np.isfinite(now)], bins)
    title = f"{size_name(kind, arrays[0])} of {name}".removeprefix(" of ")
    return _Axis(title, scale.place(before), scale.place(now), scale.edges, [] if hide_values else scale.ticks(4))
