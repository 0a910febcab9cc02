"""A result in plain sentences, the same on a terminal and in a report. They hold users' text, unescaped."""

from collections.abc import Sequence

from driftwatch.phrases import listed, p_value
from driftwatch.results import Inspection, Result


def headline(result: Result) -> str:
    """The verdict and its cause."""
    if result.status == "too_few_rows":
        return "Too few rows for a verdict: each side needs at least 30."
    if result.status == "drift":
        return f"Drift in {reason(result)}"
    return "No drift found, but some columns are blind." if result.blind else "No drift."


def reason(result: Result) -> str:
    """The first cause with what changed in it, and the names of the others."""
    first, *others = result.cause
    return f"{first}: {_change(result, first)}" + (f". Also {listed(others, 3, each=str)}" if others else "")


def _change(result: Result, name: str) -> str:
    changes = [c.summary for c in result.columns if c.name == name and c.drift]
    changes += [c.summary for c in result.skipped if c.name == name and c.drift]
    changes += [
        f"its relation to {pair.columns[pair.columns[0] == name]} changed ({pair.summary})"
        for pair in result.pairs
        if pair.drift and name in pair.columns
    ]
    changes += [f"{s.summary} (in segment {s.value})" for s in result.segments or [] if s.cause[:1] == [name]]
    changes += [f"{p.summary} (in {p.path})" for p in result.partitions or [] if p.cause[:1] == [name]]
    return changes[0] if changes else "whole rows changed, and this column is the likeliest cause"


def blind_sentence(names: Sequence[str]) -> str:
    if not names:
        return ""
    return f"Blind in {listed(names, 20, each=str)}: the reference varies so much that a gross change would pass."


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
