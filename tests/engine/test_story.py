"""The headline, the tables, the picture and the example rows of a comparison tell of one finding."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rich.console import Console

import driftwatch as dw
from driftwatch.outputs.html.evidence import Evidence
from driftwatch.outputs.sentences import headline, small_shifts, told
from driftwatch.outputs.terminal import Terminal
from driftwatch.phrases import percent, share_change
from driftwatch.replay.faults import FAULTS, Target
from tests.support import gaussian, sales

TARGETS = {
    "table": Target(),
    "column": Target("rating"),
    "number": Target("rating"),
    "text": Target("shop"),
    "label": Target("shop"),
    "segment": Target("shop", "south"),
    "partner": Target("postage", "weight"),
    "neighbour": Target("rating", "weight"),
}
OF_FEW_ROWS = {"zeros", "sentinel", "new_category", "tenfold", "typo", "inserted", "deleted", "padding"}


def table(seed):
    rows = sales(3000, seed)[["weight", "postage", "rating", "shop", "express"]]
    return pa.Table.from_pandas(rows.assign(shop=rows.shop.mask(rows.index % 5 == 0))).cast(
        pa.schema(
            [*((name, pa.float64()) for name in rows.columns[:3]), ("shop", pa.string()), ("express", pa.bool_())]
        )
    )


@pytest.fixture(scope="module")
def reference():
    return dw.fit(table(0))


def printed(result):
    Terminal(console := Console(file=io.StringIO(), width=400)).result(result)
    return console.file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("in_slice", [False, True], ids=["everywhere", "in a slice"])
@pytest.mark.parametrize("fault", FAULTS, ids=[fault.name for fault in FAULTS])
def test_all_that_is_shown_of_a_planted_fault_agrees(reference, fault, in_slice):
    sound, target = table(1).sort_by("express"), TARGETS[fault.needs]
    spared = sound["express"].to_pylist().count(False) if in_slice else 0
    rest = sound.slice(spared).combine_chunks()
    broken = pa.concat_tables([sound.slice(0, spared), fault.plant(rest, target, np.random.default_rng(0))])
    result = dw.compare(reference, broken)
    if result.status != "drift":  # Sizes are not compared, and a tenth of a slice may be too little.
        assert fault.name in ("half", "missing") or (in_slice and fault.name == "neighbour")
        return

    first, evidence = result.findings[0], Evidence.of(result, hide_values=False)
    severities = [finding.severity for finding in result.findings]
    assert severities == sorted(severities)
    if len(first.columns) != 1:
        assert first.summary in headline(result)
        return
    [name], words, picture = first.columns, told(result, first), evidence.distributions[0]
    assert headline(result).startswith(f"Drift in {name}: {words}")
    assert (result.columns[0].name, picture.column.name, evidence.words(picture.column)) == (name, name, words)
    assert printed(result).count(words) == 2

    shown = {share_change(bar.before, bar.now) for bar in picture.shares}
    if first.check in ("rates", "presence") and not result.where:
        assert share_change(first.expected, first.value) in shown or "median" in words
    if fault.name in ("nulls", "new_category"):
        assert any(change in words for change in shown)
    if result.where:
        assert f"in the {percent(result.where.share)} of rows where {result.where.description}" in words
    assert len(result.examples) == 5
    for example in result.examples:
        value, was = example.values[name], sound[name][example.position].as_py()
        assert value == broken[name][example.position].as_py()
        assert (value is None) == words.startswith("missing")
        assert value != was or fault.name not in OF_FEW_ROWS


def test_broken_findings_come_first_and_small_shifts_are_folded_away():
    before, now = gaussian(20_000, 0, 5), gaussian(20_000, 1, 5) + 0.12
    result = dw.compare(before, now.assign(x3=now.x3.mask(now.index % 10 == 0)))
    assert (result.cause[0], sorted(small_shifts(result))) == ("x3", ["x0", "x1", "x2", "x4"])
    assert headline(result).endswith("Also small shifts in 4 columns")
    assert [picture.column.name for picture in Evidence.of(result, hide_values=False).distributions] == ["x3"]


def test_a_column_that_is_not_compared_is_counted_and_pictured_once_it_is_blamed():
    before = pd.DataFrame({"x": np.arange(500) % 7, "id": [f"u{number}" for number in range(500)]})
    result = dw.compare(before, before.assign(x=9, id=before.id.mask(before.index % 2 == 0)))
    assert "2 of 2" in result.to_html()
    pictures = {picture.column.name: picture for picture in Evidence.of(result, hide_values=False).distributions}
    assert pictures["id"].shares[0][:3] == ("missing", 0, 0.5)
