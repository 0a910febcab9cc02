"""Write docs/reference/commands.md from the commands themselves: ``python scripts/make_command_docs.py``."""

import inspect
import re
from pathlib import Path

import click

from driftwatch.cli.main import commands

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
INTRODUCTION = """<!-- Written by scripts/make_command_docs.py. -->
# Commands

{help}

An error is one message on standard error and exit status 2. `DRIFTWATCH_DEBUG=1` shows a bug's traceback.
"""


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def page() -> str:
    """Each command with its own options, and then the groups of options that commands share."""
    sections = [INTRODUCTION.format(help=inspect.cleandoc(commands.help or ""))]
    groups: dict[str, str] = {}
    for name, command in commands.commands.items():
        context = click.Context(command)
        tables: dict[str, str] = {}
        for option in command.params:
            if isinstance(option, click.Option) and (record := option.get_help_record(context)):
                heading, (flag, meaning) = getattr(option, "heading", ""), (text.replace("|", r"\|") for text in record)
                tables[heading] = (
                    tables.get(heading, "| option | meaning |\n| --- | --- |\n") + f"| `{flag}` | {meaning} |\n"
                )
        usage = " ".join(["driftwatch", name, *command.collect_usage_pieces(context)])
        sections += [f"## {name}\n\n    {usage}\n\n{inspect.cleandoc(command.help or '')}\n", tables.pop("", "")]
        links = ", ".join(f"[{heading}](#{anchor(heading)})" for heading in tables)
        sections.append(links and f"Shared options: {links}.\n")
        groups |= tables
    sections += ["## Shared options\n", *(f"### {heading}\n\n{table}" for heading, table in groups.items())]
    return "\n".join(filter(None, sections))


if __name__ == "__main__":
    PAGE.write_text(page())
