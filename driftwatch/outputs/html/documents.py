"""Filling the templates, and writing the result to a file."""

import functools
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from driftwatch import phrases
from driftwatch.files import replacing
from driftwatch.outputs import sentences
from driftwatch.outputs.html import privacy
from driftwatch.outputs.html.history import SHADE_STEPS, History
from driftwatch.outputs.html.timeline import moment
from driftwatch.outputs.html.verdicts import TONES, clock, result_verdict
from driftwatch.outputs.html.views import Evidence, MonitorView
from driftwatch.outputs.text import printable
from driftwatch.results import Result

_LONGEST_TEXT = 600
_PAGE_COLUMNS, _NOTEBOOK_COLUMNS = 1000, 100


def result_page(result: Result, hide_values: bool, sources: Sequence[str] = ()) -> str:
    """`sources` name the current data and the reference, for the title."""
    title = " against ".join(map(privacy.path_without_values, sources) if hide_values else sources)
    return _result("result.html", result, hide_values, title=title)


def notebook_view(result: Result) -> str:
    """A fragment whose styles reach nothing outside it, and whose headings stay out of JupyterLab's outline."""
    fragment = _result("notebook.html", result, False, notebook=True, most_columns=_NOTEBOOK_COLUMNS)
    return re.sub(r"<(h\d)>", r'<\1 class="jp-toc-ignore">', fragment)


def monitor_page(monitor: MonitorView, live: bool = False, home: str | None = None) -> str:
    """A `live` page reloads itself. `home` is the address of the page that lists all monitors."""
    return _render("monitor.html", monitor=monitor, hide_values=monitor.hide_values, live=live, home=home)


def overview_page(monitors: Mapping[str, MonitorView]) -> str:
    """Monitors by the addresses of their own pages. Those in trouble come first."""
    ranked = sorted(monitors.items(), key=lambda item: TONES.index(item[1].verdicts[0].tone))
    return _render("overview.html", monitors=ranked, hide_values=False, live=True)


def monitor_report(monitor: Any, hide_values: bool, failure: str | None = None) -> str:
    """A monitor's page as one file. `failure` says why its run has ended, in case the monitor does not know."""
    status = replace(monitor.status, failure=monitor.status.failure or failure)
    return monitor_page(MonitorView.of(status, monitor.ready, History.of(monitor.store).past, hide_values, None))


def sign_in_page(wrong: bool) -> str:
    """A form that posts `token` to the address at which it is shown."""
    ask = "That is not the token." if wrong else "Token:"
    return f'<!doctype html><form method="post"><label>{ask} <input type="password" name="token"></label></form>'


def write_page(path: Path, page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())


def _result(template: str, result: Result, hide_values: bool, **more: Any) -> str:
    evidence = Evidence.of(result, hide_values)
    return _render(
        template, evidence=evidence, verdict=result_verdict(evidence.result), hide_values=hide_values, **more
    )


def _render(template: str, **context: Any) -> str:
    defaults = {"most_columns": _PAGE_COLUMNS, "live": False, "notebook": False, "now": time.time()}
    return _environment().get_template(template).render(defaults | context)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(sentences=sentences, shade_steps=SHADE_STEPS)
    environment.filters.update(
        cell=phrases.cell,
        clock=clock,
        count="{:,}".format,
        moment=moment,
        names=functools.partial(phrases.listed, each=_short),
        p_value=phrases.p_value,
        percent=phrases.percent,
        place=lambda share: f"{100 * share:.1f}%",
        score=lambda score: "–" if score is None else f"{score:,.{2 if score < 10 else 0}f}",
        short=_short,
        typeset=_typeset,
    )
    return environment


def _shown(value: object) -> object:
    """Every text that enters a page passes here, before it is escaped."""
    return _short(value, _LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value


def _short(text: str, most: int = 80) -> str:
    """Both ends are kept, since long names and paths tend to differ at the end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3 - 1) :]}"


def _typeset(sentence: str) -> str:
    """
    >>> _typeset("median 872 -> 1403 (x1.61); new value 'a -> b'")
    "median 872 → 1403 (×1.61); new value 'a -> b'"
    """
    return re.sub(r"(?<= \()x(?=[\d.e+-]+\))", "×", re.sub(r"(?<=[\d%]) -> ", " → ", sentence))
