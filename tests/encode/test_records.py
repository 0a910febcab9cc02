"""Numbers inside maps, composite types and lists of records."""

import json

import numpy as np
import pyarrow as pa
import pytest

import driftwatch as dw

ROWS = 1500
NUMBERS = pa.map_(pa.string(), pa.float64())


def item(rng, price, day):
    clock = {"at": 1_700_000_000 + day * 86_400 + int(rng.integers(86_400)), "day": f"2024-03-{day + 1:02}"}
    return {
        "price": price,
        "colour": str(rng.choice(["red", "blue"])),
        "id": day * 10**6 + int(rng.integers(10**6)),
    } | clock


SHAPES = {
    "map": (lambda rng, price, day: {"price": price, "weight": rng.normal()}, NUMBERS, "price"),
    "wide map": (
        lambda rng, price, day: {"price": price} | {f"m{i}": rng.normal() for i in range(15)},
        NUMBERS,
        "price",
    ),
    "map by ids": (lambda rng, price, day: {f"user{rng.integers(10**9)}": price}, NUMBERS, "(other)"),
    "map by numbers": (lambda rng, price, day: {7: price}, pa.map_(pa.int64(), pa.float64()), "7"),
    "list of records": (lambda rng, price, day: [item(rng, price, day) for _ in range(rng.integers(4))], None, "price"),
    "list of lists": (lambda rng, price, day: [[price], [price, price]], None, "(other)"),
    "json": (lambda rng, price, day: json.dumps({"order": item(rng, price, day)}), None, "price"),
    "python": (lambda rng, price, day: repr([item(rng, price, day)]), None, "price"),
    "composite": (lambda rng, price, day: f'("2024-03-{day + 1:02} 10:15:00",,{price},EUR)', None, "3"),
    "composites": (lambda rng, price, day: [f"(pen,{price})", f"(ink,{price})"], None, "2"),
    "hstore": (lambda rng, price, day: f'"price"=>"{price}", "shop"=>"a"', None, "price"),
}


def table(shape, day, factor=1.0):
    rng, (make, kind, _) = np.random.default_rng(day), SHAPES[shape]
    prices = (rng.lognormal(3, 0.8, ROWS) * factor).round(2).tolist()
    cells = [make(rng, price, day) if row % 20 else None for row, price in enumerate(prices)]
    return pa.table({"details": pa.array(cells, kind), "size": rng.normal(size=ROWS)})


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_changed_unit_is_named_and_another_day_is_quiet(tmp_path, shape):
    dw.fit(table(shape, 0)).save(path := tmp_path / "reference.driftwatch")
    assert [dw.compare(path, table(shape, day)).status for day in (1, 2)] == ["ok", "ok"]
    result = dw.compare(path, table(shape, 3, 1.6))
    assert (result.status, result.cause) == ("drift", ["details"])
    assert f"field {SHAPES[shape][2]!r}: median" in result.to_html().replace("&#39;", "'").replace("&#x27;", "'")


def test_labels_beside_the_numbers_are_still_tested():
    now = table("json", 1)
    recoloured = [text and text.replace("red", "green") for text in now["details"].to_pylist()]
    assert dw.compare(table("json", 0), now.set_column(0, "details", pa.array(recoloured))).cause == ["details"]


@pytest.mark.slow
@pytest.mark.parametrize("values", [[None] * ROWS, [1.5] * ROWS, ["(("] * ROWS, [[1.0]] * ROWS])
def test_values_that_are_no_records_any_more_are_drift(values):
    assert dw.compare(table("map", 0), table("map", 1).set_column(0, "details", pa.array(values))).cause == ["details"]
