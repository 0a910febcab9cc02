"""Reading and changing a state folder."""

from contextlib import closing
from pathlib import Path

import click

from driftwatch.cli.console import print_json, reporting, terminal
from driftwatch.cli.parameters import PATH, command, json_option
from driftwatch.outputs.text import printable


@command
@click.argument("folder", type=PATH, metavar="DIR")
def accept(folder: Path) -> None:
    """Make the latest windows of a --state folder its reference, and close the incident."""
    from driftwatch.monitor import requests
    from driftwatch.monitor.journal import Action

    with reporting():
        click.echo(requests.send(folder, Action("accept")).summary)
    click.echo("A short reference is less sensitive. Quiet windows will grow it back.")


@command
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N windows.")
@json_option
def history(folder: Path, last: int | None, as_json: bool) -> None:
    """List the stored windows of a --state folder."""
    from driftwatch.monitor.store import Store

    screen = terminal()
    with closing(Store(folder)) as store:
        if not any(store.windows(last=1)):
            click.echo(f"warning: {printable(str(folder))} holds no windows yet", err=True)
        for result in store.windows(last):
            print_json(result.to_dict()) if as_json else screen.window(result)
        if not as_json and all(incident.until is not None for incident in store.incidents(last=1)):
            screen.accepted()
