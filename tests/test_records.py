import datetime
import math
from dataclasses import replace

import pandas as pd
import pytest
import yaml

import driftwatch as dw
from driftwatch.results import ExampleRow
from tests.support import sales


@pytest.fixture(scope="module")
def monitor():
    monitor = dw.Monitor(sales(3000, 0), window=300)
    monitor.update(sales(300, 1).assign(shop="moon", extra=1))
    return monitor


def test_a_stored_result_keeps_what_pages_and_the_terminal_need(monitor):
    result = monitor.status.last
    restored = dw.WindowResult.from_stored(result.to_stored())
    assert restored == result
    assert restored.columns[0].summary.redacted == "new values (0% -> 100%)"
    assert restored._schema_changes == ["new column extra"]


def test_users_get_plain_values_and_no_private_fields(monitor):
    result = monitor.status.last
    plain = result.to_dict()
    assert yaml.safe_load(yaml.safe_dump(plain)) == plain  # It refuses any subclass of a plain type.
    assert not [name for name in plain if name.startswith("_")]
    assert pd.DataFrame(result.columns).to_dict("records") == plain["columns"]


def test_a_result_has_the_same_fields_inside_a_status(monitor):
    assert "segments" not in monitor.status.last.to_dict()
    assert monitor.status.to_dict()["last"] == monitor.status.last.to_dict()


def test_awkward_values_are_stored_and_given_as_strict_json(monitor):
    name = "caf\udce9.csv"  # A file name that is not UTF-8.
    example = ExampleRow(name, 0, math.inf, {"_id": math.nan, "at": datetime.datetime(2024, 1, 2)})
    result = replace(monitor.status.last, examples=[example], notes=[name])
    values = {"_id": None, "at": "2024-01-02 00:00:00"}
    assert result.to_dict()["examples"] == [{"path": name, "position": 0, "witness": None, "values": values}]
    assert dw.WindowResult.from_stored(result.to_stored()).to_dict() == result.to_dict()
