"""Feedback to the monitor of a state folder, whether it is running or not."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftwatch.cli.console import reporting
from driftwatch.cli.parameters import PATH, command
from driftwatch.outputs.text import printable

if TYPE_CHECKING:
    from driftwatch.monitor.journal import FeedbackKind

folder_argument = click.argument("folder", type=PATH, metavar="DIR")
note_option = click.option("--note", metavar="TEXT", help="Why, for 'history' to show.")


@command
@folder_argument
@click.option("--column", "columns", multiple=True, metavar="NAME", help="Accept the change in this column only.")
@note_option
def accept(folder: Path, columns: tuple[str, ...], note: str | None) -> None:
    """Take a change as the new normal, and close the incident.

    The incident's windows become the reference of the --state folder DIR. With none open, the latest windows do.
    """
    _send(folder, "accept", *columns, note=note)


@command
@folder_argument
@note_option
def dismiss(folder: Path, note: str | None) -> None:
    """Close a false alarm, and count its windows as ordinary."""
    _send(folder, "dismiss", note=note)


@command
@folder_argument
@note_option
def undo(folder: Path, note: str | None) -> None:
    """Take back the last accept or dismiss."""
    _send(folder, "undo", note=note)


@command
@folder_argument
@click.argument("column")
@click.option("--until", metavar="WHEN", help="A date, a time or a duration (3d); in event time, for windows of time.")
@note_option
def mute(folder: Path, column: str, until: str | None, note: str | None) -> None:
    """Go on measuring a column, but let it cause no drift or alarm."""
    _send(folder, "mute", column, until=until, note=note)


@command
@folder_argument
@click.argument("column")
@note_option
def unmute(folder: Path, column: str, note: str | None) -> None:
    """Let a muted column raise alarms again."""
    _send(folder, "unmute", column, note=note)


def _send(folder: Path, kind: "FeedbackKind", *columns: str, until: str | None = None, note: str | None) -> None:
    from driftwatch.monitor import requests
    from driftwatch.monitor.journal import Action

    with reporting():
        done = requests.send(folder, Action(kind, list(columns), until, note, by=os.environ.get("USER")))
    click.echo(printable(done.summary))
    if done.warning:
        click.echo(f"warning: {done.warning}", err=True)
