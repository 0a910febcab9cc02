import inspect
import json
import pickle
import typing
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.errors import OptionError
from driftwatch.options import (
    Address,
    BacktestOptions,
    CheckOptions,
    CompareOptions,
    FitOptions,
    ListenOptions,
    MonitorOptions,
    WatchOptions,
    Window,
)


@pytest.mark.parametrize(
    ("given", "window", "text"),
    [
        (5000, Window("rows", 5000), "5000"),
        ("5000", Window("rows", 5000), "5000"),
        ("file", Window("file"), "file"),
        ("90m", Window("seconds", 5400), "90m"),
        ("1.1h", Window("seconds", 3960), "66m"),
        ("2w", Window("seconds", 1_209_600, weeks=2), "2w"),
        ("14d", Window("seconds", 1_209_600), "14d"),
        (timedelta(hours=24), Window("seconds", 86_400), "1d"),
    ],
)
def test_windows(given, window, text):
    assert FitOptions.parse({"window": given}).window == window
    assert str(window) == text


@pytest.mark.parametrize(
    ("given", "address"),
    [("9464", Address("127.0.0.1", 9464)), (":80", Address("127.0.0.1", 80)), ("[::1]:0", Address("::1", 0))],
)
def test_an_address_is_loopback_unless_it_names_a_host(given, address):
    assert ListenOptions.parse({"listen": given}).listen == address == Address.parse(str(address))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("window", value) for value in (0, -5, "0.5s", "1y", "", True, 10**30, "99999999w")),
        *(("lateness", value) for value in (30, "-1m", timedelta(-1), "99999999w")),
        *(("alpha", value) for value in (0, 1, "nan", "often")),
        *(("bandwidth", value) for value in (0, "inf", "wide")),
        ("alarm_budget", 10**400),
        ("retain", 0),
        ("rolling", 1),
        ("kernel", "rbf"),
        ("delimiter", "ab"),
        ("encoding", "klingon"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(OptionError, match=f"^option {name} cannot be "):
        WatchOptions.parse({name: value})


def test_other_mistakes_are_explained():
    with pytest.raises(OptionError, match=r"no option 'min_efect' here \(did you mean 'min_effect'\?\)"):
        FitOptions.parse({"min_efect": 0})
    with pytest.raises(OptionError, match=r"^column 'zip' is given more than one kind$"):
        FitOptions.parse({"numeric": "zip", "categorical": ["city", "zip"]})
    with pytest.raises(OptionError, match=r"^option columns cannot hold 7\.5: "):
        FitOptions.parse({"columns": ["a", 7.5]})
    with pytest.raises(OptionError, match=r"^there is no option 'hide_values' here$"):
        FitOptions.parse({"hide_values": True})


@pytest.mark.parametrize(
    ("function", "model"),
    [
        (dw.compare, CompareOptions),
        (dw.explain, CompareOptions),
        (dw.check, CheckOptions),
        (dw.backtest, BacktestOptions),
        (dw.fit, FitOptions),
        (dw.inspect, FitOptions),
        (dw.Monitor.__init__, MonitorOptions),
    ],
)
def test_editors_and_help_show_every_option(function, model):
    [for_editors] = typing.get_args(function.__annotations__["options"])
    assert set(for_editors.__annotations__) == set(model.model_fields), "see driftwatch/options/keywords.py"
    parameters = inspect.signature(function).parameters
    assert set(model.model_fields) <= {name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    assert "\nalpha\n    The chance that clean data is called drift, over all tests. Default: 0.01." in function.__doc__


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(dw.DriftwatchError, match="did you mean 'min_effect'"):
        dw.compare({"x": [1]}, {"x": [1]}, min_efect=0)


def kinds(data, **options):
    return {column.name: column.kind for column in dw.inspect(data, **options).columns}


def test_a_column_takes_one_kind_however_it_is_spelled():
    values = np.arange(100) % 7
    with pytest.raises(OptionError, match=r"^column 'y' is given more than one kind$"):
        kinds({"y": values}, numeric=["y"], categorical=["Y"])
    assert kinds({"y": values}, categorical="y,y,Y") == {"y": "categorical"}
    assert kinds({"y": values, "Y": values}, numeric="y", categorical="Y") == {"y": "numeric", "Y": "categorical"}


def test_the_kind_of_a_field_beats_that_of_its_struct():
    data = pa.table({"user": [{"age": i % 7, "zip": i % 5} for i in range(100)]})
    assert kinds(data, numeric="user", categorical="User.zip") == {"user.age": "numeric", "user.zip": "categorical"}


def test_a_traceback_spells_options_for_python_and_the_message_stays_as_it_is():
    with pytest.raises(dw.DriftwatchError) as caught:
        dw.fit({"x": np.arange(100)}, time_column="--by")
    assert str(caught.value).startswith("--time-column names '--by', but")
    assert pickle.loads(pickle.dumps(caught.value)).__notes__ == ["In Python, write --time-column as time_column."]


@pytest.mark.parametrize("lateness", ["0", "1.5h", "0.25s", timedelta(microseconds=1)])
def test_the_given_options_survive_json(lateness):
    options = WatchOptions.parse(
        {"window": "1h", "lateness": lateness, "columns": ["a,b", "c"], "delimiter": "tab", "by": None, "follow": True}
    )
    assert WatchOptions.parse(json.loads(json.dumps(options.given()))) == options
    assert set(options.given(MonitorOptions)) == {"window", "lateness", "columns", "delimiter"}


def test_take_removes_only_its_own_options():
    values = {"listen": "80", "alpha": "0.1"}
    assert ListenOptions.take(values).listen.port == 80
    assert values == {"alpha": "0.1"}
