"""The file of `driftwatch serve`: its keys, and what each monitor inherits."""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, Field, RootModel

from driftwatch.files import local_path
from driftwatch.options import Address, WatchOptions
from driftwatch.options.values import AddressOption, PublicUrl
from driftwatch.outputs.notifications import Receiver
from driftwatch.service.access import checked_token
from driftwatch.service.document import Document, Place
from driftwatch.service.logs import redactor
from driftwatch.sources.addresses import redact
from driftwatch.sources.registry import open_source, settings_keys
from driftwatch.sources.source import Source

DEFAULT_ADDRESS = Address("127.0.0.1", 9464)
PUSHED = "http"
"""The `source` of a monitor whose rows are posted to the API."""
_LONGEST_FOLDER_NAME = 255


@dataclass(frozen=True)
class MonitorConfig:
    """The arguments of one `Watch`, and what the service needs besides to show it and to tell of it."""

    reference: str | None
    source: str
    options: WatchOptions
    source_settings: Mapping[str, str] = field(repr=False)
    hide_values: bool
    notify: list[Receiver]
    upstream: Sequence[str] = ()
    snapshot: bool = False
    """Whether all its rows are judged each day, whatever times they hold."""
    lake: "Lake | None" = None
    """Where it was discovered."""
    is_gone: bool = False
    """Whether it is no longer there."""

    @property
    def name(self) -> str:
        return self.options.name

    def open(self, options: WatchOptions) -> Source:
        return open_source(self.source, options, options.filter, settings=self.source_settings, monitor=self.name)


@dataclass(frozen=True)
class Lake:
    """An entry of `discover`: a folder, a catalog or a database whose tables are all watched."""

    source: str = field(repr=False)
    exclude: Sequence[str]
    prefix: str
    name: str
    """Its address as it was written, less any secret."""

    @property
    def key(self) -> str:
        """What its tables' states know it by."""
        return _digest(self.name)


@dataclass(frozen=True)
class ServiceConfig:
    """A validated file. `variables` holds what was taken from the environment, so that logs can leave it out."""

    listen: Address
    monitors: list[MonitorConfig]
    """Those that name their source."""
    variables: Mapping[str, str] = field(repr=False)
    token: str | None = field(repr=False)
    public_url: str | None
    state: Path
    lakes: list[Lake]
    lineage: Path | None
    defaults: MonitorConfig
    adjustments: Mapping[str, MonitorConfig]
    """What some discovered tables get in place of the `defaults`, by their names."""

    @property
    def hides_values(self) -> bool:
        """Whether any monitor does."""
        found = [self.defaults, *self.adjustments.values()] if self.lakes else []
        return any(config.hide_values for config in (*self.monitors, *found))

    @property
    def common_folder(self) -> Path | None:
        """Its own state folder if any monitor uses that, or else a monitor's. A service without state has none."""
        states = [config.options.state for config in self.monitors if config.options.state]
        if self.lakes or any(state.is_relative_to(self.state) for state in states):
            return self.state
        return next(iter(states), None)

    def console_url(self, address: Address) -> str:
        """Where messages link to, if it listens on `address`."""
        if address.host in ("0.0.0.0", "::"):
            address = Address(socket.gethostname(), address.port)
        return self.public_url or f"http://{address}"

    def discovered(self, name: str, address: str, lake: Lake) -> MonitorConfig:
        config = self.adjustments.get(name, self.defaults)
        given = {"state": state_folder(self.state, name)} | config.options.given() | {"name": name}
        return replace(config, source=address, options=WatchOptions.parse(given), lake=lake)


def state_folder(root: Path, name: str) -> Path:
    """No name leads out of `root`, or into what another monitor keeps in its own folder.

    >>> str(state_folder(Path("state"), "shop/orders")), str(state_folder(Path("state"), "../a b"))
    ('state/shop/orders', 'state/%2E./a%20b')
    """
    return root.joinpath(*map(_folder_name, name.split("/")))


def _folder_name(part: str) -> str:
    name = quote(os.fsencode(part), safe="") or "%"
    if name[0] == "." or name == "scratch":
        name = f"%{ord(name[0]):X}{name[1:]}"
    if len(name) > _LONGEST_FOLDER_NAME:  # Quoted, a letter of some scripts takes nine characters.
        name = f"{name[:100]}+{_digest(name)}"
    return name


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class _Discover(BaseModel, extra="forbid"):
    source: str
    exclude: list[str] = Field(default_factory=list)
    prefix: str = ""


class _File(BaseModel, extra="forbid"):
    listen: AddressOption = DEFAULT_ADDRESS
    token: Annotated[str, AfterValidator(checked_token)] = ""
    public_url: PublicUrl | None = None
    state: str | None = None
    discover: list[_Discover] = Field(default_factory=list)
    lineage: str | None = None
    defaults: dict[str, Any] | None = None
    monitors: list[dict[str, Any]] = Field(default_factory=list)


class _Keys(WatchOptions):
    """Of `defaults`, or of a monitor. A source's own settings, such as `kafka`, are read apart."""

    reference: str = ""
    source: str = ""
    hide_values: bool = False
    notify: list[Receiver] = Field(default_factory=list)
    upstream: list[str] = Field(default_factory=list)
    snapshot: bool = False


def load_config(path: Path) -> ServiceConfig:
    """Read and validate `path`, or raise an `OptionError` that names the line and the key at fault."""
    document = Document(path)
    file = document.validate(_File, document.content)
    if not file.monitors and not file.discover:
        raise document.error(("monitors",), "expected a list of monitors, or else 'discover'")
    _require_local(document, file.state, ("state",))
    state, defaults = Path(_location(document, file.state or "state")), file.defaults or {}
    shared = _keys(document, defaults, ("defaults",))  # Alone first, so that a mistake is reported where it stands.
    for key in "state", "source", "reference":
        if file.discover and defaults.get(key):
            raise document.error(("defaults", key), "discovered tables cannot share this. Give it to each monitor")

    entries = [_monitor(document, file, own, ("monitors", index), state) for index, own in enumerate(file.monitors)]
    _check_apart(document, entries)
    return ServiceConfig(
        listen=file.listen,
        monitors=[entry for entry in entries if entry.source],
        variables=document.variables,
        token=file.token or None,
        public_url=file.public_url,
        state=state,
        lakes=_lakes(document, file.discover),
        lineage=Path(_location(document, file.lineage)) if file.lineage else None,
        defaults=_config(document, shared, "", {}),
        adjustments={entry.name: entry for entry in entries if not entry.source},
    )


def _lakes(document: Document, entries: Sequence[_Discover]) -> list[Lake]:
    lakes = list[Lake]()
    for number, entry in enumerate(entries, 1):
        name = redact(redactor(document.variables)(entry.source))
        if any(lake.name == name for lake in lakes):  # Two addresses may differ in their secrets alone.
            name = f"{name} ({entry.prefix or number})"
        lakes.append(Lake(_location(document, entry.source), entry.exclude, entry.prefix, name))
    return lakes


def _require_local(document: Document, folder: object, place: Place) -> None:
    if "://" in str(folder):
        raise document.error(place, "expected a folder on a local disk, not an address. In a container, use a volume")


def _keys(document: Document, content: Mapping[str, Any], place: Place) -> _Keys:
    given = {key: value for key, value in content.items() if value is not None}
    for key in settings_keys():
        document.validate(RootModel[dict[str, str]], given.pop(key, {}), (*place, key))
    _require_local(document, given.get("state"), (*place, "state"))
    return document.validate(_Keys, given, place)


def _monitor(document: Document, file: _File, own: Mapping[str, Any], place: Place, state: Path) -> MonitorConfig:
    defaults = file.defaults or {}
    keys = _keys(document, {**defaults, **own}, place)
    may_be_discovered = file.discover and not keys.reference
    for key in ["name"] if may_be_discovered else ["name", "source"]:
        if key not in keys.model_fields_set:
            raise document.error(place, f"the key {key!r} is required")
    if not keys.reference and keys.source in (PUSHED, "-"):
        raise document.error(place, "the key 'reference' is required, unless the source is a table")
    if keys.reference and keys.snapshot:
        raise document.error((*place, "snapshot"), "a snapshot is its own reference")
    if not keys.state and (file.state or not keys.reference):
        keys = keys.model_copy(update={"state": state_folder(state, keys.name)})
    if keys.source == PUSHED and not keys.state:
        advice = "'source: http' needs a 'state' folder, in which rows are stored before they are acknowledged"
        raise document.error(place, advice)

    source = keys.source if keys.source in ("", PUSHED) else _location(document, keys.source)
    source_settings: dict[str, str] = {}
    for key in settings_keys():
        if key in settings_keys(source):
            source_settings = (defaults.get(key) or {}) | (own.get(key) or {})
        elif own.get(key):
            raise document.error((*place, key), f"these settings need a {key}:// source")
    return _config(document, keys, source, source_settings)


def _config(document: Document, keys: _Keys, source: str, settings: Mapping[str, str]) -> MonitorConfig:
    options = keys.given(WatchOptions)
    if "follow" not in options or source == PUSHED:
        options["follow"] = True
    if keys.state:
        options["state"] = _location(document, str(keys.state))
    reference = _location(document, keys.reference) if keys.reference else None
    parsed = WatchOptions.parse(options)
    return MonitorConfig(
        reference, source, parsed, settings, keys.hide_values, keys.notify, keys.upstream, keys.snapshot
    )


def _location(document: Document, text: str) -> str:
    """A URL or '-' as it stands, or a path from the file's folder."""
    return text if text == "-" or "://" in text else str(document.path.absolute().parent / local_path(text))


def _check_apart(document: Document, monitors: list[MonitorConfig]) -> None:
    """Refuse two monitors that claim something which only one can have."""
    owners: dict[tuple[str, object], int] = {}
    for index, monitor in enumerate(monitors):
        claims = {
            "name": monitor.name,
            "state": monitor.options.state and os.path.realpath(monitor.options.state),
            "source": monitor.source == "-",
        }
        for key, claim in claims.items():
            if claim and (owner := owners.setdefault((key, claim), index)) != index:
                problem = f"monitors[{owner}] has the same {key}; each needs its own"
                raise document.error(("monitors", index, key), problem)
