"""Checks on what callers pass to the tests, with errors that say what is wrong."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from driftwatch.arrays import Array, Floats
from driftwatch.errors import DataError, OptionError

Seed = int | np.random.Generator | None
"""A seed or a generator. None draws fresh entropy."""

_LARGEST = 1e100  # Below this, squared distances and their sums stay finite.


def as_matrix(name: str, data: ArrayLike) -> Array:
    """`data` as floats of shape (rows, columns), without copying an array that already is."""
    try:
        rows = np.asarray(data)
        if rows.dtype.kind in "cmM":
            raise TypeError("it holds complex numbers, dates or durations")
        rows = rows if rows.dtype == np.float32 else np.asarray(data, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a rectangular array of real numbers: {error}") from error
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise DataError(f"{name} has shape {rows.shape}; expected (rows,) or (rows, columns) with a column or more")
    if type(data) is not np.ndarray and np.ma.is_masked(data):  # The first condition avoids importing numpy.ma.
        raise DataError(f"{name} has masked values; drop or fill them first")
    return rows


def as_rows(name: str, data: ArrayLike, at_least: int = 1) -> Floats:
    """`data` as finite numbers of shape (rows, columns). A vector is one column."""
    rows = as_matrix(name, data).astype(np.float64, copy=False)
    if len(rows) < at_least:
        raise DataError(f"{name} has too few rows: {len(rows)}, where at least {at_least} are needed")
    if not (usable := np.abs(rows) < _LARGEST).all():
        row, column = np.argwhere(~usable)[0]
        value = rows[row, column]
        found = "NaN" if np.isnan(value) else "an infinite value" if np.isinf(value) else f"the huge value {value:g}"
        raise DataError(f"{name} has {found} in row {row}, column {column}; drop or replace such values first")
    return rows


def two_samples(x: ArrayLike, y: ArrayLike, at_least: int) -> tuple[Floats, Floats]:
    """Two samples of the same columns."""
    x, y = as_rows("x", x, at_least), as_rows("y", y, at_least)
    if x.shape[1] != y.shape[1]:
        raise DataError(f"x has {x.shape[1]} columns and y has {y.shape[1]}; the samples need the same columns")
    return x, y


def paired(at_least: int, **variables: ArrayLike) -> list[Floats]:
    """Variables that were observed together, row by row."""
    checked = {name: as_rows(name, data, at_least) for name, data in variables.items()}
    if len({len(rows) for rows in checked.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(rows)}" for name, rows in checked.items())
        raise DataError(f"paired variables need the same number of rows, but {sizes}")
    return list(checked.values())


def standardised(rows: Floats) -> Floats:
    """Columns of mean 0 and variance 1. A constant column becomes zeros."""
    varies = np.ptp(rows, axis=0) > 0
    return np.asarray((rows - rows.mean(axis=0)) / np.where(varies, rows.std(axis=0), np.inf))


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"there is no {name} {value!r}; choose from {', '.join(choices)}")


def check_count(name: str, value: object, at_least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < at_least:
        raise OptionError(f"{name} must be a whole number, at least {at_least}, not {value!r}")


def check_positive(name: str, value: object, below: float = np.inf) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < below:
        limit = f" below {below:g}" if below < np.inf else ""
        raise OptionError(f"{name} must be a positive number{limit}, not {value!r}")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise OptionError(f"the seed must be a whole number from 0, a Generator or None, not {seed!r}") from error
