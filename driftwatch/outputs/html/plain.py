"""What has no report of its own shows in a notebook as the command prints it."""

import io
from html import escape

from rich.console import Console

from driftwatch.outputs.terminal import Terminal
from driftwatch.results import Explanation, Inspection

_WIDTH = 110


def notebook_text(found: Inspection | Explanation) -> str:
    text = io.StringIO()
    terminal = Terminal(Console(file=text, width=_WIDTH, force_jupyter=False, force_terminal=False, highlight=False))
    terminal.inspection(found) if isinstance(found, Inspection) else terminal.explanation(found)
    return f'<pre style="margin: 0; white-space: pre-wrap; word-break: normal">{escape(text.getvalue())}</pre>'
