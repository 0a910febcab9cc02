"""Each check's p-values under the sampling null, by simulation."""

import numpy as np
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.checks.bank import Bank
from driftwatch.checks.base import Observation
from driftwatch.checks.joint import WholeRows
from driftwatch.checks.registry import CHECKS
from driftwatch.detect.startup import start
from driftwatch.detect.verdict import judge
from driftwatch.encode.summary import Summariser
from driftwatch.options import FitOptions
from tests.support import gaussian, sales

pytestmark = pytest.mark.slow


def awkward(rng, rows):
    """Rare flags, heavy ties, long tails, many categories, gaps that go together, and columns in lockstep."""
    base, gone = rng.normal(size=rows), rng.random(rows) < 0.1
    return pa.table(
        {
            "base": base,
            "twin": 3 * base + 1,
            "noisy": np.where(gone, np.nan, base**2 + rng.normal(size=rows)),
            "heavy": np.where(gone | (rng.random(rows) < 0.03), np.nan, rng.standard_cauchy(rows)),
            "sparse": np.where(rng.random(rows) < 0.98, 0, rng.exponential(size=rows)),
            "flag": rng.random(rows) < 0.004,
            "zipf": np.char.add("v", rng.zipf(1.5, rows).clip(0, 300).astype(str)),
            "even": np.char.add("v", rng.integers(0, 100, rows).astype(str)),
        }
    )


@pytest.mark.parametrize(
    ("reference_rows", "rows", "references"), [(20_000, 100, 20), (2000, 2000, 100), (300, 5000, 200)]
)
def test_column_and_pair_statistics_keep_their_level_far_into_the_tail(reference_rows, rows, references):
    rng, found = np.random.default_rng(rows), {"distribution": [], "rates": [], "dependence": []}
    others = [name for name in CHECKS if name not in found]
    options = FitOptions(null="sampling", skip_checks=others, method="linear")
    for _ in range(references):
        detector = start(dw.fit(awkward(rng, reference_rows), window=reference_rows), options).detector
        for _ in range(200 // references):
            table = awkward(rng, rows)
            summary = Summariser(detector.layout, options, table).whole.with_sample(table)
            scores = judge(detector, Observation(summary, detector.layout)).scores
            for place in np.flatnonzero(scores.is_judged):
                if (statistic := scores.rule.statistics[place]).check in found:
                    found[statistic.check].append((statistic, np.exp(-scores.neg_log_p[place])))
    for check, outcomes in found.items():
        p = np.array([p_value for _, p_value in outcomes])
        ordinary = np.array([set(s.columns) <= {"noisy", "heavy", "even", "zipf"} for s, _ in outcomes])
        assert np.mean(p < 0.05) < 0.07, check
        assert np.mean(p < 0.001) < 0.003, check
        assert np.mean(p[ordinary] < 0.05) > (0.002 if check == "rates" else 0.015), f"{check} is needlessly timid"


@pytest.mark.parametrize(
    ("reference_rows", "rows", "options"),
    [
        (4000, 256, {}),
        (200, 10_000, {}),
        (2000, 1000, {"method": "linear"}),
        (1000, 300, {"kernel": "matern32", "bandwidth": "median"}),
    ],
)
def test_the_joint_test_keeps_its_level_even_on_a_reused_reference(reference_rows, rows, options):
    rng, options, p = np.random.default_rng(rows), FitOptions(**options), []
    bank = Bank.learn(rng.exponential(size=(512, 2)).astype(np.float32), options)
    for draw in range(600):
        pool, points = (rng.exponential(size=(count, 2)).astype(np.float32) for count in (reference_rows, rows))
        joint = WholeRows(bank, pool, options)
        p.append(np.exp(joint.estimate(joint.against_pool(points, rows, draw)).log_p))
    assert 0.012 < np.mean(np.array(p) < 0.05) < 0.075
    assert np.mean(np.array(p) < 0.005) < 0.015


@pytest.mark.parametrize("make", [sales, lambda rows, seed: gaussian(rows, seed, columns=30)])
def test_alpha_holds_over_all_the_tests_of_a_verdict(make):
    flagged = []
    for seed in range(25):
        monitor = dw.Monitor(make(3000, seed), window=400, null="sampling", alpha=0.1, min_effect=0)
        flagged += [result.status == "drift" for result in monitor.update(make(4000, 1000 + seed))]
    assert 0.005 < np.mean(flagged) <= 0.1


def blobs(rng, rows, stretch):
    noise = rng.normal(size=(rows, 2)) @ np.array([[1, stretch], [stretch, 1]]) / np.hypot(1, stretch)
    return 12.0 * rng.integers(0, 4, (rows, 2)) + noise


def test_the_bank_of_bandwidths_sees_fine_structure_that_the_median_misses():
    rng = np.random.default_rng(0)
    pairs = [(blobs(rng, 3000, 0), blobs(rng, 3000, 0.8)) for _ in range(8)]
    assert all(dw.compare(*pair).joint.p_value < 1e-4 for pair in pairs)
    assert np.median([dw.compare(*pair, bandwidth="median").joint.p_value for pair in pairs]) > 0.1
