"""Filling the templates."""

import functools
import re
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from driftwatch import phrases
from driftwatch.outputs import privacy, sentences
from driftwatch.outputs.html import typography
from driftwatch.outputs.html.evidence import Evidence
from driftwatch.outputs.html.timeline import SHADE_STEPS, rows_chart, timeline
from driftwatch.outputs.html.verdicts import rejections, result_verdict
from driftwatch.outputs.html.views import MonitorView, Recorded
from driftwatch.outputs.text import short
from driftwatch.results import Result

_LONGEST_TEXT = 600
_PAGE_COLUMNS, _NOTEBOOK_COLUMNS = 1000, 100
_DEFAULTS = {
    "most_columns": _PAGE_COLUMNS,
    "live": False,
    "notebook": False,
    "hide_values": False,
    "view": None,
    "refused": None,
}
_PLACES = 200
"""Labels and bars are placed by CSS classes, in so many steps: the console's security policy allows no inline style."""


def result_page(result: Result, hide_values: bool, sources: Sequence[str] = ()) -> str:
    """`sources` name the current data and the reference, for the title."""
    title = " against ".join(map(privacy.path_without_values, sources) if hide_values else sources)
    return render("result.html", evidence=Evidence.of(result, hide_values), hide_values=hide_values, title=title)


def notebook_view(result: Result) -> str:
    """A fragment whose styles reach nothing outside it, and whose headings stay out of JupyterLab's outline."""
    fragment = render(
        "notebook.html", evidence=Evidence.of(result, False), notebook=True, most_columns=_NOTEBOOK_COLUMNS
    )
    return re.sub(r"<(h\d)>", r'<\1 class="jp-toc-ignore">', fragment)


def monitor_report(monitor: Recorded, hide_values: bool, failure: str | None = None) -> str:
    """A monitor's page as one file. `failure` says why its run has ended, in case the monitor does not know."""
    return render("monitor.html", view=MonitorView(monitor, hide_values, failure=failure), hide_values=hide_values)


def render(template: str, **context: Any) -> str:
    """A `live` page is part of the console. Any other stands alone, with its styles inside it and no links."""
    return _environment().get_template(template).render(_DEFAULTS | context, now=time.time())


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
    environment.globals.update(places=_PLACES, sentences=sentences, shade_steps=SHADE_STEPS, timeline=timeline)
    environment.filters.update(
        ago=lambda seconds: f"{phrases.duration(max(round(seconds), 0))} ago",
        causes=sentences.causes,
        cell=phrases.cell,
        clock=typography.clock,
        count="{:,}".format,
        counted=phrases.counted,
        labels=typography.labels,
        literal=typography.literal,
        moment=typography.moment,
        names=lambda names: typography.typeset(phrases.listed(typography.labels(names[:4]) + names[4:], each=str)),
        number=lambda value: "–" if value is None else phrases.number(value, 3),
        p_value=phrases.p_value,
        percent=phrases.percent,
        place=lambda share: f"n{round(_PLACES * share)}",
        quoted=lambda name: Markup(quote(name, safe="")),
        rejections=rejections,
        rows_chart=rows_chart,
        score=lambda score: "–" if score is None else f"{score:,.{2 if score < 10 else 0}f}",
        short=short,
        typeset=typography.typeset,
        verdict=result_verdict,
    )
    return environment


def _shown(value: object) -> object:
    """Every text that enters a page passes here, before it is escaped."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return short(str(value), _LONGEST_TEXT) if is_text else value
