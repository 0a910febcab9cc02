"""What a monitor's page remembers, and its timeline."""

import gc
import weakref

import numpy as np
import pyarrow as pa
import pytest

from driftwatch.outputs.html import History, MonitorView, monitor_page
from driftwatch.outputs.html.timeline import timeline
from driftwatch.phrases import Phrase
from driftwatch.results import ColumnResult, Incident, MonitorStatus, Samples, WindowSpan
from tests.outputs.test_html import corners
from tests.service.fakes import window


def closed(index, score=0.3, since=None, name="price", **changes):
    """A window of 100 rows. `since` is the index of the window that opened its incident."""
    return window(
        status="drift" if score > 1 else "ok",
        cause=[name] * (score > 1),
        score=score,
        columns=[
            ColumnResult(
                name, "numeric", 0.1, 0.1, score, score > 1, Phrase(f"median 1 -> {index}", "the median moved")
            )
        ],
        window=WindowSpan(index, 100 * index, 100 * index + 100),
        alarm=since is not None,
        incident=None if since is None else Incident(100 * since, [name]),
        **changes,
    )


def remembered(windows):
    history = History()
    for result in windows:
        history.add(result)
    return history.past


def test_episodes_are_told_apart_and_the_worst_window_is_kept():
    scores = [(0.3, None), (2, 1), (9, 1), (0.5, 1), (0.3, None), (50, None), (3, 6), (4, 7), (2, 7)]
    past = remembered(closed(index, *entry) for index, entry in enumerate(scores))
    assert [(e.number, e.first, e.windows, e.peak) for e in past.episodes] == [(1, 1, 3, 9), (2, 6, 1, 3), (3, 7, 2, 4)]
    assert (past.worst.result.window.index, past.latest.result.window.index) == (2, 7)


def test_a_window_with_samples_is_shown_rather_than_a_worse_one_from_before_a_restart():
    rows = pa.table({"price": [1.0]})
    past = remembered([closed(0, 9, 0), closed(1, 2, 0, _samples=Samples(rows, rows))])
    assert (past.latest.result.window.index, past.latest.episode.peak) == (1, 9)


def test_one_bad_window_in_ten_thousand_is_marked_where_it_happened():
    past = remembered(closed(i, 100, i, "rare") if i == 7500 else closed(i) for i in range(10_000))
    assert (past.span_windows, len(past.spans), sum(span.windows for span in past.spans)) == (32, 313, 10_000)
    line = timeline(past.spans, past.episodes)
    assert line.flags == [(0.75, "#1")]
    assert [tick.text for tick in line.heat.y] == ["rare", "price"]
    assert corners(line.heat, "heat shade4").mean(axis=0) == pytest.approx([0.75, 0.75], abs=0.005)
    assert corners(line.scores, "incident")[:, 0] == pytest.approx(0.75, abs=0.005)
    levels, over = {tick.text: tick.at for tick in line.scores.y}, corners(line.scores, "score over")
    assert over[over[:, 1].argmax()] == pytest.approx([0.75, levels["100"]], abs=0.005)
    assert corners(line.scores, "threshold")[:, 1] == pytest.approx(levels["threshold 1"], abs=0.001)


@pytest.mark.slow
def test_an_endless_noisy_run_keeps_little_and_makes_a_small_page():
    history, alive = History(), weakref.WeakSet()

    class Rows:
        num_rows = 0

    for index, score in enumerate(np.random.default_rng(0).lognormal(0, 2, 10_000).tolist()):
        alive.add(rows := Rows())
        since = index if score > 1 else None
        history.add(closed(index, score, since, f"c{index % 1000}", _samples=Samples(rows, rows)))
    del rows
    gc.collect()
    past = history.past
    assert len(alive) <= 2
    assert (len(past.episodes), len(past.recent)) == (50, 100)
    assert len(sum(past.spans[1:], past.spans[0]).shades) == 32
    page = monitor_page(MonitorView.of(MonitorStatus("m", closed(0)), True, past, False, None))
    assert len(page) < 200_000
