"""The package as a user meets it: its names, its manual and its errors."""

import doctest
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from driftwatch import stats
from driftwatch.errors import DataError, OptionError
from driftwatch.stats.permutation import permutation_p_values

X, Y = np.random.default_rng(0).normal(size=(2, 20, 2))
LONG = np.arange(9000.0)

CALLS = {
    **{
        name: getattr(stats, name)
        for name in stats.__all__
        if name.islower() and name not in ("witness", "select_features", "interaction_test")
    },
    "witness": lambda x, y: stats.witness(x, y, Y),
    "select_features": lambda x, y: stats.select_features(x, y, 1),
    "interaction_test": lambda x, y: stats.interaction_test(x, y, Y),
    "conditional_independence_test": lambda x, y: stats.conditional_independence_test(x, y, Y),
}


def test_every_public_name_resolves_and_no_module_hides_one():
    assert [getattr(stats, name).__name__ for name in dir(stats)] == sorted(stats.__all__)
    assert not {module.name for module in pkgutil.iter_modules(stats.__path__)} & set(stats.__all__)
    assert not hasattr(stats, "mmd3")


@pytest.mark.slow
def test_importing_the_library_loads_nothing_heavy():
    heavy = "{'numba', 'scipy.stats', 'scipy.optimize', 'scipy.spatial', 'scipy.linalg'}"
    program = f"import sys; from driftwatch.stats import *; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_the_manual_runs():
    outcome = doctest.testfile(str(Path(__file__).parents[2] / "docs/library.md"), False, encoding="utf-8")
    assert outcome.attempted > 10
    assert not outcome.failed


@pytest.mark.parametrize("name", CALLS)
def test_unusable_arrays_are_refused(name):
    for bad, message in [
        (np.where(np.equal(X, X[3, 1]), np.nan, X), "x has NaN in row 3, column 1"),
        (np.where(np.equal(X, X[3, 1]), -np.inf, X), "infinite"),
        (X * 1e200, "huge"),
        (np.ma.masked_greater(X, 1), "masked"),
        (X[None], r"shape \(1, 20, 2\)"),
        (X[:, :0], r"shape \(20, 0\)"),
        (X[:0], "too few rows"),
        (X + 1j, "real numbers"),
        (["a", "b"], "real numbers"),
        ([[1, 2], [3]], "rectangular"),
    ]:
        with pytest.raises(DataError, match=message):
            CALLS[name](bad, Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.mmd2(X, Y[:, 0]), "x has 2 columns and y has 1"),
        (lambda: stats.mmd2(X[:1], Y), "too few rows: 1, where at least 2"),
        (lambda: stats.witness(X, Y, [0.0, 1.0]), "at has 1 columns"),
        (lambda: stats.hsic_test(X, Y[:9]), "x has 20, y has 9"),
        (lambda: stats.mmd_test(X, Y[:9], "wild"), "equal length"),
        (lambda: stats.mmd_test(LONG, LONG, "spectrum"), "2.4 GiB.*null='gamma'"),
        (lambda: stats.mmd_test(LONG, LONG, "pearson"), "8,192 rows"),
        (lambda: stats.hsic_test(LONG, LONG), "null='block'"),
        (lambda: stats.interaction_test(LONG, LONG, LONG), "random sample"),
        (lambda: stats.conditional_independence_test(LONG, LONG, LONG), "random sample"),
        (lambda: stats.select_features(LONG, LONG, 1), "random sample"),
        (lambda: stats.select_features(X, np.ones(20), 1), "y is constant"),
        (lambda: stats.hotelling_test(X.T, Y.T), "20 columns need 22"),
        (lambda: stats.hotelling_test(X[:, [0, 0]], Y[:, [0, 0]]), "singular"),
        (lambda: stats.hotelling_test(X * [1, 0], Y * [1, 0]), "singular"),
        (lambda: stats.match_attributes(X, Y[:, 0]), "narrower table first"),
        (lambda: stats.BlockHSIC(stats.Kernel(), stats.Kernel()).result(), "no block of 64"),
        (lambda: permutation_p_values([], 2, 9, np.random.default_rng(0)), "square"),
        (lambda: permutation_p_values([np.eye(5)], 4, 9, np.random.default_rng(0)), "4 and 1"),
    ],
)
def test_data_errors_say_what_is_wrong(call, message):
    with pytest.raises(DataError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "normal"}, "no null 'normal'; choose from permutation"),
        ({"kernel": "rbf"}, "no kernel 'rbf'.*distance"),
        ({"bandwidth": "mean"}, "or 'median'"),
        ({"bandwidth": -1.0}, "positive number"),
        ({"kernel": "distance", "bandwidth": 2.0}, "no meaning"),
        ({"kernel": "distance", "null": "mcdiarmid"}, "known limit"),
        ({"kernel": lambda a, b: 1.0}, r"returned shape \(\)"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, "returned NaN"),
        ({"alpha": 5}, "below 1"),
        ({"resamples": 0}, "at least 1"),
        ({"resamples": 10**9}, "ask for at most"),
        ({"null": "wild", "correlation_length": 0}, "positive"),
        ({"null": "wild", "bandwidth": "select"}, "independent rows"),
        ({"seed": -1}, "seed"),
    ],
)
def test_option_errors_say_what_is_wrong(options, message):
    with pytest.raises(OptionError, match=message):
        stats.mmd_test(X, Y, **options)


def test_selection_options_are_checked():
    with pytest.raises(OptionError, match="only 2 columns"):
        stats.select_features(X, Y, 3)
    with pytest.raises(OptionError, match="one or more"):
        stats.select_kernel(X, Y, [])


def test_a_stream_refuses_what_does_not_belong_to_it():
    test = stats.BlockHSIC(stats.Kernel(), stats.Kernel(), 10)
    test.update(X, Y)
    with pytest.raises(DataError, match="now have 1 and 2"):
        test.update(X[:, 0], Y)
    with pytest.raises(OptionError, match="same kernels"):
        test.merge(stats.BlockHSIC(stats.Kernel(), stats.Kernel("laplacian"), 10))
    assert test.result().rows == (20,)
