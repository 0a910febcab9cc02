"""Partitions that both sides have under the same keys."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.engine import partitions
from driftwatch.outputs.privacy import without_values
from driftwatch.outputs.sentences import headline
from tests.support import write

MILES = {"AA": 1300, "DL": 900, "EV": 300, "HA": 4900, "UA": 1500, "WN": 550}


def flights(seed):
    rng = np.random.default_rng(seed)
    carrier = rng.choice(list(MILES), 4000)
    miles = np.array([MILES[name] for name in carrier]) * rng.lognormal(0, 0.2, 4000)
    return pd.DataFrame(
        {"carrier": carrier, "gate": rng.choice(["a", "b"], 4000), "miles": miles, "delay": rng.normal(size=4000)}
    )


def laid_out(rows, folder, keys=("carrier",)):
    for values, own in rows.groupby(list(keys)):
        path = folder.joinpath(*map("{}={}".format, keys, values), "rows.parquet")
        write(own.drop(columns=list(keys)), path)
    return folder


def in_kilometres(rows):
    return rows.assign(miles=rows.miles.mask(rows.carrier == "WN", rows.miles * 1.609))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [["carrier"], ["gate", "carrier"]])
@pytest.mark.parametrize("seed", [0, 1], ids=["copy", "other rows"])
def test_the_broken_one_is_blamed_although_it_now_looks_like_the_whole(tmp_path, seed, keys):
    old = laid_out(flights(0), tmp_path / "old", keys)
    assert dw.compare(old, laid_out(flights(seed), tmp_path / "sound", keys)).status == "ok"
    result = dw.compare(old, laid_out(in_kilometres(flights(seed)), tmp_path / "new", keys))
    assert result.cause == ["miles"]
    assert ["carrier=WN" in partition.path for partition in result.partitions if partition.drift] == [True] * len(keys)
    assert (result.where.column, result.where.value, result.where.also) == ("carrier", "WN", None)
    assert float(result.where.summary.split("(x")[1].rstrip(")")) == pytest.approx(1.609, rel=0.04)
    assert ["carrier=WN" in example.path for example in result.examples] == [True] * 5
    assert "WN" not in str(without_values(result).to_dict()) + result.to_html(hide_values=True)


def test_one_that_is_gone_is_the_first_finding(tmp_path):
    old, rows = laid_out(flights(0), tmp_path / "old"), flights(1)
    result = dw.compare(old, laid_out(rows[rows.carrier != "HA"], tmp_path / "new"))
    assert (result.findings[0].partition, result.severity) == ("carrier=HA", "broken")
    assert headline(result).startswith("Drift in the table: a lost partition: 'carrier=HA'")
    assert "HA" not in headline(without_values(result))
    assert not any(finding.check == "volume" for finding in dw.compare(old, old, filter="carrier != 'HA'").findings)


def test_parts_that_are_cut_anew_are_not_lost_but_the_last_of_a_copy_is(tmp_path):
    rows = flights(0)
    six, four = (rows.assign(part=rows.index % count) for count in (6, 4))
    old = laid_out(six, tmp_path / "old", ["part"])
    assert dw.compare(old, laid_out(four, tmp_path / "four", ["part"])).status == "ok"
    assert dw.compare(old, laid_out(six[six.part < 5], tmp_path / "five", ["part"])).findings[0].partition == "part=5"


def test_neighbours_that_share_a_partition_are_the_same_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_BYTES", 20_000)
    result = dw.compare(laid_out(flights(0), tmp_path / "old"), laid_out(in_kilometres(flights(0)), tmp_path / "new"))
    assert [("carrier=WN" in partition.path, partition.drift) for partition in result.partitions] == [
        (True, True),
        (False, False),
        (False, False),
    ]
