"""What each object looks like when it ends a cell."""

import json
import re

import numpy as np

import driftwatch as dw
from tests.support import gaussian


def test_a_monitor_and_its_windows_take_a_line_each():
    monitor = dw.Monitor(gaussian(5000, 0), window=500)
    assert repr(monitor) == "<Monitor 'default': 0 rows, 0 closed windows of 500, no alarm>"
    [window] = monitor.update(gaussian(600, 1).assign(x1=9.0))
    assert re.fullmatch(r"<WindowResult 0 from 0: drift in 'x1', score [\d.]+, 500 rows, alarm open>", repr(window))
    assert repr(monitor) == "<Monitor 'default': 600 rows, 1 closed window of 500, alarm open on 'x1'>"
    incident = json.loads(json.dumps(monitor.status.to_dict()))["incident"]
    assert [finding["columns"] for finding in incident.pop("findings")] == [["x1"]]
    assert incident == {"since": 0, "cause": ["x1"], "id": 1, "severity": "broken"}


def test_a_result_without_a_score_has_a_line_too():
    assert repr(dw.compare(gaussian(500, 0), gaussian(5, 1))) == "<Result: too_few_rows, 5 rows>"


def test_a_result_with_nothing_more_to_show_has_no_fold():
    assert "<details" not in dw.compare(gaussian(500, 0), gaussian(5, 1))._repr_html_()


def test_other_objects_take_a_line_however_much_they_hold():
    before = gaussian(2000, 0)
    found = "<Inspection: 2,000 rows, 3 tested columns and 0 skipped, 4 windows of 500, null: sampling>"
    assert repr(dw.inspect(before, window=500)) == found
    assert repr(dw.explain(before, before.assign(x1=9.0))) == "<Explanation: drift in 'x1', the smallest of 1 set>"
    assert repr(dw.explain(before, before[:5])) == "<Explanation: too_few_rows>"
    assert repr(dw.LinearMMD(0.5)) == "<LinearMMD: gaussian kernel of bandwidth 0.5, 0 blocks>"
    block = dw.BlockMMD(2, block_size=10)
    block.update(np.zeros((25, 1)), np.full((25, 1), 99.0))
    assert repr(block) == "<BlockMMD: gaussian kernel of bandwidth 2, 2 blocks of 10 rows, mmd2 2>"


def test_inspections_and_explanations_show_as_escaped_tables():
    before = gaussian(2000, 0).rename(columns={"x0": "<b>"})
    inspected = dw.inspect(before, window=500)._repr_html_()
    explained = dw.explain(before, before.assign(**{"<b>": 9.0}))._repr_html_()
    assert re.search(r"^&lt;b&gt; +numeric +±0\.\d", inspected, re.M)
    assert "tells the two apart: &lt;b&gt;" in explained
    assert "<b>" not in inspected + explained
