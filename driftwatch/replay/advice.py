"""Why a backtest missed its planted faults, and what might help. No option is advised before a replay has tried it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Floats, Ints
from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import column, numbers, present
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.options import BacktestOptions, MonitorOptions, Window
from driftwatch.phrases import listed
from driftwatch.replay.outcome import Advice, Backtest
from driftwatch.replay.remedies import Remedy, Replay, confirmed, page_savers
from driftwatch.replay.targets import levels
from driftwatch.sources.plain import concat

_ROWS_OF_A_WINDOW, _MOST_SEGMENTS = 2000, 12
_MOSTLY_NOISE = 3.0
"""The ratio of variance between windows to sampling variance, below which more rows would narrow the threshold."""
_NEGLIGIBLE = 0.02
"""The standard deviation of a window's mean rank, below which ordinary variation hides little."""
_LONGER_SECONDS = {"1h": 3600, "1d": 86_400, "1w": 7 * 86_400}
_LONGER = 4
"""A longer window is at least so many times as long."""


def advised(trial: Backtest, reference: Reference, options: BacktestOptions, replay: Replay) -> Backtest:
    """`trial` with what would save pages, and with a reason or a remedy wherever a fault was mostly missed."""
    missed: dict[str | None, list[str]] = {}
    for found in trial.faults:
        if found.is_mostly_missed:
            missed.setdefault(found.column, []).append(found.fault)
    variation = _Variation(reference, options)
    spots: list[tuple[str | None, list[str], Remedy]] = []
    spots += [(None, faults, why) for faults, why in _of_the_table(missed.pop(None, []), options)]
    spots += [(name, faults, variation.diagnosis(str(name), set(faults))) for name, faults in missed.items()]

    remedies: dict[str, Remedy] = {}
    for name, faults, why in spots:
        if why.options:
            remedies.setdefault(f"{why} {why.reason}", why).missed.extend((fault, name) for fault in faults)
    ranked = sorted(remedies.values(), key=lambda remedy: -len(remedy.missed) / remedy.cost)
    advice, notes = confirmed(trial, [*page_savers(trial, options), *ranked], replay, options.remedies)

    cured = {(fault, each.column) for each in advice for fault in each.faults}
    for name, faults, why in spots:
        if left := [fault for fault in faults if (fault, name) not in cured]:
            advice.append(Advice(name, left, f"{why.reason}. If this matters, guard it with a fixed rule."))
    return replace(trial, advice=advice, notes=[*trial.notes, *notes])


def _of_the_table(missed: list[str], options: MonitorOptions) -> Iterator[tuple[list[str], Remedy]]:
    if "doubled" in missed:
        yield ["doubled"], Remedy("Repeated rows do not stand out" + ("" if options.key else " without a key"))
    if lost := [name for name in missed if name != "doubled"]:
        if options.window.unit == "seconds":
            yield lost, _with_longer_window("Row counts vary too much", options.window)
        else:
            yield lost, Remedy("Row counts are judged only in windows of time")


def _with_longer_window(reason: str, window: Window) -> Remedy:
    """Fewer windows are judged, but all the rows are read again."""
    sizes = {str(_LONGER * window.size): _LONGER * window.size} if window.unit == "rows" else _LONGER_SECONDS
    longer = next((name for name, size in sizes.items() if size >= _LONGER * window.size), None)
    return Remedy(reason, {"window": longer}, 0.5) if longer and window.unit != "file" else Remedy(reason)


class _Variation:
    """Why a column is hard to judge: too few rows, a mix of segments that shifts, or variation of its own."""

    def __init__(self, reference: Reference, options: MonitorOptions) -> None:
        self._options = options
        self._encoders = {encoder.name: encoder for encoder in reference.layout.encoders}
        windows = [window for window in reference.windows if window.sample.num_rows]
        samples = [window.sample.slice(0, _ROWS_OF_A_WINDOW) for window in windows]
        self._rows: pa.Table = concat(samples)
        self._window = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
        self._window_rows = int(np.median([window.rows for window in windows])) if windows else 0
        labels = [name for name, encoder in self._encoders.items() if encoder.kind == "categorical" and windows]
        segments = {name: levels(column(self._rows, name), False) for name in labels if not options.by}
        self._segments = {name: codes for name, codes in segments.items() if 0 < codes.max() < _MOST_SEGMENTS}

    def diagnosis(self, name: str, missed: set[str]) -> Remedy:
        encoder, options = self._encoders[name], self._options
        if isinstance(encoder, PresenceEncoder):
            remedy = {} if name in options.identifiers else {"categorical": [*options.categorical, name]}
            return Remedy(f"Only its profile is watched, as {encoder.reason}", remedy)
        if missed <= {"swap", "neighbour"}:
            return Remedy("Its values are much like those of the next column")
        by_chance = f"Chance sets the limit in windows of {self._window_rows:,} rows"
        few_rows = _with_longer_window(by_chance, options.window)
        if encoder.kind not in ("numeric", "categorical") or len(np.unique(self._window)) < 3:
            return few_rows
        values = present(column(self._rows, name)).astype(float) if missed == {"nulls"} else self._scores(name)
        between = self._between(values)
        if between < (_MOSTLY_NOISE - 1) * values.var() / self._window_rows:
            return few_rows
        left = {by: self._between(_centred(values, codes)) for by, codes in self._segments.items() if by != name}
        if (by := min(left, key=left.__getitem__, default=None)) and left[by] < between / 2:
            return Remedy(f"It moves with the mix of {listed([by])}", {"by": by}, 2 + self._segments[by].max())
        if between < _NEGLIGIBLE**2:
            return Remedy("The change is small beside its spread", {"min_effect": options.min_effect / 2})
        return Remedy("It moves about as much on ordinary days")

    def _scores(self, name: str) -> Floats:
        """From 0 to 1: the rank of a number, or whether a label is the commonest."""
        values = column(self._rows, name)
        if self._encoders[name].kind == "categorical":
            return np.where(levels(values, False) == 0, 1.0, 0.0)
        floats = numbers(values)
        return np.searchsorted(np.sort(floats), floats) / len(floats)

    def _between(self, values: Floats) -> float:
        """The variance of the windows' true means."""
        sizes = np.bincount(self._window)
        return float(np.var(np.bincount(self._window, values) / sizes, ddof=1) - values.var() * np.mean(1 / sizes))


def _centred(values: Floats, codes: Ints) -> Floats:
    return np.asarray(values - (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes])
