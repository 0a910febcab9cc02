"""The ways in which pipelines break data, for planting in a window of plain rows.

Those from `neighbour` on follow Tu et al., "Auto-Validate by-History", KDD 2023. A fault keeps every column's type,
so that it never gives itself away as a change of schema.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from driftwatch.arrays import Flags, Floats
from driftwatch.arrow.buffers import booleans, from_numpy, from_strings
from driftwatch.encode.buffers import column, numbers, present, strings, take

_LETTERS = "abcdefghijklmnopqrstuvwxyz"

Needs = Literal["table", "column", "number", "text", "label", "segment", "partner", "neighbour"]
"""What a fault is planted in. `driftwatch.replay.targets` tells which columns qualify."""


@dataclass(frozen=True)
class Target:
    """Where a fault goes. Without a column, that is the table as a whole."""

    column: str | None = None
    other: str | None = None
    """The column that it depends on or stands next to, or the value of its segment."""


Plant = Callable[[pa.Table, Target, Generator], pa.Table]


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    needs: Needs
    plant: Plant
    least_change: float = 0.05
    """The share of rows that it must change to count. A stuck value is no fault in a constant column."""
    suspects: int = 1
    """How many causes a verdict may need in order to name it. A pair cannot tell which of its columns broke."""

    def planted(self, rows: pa.Table, target: Target, rng: Generator) -> pa.Table | None:
        """`rows` with the fault, or None if it would change next to nothing."""
        broken = self.plant(rows, target, rng)
        if broken.num_rows != rows.num_rows or target.column is None:
            changed = abs(broken.num_rows - rows.num_rows)
        else:
            changed = int(_differ(column(rows, target.column), column(broken, target.column)).sum())
        return broken if changed >= self.least_change * rows.num_rows else None


def _differ(before: pa.Array, after: pa.Array) -> Flags:
    return np.asarray(booleans(pc.not_equal(strings(before), strings(after))) | (present(before) != present(after)))


def _some(count: int, share: float, rng: Generator) -> Flags:
    return rng.permutation(count) < math.ceil(share * count)


def _mixed(values: pa.Array, others: pa.Array, chosen: Flags) -> pa.Array:
    return pa.concat_arrays([values, others]).take(from_numpy(np.arange(len(values)) + chosen * len(values)))


def _typed_like(values: pa.Array, new: Floats) -> pa.Array:
    known = ~np.isnan(new)
    stored = np.where(known, np.round(new), 0) if pa.types.is_integer(values.type) else new
    with np.errstate(invalid="ignore"):
        return from_numpy(stored, known).cast(values.type, safe=False)


def _replaced(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, values)


def _in_column(change: Callable[[pa.Array, Generator], pa.Array], share: float = 1) -> Plant:
    def plant(rows: pa.Table, target: Target, rng: Generator) -> pa.Table:
        name = str(target.column)
        values = column(rows, name)
        return _replaced(rows, name, _mixed(values, change(values, rng), _some(len(values), share, rng)))

    return plant


def _in_numbers(change: Callable[[Floats], Floats], share: float = 1) -> Plant:
    return _in_column(lambda values, rng: _typed_like(values, change(numbers(values).astype(np.float64))), share)


def _in_text(edit: Callable[[str, int, str], str], share: float = 0.1) -> Plant:
    """`edit` is given a value, a random place in it, and a random letter."""

    def change(values: pa.Array, rng: Generator) -> pa.Array:
        draws = zip(values.to_pylist(), rng.random(len(values)), rng.choice(list(_LETTERS), len(values)), strict=True)
        return from_strings(text and edit(text, int(place * len(text)), letter) for text, place, letter in draws)

    return _in_column(change, share)


def _a_tenth_more(values: Floats) -> Floats:
    """Rounded as the column is, so that extra digits do not give it away."""
    known = values[np.isfinite(values)]
    exact = (d for d in range(9) if np.isclose(known.round(d), known, rtol=1e-7, atol=0).sum() >= 0.99 * len(known))
    return (values * 1.1).round(next(exact, 12))


def _stuck(values: pa.Array, rng: Generator) -> pa.Array:
    known = present(values)
    return values.take(from_numpy(np.where(known, known.argmax(), np.arange(len(values)))))


def _biased(values: pa.Array, rng: Generator) -> pa.Array:
    known, places = np.flatnonzero(present(values)), np.arange(len(values))
    upper = known[np.argsort(numbers(values)[known], kind="stable")][len(known) // 2 :]
    places[known] = rng.choice(upper, len(known))
    return values.take(from_numpy(places))


def _copied(rows: pa.Table, source: str, name: str) -> pa.Array:
    """The values of `source`, in the type of the column `name`."""
    values, others = column(rows, name), column(rows, source)
    return strings(others) if values.type == pa.string() else _typed_like(values, numbers(others).astype(np.float64))


def _swap(rows: pa.Table, target: Target, rng: Generator) -> pa.Table:
    first, second = str(target.column), str(target.other)
    return _replaced(_replaced(rows, first, _copied(rows, second, first)), second, _copied(rows, first, second))


def _neighbour(rows: pa.Table, target: Target, rng: Generator) -> pa.Table:
    return _in_column(lambda *_: _copied(rows, str(target.other), str(target.column)), 0.1)(rows, target, rng)


def _without_segment(rows: pa.Table, target: Target, rng: Generator) -> pa.Table:
    gone = pc.is_in(strings(column(rows, str(target.column))), from_strings([target.other]))
    return take(rows, np.flatnonzero(~booleans(gone)))


def _half(rows: pa.Table, target: Target, rng: Generator) -> pa.Table:
    return take(rows, np.flatnonzero(_some(rows.num_rows, 0.5, rng)))


FAULTS = (
    Fault("half", "half of the rows are lost", "table", _half),
    Fault("doubled", "every row comes twice", "table", lambda rows, *_: take(rows, np.arange(2 * len(rows)) // 2)),
    Fault("missing", "no rows come at all", "table", lambda rows, *_: rows.slice(0, 0)),
    Fault("unit", "values times 1.609, as from miles to kilometres", "number", _in_numbers(lambda x: x * 1.609)),
    Fault("scale", "values 10% higher", "number", _in_numbers(_a_tenth_more)),
    Fault("nulls", "10% of values are missing", "column", _in_column(lambda x, _: pa.nulls(len(x), x.type), 0.1)),
    Fault("zeros", "20% of values are zero", "number", _in_numbers(np.zeros_like, 0.2)),
    Fault("sentinel", "2% of values are -999", "number", _in_numbers(lambda x: np.full_like(x, -999), 0.02), 0.02),
    Fault("stuck", "one value in every row", "column", _in_column(_stuck)),
    Fault("case", "upper and lower case are swapped", "text", _in_column(lambda x, _: pc.utf8_swapcase(x))),
    Fault("new_category", "10% of values are a new one", "label", _in_text(lambda *_: "something new")),
    Fault("segment", "the rows of one common value are lost", "segment", _without_segment),
    Fault(
        "join",
        "values are shuffled between rows, as by a broken join",
        "partner",
        _in_column(lambda x, rng: x.take(from_numpy(rng.permutation(len(x))))),
        suspects=2,
    ),
    Fault("swap", "it changes places with the next column of its type", "neighbour", _swap, suspects=2),
    Fault("neighbour", "10% of values are those of the next column of its type", "neighbour", _neighbour),
    Fault("tenfold", "10% of values are ten times too large", "number", _in_numbers(lambda x: x * 10, 0.1)),
    Fault("biased", "values come from the upper half only", "number", _in_column(_biased)),
    Fault("typo", "a character is changed in 10% of values", "text", _in_text(lambda x, i, c: x[:i] + c + x[i + 1 :])),
    Fault("inserted", "a character is added to 10% of values", "text", _in_text(lambda x, i, c: x[:i] + c + x[i:])),
    Fault("deleted", "a character is lost from 10% of values", "text", _in_text(lambda x, i, _: x[:i] + x[i + 1 :])),
    Fault("padding", "10% of values end in a space", "text", _in_text(lambda x, *_: x + " ")),
)
