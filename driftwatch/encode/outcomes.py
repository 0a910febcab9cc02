"""A model's predictions beside their labels, as sums over all rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Codes, Ints
from driftwatch.arrow.buffers import from_numpy
from driftwatch.encode.buffers import Rows, column, merged, numbers, present, quantities
from driftwatch.encode.categorical import value_hashes
from driftwatch.encode.layout import Layout
from driftwatch.native.bins import BINS
from driftwatch.options import FitOptions

_MOST_CLASSES, _FIRST_ROWS = 16, 256

Label = tuple[float, int]
"""A number and 0, or else infinity and the hash of a text. So 1, 1.0 and true are one class, which sorts after 0."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Of the rows that have a label. They add up."""

    classes: Mapping[Label, Ints] | None
    """For each label, a histogram of the predictions. None where there are too many to be classes."""
    errors: float = 0
    """The sum of the absolute errors, over the `compared` rows in which both columns hold a number."""
    compared: int = 0

    @classmethod
    def of(cls, layout: Layout, options: FitOptions, rows: Rows, bins: Codes) -> "Outcomes":
        if options.label is None or options.prediction not in layout.names:
            return NO_OUTCOMES
        labels, predictions = (quantities(column(rows, name)) for name in (options.label, options.prediction))
        labelled = np.flatnonzero(present(labels))
        labels = labels.take(from_numpy(labelled))
        bins = bins[layout.names.index(options.prediction), labelled]
        with np.errstate(invalid="ignore"):
            errors = np.abs(numbers(labels).astype(np.float64) - numbers(predictions)[labelled])
        errors = errors[np.isfinite(errors)]
        few = _classes(labels[:_FIRST_ROWS], bins[:_FIRST_ROWS]) is not None
        return cls(_classes(labels, bins) if few else None, float(errors.sum()), len(errors))

    def __add__(self, other: "Outcomes") -> "Outcomes":
        both = None if self.classes is None or other.classes is None else merged(self.classes, other.classes)
        classes = both if len(both or ()) <= _MOST_CLASSES else None
        return Outcomes(classes, self.errors + other.errors, self.compared + other.compared)


NO_OUTCOMES = Outcomes({})


def _classes(labels: pa.Array, bins: Codes) -> dict[Label, Ints] | None:
    values = numbers(labels)
    is_text = np.isinf(values)
    hashes = np.where(is_text, value_hashes(labels), 0) if is_text.any() else np.zeros(len(values), int)
    classes, left = dict[Label, Ints](), np.ones(len(values), np.bool_)
    while left.any():
        if len(classes) == _MOST_CLASSES:
            return None
        first = int(np.argmax(left))
        same = (values == values[first]) & (hashes == hashes[first])
        classes[float(values[first]), int(hashes[first])] = np.bincount(bins[same], minlength=BINS)
        left &= ~same
    return classes
