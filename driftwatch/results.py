"""What driftwatch reports: plain, frozen data that turns into strict JSON."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, TypeAdapter, model_serializer

from driftwatch.phrases import Phrase, counted, listed, number

if TYPE_CHECKING:
    from pyarrow import Table

    from driftwatch.arrays import Array
else:
    Array = Table = Any

Status = Literal["ok", "drift", "too_few_rows"]
Kind = Literal["numeric", "categorical", "text", "vector"]
NullName = Literal["sampling", "windows"]
Severity = Literal["broken", "shifted"]
Metric = Literal["roc_auc", "accuracy", "mae"]

METRICS: dict[Metric, str] = {"roc_auc": "ROC AUC", "accuracy": "accuracy", "mae": "mean absolute error"}
"""As statistics and sentences name them."""

OPTIONAL = {"exclude_if": lambda value: value is None}
"""The metadata of a field that is left out, and not null, where it does not apply."""


def _wordings(text: str, info: SerializationInfo) -> Any:
    return [str(text), text.redacted] if info.context and isinstance(text, Phrase) else text


Sentence = Annotated[
    str, PlainValidator(lambda text: Phrase(*text) if isinstance(text, list) else text), PlainSerializer(_wordings)
]
"""Text that may be a `Phrase`, of which the stored form keeps both wordings."""


_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def plain(value: Any) -> Any:
    """`value` as strict JSON values: a number without a value is None, and a date or the like is text."""

    def convert(other: Any) -> Any:
        return _adapter(type(other)).dump_python(other) if is_dataclass(other) else str(other)

    return json.loads(json.dumps(value, default=convert), parse_constant=lambda _: None)


class Record:
    """A dataclass with two forms in JSON. Only the stored one has the fields that start with an underscore."""

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON values: a number without a value is None, never NaN or infinite."""
        return dict(plain(self))

    def to_stored(self) -> str:
        # Pydantic's own JSON refuses the names of files that are not UTF-8.
        return json.dumps(_adapter(self.__class__).dump_python(self, context="stored"), default=str)

    @classmethod
    def from_stored(cls, stored: str | bytes) -> Self:
        record: Self = _adapter(cls).validate_python(json.loads(stored))
        return record

    @model_serializer(mode="wrap")
    def _without_private_fields(self, serialize: Any, info: SerializationInfo) -> Any:
        return {name: value for name, value in serialize(self).items() if info.context or not name.startswith("_")}


@dataclass(frozen=True)
class Rows:
    """How many rows were read on each side, and how many of the current data's were set aside."""

    reference: int
    current: int
    rejected: int = 0
    expected: tuple[int, int] | None = None
    """The range within which the count is no drift, where row counts are judged."""


@dataclass(frozen=True)
class Finding(Record):
    """One thing that drifted: a column, a pair, or without `columns` the table, perhaps in one segment or partition."""

    check: str
    columns: list[str]
    score: float
    summary: Sentence
    segment: str | None = field(default=None, metadata=OPTIONAL)
    partition: str | None = field(default=None, metadata=OPTIONAL)
    severity: Severity = "broken"
    statistic: Sentence | None = None
    """What was measured. This and its numbers are None in the stored results of releases before 0.3."""
    value: float | None = None
    expected: float | None = None
    window: str | None = field(default=None, metadata=OPTIONAL)
    """The start of the window that it is about, where that need not be the result's."""
    _is_share: bool = field(default=False, compare=False, repr=False)
    """Whether `value` and `expected` are shares, which a picture can show as they are."""

    @property
    def is_of_new_gaps(self) -> bool:
        is_of_gaps = self.statistic is not None and self.statistic.split(" ")[0] == "missing"
        return is_of_gaps and (self.value or 0) > (self.expected or 0)


def worst(findings: Iterable[Finding]) -> Severity | None:
    severities = {finding.severity for finding in findings}
    return "broken" if "broken" in severities else next(iter(severities), None)


@dataclass(frozen=True)
class JointResult:
    """The kernel test on whole rows. `z` and `p_value` assume independent rows; `drift` applies the null in use."""

    method: str
    block_size: int | None = None
    blocks: int = 0
    rows: int = 0
    bandwidth: float | None = None
    mmd2: float | None = None
    stderr: float | None = None
    z: float | None = None
    p_value: float | None = None
    effect: float | None = None
    interval: tuple[float, float] | None = None
    """A 95% confidence interval for `effect`."""
    drift: bool = False


@dataclass(frozen=True)
class ColumnResult:
    """One column's tests. `p_value` is corrected for their number, and `summary` says what changed."""

    name: str
    kind: Kind
    effect: float
    p_value: float
    score: float
    drift: bool
    summary: Sentence
    muted: bool = field(default=False, kw_only=True)
    """Whether it is only measured, so that `drift` is false whatever its score."""
    impact: float | None = field(default=None, kw_only=True)
    """With a `prediction` column: how far this column's change moves the predictions, in their own unit."""


@dataclass(frozen=True)
class PairResult:
    """Whether two columns still depend on each other as they did in the reference."""

    columns: tuple[str, str]
    effect: float
    p_value: float
    drift: bool
    summary: Sentence


@dataclass(frozen=True)
class SkippedColumn:
    """A column whose values are not tested. One that the reference has is still watched for missing values."""

    name: str
    reason: Sentence
    drift: bool = False
    summary: Sentence = ""


@dataclass(frozen=True)
class PartitionResult:
    """One file of the current data, or the files of a ``key=value`` folder that the reference has too."""

    path: str
    rows: int
    effect: float
    drift: bool
    cause: list[str]
    summary: Sentence = ""


@dataclass(frozen=True)
class SegmentResult:
    """The rows that share one value of the `by` column."""

    value: str
    rows: int
    status: Status
    cause: list[str]
    summary: Sentence = ""


@dataclass(frozen=True)
class ExampleRow:
    """A current row from where the current data has gained the most mass. `position` counts from 0 in its file."""

    path: str
    position: int
    witness: float
    values: dict[str, Any]


@dataclass(frozen=True)
class Condition:
    """The rows whose `column` has one `value`, or lies from `low` to `high`. With neither, those that lack a value."""

    column: str
    value: str | None = field(default=None, metadata=OPTIONAL)
    low: float | None = field(default=None, metadata=OPTIONAL)
    high: float | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True, kw_only=True)
class Slice(Condition):
    """The rows that hold the change in the column `changed`. They meet this condition, and `also` if there is one."""

    also: Condition | None = field(default=None, metadata=OPTIONAL)
    share: float
    """Of the current rows."""
    description: Sentence
    """The conditions in words."""
    changed: str
    summary: Sentence
    """What changed within these rows, since the result's `onset` if it has one."""

    @property
    def conditions(self) -> list[Condition]:
        return [self, self.also] if self.also else [self]


@dataclass(frozen=True)
class ModelResult:
    """How well the `prediction` column predicts the `label`. A figure that cannot be had is None."""

    metric: Metric
    reference: float | None
    """What is usual, and what `realised` was judged against."""
    estimated: float | None
    """From the scores alone, assuming that each score is as often right as it was in the reference."""
    realised: float | None
    labelled: int = 0
    """How many current rows `realised` rests on."""
    withheld: Sentence | None = None
    """Why a binary score has no estimate."""
    lost_most: Sentence | None = None
    """With `accuracy`: the class whose recall fell most, if any fell beyond chance."""


@dataclass(frozen=True)
class Question:
    """Which question a comparison has answered. Each side's period is its first and its last time."""

    kind: Literal["two_periods", "same_period", "no_time"]
    time_column: str | None = None
    window: str | None = None
    reference: tuple[str, str] | None = None
    current: tuple[str, str] | None = None

    @property
    def periods(self) -> str:
        """The current period against the reference's: in dates, unless they meet within a day."""
        if not self.reference or not self.current:
            return ""
        share_a_day = any(old[:10] == new[:10] for old in self.reference for new in self.current)
        length = len("2024-01-31T12:00" if share_a_day and self.kind == "two_periods" else "2024-01-31")
        sides = ([time[:length].replace("T", " ") for time in side] for side in (self.current, self.reference))
        return " against ".join(" to ".join(dict.fromkeys(side)) for side in sides)


@dataclass(frozen=True)
class WindowSpan:
    """Where a window lies: ISO times or row offsets, `end` excluded."""

    index: int
    start: int | str
    end: int | str
    revision: int = 0
    """How often its rows have changed since its first verdict, so that it was judged again."""


@dataclass(frozen=True)
class Incident:
    """An open alarm: the start of the window that opened it, and the columns that it blames."""

    since: int | str
    cause: list[str]
    id: int | None = field(default=None, kw_only=True)
    """Counts a monitor's incidents from 1."""
    findings: list[Finding] = field(default_factory=list, kw_only=True)
    """The strongest one on each column, and of each check of the table."""
    severity: Severity = field(default="broken", kw_only=True)


@dataclass(frozen=True)
class Running:
    """The joint statistic over all windows since the reference was set."""

    rows: int
    mmd2: float | None
    stderr: float | None
    z: float | None


@dataclass(frozen=True)
class Samples:
    """Some sampled rows of the top columns on each side, from which a report draws its pictures."""

    reference: Table
    current: Table


class StatisticName(NamedTuple):
    """What a stored statistic is. The table's own have no `column`."""

    column: str | None
    segment: str | None
    name: str
    redacted: str
    """The name, without the value of the data that it may quote."""
    kind: str


@dataclass(frozen=True, eq=False)
class Bands:
    """A window's statistics as they were judged. One that was not measured, or not judged, has NaN."""

    start: int | str
    names: tuple[StatisticName, ...]
    numbers: Array
    """A line each for the value, the forecast, the low and the high end of the band, and the score."""


@dataclass(frozen=True, repr=False)
class Result(Record):
    """One verdict.

    Attributes
    ----------
    status
        ``"ok"``, ``"drift"``, or ``"too_few_rows"`` when a side has under 30 rows.
    cause
        The columns to look at, the likeliest first. Empty unless `status` is drift, and if only the table is at fault.
    findings
        What drifted, the likeliest cause first. Empty exactly when `status` is not drift.
    severity
        That of the worst finding: ``"broken"``, ``"shifted"``, or None without drift.
    null
        What the data was judged against: independent rows, or the reference's window-to-window variation.
    score
        The strongest test's statistic over its threshold, so above 1 exactly when `status` is drift.
    where
        The slice of rows that holds the change, or None if it is spread over all rows.
    onset
        The time at which the change began, or None if it fills the window or there is no time column.
    question
        In a comparison: whether the sides are two periods, the same period, or have no times.
    model
        With `prediction` and `label` columns: the model's performance.
    blind
        Columns in which even a gross shift would pass unseen, because the reference itself varies that much.
    notes
        What else a reader should know, such as lines that were rejected or that only a sample was read.
    """

    status: Status
    cause: list[str]
    null: NullName
    score: float | None
    rows: Rows
    joint: JointResult
    columns: list[ColumnResult] = field(default_factory=list)
    pairs: list[PairResult] = field(default_factory=list)
    skipped: list[SkippedColumn] = field(default_factory=list)
    blind: list[str] = field(default_factory=list)
    notes: list[Sentence] = field(default_factory=list)
    segments: list[SegmentResult] | None = field(default=None, metadata=OPTIONAL)
    partitions: list[PartitionResult] | None = field(default=None, metadata=OPTIONAL)
    examples: list[ExampleRow] | None = field(default=None, metadata=OPTIONAL)
    findings: list[Finding] = field(default_factory=list)
    severity: Severity | None = None
    where: Slice | None = None
    onset: str | None = None
    model: ModelResult | None = field(default=None, metadata=OPTIONAL)
    question: Question | None = field(default=None, metadata=OPTIONAL)
    _filters: Sentence = field(default="", compare=False)
    """Which rows a filtered comparison has held against which."""
    _since_onset: Sentence = field(default="", compare=False)
    """What changed in the first cause, in the rows after the onset."""
    _prediction: str | None = field(default=None, compare=False)
    _schema_changes: list[Sentence] = field(default_factory=list, compare=False)
    """New columns and changed types that are no drift, each in a few words."""
    _samples: Samples | None = field(default=None, compare=False, metadata={"exclude": True})

    def finding_on(self, column: str) -> Finding | None:
        """The first finding that blames a column."""
        return next((finding for finding in self.findings if column in finding.columns), None)

    def __repr__(self) -> str:
        return f"<Result: {self._gist()}>"

    def _gist(self) -> str:
        subjects = self.cause or [finding.check for finding in self.findings]
        verdict = f"drift in {listed(subjects)}" if subjects else self.status
        score = "" if self.score is None else f", score {number(self.score, 3)}"
        blind = f", blind in {listed(self.blind)}" if self.blind else ""
        return f"{verdict}{score}, {counted(self.rows.current, 'row')}{blind}"

    def to_html(self, *, hide_values: bool = False) -> str:
        """The report, as one page that needs no network. `hide_values` keeps the data's values out of it."""
        from driftwatch.outputs import html

        return html.result_page(self, hide_values)

    def _repr_html_(self) -> str:
        from driftwatch.outputs import html

        return html.notebook_view(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class WindowResult(Result):
    """The verdict on one window of a stream. An alarm can be open while this window is ok."""

    window: WindowSpan
    alarm: bool
    incident: Incident | None
    running: Running

    def __repr__(self) -> str:
        alarm = ", alarm open" if self.alarm else ""
        return f"<WindowResult {self.window.index} from {self.window.start}: {self._gist()}{alarm}>"


@dataclass(frozen=True)
class ColumnSensitivity:
    """The smallest changes to a column that would be flagged in about half of the windows; None if none would be."""

    name: str
    kind: Kind
    shift: float | None
    """Added to every value, in the column's own unit."""
    missing_share: float | None
    """Of the values, turning missing."""
    new_value_share: float | None
    """Of the values, turning into a category that the reference lacks."""
    blind: bool


@dataclass(frozen=True)
class SuspectWindow:
    """A window of the reference that looks broken to some checks, in some columns. They learn nothing from it."""

    start: str
    columns: list[str]
    checks: list[str] = field(default_factory=list)


class _Printed(Record):
    """A record without a report of its own, which shows in a notebook as its command prints it."""

    def _repr_html_(self) -> str:
        from driftwatch.outputs import html

        assert isinstance(self, Inspection | Explanation)
        return html.notebook_text(self)


@dataclass(frozen=True, repr=False)
class Inspection(_Printed):
    """What a monitor on a reference would test, and how sensitive it would be."""

    rows: int
    window: str
    windows: int
    window_rows: int
    null: NullName
    columns: list[ColumnSensitivity]
    pairs: int
    skipped: list[SkippedColumn]
    segments: list[str]
    suspect_windows: list[SuspectWindow]
    notes: list[Sentence]

    def __repr__(self) -> str:
        columns = f"{counted(len(self.columns), 'tested column')} and {len(self.skipped):,} skipped"
        windows = f"{counted(self.windows, 'window')} of {self.window}"
        return f"<Inspection: {counted(self.rows, 'row')}, {columns}, {windows}, null: {self.null}>"


@dataclass(frozen=True)
class ColumnSet:
    """Columns that together tell two data sets apart."""

    columns: list[str]
    effect: float | None
    p_value: float | None
    summary: Sentence


@dataclass(frozen=True, repr=False)
class Explanation(_Printed):
    """`columns` is the smallest of the `sets`, which share no column. Both are empty unless `status` is drift."""

    status: Status
    columns: list[str]
    sets: list[ColumnSet]
    rows: Rows
    notes: list[Sentence]

    def __repr__(self) -> str:
        if not self.sets:
            return f"<Explanation: {self.status}>"
        return f"<Explanation: drift in {listed(self.columns)}, the smallest of {counted(len(self.sets), 'set')}>"


@dataclass(frozen=True)
class MonitorStatus(Record):
    """A finished snapshot of a monitor, which another thread may read at any time. Counters survive restarts."""

    name: str
    last: WindowResult | None = None
    """The last window that closed."""
    incident: Incident | None = None
    alarms: int = 0
    windows: Mapping[str, int] = field(default_factory=dict)
    """Closed windows by status."""
    rows: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)
    """Rows, lines, messages and files set aside, by reason."""
    last_rejected: Mapping[str, str] = field(default_factory=dict)
    """What is known of the latest ``"row"`` and the latest ``"file"`` that were set aside. It may quote the data."""
    realised: tuple[int, float] | None = None
    """The index of the latest window with a model's realised figure, which late labels revise, and that figure."""
    last_row_time: float | None = None
    """When data last arrived, in seconds since the epoch."""
    last_window_time: float | None = None
    event_time: float | None = None
    """How far event time has come, where windows are cut by it."""
    reference_window_rows: float | None = None
    """The size of a typical reference window."""
    muted: Mapping[str, str | None] = field(default_factory=dict)
    """The muted columns, each with the time at which that ends, if it does."""
    undoable: str | None = None
    """What `undo` would take back: ``"accept"`` or ``"dismiss"``."""
    accepted: bool = False
    """Whether a change has been accepted since `last`, which was thus judged against an earlier reference."""
    overdue: bool = False
    """Whether rows keep arriving although a window of time should long have closed, as when their times are stuck."""
    backlog: int | None = None
    """Files or messages that wait in the source."""
    outage: str | None = None
    """Why the source cannot be read just now; it is being retried."""
    failure: str | None = None
    """Why the monitor has stopped."""
    remark: Sentence | None = None
    """Why there are no new verdicts although nothing has failed, as for a table that is young or empty."""
    guesses: Sequence[str] = ()
    """What was guessed of its table, each with the reason."""
    stall_after: float = 3600
    """For how many seconds the source may be silent."""
    notifications: Mapping[str, int] = field(default_factory=dict)
    """Attempts to deliver one since the process started, by outcome."""
    undelivered: str | None = None
    """Why notifications are waiting."""
    _earlier_counts: tuple[tuple[float, int, int, int], ...] = field(
        default=(), compare=False, repr=False, metadata={"exclude": True}
    )
    """The counters at some recent times, from which `health` tells rates."""
    _counts_at_verdict: tuple[float, int, int, int] | None = field(
        default=None, compare=False, repr=False, metadata={"exclude": True}
    )
