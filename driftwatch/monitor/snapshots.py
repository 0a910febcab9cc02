"""A tracker's snapshot as a state folder holds it: JSON values, and records that are written once each."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from driftwatch.detect.detector import Memory
from driftwatch.detect.history import History, Label, Look, PastWindow, Row, Step
from driftwatch.detect.reference import Reference
from driftwatch.detect.startup import start
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.tracker import Snapshot
from driftwatch.options import MonitorOptions

Content = Mapping[str, Any]
"""What `driftwatch.detect.archive` can write."""


def to_state(snapshot: Snapshot) -> dict[str, Any]:
    memory, history = snapshot.memory, snapshot.memory.history
    return {
        **snapshot.facts,
        "windows": [[window.number, _window_key(window), _label_state(window.label)] for window in history.windows],
        "steps": [[step.first, step.last, list(step.sizes.items()), step.may_end] for step in history.steps],
        "since": dict(history.since),
        "null": memory.null,
        "pooled_until": memory.pooled_until,
        "relearned": memory.relearned and _features_key(memory.relearned),
        "regrowing": dict(memory.regrowing),
    }


def records(snapshot: Snapshot) -> dict[str, Content]:
    """By the keys that the state knows them by. A key stands for one content only."""
    memory = snapshot.memory
    found: dict[str, Content] = {_window_key(window): _window_content(window) for window in memory.history.windows}
    if memory.relearned:
        found[_features_key(memory.relearned)] = vars(memory.relearned)
    return found


def from_state(state: Mapping[str, Any], read: Callable[[str], dict[str, Any]]) -> Snapshot:
    windows = []
    for number, key, stored in state["windows"]:
        fields: dict[str, Any] = {name: frozenset(v) if isinstance(v, list) else v for name, v in stored.items()}
        label = Label(**fields)
        content = read(key)
        looks = tuple(Look(age, Row(*row)) for age, *row in content["looks"])
        windows.append(PastWindow(number, content["summary"], Row(*content["row"]), label, content["age"], looks))
    steps = tuple(Step(first, last, dict(sizes), may_end) for first, last, sizes, may_end in state["steps"])
    memory = Memory(
        History(tuple(windows), steps, state["since"]),
        state["null"],
        state["pooled_until"],
        state["relearned"] and Reference(**read(state["relearned"])),
        state["regrowing"],
    )
    return Snapshot(memory, state)


def reconfigured(snapshot: Snapshot, reference: Reference, options: MonitorOptions, is_wider: bool) -> Snapshot:
    """For other options, which may have other statistics. The reference's own windows can be measured for those."""
    memory, fresh = snapshot.memory, start(reference, options, options.rolling).detector.memory
    if is_wider:
        return Snapshot(fresh, snapshot.facts)
    if memory.relearned:
        memory = replace(memory, relearned=memory.relearned.restricted(reference.layout.names))
    else:
        measured = {window.number: window for window in fresh.history.windows}
        windows = tuple(measured.get(window.number, window) for window in memory.history.windows)
        memory = replace(memory, history=replace(memory.history, windows=windows))
    return Snapshot(replace(memory, null=memory.null if options.null == "auto" else options.null), snapshot.facts)


def waiting_key(key: int, window: Closed) -> str:
    summary = window.summary
    return f"waiting {key} {summary.rows} {summary.checksum:x} {summary.set_aside}" if summary else f"waiting {key}"


def waiting_content(window: Closed) -> Content:
    origins = window.summary.reservoir.drawn.origins if window.summary else None
    return {"summary": window.summary, "origins": origins, "paths": list(window.paths)}


def waiting_window(empty: Closed, content: Content) -> Closed:
    summary = content["summary"]
    summary = summary and summary.with_sample(summary.sample, content["origins"])
    return replace(empty, summary=summary, paths=content["paths"])


def _label_state(label: Label) -> dict[str, Any]:
    given = {name: value for name, value in vars(label).items() if value != getattr(Label, name)}
    return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in given.items()}


def _window_content(window: PastWindow) -> Content:
    looks = [[age, row.ids, row.numbers, row.errors] for age, row in window.looks]
    row = [window.row.ids, window.row.numbers, window.row.errors]
    return {"summary": window.summary, "row": row, "age": window.age, "looks": looks}


def _window_key(window: PastWindow) -> str:
    return f"window {window.number} {window.row.digest:08x} {window.age}"


def _features_key(relearned: Reference) -> str:
    counts = relearned.whole.counts
    return f"features {zlib.crc32(counts.bins.tobytes() + repr(counts.digests).encode()):08x}"
