"""The options of a table that is its own reference: those of the file, and stored guesses for the rest."""

import contextlib
import itertools
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from driftwatch.encode.windows import Windowing
from driftwatch.engine.guesses import Guess
from driftwatch.errors import StorageError
from driftwatch.files import write_text
from driftwatch.monitor.attempts import Attempts
from driftwatch.monitor.database import make_private
from driftwatch.monitor.identity import REFERENCE_COPY
from driftwatch.monitor.inventory import HEAD
from driftwatch.monitor.own_past import TooYoungError, own_past_options
from driftwatch.monitor.store import Store
from driftwatch.options import WatchOptions
from driftwatch.replay.guessing import Guesser
from driftwatch.service.config import MonitorConfig
from driftwatch.sources.base import fatal_input
from driftwatch.sources.daily import DAY_COLUMN, Daily, Gone
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.source import Source

log = logging.getLogger("driftwatch")

_FILE = "guesses.json"
_SET_ASIDE = ".replaced"


class _Stored(BaseModel):
    name: str
    lake: str | None
    guesses: list[Guess]
    given: dict[str, Any] = {}
    """What the file said in place of a guess at how a discovered table's windows are cut."""


@dataclass(frozen=True)
class Settled:
    """A table, and how it is to be judged."""

    config: MonitorConfig
    source: Source
    options: WatchOptions
    guesses: list[Guess]
    is_new: bool
    """Whether it has no history, or one of other windows."""


def settle(config: MonitorConfig, now: float | None = None, store: bool = True) -> Settled:
    """Guesses are made anew until the table is first judged, and stand from then on. `now` is that of a gate."""
    folder = _folder(config)
    stored = _read(folder / _FILE) if has_begun(config) else None
    if config.is_gone and not stored:
        raise TooYoungError(config.name, "is gone")
    is_overruled = stored is not None and not config.is_gone and _is_overruled(stored, config)
    if stored and not is_overruled:
        guesses = [guess for guess in stored.guesses if guess.option not in config.options.model_fields_set]
        content = stored.model_copy()
    else:
        guesses = _guess(config, now or time.time(), folder if store else None)
        content = _Stored(name=config.name, lake=None, guesses=guesses, given=_cut(config) if config.lake else {})
    content.lake = config.lake.key if config.lake else None  # A lake's address may be written anew.
    if store and is_overruled:
        _set_aside(folder)
    if store and content != stored:
        write_text(folder / _FILE, content.model_dump_json(indent=1), private=True)

    given = {guess.option: guess.value for guess in guesses} | config.options.given()
    is_daily = config.snapshot or not given.get("time_column")
    if is_daily:
        given |= {"time_column": DAY_COLUMN, "window": "1d"}
    options = own_past_options(WatchOptions.parse(given))
    source = _gone(config, options) if config.is_gone else config.open(options)
    is_new = is_overruled or not has_begun(config)
    return Settled(config, Daily(source) if is_daily else source, options, guesses, is_new)


def judged_tables(root: Path) -> dict[str, str]:
    """The key of the lake of each discovered table that has a state below `root`."""
    paths = (path for path in root.rglob(_FILE) if _SET_ASIDE not in path.parts and _has_begun(path.parent))
    return {stored.name: stored.lake for stored in map(_read, paths) if stored and stored.lake}


def has_begun(config: MonitorConfig) -> bool:
    return _has_begun(_folder(config))


def _folder(config: MonitorConfig) -> Path:
    assert config.options.state
    return config.options.state


def _has_begun(folder: Path) -> bool:
    return os.path.exists(folder / REFERENCE_COPY)  # noqa: PTH110 - a Path raises on a folder that is closed to us


def _read(path: Path) -> _Stored | None:
    with contextlib.suppress(OSError, ValidationError):
        return _Stored.model_validate_json(path.read_bytes())
    return None


def _cut(config: MonitorConfig) -> dict[str, Any]:
    """What the file says on how the windows are cut."""
    if config.snapshot:
        return {"time_column": None}
    return {option: value for option, value in config.options.given().items() if option in ("time_column", "window")}


def _is_overruled(stored: _Stored, config: MonitorConfig) -> bool:
    """Whether the file contradicts a guess, or has changed or withdrawn what it said before."""
    cut = _cut(config)
    if any(cut.get(guess.option, guess.value) != guess.value for guess in stored.guesses):
        return True
    return not stored.given.items() <= cut.items()


def _set_aside(folder: Path) -> None:
    """Its windows were cut by a wrong guess. The folders in it are other monitors'."""
    aside = next(path for n in itertools.count(1) if not (path := folder / _SET_ASIDE / str(n)).exists())
    try:
        with contextlib.closing(Store(folder, owner=True)):
            aside.mkdir(0o700, parents=True)
        for path in [path for path in folder.iterdir() if path.is_file() and path.name != "outbox.json"]:
            path.rename(aside / path.name)
    except OSError as error:
        raise StorageError(f"cannot set the state in {folder} aside: {error.strerror}") from None
    log.warning("The file overrules a guess, so the table begins anew. Its history is in %s.", aside)


def _guess(config: MonitorConfig, now: float, folder: Path | None) -> list[Guess]:
    """The `folder` keeps count of the processes that have died over it."""
    if folder:
        make_private(folder)
    options, given = config.options, config.options.model_fields_set
    if config.snapshot or {"time_column", "window"} <= given:
        return []
    with (attempts := Attempts(folder)).noted():
        if not attempts.may_read("a sample"):
            raise fatal_input(config.name)
        with open_dataset(config.source, options, options.filter) as dataset:
            guesses = Guesser(config.source, dataset, options).for_a_lake(now)
    return [guess for guess in guesses if guess.option not in given]


def _gone(config: MonitorConfig, options: WatchOptions) -> Source:
    """Its last window with rows loses them, which opens an incident that lasts until they are back."""
    with contextlib.closing(Store(_folder(config))) as store:
        filled = store.offsets().get(HEAD, {}).get("filled")
    source = Gone(config.name, options)
    source.since = Windowing(options).span(filled).start if filled else 0
    return source
