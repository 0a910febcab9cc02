"""Writing a first service file for a lake, a database or some tables."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from driftwatch.encode.windows import require_time_column
from driftwatch.engine.fit import prepare
from driftwatch.engine.guesses import Guess
from driftwatch.errors import DataError, OptionError
from driftwatch.files import local_path, shell_path
from driftwatch.monitor.table import Table, reference_length
from driftwatch.options import FitOptions
from driftwatch.outputs.text import printable
from driftwatch.phrases import counted, listed
from driftwatch.replay.guessing import Guesser
from driftwatch.service.config import DEFAULT_ADDRESS, PUSHED
from driftwatch.service.discovery import name_of
from driftwatch.sources.addresses import redact
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.paths import Files, is_pipe
from driftwatch.sources.registry import open_source, source_for
from driftwatch.sources.source import Source

_ROLLING = 56
_HEAD = f"""\
# A driftwatch service. Paths are relative to this file.
# Try it on the past with 'driftwatch backtest --config FILE', and run it with 'driftwatch serve FILE'.

listen: {DEFAULT_ADDRESS}  # The console, and /metrics.
"""
_LAKE_IDEAS = """\
# monitors:  # 'driftwatch serve FILE --check' shows each table's guesses. Overrule them here.
#   - {name: orders, time_column: paid_at, window: 1d, ignore: [note], upstream: [raw_orders]}
# lineage: target/manifest.json  # dbt's, so that one fault upstream is one message.
"""
_MOST_NAMED, _MOST_COMPARED = 30, 20
_IDEAS = """\
    # timezone: Europe/Berlin  # Where days begin and end.
    # holidays: DE  # Days that are not ordinary.
    # ignore: [a, b]  # Columns to leave out.
    # notify: [{webhook: "https://example.com/hook"}]  # Whom to tell of an incident.
"""

Setting = tuple[str, Any, str]
"""A key, its value and a comment. A key without a value is written as a comment."""


@dataclass(frozen=True)
class Plan:
    name: str
    findings: list[str]
    """What to tell the user: a table's guesses, or a lake's tables."""
    settings: list[Setting]
    variable: str | None
    """The environment variable that must hold the address, if that has a secret in it."""
    is_lake: bool = False


def plan_monitors(addresses: Sequence[str], options: FitOptions, output: Path) -> list[Plan]:
    plans: list[Plan] = []
    for address in addresses:
        if is_pipe(address):
            raise OptionError(f"a service cannot read {address} again. Name a file, a folder or a table")
        name = stem = name_of(address)
        while name in [plan.name for plan in plans]:
            name = f"{stem}-{len(plans) + 1}" if name == stem else f"{name}-again"
        variable = None if redact(address) == address else re.sub(r"[^A-Z0-9]", "_", f"DRIFTWATCH_{name}_URL".upper())
        location = _Variable(variable) if variable else _relative(address, output)
        if tables := _tables_in(address, options):
            settings: list[Setting] = [("source", location, "Each table in it is watched, the new ones too.")]
            if len(addresses) > 1:
                settings.append(("prefix", f"{name}/", ""))
            settings.append(("exclude", [], 'Such as ["tmp_*"].'))
            summary = f"{counted(len(tables), 'table')}: {listed(tables, _MOST_NAMED)}"
            plans.append(Plan(name, [summary], settings, variable, is_lake=True))
        else:
            guesses, settings = _plan_table(name, address, location, options)
            plans.append(Plan(name, list(map(str, guesses)), settings, variable))
    return plans


def _tables_in(address: str, options: FitOptions) -> list[str]:
    """Empty if `address` is one table. Files or folders with the same columns are the parts of one."""
    source = open_source(address, options, None)
    if type(source).tables is Source.tables or "" in (tables := source.tables()):
        return []
    if isinstance(source, Files) and all(source_for(each) is Files for each in tables.values()):
        spaced = list(tables.values())[:: max(len(tables) // _MOST_COMPARED, 1)]
        if len({_columns(each, options) for each in spaced}) <= 1:
            return []
    return list(tables)


def _columns(address: str, options: FitOptions) -> frozenset[str] | None:
    with contextlib.suppress(DataError), open_dataset(address, options) as dataset:
        chunks = (chunk for split in dataset.splits for chunk in split.read(Selection()))
        return next((frozenset(chunk.batch.schema.names) for chunk in chunks), frozenset())
    return None


def _plan_table(name: str, address: str, location: str, given: FitOptions) -> tuple[list[Guess], list[Setting]]:
    with open_dataset(address, given) as dataset:
        guesser = Guesser(address, dataset, given)
        column = guesser.time_column()
        guesses = [column, guesser.window(column.value), guesser.key(column.value)]
        options = given.parse(given.given() | {guess.option: guess.value for guess in guesses if guess.value})
        require_time_column(options)
        table = Table(dataset, options)
        learned = table.extent()
        if options.window.unit == "seconds":
            learned = learned[-reference_length(options.window, _ROLLING) :]
        prepare(table.part(learned), options)  # What would stop the service stops this.
    settings: list[Setting] = [("name", name, ""), ("source", location, "Its rows are judged as they come or change.")]
    if options.window.unit != "seconds":
        settings.append(("reference", location, "Point this at a copy: a reference must not change."))
    settings += [(guess.option, guess.value, guess.reason[0].upper() + guess.reason[1:] + ".") for guess in guesses]
    settings += [
        ("rolling", _ROLLING, "The reference follows the latest ordinary windows."),
        ("state", f"state/{name}", "History and open incidents survive a restart."),
    ]
    written = {key for key, _, _ in settings}
    return guesses, settings + [(key, value, "") for key, value in given.given().items() if key not in written]


def _relative(address: str, output: Path) -> str:
    if "://" in address:
        return address
    path, folder = Path(os.path.normpath(local_path(address).absolute())), output.absolute().parent
    inside = path.relative_to(folder) if path.is_relative_to(folder) else path
    return f"./{inside}" if str(inside) in (PUSHED, "-") else str(inside)


class _Variable(str):
    """The name of an environment variable, where any other text is taken literally."""


def service_file(plans: Sequence[Plan], given: FitOptions) -> str:
    lakes, tables = [plan for plan in plans if plan.is_lake], [plan for plan in plans if not plan.is_lake]
    sections = [_HEAD]
    if lakes:
        sections.append("state: state  # Each table's history, in a folder of its name.\n")
        sections.append("discover:\n" + "".join(_block(plan.settings, is_item=True) for plan in lakes))
        defaults = [(key, value, "") for key, value in given.given().items()]
        sections.append("defaults:\n" + _block(defaults, is_item=False) + _ideas(defaults))
    if tables:
        items = (_block(plan.settings, is_item=True) + _ideas(plan.settings) for plan in tables)
        sections.append("monitors:\n" + "\n".join(items))
    return "\n".join(sections if tables else [*sections, _LAKE_IDEAS])


def _block(settings: Sequence[Setting], is_item: bool) -> str:
    lines = []
    for index, (key, value, comment) in enumerate(settings):
        text = f"# {key}:" if value is None else f"{key}: {_yaml(value)}"
        dash = "-" if is_item and not index else " "
        lines.append(f"  {dash} {text}" + (f"  # {printable(comment)}" if comment else "") + "\n")
    return "".join(lines)


def _ideas(settings: Sequence[Setting]) -> str:
    written = {key for key, _, _ in settings}
    return "".join(line for line in _IDEAS.splitlines(keepends=True) if line.split()[1][:-1] not in written)


def _yaml(value: Any) -> str:
    """On one line, and with no ``${`` left for the service to expand."""
    if isinstance(value, _Variable):
        return "${" + value + "}"
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text = yaml.safe_dump([value], default_flow_style=True, default_style=style, width=2**30, allow_unicode=True)
    return text.strip()[1:-1].replace("${", "$${")


def next_steps(plans: Sequence[Plan], output: Path) -> list[str]:
    path = shell_path(output)
    secrets = [f"Set {p.variable} to the address of {p.name}: it may hold a secret." for p in plans if p.variable]
    if any(plan.is_lake for plan in plans):
        steps = [f"  driftwatch serve {path}", f"  driftwatch check --config {path}"]
        return ["", *secrets, f"Wrote {output}. Watch them all, or else check them all each night:", *steps]
    steps = [f"  driftwatch backtest --config {path} --report backtest.html", f"  driftwatch serve {path}"]
    return ["", *secrets, f"Wrote {output}. Try it on the past, and then run it:", *steps]
