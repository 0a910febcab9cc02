"""The example of a new check works as the architecture page says, and summaries add up."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.checks.registry import CHECKS
from driftwatch.encode.summary import Summariser
from driftwatch.options import FitOptions
from examples import new_check


def trips(rows, seed, backwards=0.0):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), unit="s")
    lengths = pd.to_timedelta(rng.integers(60, 900, rows) * np.where(rng.random(rows) < backwards, -1, 1), unit="s")
    return pd.DataFrame({"trip_start": start, "trip_end": start + lengths, "fare": rng.gamma(3, 4, rows)})


@pytest.mark.parametrize("null", ["sampling", "windows"])
def test_a_new_check_needs_only_its_line_in_the_table(monkeypatch, null):
    def verdicts():
        monitor = dw.Monitor(trips(10_000, 0), window=500, null=null)
        return monitor.update(trips(500, 1)) + monitor.update(trips(500, 2, backwards=0.2))

    assert [result.status for result in verdicts()] == ["ok", "ok"]
    monkeypatch.setitem(CHECKS, "order", (new_check.Order,))
    clean, broken = verdicts()
    assert (clean.status, sorted(broken.cause), broken.alarm) == ("ok", ["trip_end", "trip_start"], True)
    assert broken.pairs[0].summary.startswith("rows that end before they start: 0% -> ")


def test_summaries_add_up_and_their_sample_stays_uniform():
    reference = dw.fit({"x": np.arange(1000.0) / 7})
    large, small = pa.table({"x": np.zeros(9000)}), pa.table({"x": np.ones(1000)})
    first, second, together = (
        Summariser(reference.layout, FitOptions(), rows).whole.with_sample(rows.slice(0, 500))
        for rows in (large, small, pa.concat_tables([large, small]))
    )
    both = first + second
    assert both.rows == 10_000
    np.testing.assert_array_equal(both.counts.bins, together.counts.bins)
    assert np.mean(both.sample["x"].to_numpy()) == pytest.approx(0.1, abs=0.005)
