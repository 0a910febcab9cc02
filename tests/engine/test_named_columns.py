"""Options that name columns: commas, repeats, labels that are not text, and names that match nothing."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import driftwatch as dw
from driftwatch.cli.main import commands

PRICES = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (100, 4)), columns=["Price, net", "Price", "net", "tax"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--ignore", "Price, net"], {"Price", "net", "tax"}),
        (["--ignore", "Price", "--ignore", "net"], {"Price, net", "tax"}),
        (["--ignore", "net,tax"], {"Price, net", "Price"}),
        (["--columns", "price, NET", "--columns", "net, tax"], {"price, NET", "net", "tax"}),
    ],
)
@pytest.mark.parametrize("fitted", [False, True])
def test_a_value_is_a_column_if_there_is_one_and_otherwise_a_list(tmp_path, arguments, expected, fitted):
    PRICES.to_csv(tmp_path / "a.csv", index=False)
    dw.fit(PRICES).save(tmp_path / "a.driftwatch")
    files = [str(tmp_path / ("a.driftwatch" if fitted else "a.csv")), str(tmp_path / "a.csv")]
    done = CliRunner().invoke(commands, ["compare", *files, "--json", *arguments])
    assert {column["name"].lower() for column in json.loads(done.stdout)["columns"]} == set(map(str.lower, expected))


def test_a_kind_is_given_to_a_name_with_a_comma():
    result = dw.compare(PRICES, PRICES, categorical=["Price, net", "net,tax"])
    assert [column.name for column in result.columns if column.kind == "numeric"] == ["Price"]


def test_labels_that_are_numbers_or_tuples():
    numbered = PRICES.set_axis(range(4), axis=1)
    assert {c.name for c in dw.compare(numbered, numbered, columns=numbered.columns[2:], by=0).columns} == set("023")
    nested = PRICES.set_axis(pd.MultiIndex.from_product([["a", "b"], ["x", "y"]]), axis=1)
    assert [column.name for column in dw.compare(nested, nested, columns=[("b", "x")]).columns] == ["b.x"]


@pytest.mark.parametrize("prepare", [dw.fit, lambda data: data])
def test_an_ignored_name_that_matches_nothing_is_noted(prepare):
    notes = dw.compare(prepare(PRICES), PRICES, ignore="tax,legacy").notes
    assert [note for note in notes if "--ignore" in note] == [
        "--ignore names 'legacy', which the reference does not have."
    ]


def test_a_series_is_a_row_if_its_index_names_columns():
    orders = PRICES.assign(shop="Rome")
    monitor = dw.Monitor(orders, window=50)
    [result] = [result for _, row in orders[:50].iterrows() for result in monitor.update(row)]
    assert (result.status, result.rows.current, len(result.columns)) == ("ok", 50, 5)
    by_name = PRICES.rename(index=str).tax
    assert dw.compare(by_name, by_name).rows.current == 100
