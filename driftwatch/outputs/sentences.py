"""A result in plain sentences, the same on a terminal and in a report. They hold users' text, unescaped."""

from collections.abc import Sequence

from driftwatch.phrases import boundary, counted, listed, number, p_value, percent
from driftwatch.results import METRICS, Finding, Incident, Inspection, Result, WindowResult

_SMALL_EFFECT = 0.1
_FEWEST_FOLDED = 3


def headline(result: Result) -> str:
    """The verdict, its cause, and what it means for the model."""
    if result.status == "drift":
        return f"Drift in {reason(result)}"
    if result.status == "too_few_rows":
        return "Too few rows for a verdict: each side needs at least 30." if result.rows.current else "No rows."
    verdict = "No drift found, but some columns are blind." if result.blind else "No drift."
    return f"{verdict} {model}." if (model := model_sentence(result)) else verdict


def reason(result: Result) -> str:
    """What follows "Drift in": the first cause with what changed, where and since when, and then the others."""
    # A finding on the number of rows, say, blames no column.
    unblamed = [finding for finding in result.findings if not set(finding.columns) & set(result.cause)]
    table = f"{_whole(unblamed[:2])}: {'; '.join(dict.fromkeys(map(dated, unblamed[:2])))}" if unblamed else ""
    leads = [*result.cause[:1], *([result.where.changed] if result.where else [])]
    leads = [name for name in dict.fromkeys(leads) if name in result.cause]
    clauses = [f"{name}: {change(result, name)}" for name in leads]
    is_table_first = unblamed[:1] == result.findings[:1]
    clauses = [table, *clauses] if is_table_first else [*clauses, table]
    small = small_shifts(result)
    others = [listed([name for name in result.cause if name not in (*leads, *small)], 3, each=str)]
    others += [f"small shifts in {counted(len(small), 'column')}"] if small else []
    changes = ". Also ".join(filter(None, [*clauses, "; ".join(filter(None, others))])) or "the table as a whole"
    return ". ".join(filter(None, [changes, impact_sentence(result), model_sentence(result)]))


def small_shifts(result: Result) -> list[str]:
    """The causes that are folded away: those after the first that have merely shifted, and by little."""
    kept = {name for finding in result.findings if finding.severity == "broken" for name in finding.columns}
    kept |= {column.name for column in result.columns if column.effect >= _SMALL_EFFECT}
    kept |= {*result.cause[:1], *([result.where.changed] if result.where else [])}
    small = [name for name in result.cause if name not in kept and result.finding_on(name)]
    return small if len(small) >= _FEWEST_FOLDED else []


def is_narrowed(result: Result, name: str) -> bool:
    """Whether a column's change is told of a slice, or of the rows since its onset."""
    is_sliced = result.where is not None and result.where.changed == name
    return is_sliced or bool(result.onset and result._since_onset and name == result.cause[0])


def told(result: Result, finding: Finding) -> str:
    """A finding in the same words as in the headline."""
    if len(finding.columns) == 1 and finding is result.finding_on(finding.columns[0]) and not finding.segment:
        return change(result, finding.columns[0])
    return placed(finding)


def placed(finding: Finding) -> str:
    """What changed, when, and in which segment or partition."""
    place = finding.segment or (finding.partition if finding.columns else None)
    return dated(finding) + (f" (in {place})" if place else "")


def dated(finding: Finding) -> str:
    """What changed, and in which window if the finding names one."""
    return finding.summary + _in_window(finding) if finding.window else finding.summary


def _in_window(finding: Finding) -> str:
    return f" in the window from {boundary(str(finding.window))}"


def _whole(findings: Sequence[Finding]) -> str:
    """What findings are about that blame no column."""
    return "the model" if all(finding.check == "performance" for finding in findings) else "the table"


def incident_reason(incident: Incident) -> str:
    """What follows "Drift in", by its first findings. One whose evidence added up has no window that shows it."""
    clauses: dict[str, list[str]] = {}
    for finding in incident.findings[:2]:
        clauses.setdefault(" and ".join(finding.columns[:2]) or _whole([finding]), []).append(dated(finding))
    return "; ".join(f"{subject}: {'; '.join(said)}" for subject, said in clauses.items()) or causes(incident)


def causes(incident: Incident) -> str:
    """Its columns, and the checks that blame the table as a whole."""
    checks = list(dict.fromkeys(finding.check for finding in incident.findings if not finding.columns))
    of_table = [check for check in checks if check != "performance"]
    table = f"the table ({', '.join(of_table)})" if of_table else ""
    model = "the model" if "performance" in checks else ""
    return " and ".join(filter(None, [listed(incident.cause), table, model])) or "the table"


def change(result: Result, name: str) -> str:
    """What changed in a column, told of the narrowest set of rows that is known to hold it."""
    first, has_onset = result.finding_on(name), bool(result.onset) and name == result.cause[0]
    # In a comparison, the first finding may be about one window or partition, and then so is all the rest.
    window = _in_window(first) if first and first.window and not isinstance(result, WindowResult) else ""
    since = f", since {str(result.onset)[:16].replace('T', ' ')}" if has_onset else window
    paths = [f.partition for f in result.findings if f.partition and name in f.columns]
    if paths:  # Only the first few have findings.
        paths = list(dict.fromkeys([*paths, *(p.path for p in result.partitions or [] if name in p.cause)]))
    files = f" (traced to {listed(paths, 2, each=str)})" if paths else ""
    if (where := result.where) and where.changed == name:
        rows = f"the {percent(where.share)} of rows where {where.description}"
        return f"{where.summary} in {rows}{since}{'' if first and first.partition else files}"
    if has_onset and result._since_onset:
        return f"{result._since_onset}{since}{files}"
    if first and window:
        return dated(first) + files
    if first and first.partition:
        return f"{first.summary} (in {first.partition})" + (f", and in {len(paths) - 1:,} more" if paths[1:] else "")

    changes = [c.summary + files for c in result.columns if c.name == name and c.drift]
    changes += [c.summary + files for c in result.skipped if c.name == name and c.drift]
    changes += [
        f"its relation to {other} changed ({pair.summary})"
        for pair in result.pairs
        for other in pair.columns
        if pair.drift and name in pair.columns and other != name
    ]
    changes += [f"{s.summary} (in segment {s.value})" for s in result.segments or [] if s.cause[:1] == [name]]
    changes += [dated(finding) for finding in result.findings if finding.columns[:1] == [name]]
    return next(filter(None, changes), "whole rows changed, and this column is the likeliest cause" + files)


def blind_sentence(names: Sequence[str]) -> str:
    if not names:
        return ""
    return f"Blind in {listed(names, 20, each=str)}: the reference varies so much that a gross change would pass."


def question_sentence(result: Result) -> str:
    """Which question a comparison has answered."""
    if (question := result.question) is None:
        return ""
    if question.kind == "no_time":
        advice = "--time-column names a column of times."
        if question.time_column:
            advice = f"The times in {question.time_column} cannot be read on both sides."
        return f"No times to go by. Any two real periods differ, so what matters most comes first. {advice}"
    periods = f"by {question.time_column}: {question.periods}."
    windows = f"windows of {question.window}"
    if question.kind == "same_period":
        return f"The same period, {periods} So the sides are judged as a copy or a split, in {windows}."
    if result.null == "windows":
        return f"Two periods, {periods} They are judged by how the reference varies between {windows}."
    return (
        f"Two periods, {periods} The reference's {windows} are too few or too alike to show how "
        "periods vary, so any real difference counts."
    )


def null_sentence(result: Result | Inspection) -> str:
    if isinstance(result, Result) and result.status == "too_few_rows":
        return ""
    if result.null == "windows":
        return "Judged against how the reference varies from window to window (null: windows)."
    return "Judged against sampling noise, taking rows to be independent (null: sampling)."


def joint_sentence(result: Result) -> str:
    joint = result.joint
    if joint.effect is None or joint.interval is None:
        return ""
    return (
        f"Whole rows: effect {joint.effect:.3f} (95% interval {joint.interval[0]:.3f} to {joint.interval[1]:.3f}), "
        f"z {joint.z:.1f}, p {p_value(joint.p_value)}, by the {joint.method} test."
    )


def impact_sentence(result: Result) -> str:
    """Which of the causes moves the predictions most, and for which that is unknown."""
    if (prediction := result._prediction) is None:
        return ""
    impacts = {c.name: c.impact for c in result.columns if c.impact is not None}
    inputs = [name for name in result.cause if name != prediction]
    measured, unknown = [name for name in inputs if name in impacts], [name for name in inputs if name not in impacts]
    clauses = []
    if unknown:
        clauses.append(f"The impact of {listed(unknown, 3, each=str)} on {prediction} cannot be measured")
    if measured:
        name, most = max(measured, key=impacts.__getitem__), "most, " if len(measured) > 1 else ""
        clauses.append(f"The change in {name} moves {prediction} {most}by {number(impacts[name], 2)}")
    return ". ".join(clauses)


def model_sentence(result: Result) -> str:
    """The model's performance, unless a finding tells of it. It has no full stop."""
    if (model := result.model) is None:
        return ""
    name = METRICS[model.metric]
    if any(finding.statistic == name and finding.segment is None for finding in result.findings):
        return ""
    figures = []
    if model.realised is not None:
        figures.append(f"{number(model.realised, 3)} on {counted(model.labelled, 'label')}")
    elif model.labelled:
        figures.append(f"unknown, as its {counted(model.labelled, 'label')} hold too few of the reference's kind")
    if model.estimated is not None:
        figures.append(f"{number(model.estimated, 3)} estimated")
    elif model.withheld and not figures:
        figures.append(f"not estimated, as {model.withheld}")
    before = "" if model.reference is None else f" (it was {number(model.reference, 3)})"
    loss = f"; {model.lost_most}" if model.lost_most else ""
    return f"{name[0].upper()}{name[1:]}: {', '.join(figures) or 'no labels yet'}{before}{loss}"
