"""Verdicts for a pull request, in Markdown, and for a CI server, in JUnit XML. Users' text stays text in both."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from driftwatch.outputs.sentences import (
    blind_sentence,
    dated,
    headline,
    impact_sentence,
    model_sentence,
    placed,
    question_sentence,
)
from driftwatch.outputs.text import printable
from driftwatch.phrases import counted
from driftwatch.results import Finding, Result, WindowResult

_MOST_ITEMS, _LONGEST_TEXT, _LONGEST_NOTE = 20, 400, 60_000
"""These keep a note under the 65,536 characters that a GitHub comment may have."""
_TITLES = {"ok": "No drift", "drift": "Drift", "too_few_rows": "No verdict: too few rows"}
_WORDS = {"error": "not read", "drift": "drift", "too_few_rows": "no verdict", "ok": "ok"}
"""By status, the gravest first."""
_WHOLE_TABLE = "the table as a whole"

Case = tuple[str, str | None, str]
"""The name of a test case, how it did not pass, and why."""


def markdown(result: Result, subject: str) -> str:
    """Whatever comes from the data stands in a code span, where no markup, link, mention or emoji takes effect."""
    title = _TITLES[result.status] + (", but some columns are blind" if result.blind and result.status == "ok" else "")
    window = f" from {code(str(result.window.start))}" if isinstance(result, WindowResult) else ""
    rows = f"{counted(result.rows.current, 'row')}{window}, against {result.rows.reference:,} in the reference."
    findings = [f"**{f.check}**{_subject(f)}: {code(dated(f))} ({f.severity})" for f in result.findings]
    notes = [code(note) for note in [blind_sentence(result.blind), *result.notes] if note]
    question = question_sentence(result)
    blocks = [f"### driftwatch: {title}", f"{code(subject)}: {rows}", question and code(question), _bullets(findings)]
    if model := ". ".join(filter(None, [model_sentence(result), impact_sentence(result)])):
        blocks.append(f"The model: {code(model)}")
    return "\n\n".join(filter(None, [*blocks, "Notes:" if notes else "", _bullets(notes)])) + "\n"


def _subject(finding: Finding) -> str:
    places = [*finding.columns[:3], *filter(None, [finding.segment, finding.partition])]
    return " in " + ", ".join(map(code, places)) if places else ""


def _bullets(items: list[str]) -> str:
    more = [f"and {len(items) - _MOST_ITEMS:,} more"] if len(items) > _MOST_ITEMS else []
    return "\n".join(f"- {item}" for item in [*items[:_MOST_ITEMS], *more])


def code(text: str) -> str:
    """
    >>> print(code("price"), code("`a` <b>"))
    `price` `` `a` <b> ``
    """
    text = printable(text)
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if len(fence) > 1 or not text else ""
    return f"{fence}{space}{text}{space}{fence}"


def junit(result: Result, subject: str) -> str:
    return _junit_file([_suite_of(result, subject)])


def _junit_file(suites: Iterable[ElementTree.Element]) -> str:
    root = ElementTree.Element("testsuites")
    root.extend(suites)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _suite_of(result: Result, subject: str) -> ElementTree.Element:
    """A test case for the table and one for each column. A blind column is skipped, since it did not pass."""
    return _suite(subject, _cases(result), filter(None, [headline(result), question_sentence(result), *result.notes]))


def _suite(subject: str, cases: Iterable[Case], output: Iterable[str]) -> ElementTree.Element:
    element = ElementTree.Element("testsuite", name=_legal(f"driftwatch {subject}"))
    for name, outcome, message in cases:
        case = ElementTree.SubElement(element, "testcase", classname=_legal(subject), name=_legal(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=_legal(message)).text = _legal(message)
    ElementTree.SubElement(element, "system-out").text = "\n".join(map(_legal, output))
    for count, path in {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        element.set(count, str(len(element.findall(f"testcase/{path}"))))
    return element


def _cases(result: Result) -> Iterator[Case]:
    if result.status == "too_few_rows":
        yield _WHOLE_TABLE, "error", headline(result)
        return
    names = [_WHOLE_TABLE, *(c.name for c in result.columns), *(c.name for c in result.skipped)]
    failures: dict[str, list[str]] = {name: [] for name in names}
    for finding in result.findings:
        for name in finding.columns or [_WHOLE_TABLE]:
            failures.setdefault(name, []).append(f"{finding.check}: {placed(finding)}")
    muted = {column.name for column in result.columns if column.muted}
    for name, messages in failures.items():
        if messages:
            yield name, "failure", "; ".join(messages)
        elif name in muted or name in result.blind:
            yield name, "skipped", "It is muted." if name in muted else blind_sentence([name])
        else:
            yield name, None, ""


def _legal(text: str) -> str:
    """XML 1.0 has no way to write control characters, or these two."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


@dataclass(frozen=True)
class Gated:
    """A table with its `result`, or else with an `error`, or with a `remark` on why it is too early for one."""

    name: str
    result: WindowResult | None = None
    error: str | None = None
    remark: str | None = None

    @property
    def status(self) -> str:
        if self.result:
            return self.result.status
        return "error" if self.error else "too_few_rows"

    @property
    def word(self) -> str:
        return _WORDS[self.status]

    @property
    def sentence(self) -> str:
        """What the `word` leaves unsaid."""
        if self.result and self.status == "ok":
            return blind_sentence(self.result.blind)
        said = [self.error, self.remark, headline(self.result) if self.result else None]
        return " ".join(filter(None, said))

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"name": self.name, "status": self.status, "error": self.error}
        fields = self.result.to_dict() if self.result else {"status": self.status, "cause": [], "findings": []}
        return {"name": self.name, **fields, "notes": [*filter(None, [self.remark]), *fields.get("notes", [])]}


def exit_status(tables: Sequence[Gated]) -> int:
    statuses = {table.status for table in tables}
    if "error" in statuses:
        return 2
    return 1 if "drift" in statuses else 0


def tally(tables: Sequence[Gated]) -> str:
    counts = Counter(table.status for table in tables)
    shares = ", ".join(f"{counts[status]:,} {word}" for status, word in _WORDS.items() if counts[status])
    return f"{counted(len(tables), 'table')}: {shares}"


def markdown_of_all(tables: Sequence[Gated]) -> str:
    """A line for each table, those in trouble first, for as long as there is room."""
    lines, room = [f"### driftwatch: {tally(tables)}", ""], _LONGEST_NOTE
    ordered = sorted(tables, key=lambda table: list(_WORDS).index(table.status))
    for shown, table in enumerate(ordered):
        line = f"- **{table.word}** {code(table.name)}" + (f": {code(table.sentence)}" if table.sentence else "")
        room -= len(line)
        if room < 0:
            lines.append(f"- and {len(ordered) - shown:,} more")
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def junit_of_all(tables: Sequence[Gated]) -> str:
    """A suite for each table. One without a verdict is skipped, as it fails nothing here."""
    return _junit_file([_suite_of_gated(table) for table in tables])


def _suite_of_gated(table: Gated) -> ElementTree.Element:
    if table.result and table.status != "too_few_rows":
        return _suite_of(table.result, table.name)
    return _suite(table.name, [(_WHOLE_TABLE, "error" if table.error else "skipped", table.sentence)], [])
