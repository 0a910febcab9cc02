"""Monitors with whatever past a test gives them, and ways to read their pages."""

import html
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from driftwatch.monitor.journal import Entry
from driftwatch.monitor.store import Store
from driftwatch.phrases import Phrase
from driftwatch.results import ColumnResult, Incident, MonitorStatus, WindowSpan
from tests.service.fakes import window


def closed(index, score=0.3, incident=None, name="price", cause=None, **changes):
    """A window of 100 rows. `incident` is the id of the open one, and the index of the window that opened it."""
    summary = Phrase(f"median 1 -> {index}", "the median moved")
    result = window(
        status="drift" if score > 1 else "ok",
        cause=[name] * (score > 1),
        score=score,
        columns=[ColumnResult(name, "numeric", 0.1, 0.1, score, score > 1, summary)],
        window=WindowSpan(index, 100 * index, 100 * index + 100),
        alarm=incident is not None,
        incident=incident and Incident(100 * incident[1], cause or [name], id=incident[0]),
    )
    return replace(result, **changes)


def recorded(windows=(), name="orders", ready=True, at=None, **status):
    """A monitor that closed `windows` at the time `at`."""
    store = Store()
    with store.transaction():
        store.add([Entry(result, result.incident, False, at) for result in windows], 100_000)
    if windows and ready:
        status = {"last": windows[-1], "incident": windows[-1].incident} | status
    return SimpleNamespace(status=MonitorStatus(name, **status), ready=ready, store=store)


def words(page):
    """What a reader can get at: the text and the tool tips, without styles, paths and the time of writing."""
    page = re.sub(r"<head>.*</head>|<footer.*</footer>|<p [^>]*unreachable.*?</p>|</?bdi>", "", page, flags=re.S)
    page = re.sub(r'<[^>]*?(?:(?:title|aria-label)="([^"]*)"[^>]*)?>', r" \1 ", page)
    return " ".join(html.unescape(page).split())


def banners(page):
    """The tone and the words of each verdict."""
    found = re.findall(r'<(div|p) class="banner (?:minor )?(\w+)">(.*?)</(?:h1|p)>', page, re.S)
    return [(tone, words(body).lstrip("▲◆✓ ")) for _, tone, body in found]


def corners(chart, role):
    """The points of a chart's paths of one role, from (0, 0) at the bottom left to (1, 1)."""
    paths = " ".join(re.findall(rf'class="{role}[^"]*" d="([^"]*)"', "".join(chart.marks)))
    points = np.array(re.findall(r"-?[\d.]+", paths), float).reshape(-1, 2) / 1000
    return np.column_stack([points[:, 0], 1 - points[:, 1]])
