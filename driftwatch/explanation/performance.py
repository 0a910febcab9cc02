"""How well a model does: on the rows that have a label, and for a classifier also as its scores alone suggest.

The estimate is confidence-based (NannyML's CBPE): a row whose calibrated score is p counts as p of a positive and
1 - p of a negative. All of it works on the prediction column's bins, so every row counts.
"""

from collections.abc import Mapping

import numpy as np

from driftwatch.arrays import Array, Floats, Ints
from driftwatch.checks.base import MIN_ROWS
from driftwatch.encode.outcomes import Label, Outcomes
from driftwatch.native.bins import BINS, VALUE_BINS
from driftwatch.phrases import Phrase, harmless
from driftwatch.results import ModelResult

_NO_LABELS = harmless("the reference has too few labels to calibrate the scores")


def roc_auc(negatives: Array, positives: Array) -> float | None:
    """From each class's histogram of the scores. Rows in one bin count as tied.

    >>> roc_auc(np.array([3, 1]), np.array([1, 3]))
    0.75
    """
    pairs = float(negatives.sum()) * float(positives.sum())
    return float(positives @ (negatives.cumsum() - negatives / 2)) / pairs if pairs else None


def performance(
    before: Outcomes, now: Outcomes, predictions: Ints, ordered: bool, fault: Phrase | None
) -> ModelResult | None:
    """`predictions` is the histogram of all current rows, whose bins are `ordered` if they are numbers.

    A `fault` in the inputs withholds the estimate. Labels that are neither two classes nor numbers give no result.
    """
    classes = before.classes if before.classes is None or len(before.classes) > 1 else now.classes
    if classes is None or len(classes) > 2:
        if not (before.compared or now.compared):
            return None
        reference, realised = (side.errors / side.compared if side.compared else None for side in (before, now))
        return ModelResult("mae", reference, None, realised, now.compared)

    labels = sorted(classes)
    old, new = (_histograms(side.classes or {}, labels) for side in (before, now))
    calibrated = old.sum(axis=1).min() > 0 and old.sum() >= MIN_ROWS
    known = old if calibrated else new
    order = np.arange(VALUE_BINS) if ordered else np.argsort((known[1] + 0.5) / (known.sum(axis=0) + 1), kind="stable")
    old, new = old[:, order], new[:, order]
    # Where the labels are words, the positive class is the one that gets the higher scores.
    if labels and np.isinf(labels[-1][0]) and (roc_auc(*known[:, order]) or 0.5) < 0.5:
        old, new = old[::-1], new[::-1]

    withheld, estimated = fault if calibrated else _NO_LABELS, None
    if not withheld:
        positives = predictions[order] * _calibrated(*old)
        estimated = roc_auc(predictions[order] - positives, positives)
    return ModelResult("roc_auc", roc_auc(*old), estimated, roc_auc(*new), int(new.sum()), withheld)


def _histograms(classes: Mapping[Label, Ints], labels: list[Label]) -> Floats:
    """Of the negatives and the positives that have a prediction."""
    found = np.zeros((2, BINS))
    for histogram, label in zip(found, labels, strict=False):
        histogram += classes.get(label, 0)
    return found[:, :VALUE_BINS]


def _calibrated(negatives: Floats, positives: Floats) -> Floats:
    """Each bin's share of positives, made to rise with the score."""
    rows = negatives + positives
    filled = np.flatnonzero(rows)
    from scipy import optimize

    shares = optimize.isotonic_regression(positives[filled] / rows[filled], weights=rows[filled]).x
    return np.interp(np.arange(len(rows)), filled, shares)
