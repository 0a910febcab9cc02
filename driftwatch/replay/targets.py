"""Which faults suit which columns, judged by the reference's sample."""

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import column, numbers, present, storage, value_counts
from driftwatch.encode.categorical import value_hashes
from driftwatch.replay.faults import FAULTS, Fault, Needs, Target

MOST_COLUMNS = 24
_ROWS, _LEVELS = 8192, 32
_LEAST_DEPENDENCE = 0.1
"""The share of a column's entropy that a partner must explain. Shuffling an independent column changes nothing."""


class Targets:
    """Of a wide table, only `MOST_COLUMNS` evenly spread columns get faults, the tested ones first."""

    def __init__(self, reference: Reference) -> None:
        self._rows = rows = reference.whole.sample.slice(0, _ROWS)
        self._kinds = {encoder.name: encoder.kind for encoder in reference.layout.encoders}
        names = [name for name in rows.column_names if name in self._kinds and present(column(rows, name)).any()]
        chosen = _spread([name for name in names if self._kinds[name]], MOST_COLUMNS)
        chosen += _spread([name for name in names if not self._kinds[name]], MOST_COLUMNS - len(chosen))
        self.columns = [name for name in names if name in chosen]
        self.left_out = len(names) - len(chosen)
        self._compared = [name for name in self.columns if self._kinds[name] in ("numeric", "categorical")]
        self._levels = {name: levels(column(rows, name), self._kinds[name] == "numeric") for name in self._compared}

    def all(self) -> list[tuple[Fault, Target]]:
        pairs = [(fault, Target()) for fault in FAULTS if fault.needs == "table"]
        for name in self.columns:
            found = self._of(name)
            pairs += [(fault, Target(name, found[fault.needs])) for fault in FAULTS if fault.needs in found]
        return pairs

    def is_usable(self, rows: pa.Table, target: Target) -> bool:
        """A real window may lack a column, or hold it in another type than the reference did."""
        if target.column is None:
            return True
        values = column(rows, target.column)
        is_alike = storage(values.type) == self._storage(target.column)
        has_other = target.other not in self.columns or storage(column(rows, str(target.other)).type) is not None
        return is_alike and has_other and bool(present(values).any())

    def _of(self, name: str) -> dict[Needs, str | None]:
        """The needs that a column meets, each with its `Target.other`."""
        kind, stored = self._kinds[name], self._storage(name)
        meets: dict[Needs, bool] = {
            "column": True,
            "number": (kind, stored) == ("numeric", "number"),
            "text": kind != "numeric" and stored == "text",
            "label": (kind, stored) == ("categorical", "text"),
        }
        found: dict[Needs, str | None] = {need: None for need, is_met in meets.items() if is_met}
        if name in self._compared:
            others: dict[Needs, str | None] = {
                "segment": self._common_value(name) if kind == "categorical" else None,
                "partner": self._partner(name),
                "neighbour": self._neighbour(name) if stored in ("number", "text") else None,
            }
            found |= {need: other for need, other in others.items() if other is not None}
        return found

    def _storage(self, name: str) -> str | None:
        return storage(self._rows.schema.field(name).type)

    def _common_value(self, name: str) -> str | None:
        shares = ((value, count / len(self._rows)) for value, count in value_counts(column(self._rows, name)).items())
        return next((value for value, share in shares if 0.08 <= share <= 0.5), None)

    def _neighbour(self, name: str) -> str | None:
        alike = [other for other in self._compared if self._storage(other) == self._storage(name)]
        return alike[(alike.index(name) + 1) % len(alike)] if len(alike) > 1 else None

    def _partner(self, name: str) -> str | None:
        own = self._levels[name]
        shuffled = np.random.default_rng(0).permutation(own)  # Sparse tables show some information by chance.
        shared = {
            other: _entropy(shuffled * _LEVELS + theirs) - _entropy(own * _LEVELS + theirs)
            for other, theirs in self._levels.items()
            if other != name
        }
        best = max(shared, key=lambda other: shared[other], default=None)
        return best if best and shared[best] > _LEAST_DEPENDENCE * _entropy(own) else None


def levels(values: pa.Array, ordered: bool) -> Ints:
    """A small whole number for each value: its quantile if they are `ordered`, or else its rank by frequency."""
    if ordered:
        floats = numbers(values)
        return np.searchsorted(np.sort(floats), floats) * _LEVELS // len(floats)
    _, which, counts = np.unique(value_hashes(values), return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _LEVELS - 1)[which]


def _entropy(codes: Ints) -> float:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-shares @ np.log(shares))


def _spread(names: list[str], most: int) -> list[str]:
    return names if len(names) <= most else [names[i * len(names) // most] for i in range(most)]
