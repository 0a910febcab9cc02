"""Results as a person reads them on a terminal. Users' text is never taken for markup or control codes."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from driftwatch.monitor.journal import Action
from driftwatch.outputs.sentences import (
    blind_sentence,
    change,
    dated,
    headline,
    incident_reason,
    joint_sentence,
    model_sentence,
    null_sentence,
    question_sentence,
    reason,
    small_shifts,
)
from driftwatch.outputs.text import printable
from driftwatch.phrases import boundary, cell, counted, listed, number, p_value, percent
from driftwatch.results import (
    ColumnSensitivity,
    Explanation,
    Incident,
    Inspection,
    Result,
    SkippedColumn,
    WindowResult,
)

_STYLES = {"ok": "bold green", "drift": "bold red", "shifted": "bold yellow", "too_few_rows": "bold yellow"}
_LABELS = {"ok": "ok", "drift": "DRIFT", "too_few_rows": "too few"}
_MOST_ROWS = 20
_PIPE_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1, which means drift."""
        self.quiet = True
        raise BrokenPipeError


class Terminal:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or _Console(highlight=False)
        if console is None and not self._console.is_terminal:
            self._console.width = _PIPE_WIDTH
        self._started = False
        self._told: set[str] = set()
        self._null: str | None = None
        self._incident: Incident | None = None

    def say(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=not self._console.is_terminal)

    def result(self, result: Result) -> None:
        self.say(headline(result), _STYLES[_tone(result)])
        if question := question_sentence(result):
            self.say(question)
        rejected = f" ({result.rows.rejected:,} set aside)" if result.rows.rejected else ""
        rows = f"{counted(result.rows.current, 'row')}{rejected} against {result.rows.reference:,}."
        if result.severity:
            rows = f"Severity: {result.severity}. {rows}"
        self.say(f"{rows} {null_sentence(result)}".strip())
        if joint := joint_sentence(result):
            self.say(joint)
        self.table(
            ["", "check", "what changed"],
            [
                [_mark(True), " in ".join([f.check, *f.columns[:1]]), dated(f)]
                for f in result.findings
                if f.window or not f.columns
            ],
        )
        self._columns(result)
        small = set(small_shifts(result))
        self.table(
            ["", "pair", "effect", "p", "what changed"],
            [
                [_mark(True), " ~ ".join(p.columns), f"{p.effect:.3f}", p_value(p.p_value), p.summary]
                for p in result.pairs
                if p.drift and not small.issuperset(p.columns)
            ],
        )
        parts = [(s.value, s.rows, s.cause, s.summary) for s in result.segments or [] if s.cause]
        parts += [(p.path, p.rows, p.cause, p.summary) for p in result.partitions or [] if p.drift]
        self.table(
            ["", "where", "rows", "cause", "what changed"],
            [[_mark(True), where, f"{rows:,}", ", ".join(cause), words] for where, rows, cause, words in parts],
        )
        self._examples(result)
        self._skipped(result.skipped)
        self.notes([blind_sentence(result.blind), *result.notes])

    def window(self, result: WindowResult) -> None:
        """One line a window, and one more when an alarm opens or closes."""
        self._introduce(result)
        score = "" if result.score is None else f"{min(result.score, 9999):.{2 if result.score < 100 else 0}f}"
        words = [reason(result) if result.status == "drift" else model_sentence(result)]
        words += ["a shift"] if result.severity == "shifted" else []
        words += [f"revision {result.window.revision}"] if result.window.revision else []
        words += self._news(result)
        words += [f"blind in {listed(result.blind, each=str)}"] if result.blind else []
        words += [f"{result.rows.rejected:,} set aside"] if result.rows.rejected else []
        line = Text.assemble(
            f"{result.window.index:>6}  {boundary(result.window.start):<20} {result.rows.current:>9,}  ",
            (f"{_LABELS[result.status]:<7}", _STYLES[_tone(result)]),
            f" {score:>6}  ",
            ("OPEN " if result.alarm else "     ", "bold red"),
            "  " + printable("; ".join(filter(None, words))),
        )
        line.rstrip()
        self._console.print(line, soft_wrap=True)
        incident = result.incident
        # After an accept, a new incident can follow the last without a quiet window between them.
        if self._incident and (incident is None or incident.since != self._incident.since):
            self.say(f"{'':8}Alarm closed.", "bold green")
            self._incident = None
        if incident and not self._incident:
            names = listed(incident.cause, _MOST_ROWS, each=str) or "the table as a whole"
            self.say(f"{'':8}ALARM OPEN since {boundary(incident.since)}. Look at: {names}", "bold red")
            if result.status != "drift":
                self.say(f"{'':8}{incident_reason(incident)}")
        self._incident = incident

    def actions(self, actions: Iterable[Action]) -> None:
        for action in actions:
            who, why = f" by {action.by}" if action.by else "", f" Note: {action.note}" if action.note else ""
            self.say(f"{'':8}{action.time or 'Later'}, {action.kind}{who}: {action.summary}{why}", "bold")

    def _news(self, result: WindowResult) -> list[str]:
        """New columns and changed types, which are no drift, in the first window that has them."""
        fresh = [change for change in result._schema_changes if change not in self._told]
        if result.status != "too_few_rows":
            self._told = set(result._schema_changes)
        return fresh[:4]

    def _introduce(self, result: WindowResult) -> None:
        """Say how windows are judged, at the first verdict and whenever a new reference changes that."""
        if result.status != "too_few_rows" and result.null != self._null:
            self.say(null_sentence(result), "dim")
            if result.skipped and not self._null:
                skipped = [f"{c.name} ({c.reason})" for c in result.skipped]
                self.say(f"Not tested: {listed(skipped, _MOST_ROWS, each=str, separator='; ')}", "dim")
            self._null = result.null
        if not self._started:
            self._started = True
            headings = f"{'window':>6}  {'start':<20} {'rows':>9}  {'status':<7} {'score':>6}  alarm  what changed"
            self.say(headings, "bold")

    def inspection(self, found: Inspection) -> None:
        tested = f"{counted(len(found.columns), 'tested column')}, {counted(found.pairs, 'pair')}"
        self.say(f"{found.rows:,} rows, {tested}.", "bold")
        self.say(f"Window: {found.window} (about {found.window_rows:,} rows); the reference keeps {found.windows}.")
        self.say(null_sentence(found))
        if found.segments:
            self.say(f"Segments: {', '.join(found.segments)}")
        self.say("The smallest change that would be flagged in a window:")
        headings = ["column", "kind", "shift", "nulls", "new values", ""]
        self.table(headings, list(map(_sensitivity, found.columns)), most=None)
        self._skipped(found.skipped)
        self.table(["window that looks broken", "in"], [[w.start, ", ".join(w.columns)] for w in found.suspect_windows])
        self.notes([blind_sentence([c.name for c in found.columns if c.blind]), *found.notes])

    def explanation(self, found: Explanation) -> None:
        sentence = {
            "drift": f"The smallest set of columns that tells the two apart: {', '.join(found.columns)}",
            "ok": "No set of columns tells the two apart.",
            "too_few_rows": "Too few rows to tell.",
        }
        self.say(sentence[found.status], _STYLES[found.status])
        self.table(
            ["columns", "effect", "p", "what changed"],
            [
                [", ".join(s.columns), "" if s.effect is None else f"{s.effect:.3f}", p_value(s.p_value), s.summary]
                for s in found.sets
            ],
        )
        self.notes(found.notes)

    def _columns(self, result: Result) -> None:
        small, rows = small_shifts(result), []
        for c in (column for column in result.columns if column.name not in small):
            words = change(result, c.name) if c.name in result.cause else c.summary
            impact = "" if c.impact is None else number(c.impact, 2)
            rows.append([_mark(c.drift), c.name, c.kind, f"{c.effect:.3f}", p_value(c.p_value), impact, words])
        self.table(["", "column", "kind", "effect", "p", "impact", "what changed"], rows)
        if small:
            self.say(f"Small shifts in {listed(small, _MOST_ROWS, each=str)}; --json has them.", "dim")

    def _examples(self, result: Result) -> None:
        sliced = [condition.column for condition in result.where.conditions] if result.where else []
        examples = result.examples or []
        known = examples[0].values if examples else {}
        shown = [name for name in dict.fromkeys([*result.cause[:4], *sliced]) if name in known]
        rows = [[e.path, f"{e.position:,}", *(_value(e.values.get(name)) for name in shown)] for e in examples]
        self.table(["most drifted rows", "position", *shown], rows)

    def _skipped(self, skipped: Sequence[SkippedColumn]) -> None:
        self.table(["", "not tested", "why", ""], [[_mark(c.drift), c.name, c.reason, c.summary] for c in skipped])

    def notes(self, notes: Iterable[str]) -> None:
        for note in filter(None, notes):
            self.say()
            self.say(note, "yellow")

    def table(self, headings: list[str], rows: list[list[str]], most: int | None = _MOST_ROWS) -> None:
        if not rows:
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        used = [i for i in range(len(headings)) if any(row[i] for row in rows)]
        for i in used:
            table.add_column(Text(printable(headings[i])), overflow="fold")
        for row in rows[:most]:
            table.add_row(*(Text(printable(row[i])) for i in used), style="red" if row[0] == _mark(True) else "")
        self.say()
        for segments in self._console.render_lines(table, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()  # Rich pads every cell.
            self._console.print(line, soft_wrap=True)
        if most and len(rows) > most:
            self.say(f"... and {len(rows) - most:,} more; --json lists them all.", "dim")


def _tone(result: Result) -> str:
    return "shifted" if result.severity == "shifted" else result.status


def _mark(drift: bool) -> str:
    return "DRIFT" if drift else ""


def _value(value: object) -> str:
    return "missing" if value is None else cell(value)


def _sensitivity(column: ColumnSensitivity) -> list[str]:
    shift = "none" if column.shift is None else f"±{number(float(f'{column.shift:.2g}'))}"
    missing, new = ("none" if s is None else percent(s) for s in (column.missing_share, column.new_value_share))
    return [
        column.name,
        column.kind,
        shift if column.kind == "numeric" else "",
        missing,
        new if column.kind == "categorical" else "",
        "BLIND" if column.blind else "",
    ]
