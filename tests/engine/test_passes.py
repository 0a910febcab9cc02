import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.engine import side
from tests.support import gaussian, write

ROWS = 600_000


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return write(gaussian(ROWS, 0), tmp_path_factory.mktemp("passes") / "reference.parquet")


@pytest.fixture
def rows_read(monkeypatch):
    counts, chunks = [], side.Keys.chunks

    def counting(*arguments):
        for item in chunks(*arguments):
            counts.append(len(item[2]))
            yield item

    monkeypatch.setattr(side.Keys, "chunks", counting)
    return counts


def in_two_passes(monkeypatch, *data):
    monkeypatch.setattr(side, "_FEWEST_ROWS_FOR_HEADS", np.inf)
    return dw.compare(*data)


def test_unordered_rows_are_read_little_more_than_once(reference, tmp_path, rows_read, monkeypatch):
    current = write(gaussian(ROWS, 1).assign(x0=lambda f: f.x0 + 0.2, extra=1), tmp_path / "now.parquet")
    quick = dw.compare(reference, current)
    assert sum(rows_read) < 1.2 * 2 * ROWS
    assert (quick.cause, quick.joint.rows, [c.name for c in quick.skipped]) == (["x0"], ROWS, ["extra"])
    slow = in_two_passes(monkeypatch, reference, current)
    assert quick.joint.mmd2 == pytest.approx(slow.joint.mmd2, abs=4 * slow.joint.stderr)


def test_sorted_rows_are_not_read_again(reference, tmp_path, rows_read):
    result = dw.compare(write(gaussian(ROWS, 1).sort_values("x1"), tmp_path / "sorted.parquet"), reference)
    assert result.status == "ok"
    assert sum(rows_read) < 3.3 * ROWS


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [lambda f: f.x1 + 1, lambda f: f.x0, lambda f: f.x1.mask(f.index % 300 == 0)],
    ids=["shift", "dependence", "rare nulls"],
)
@pytest.mark.parametrize("swap", [False, True])
def test_a_change_that_the_head_sample_missed_is_found_all_the_same(reference, tmp_path, monkeypatch, change, swap):
    late = gaussian(ROWS, 1)
    late.loc[ROWS // 2 :, "x1"] = change(late)
    data = [reference, write(late, tmp_path / "late.parquet")][:: -1 if swap else 1]
    quick, slow = dw.compare(*data), in_two_passes(monkeypatch, *data)
    assert (quick.status, quick.cause[:1], quick.joint.drift) == (slow.status, slow.cause[:1], slow.joint.drift)
    if not swap:  # The reference's heads set the scales, so otherwise the two measure in different units.
        assert quick.joint.mmd2 == pytest.approx(slow.joint.mmd2, abs=4 * slow.joint.stderr)


def test_a_guessed_time_column_is_still_watched_when_the_head_sample_lacked_a_column(monkeypatch):
    monkeypatch.setattr(side, "_FEWEST_ROWS_FOR_HEADS", 0)
    monkeypatch.setattr(side, "_HEAD_ROWS", 1000)
    monkeypatch.setattr(side, "_ORDERED_MMD", np.inf)
    rows = gaussian(8000, 0).assign(at=pd.date_range("2024-01-01", periods=8000, freq="317s"))
    rows.loc[:1999, "x2"] = np.nan
    result = dw.compare(rows[:6000], rows[6000:])
    assert (result.question.kind, [column.name for column in result.skipped]) == ("two_periods", ["at"])
    assert "x2" in [column.name for column in result.columns]
