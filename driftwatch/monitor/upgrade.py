"""The tables of a state folder, and the steps that bring an older format up to them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwatch.arrow.buffers import raw_values
from driftwatch.checks.base import table_subject
from driftwatch.detect.detector import Memory
from driftwatch.detect.history import History, Horizon, Label, PastWindow
from driftwatch.detect.pooling import Pools, relearned
from driftwatch.detect.reference import Reference
from driftwatch.detect.startup import reference_windows, start_from
from driftwatch.detect.upgrade import located
from driftwatch.encode.buffers import column
from driftwatch.encode.layout import Layout, groups
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import Windowing, rows_at
from driftwatch.errors import StorageError
from driftwatch.monitor import snapshots
from driftwatch.monitor.arrivals import Arrivals
from driftwatch.monitor.gaps import Gaps
from driftwatch.monitor.incidents import Cause, OpenIncident
from driftwatch.monitor.journal import Action, Entry
from driftwatch.monitor.tracker import Snapshot
from driftwatch.options import MonitorOptions
from driftwatch.results import Bands, StatisticName
from driftwatch.sources.plain import concat

if TYPE_CHECKING:
    from driftwatch.monitor.store import Store

FORMAT_VERSION = 3
_TABLES = (
    "facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "offsets (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "parts (number INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
    "windows (number INTEGER PRIMARY KEY, result BLOB NOT NULL)",
    "pictures (number INTEGER PRIMARY KEY, reference BLOB NOT NULL, current BLOB NOT NULL)",
    "records (key TEXT PRIMARY KEY, content BLOB NOT NULL)",
    "statistics (number INTEGER PRIMARY KEY, start TEXT NOT NULL, names TEXT NOT NULL, numbers BLOB NOT NULL)",
    "statistic_names (key TEXT PRIMARY KEY, names TEXT NOT NULL)",
    "timeline (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "incidents (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "actions (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "events (number INTEGER PRIMARY KEY, record TEXT NOT NULL)",
)


def is_current(store: "Store") -> bool:
    if (version := _version(store)) > FORMAT_VERSION:
        raise StorageError(
            f"the state in {store.folder} has format version {version}, and this driftwatch reads up to version "
            f"{FORMAT_VERSION}. Upgrade driftwatch"
        )
    return version == FORMAT_VERSION


def upgrade(store: "Store") -> None:
    """Make the tables of an empty database, or migrate those of an older format. It happens whole or not at all."""
    with store.transaction():
        if (version := _version(store)) == 1:
            store.execute("ALTER TABLE marks RENAME TO offsets")
        for table in _TABLES:
            store.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        if version == 1 and (engine := store.fact("engine")):
            _engine_to_2(engine)
            _history_to_2(store, engine)
            store.set_facts({"engine": engine, "accept_request": None, "accept_answer": None})
        if version in (1, 2) and (engine := store.fact("engine")):
            _engine_to_3(store, engine)
            _results_to_3(store)
            store.set_facts({"engine": engine})
        store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _version(store: "Store") -> int:
    return int(store.execute("PRAGMA user_version")[0][0])


def _engine_to_2(engine: dict[str, Any]) -> None:
    """Only as far as the step to version 3, which always follows, needs it."""
    engine["assigner"] = assigner = engine.pop("cutter")
    if "watermark" in assigner:
        assigner |= {"gaps": asdict(Gaps()), "held": []}
    engine["feedback"] = {"muted": {}, "overlooked": {}, "undo": None}
    engine["status"]["alarms"] = engine["incidents"]["count"]
    engine["tracker"] = {key: engine.pop(key) for key in ("baseline", "incidents", "running")}
    _tracker_to_2(engine["tracker"])


def _tracker_to_2(tracker: dict[str, Any]) -> None:
    """Version 1 kept a window's sample alone, so its row count is not learned from."""
    baseline, incidents = tracker["baseline"], tracker["incidents"]
    blamed = sorted(incidents["open"]["votes"]) if incidents["open"] else []

    def windows(name: str, excluded: list[str]) -> list[dict[str, Any]]:
        unknown: dict[str, Any] = {"rows": 0, "start": 0, "end": 0, "partial": True, "hashes": None, "sketches": []}
        subjects = {"excluded": excluded, "vouched": [], "marginal": []}
        return [{"sample": number, "label": label, **unknown, **subjects} for label, number in baseline[name]]

    tracker["baseline"] = {
        "basis": windows("basis", []),
        "members": windows("members", []) + windows("waiting", []),
        "recent": windows("latest", []) + windows("incident", blamed),
        "traffic": 1.0,
    }
    if incident := incidents["open"]:
        incident |= {"spanned": incident["windows"], "paged": blamed}


def _history_to_2(store: "Store", engine: dict[str, Any]) -> None:
    """Version 1 kept only the results, so the timeline and the incidents are read off those."""
    incident, number = None, 0
    for result in store.windows():
        if result.incident and not (incident and incident.since == result.incident.since):
            number += 1
        incident = result.incident and replace(result.incident, id=number)
        store.index(Entry(result, incident))
    if incident and not engine["tracker"]["incidents"]["open"]:
        accepted = Action("accept", window=result.window.index, incident=number, summary="Accepted as the new normal.")
        store.index(Entry(accepted, None))
    store.execute("DELETE FROM events")  # Nobody is to be notified of what happened before the upgrade.
    engine["incidents"] = number


def _engine_to_3(store: "Store", engine: dict[str, Any]) -> None:
    """Version 2 kept past windows as samples among its parts. They become records, which are not measured yet."""
    last, used = sum(engine["status"]["windows"].values()) - 1, set[int]()
    engine["tracker"] = _tracker_to_3(store, engine["tracker"], last, used)
    undo, engine["feedback"]["undo"] = engine["feedback"]["undo"], []
    if undo:
        before = _tracker_to_3(store, undo["state"], -1 if undo["window"] is None else undo["window"], used)
        engine["feedback"]["undo"] = [[undo["kind"], undo["window"], [], before]]
    engine |= {"arrivals": asdict(Arrivals()), "revisions": [], "waiting": []}
    if "watermark" in (assigner := engine["assigner"]):
        engine["arrivals"]["latest"] = assigner["watermark"]["time"]
        _held_rows_to_3(store, engine)
        assigner |= {"gaps": {name: assigner["gaps"][name] for name in asdict(Gaps())}, "late": []}
    store.change_parts((), removed=used)


def _held_rows_to_3(store: "Store", engine: dict[str, Any]) -> None:
    """Rows that were waiting to be sorted go to their windows."""
    assigner, windowing = engine["assigner"], Windowing(MonitorOptions.parse(store.fact("fixed_options")))
    windows = dict(assigner["open"])
    for _, _, number in assigner.pop("held"):
        rows = store.part(number)
        for key, members in groups(windowing.keys(rows)):
            store.change_parts([(engine["next_part"], concat([rows_at(rows, members)]))], removed=[number])
            windows.setdefault(key, []).append(engine["next_part"])
            engine["next_part"] += 1
    assigner["open"] = list(windows.items())


def _tracker_to_3(store: "Store", tracker: Mapping[str, Any], last: int, used: set[int]) -> dict[str, Any]:
    baseline, incidents = tracker["baseline"], tracker["incidents"]
    members = {kept["sample"] for kept in baseline["members"]}
    recent = {kept["sample"]: kept for kept in baseline["recent"]}
    ordered = [*(kept for kept in baseline["members"] if kept["sample"] not in recent), *recent.values()]
    for kept in (*ordered, *baseline["basis"]):
        used.update(number for number in (kept["sample"], kept["hashes"]) if number is not None)

    windows = []
    for number, kept in enumerate(ordered, last + 1 - len(ordered)):
        broken = frozenset(kept["excluded"]) - {*kept["marginal"]}
        only = None if kept["sample"] in members else frozenset[str]()
        label = Label(broken=broken, only=only, dismissed=frozenset(kept["vouched"]))
        windows.append(PastWindow(number, _summary_to_3(store, kept), label=label))
    incident = incidents["open"] and _incident_to_3(incidents["open"], last)
    facts = {
        "incidents": {"open": incident, "count": incidents["count"]},
        "persistence": {"flags": [], "sums": []},
        "knows_traffic": last >= 0,
        "running": tracker["running"],
        "unmeasured": {"has_members": bool(members), "traffic": baseline["traffic"]},
    }
    snapshot = Snapshot(Memory(History(tuple(windows))), facts)
    state = snapshots.to_state(snapshot)
    # The step that undo goes back to may have other windows under the same numbers.
    for entry, content, kept in zip(state["windows"], snapshots.records(snapshot).values(), ordered, strict=True):
        entry[1] = f"unmeasured {kept['sample']} {kept['rows']}"
        store.change_records({entry[1]: content}, removed=())
    return state


def _summary_to_3(store: "Store", kept: Mapping[str, Any]) -> Summary:
    """Its counts are of no columns, so they are made from its sample."""
    sample, sketches, start = store.part(kept["sample"]), {}, 0
    for name, length, rows in kept["sketches"]:
        table = store.part(kept["hashes"]).slice(start, length)
        hashes, packed = (raw_values(column(table, name), np.int64) for name in table.column_names)
        sketches[name] = Sketch(rows, hashes.view(np.uint64), packed >> 16, (packed & 0xFFFF).astype(np.int16))
        start += length
    span = Span(kept["start"], kept["end"], kept["label"], partial=kept["partial"])
    rows = max(round(kept["rows"]), len(sample))
    return replace(Summary.empty(Layout(())), rows=rows, span=span, sketches=sketches).with_sample(sample)


def _incident_to_3(old: Mapping[str, Any], last: int) -> dict[str, Any]:
    cause = Cause(last + 1 - old["spanned"], is_broken=True, calm=old["calm"])
    causes = {subject or table_subject("joint"): cause for subject in old["paged"] or [""]}
    return asdict(OpenIncident(old["since"], old["windows"], causes, old["votes"], old.get("findings", {})))


def _results_to_3(store: "Store") -> None:
    """Drift gets its severity. The few levels that a result kept for the console become its statistics."""
    for (number,) in store.execute("SELECT number FROM windows"):
        [(stored,)] = store.execute("SELECT result FROM windows WHERE number = ?", number)
        result = json.loads(zlib.decompress(stored))
        if result["status"] == "drift":
            result["severity"] = "broken" if result["alarm"] else "shifted"
            for finding in result.get("findings", ()):
                finding["severity"] = result["severity"]
        names = [StatisticName(None, None, "rows", "rows", "count")]
        lines = [[result["rows"]["current"], *(result["rows"].get("expected") or (None, None))]]
        for column_name, levels in result.pop("_levels", {}).items():
            for measure, level in levels.items():
                name = "missing" if measure == "share missing" else measure
                names.append(StatisticName(column_name, None, name, name, "share" if "share" in measure else "level"))
                lines.append(level)
        value, low, high = np.array(lines, np.float64).T
        unknown = np.full(len(value), np.nan)
        numbers = np.array([value, unknown, low, high, unknown])
        store.add_bands(number, Bands(result["window"]["start"], tuple(names), numbers))
        stored = zlib.compress(json.dumps(result).encode(), 1)
        store.execute("UPDATE windows SET result = ? WHERE number = ?", stored, number)


def measured_if_old(snapshot: Snapshot, reference: Reference, options: MonitorOptions) -> Snapshot:
    """The last step of an upgrade, which needs the reference: the windows of an older format are measured."""
    if not (old := snapshot.facts.get("unmeasured")):
        return snapshot

    def completed(window: PastWindow) -> PastWindow:
        layout, sample = reference.layout, window.summary.sample
        segments = {value: layout.encode(part, own=True).counts for value, part in layout.split(sample)}
        counts, span = layout.encode(sample, own=True).counts, located(window.summary.span, options)
        return replace(window, summary=replace(window.summary, counts=counts, segments=segments, span=span))

    windows = tuple(map(completed, snapshot.memory.history.windows))
    if not old["has_members"]:
        fitted = reference_windows(reference)
        scaled = (replace(w, summary=replace(w.summary, rows=round(w.summary.rows * old["traffic"]))) for w in fitted)
        memory = Memory(History((*scaled, *windows)))
    else:  # The reference has rolled on, or a change was accepted.
        memory = Memory(History(windows))
        level, names = Horizon.of(options, options.rolling, len(reference.windows)).level, reference.layout.names
        features = relearned(reference, memory.history, Pools.of(memory.history, names, level), names, options)
        regrowing = dict.fromkeys(sorted(memory.history.singled_out), windows[-1].number + level)
        memory = replace(memory, relearned=features, regrowing=regrowing)
    facts = {key: value for key, value in snapshot.facts.items() if key != "unmeasured"}
    return Snapshot(start_from(reference, options, options.rolling, memory).detector.memory, facts)
