"""Handing over the verdicts of `check --config`."""

import sys
from pathlib import Path
from typing import NoReturn

import click

from driftwatch.cli.console import HIDE_VALUES, print_json, reporting, terminal
from driftwatch.errors import OptionError
from driftwatch.files import write_text
from driftwatch.options import CheckOptions
from driftwatch.options.groups import PipelineOptions
from driftwatch.outputs import ci
from driftwatch.phrases import flag
from driftwatch.service.config import load_config
from driftwatch.service.gating import gate_service

_OWN_OPTIONS = {"at", "last", "workers", "scheduler", "markdown", "junit", "hide_values"}
_STYLES = {"error": "red", "drift": "red", "too_few_rows": "yellow"}


def gate_all(config: Path, only: str | None, asked: CheckOptions, as_json: bool, outputs: PipelineOptions) -> NoReturn:
    if others := sorted({*asked.given(), *outputs.given()} - _OWN_OPTIONS):
        option = flag(others[0])
        raise OptionError(f"{option} does not go with --config, which takes each table's options from the file")
    service = load_config(config)
    screen, tables = terminal(), []
    click.get_current_context().meta[HIDE_VALUES] = outputs.hide_values or service.hides_values
    with reporting():
        for table in gate_service(service, only, asked, outputs.hide_values):
            tables.append(table)
            if as_json:
                print_json(table.to_dict())
            else:
                sentence = table.sentence.removeprefix("No verdict: ")
                screen.say(f"{table.word:<11}{table.name}  {sentence}".rstrip(), _STYLES.get(table.status, ""))
    if not tables:
        raise OptionError(f"{config} excludes every table, so nothing was checked")
    if not as_json:
        screen.say(ci.tally(tables) + ".", "bold")
    if outputs.markdown:
        write_text(outputs.markdown, ci.markdown_of_all(tables))
    if outputs.junit:
        write_text(outputs.junit, ci.junit_of_all(tables))
    sys.exit(ci.exit_status(tables))
