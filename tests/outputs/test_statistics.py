"""The stored statistics as a table and as a file, and the severity of what they find."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry

import driftwatch as dw
from driftwatch.cli.main import commands
from driftwatch.outputs.html.views import MonitorView
from tests.shop import DAILY, MONDAY, day, watch
from tests.support import gaussian


def shop(number, nulls=0):
    frame = day(number).rename(columns={"weight": "=weight"})
    return frame.assign(total=frame.total.mask(frame.index % 10 < nulls))


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with dw.Monitor(pd.concat(map(shop, range(28))), state=state, **DAILY) as monitor:
        yield monitor, state, watch(monitor, [*map(shop, range(28, 33)), shop(33, nulls=3)])


def test_the_history_has_every_window_in_order_with_the_numbers_that_judged_it(monitored):
    _, state, results = monitored
    table = dw.history(state).to_pandas()
    assert list(table)[:8] == ["start", "column", "statistic", "value", "expected", "low", "high", "score"]
    assert table.start.is_monotonic_increasing

    rows = table[table.statistic == "rows"]
    assert rows.start.tolist() == list(pd.date_range(MONDAY, periods=34, tz="UTC"))
    assert rows.column.isna().all()
    assert rows.value.tolist() == [len(shop(number)) for number in range(34)]
    assert [(np.ceil(r.low), int(r.high)) for r in rows.tail(6).itertuples()] == [r.rows.expected for r in results]

    [finding] = results[-1].findings
    missing = table[(table.column == "total") & (table.statistic == "missing")].iloc[-1]
    assert (finding.statistic, finding.value, finding.expected) == ("missing", missing.value, missing.expected)
    assert missing.value == shop(33, nulls=3).total.isna().mean()


def test_a_value_is_outside_its_band_exactly_when_it_drifted(monitored):
    judged = dw.history(monitored[1]).to_pandas().dropna(subset="score")
    assert (judged.score > 1).any()
    assert ((judged.value < judged.low) | (judged.value > judged.high)).tolist() == (judged.score > 1).tolist()


def test_the_picture_of_a_column_leads_with_what_broke(monitored):
    course = MonitorView(monitored[0], hide_values=False).course("total")
    assert next(iter(course.levels)) == "missing"
    assert 'class="band"' in "".join(course.levels["missing"].marks)


def test_severity_reaches_the_result_the_incident_and_the_metrics(monitored):
    monitor, _, results = monitored
    assert [result.severity for result in results] == [None] * 5 + ["broken"]
    assert monitor.status.incident.severity == "broken"
    (registry := CollectorRegistry()).register(dw.MetricsCollector(monitor))
    labels = [{"monitor": "default", "severity": severity} for severity in ("broken", "shifted")]
    assert [registry.get_sample_value("driftwatch_alarm_severity", each) for each in labels] == [1, 0]


def test_the_files_hold_the_same_table_and_no_formula(monitored, tmp_path):
    def written(name, *more):
        run = CliRunner().invoke(commands, ["history", str(monitored[1]), "--output", str(tmp_path / name), *more])
        assert (run.exit_code, run.output) == (0, "")
        return tmp_path / name

    table = dw.history(monitored[1]).to_pandas()
    pd.testing.assert_frame_equal(pd.read_parquet(written("all.parquet")), table)
    text = pd.read_csv(written("all.CSV"))
    assert text.value.tolist() == pytest.approx(table.value.tolist())
    assert "'=weight" in set(text.column)
    assert pd.read_csv(written("last.csv", "--last", "2")).start.nunique() == 2

    refused = CliRunner().invoke(commands, ["history", str(monitored[1]), "--output", str(tmp_path / "all.xlsx")])
    assert "must end in .parquet or .csv" in refused.output + str(refused.exception)
    assert not (tmp_path / "all.xlsx").exists()


def test_windows_of_rows_start_at_their_offset_and_the_reference_s_lie_before_the_stream(tmp_path):
    with dw.Monitor(gaussian(3000, 0), window=500, state=tmp_path) as monitor:
        monitor.update(gaussian(1000, 1))
    table = dw.history(tmp_path).to_pandas()
    assert table.start.unique().tolist() == list(range(-3000, 1000, 500))
