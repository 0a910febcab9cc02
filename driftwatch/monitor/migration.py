"""The tables of a state folder, and the steps that bring an older format up to them."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from driftwatch.errors import StorageError
from driftwatch.monitor.gaps import Gaps
from driftwatch.monitor.journal import Action, Entry

if TYPE_CHECKING:
    from driftwatch.monitor.store import Store

FORMAT_VERSION = 2
_TABLES = (
    "facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "offsets (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "parts (number INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
    "windows (number INTEGER PRIMARY KEY, result BLOB NOT NULL)",
    "pictures (number INTEGER PRIMARY KEY, reference BLOB NOT NULL, current BLOB NOT NULL)",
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
        store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _version(store: "Store") -> int:
    return int(store.execute("PRAGMA user_version")[0][0])


def _engine_to_2(engine: dict[str, Any]) -> None:
    engine["assigner"] = assigner = engine.pop("cutter")
    if "watermark" in assigner:
        assigner |= {"gaps": asdict(Gaps()), "held": []}
    engine["feedback"] = {"muted": {}, "overlooked": {}, "undo": None}
    engine["status"]["alarms"] = engine["incidents"]["count"]
    engine["tracker"] = {key: engine.pop(key) for key in ("baseline", "incidents", "running")}
    engine["tracker"]["traffic"] = {"is_known": False}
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
        "admitted": baseline["admitted"],
        "traffic": 1.0,
    }
    if incident := incidents["open"]:
        incident |= {"spanned": incident["windows"], "paged": blamed, "gross": dict.fromkeys(blamed, 1.0)}
    incidents["recent"] = [blamed or [""] if flagged else [] for flagged in incidents["recent"]]
    if sums := incidents["cusums"]:
        sums["bins"] = sums.pop("slots")
        for entry in sums["sums"]:
            entry["stats"] = entry.pop("tally")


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
