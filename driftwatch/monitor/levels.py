"""A few plain numbers about each column of a window, beside their range in the reference: a column over time.

They are for people to look at. Verdicts come from the checks, which see more and allow for the calendar.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import numbers, strings
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.encode.layout import Layout
from driftwatch.encode.summary import Summary
from driftwatch.native.bins import MISSING
from driftwatch.results import Level

_SAMPLED_ROWS = 1024
_QUANTILES = {"median": 0.5, "10th percentile": 0.1, "90th percentile": 0.9}
_FEWEST_WINDOWS = 5
_OUTLYING = 0.025
"""The share of the reference's windows that is left out at each end of a range."""

_Key = tuple[str, str]
"""A column, and what is measured of it."""
_ranges: WeakKeyDictionary[Reference, dict[_Key, tuple[float, float]]] = WeakKeyDictionary()


def levels(window: Summary, reference: Reference) -> dict[str, dict[str, Level]]:
    if reference not in _ranges:
        _ranges[reference] = _usual_ranges(reference)
    usual = _ranges[reference]
    found: dict[str, dict[str, Level]] = {}
    for (name, measure), value in _measure(window, reference.layout):
        low, high = usual.get((name, measure), (None, None))
        found.setdefault(name, {})[measure] = value, low, high
    return found


def _usual_ranges(reference: Reference) -> dict[_Key, tuple[float, float]]:
    seen: dict[_Key, list[float]] = {}
    for window in reference.filled:
        for key, value in _measure(window, reference.layout):
            seen.setdefault(key, []).append(value)
    ordered = ((key, sorted(values), int(_OUTLYING * len(values))) for key, values in seen.items())
    return {key: (values[cut], values[-1 - cut]) for key, values, cut in ordered if len(values) >= _FEWEST_WINDOWS}


def _measure(window: Summary, layout: Layout) -> Iterator[tuple[_Key, float]]:
    """Shares are of all rows, and quantiles of a sample."""
    counts, sample = window.counts, window.sample.slice(0, _SAMPLED_ROWS)
    if not counts.rows:
        return
    missing, commonest, unseen = (
        (hits / counts.rows).round(6).tolist() for hits in (counts.bins[:, MISSING], counts.bins[:, 0], counts.unseen)
    )
    for i, encoder in enumerate(layout.encoders):
        name = encoder.name
        if encoder.kind in ("numeric", "text"):
            array = layout.tested_values(sample, name)
            values = numbers(pc.utf8_length(strings(array)) if encoder.kind == "text" else array)
            if len(values := values[np.isfinite(values)]):
                values.sort()
                for measure, rank in _QUANTILES.items():
                    measure += " of the length" * (encoder.kind == "text")
                    yield (name, measure), float(values[int(rank * len(values))])
        elif isinstance(encoder, CategoricalEncoder):
            if encoder.named:
                yield (name, "share of the reference's commonest value"), commonest[i]
            yield (name, "share of new values"), unseen[i]
        yield (name, "share missing"), missing[i]
