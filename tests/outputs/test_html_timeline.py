"""A monitor's windows from left to right."""

import numpy as np
import pytest

import driftwatch as dw
from driftwatch.monitor.journal import WindowBrief
from driftwatch.outputs.html import monitor_report
from driftwatch.outputs.html.timeline import level_chart, timeline
from driftwatch.outputs.html.views import MonitorView
from tests.outputs.pages import closed, corners, recorded
from tests.support import sales


def test_one_bad_window_in_ten_thousand_is_marked_where_it_happened_and_leads_to_itself():
    rare = closed(7510, 100, (1, 7510), "rare")
    windows = [WindowBrief.of(rare if i == 7510 else closed(i, 0.8)) for i in range(10_000)]
    line = timeline(windows, recorded([rare]).store.incidents())
    assert (line.step_windows, line.flags) == (25, [(0.75, "1")])
    assert [tick.text for tick in line.heat.y] == ["rare", "price"]
    assert corners(line.heat, "heat shade4").mean(axis=0) == pytest.approx([0.75, 0.75], abs=0.005)
    assert corners(line.scores, "incident")[:, 0] == pytest.approx(0.75, abs=0.005)
    levels, over = {tick.text: tick.at for tick in line.scores.y}, corners(line.scores, "score over")
    assert over[over[:, 1].argmax()] == pytest.approx([0.75, levels["100"]], abs=0.005)
    assert corners(line.scores, "threshold")[:, 1] == pytest.approx(levels["threshold 1"], abs=0.001)
    assert [step.window for step in line.scores.steps if step.left <= 0.751 < step.right] == [7510]


def test_a_long_noisy_run_makes_a_small_report():
    scores = np.random.default_rng(0).lognormal(-1, 2, 1000).tolist()
    windows = [closed(i, score, (i + 1, i) if score > 1 else None, f"c{i}") for i, score in enumerate(scores)]
    assert len(monitor_report(recorded(windows), False)) < 200_000


def test_a_number_is_drawn_against_its_range_and_marked_where_it_leaves_it():
    levels = [(950, 900, 1000), (None, None, None), (400, 900, 1000), (50, 0, 100)]
    chart = level_chart([WindowBrief.of(closed(i)) for i in range(4)], levels)
    ticks = {float(tick.text.replace(",", "")): tick.at for tick in chart.y}
    unit = ticks[1000] / 1000
    assert corners(chart, "level") == pytest.approx(np.array([[1, 950], [5, 400], [7, 50]]) * [1 / 8, unit], abs=0.001)
    assert corners(chart, "outside").mean(axis=0) == pytest.approx([5 / 8, 400 * unit], abs=0.001)
    assert corners(chart, "band")[:4, 1] == pytest.approx(np.array([900, 900, 1000, 1000]) * unit, abs=0.001)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[0, 0], [7, 7], [-1.7e308, 1.7e308], [1, 1 + 2**-52], [0, 5e-324]])
def test_any_numbers_can_be_drawn_over_time(values):
    chart = level_chart([WindowBrief.of(closed(i)) for i in range(2)], [(value, None, None) for value in values])
    assert ((corners(chart, "level") >= 0) & (corners(chart, "level") <= 1)).all()


def test_a_columns_course_leads_with_the_measure_that_broke():
    monitor, rows = dw.Monitor(sales(5000, 0), window=500), sales(1000, 1)
    rows.loc[500:749, "rating"] = np.nan
    rows.loc[500:, "weight"] *= 10
    monitor.update(rows)
    view = MonitorView(monitor, False)
    assert next(iter(view.course("rating").levels)) == "missing"
    assert {"median", "trimmed mean"} <= set(list(view.course("weight").levels)[:4])
    assert view.course("nothing") is None
