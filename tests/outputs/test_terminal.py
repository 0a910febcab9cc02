import io
import re
from dataclasses import replace

import pytest
from rich.console import Console

import driftwatch as dw
from driftwatch.outputs.sentences import headline
from driftwatch.outputs.terminal import Terminal
from driftwatch.results import (
    ColumnResult,
    ColumnSensitivity,
    ColumnSet,
    ExampleRow,
    Explanation,
    Incident,
    Inspection,
    JointResult,
    PairResult,
    Result,
    Rows,
    Running,
    SegmentResult,
    SkippedColumn,
    WindowResult,
    WindowSpan,
)
from tests.support import sales

ROWS = Rows(5000, 1200, 3)
QUIET = Result("ok", [], "windows", 0.4, Rows(5000, 1200), JointResult("block"))


def drifted(name="price"):
    return Result(
        "drift",
        [name],
        "sampling",
        3.2,
        ROWS,
        JointResult("block", z=9.1, p_value=1e-9, effect=0.11, interval=(0.1, 0.12)),
        columns=[
            ColumnResult(name, "numeric", 0.41, 1e-12, 3.2, True, "median 872 -> 1403"),
            ColumnResult("age", "numeric", 0.0, 0.5, 0.1, False, "no clear change"),
        ],
        skipped=[SkippedColumn(f"{name} id", "a counter")],
    )


def window(result, index, since=None):
    span = WindowSpan(index, f"2024-05-0{index + 1}T00:00:00Z", "")
    incident = Incident(f"2024-05-0{since + 1}T00:00:00Z", result.cause or ["price"]) if since is not None else None
    running = Running(0, None, None, None)
    return WindowResult(**vars(result), window=span, alarm=bool(incident), incident=incident, running=running)


def shown(method, *values, **console):
    screen = io.StringIO()
    terminal = Terminal(Console(file=screen, **({"width": 120, "force_terminal": False} | console)))
    for value in values:
        getattr(terminal, method)(value)
    return screen.getvalue()


def test_a_verdict_as_it_is_piped():
    assert shown("result", drifted()).splitlines() == [
        "Drift in price: median 872 -> 1403",
        "1,200 rows (3 set aside) against 5,000. Judged against sampling noise, taking rows to be independent "
        "(null: sampling).",
        "Whole rows: effect 0.110 (95% interval 0.100 to 0.120), z 9.1, p 1e-09, by the block test.",
        "",
        "        column   kind      effect   p       what changed",
        "─" * 62,
        "DRIFT   price    numeric   0.410    1e-12   median 872 -> 1403",
        "        age      numeric   0.000    0.5     no clear change",
        "",
        "not tested   why",
        "─" * 22,
        "price id     a counter",
    ]


def test_each_incident_is_announced_even_straight_after_another():
    few = replace(QUIET, status="too_few_rows", score=None)
    results = [(few, None), (drifted(), 1), (drifted(), 1), (drifted("age"), 3), (QUIET, None)]
    lines = shown("window", *(window(result, i, since) for i, (result, since) in enumerate(results))).splitlines()
    assert [line.strip() for line in lines if "alarm " in line.lower()][1:] == [
        "ALARM OPEN since 2024-05-02. Look at: price",
        "Alarm closed.",
        "ALARM OPEN since 2024-05-04. Look at: age",
        "Alarm closed.",
    ]
    assert lines[1] == "     0  2024-05-01               1,200  too few"
    assert re.findall(r"\(null: (\w+)\)", "\n".join(lines)) == ["sampling", "windows"]
    assert lines.count("Not tested: price id (a counter)") == 1


def test_blind_columns_never_look_calm_and_long_lists_are_cut():
    blind = replace(QUIET, blind=[f"c{i}" for i in range(30)], columns=drifted().columns[1:] * 25)
    assert "some columns are blind" in shown("result", blind)
    assert "... and 5 more; --json lists them all." in shown("result", blind)
    assert "blind in c0, c1, c2, c3 and 26 more" in shown("window", window(blind, 0))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_names_stay_text(is_terminal):
    name, escaped = "[/b]:smile:\x1b[2J\u202e\n", r"[/b]:smile:\x1b[2J\u202e\n"
    result = replace(
        drifted(name),
        segments=[SegmentResult(name, 40, "drift", [name], name)],
        examples=[ExampleRow(name, 1, 0.5, {name: name})],
        blind=[name],
        notes=[name],
    )
    sensitivity = ColumnSensitivity(name, "numeric", 0.1, 0.02, None, True)
    for method, value, count in [
        ("result", result, 11),
        ("window", window(result, 0, 0), 4),
        ("inspection", Inspection(9, "1d", 9, 9, "windows", [sensitivity], 0, [], [name], [], []), 3),
        ("explanation", Explanation("drift", [name], [ColumnSet([name], 0.1, 0.1, name)], ROWS, []), 3),
    ]:
        text = re.sub(r"\x1b\[[\d;]*m", "", shown(method, value, force_terminal=is_terminal, width=250))
        assert text.count(escaped) == count
        assert not set(text) & {"\x1b", "\u202e"}
        assert " \n" not in text


def test_the_headline_finds_what_changed_wherever_it_showed():
    base = replace(drifted(), columns=[])
    pair = PairResult(("age", "price"), 0.2, 0.0, True, "dependence 0.80 -> 0.01")
    assert headline(replace(base, pairs=[pair])).endswith("its relation to age changed (dependence 0.80 -> 0.01)")
    segment = SegmentResult("north", 90, "drift", ["price"], "missing 0% -> 9%")
    assert headline(replace(base, segments=[segment])) == "Drift in price: missing 0% -> 9% (in segment north)"
    assert headline(replace(base, cause=list("abcdef"))).endswith("likeliest cause. Also b, c, d and 2 more")


def test_a_new_or_retyped_column_is_mentioned_once(capsys):
    monitor, terminal = dw.Monitor(sales(3000, 0), window=300), Terminal()
    changed = sales(600, 2).astype({"quantity": str}).assign(extra=1)
    for result in monitor.update(sales(300, 1)) + monitor.update(changed):
        terminal.window(result)
    assert capsys.readouterr().out.count("quantity: type number -> text; new column extra") == 1


def test_an_explanation_keeps_its_notes():
    assert "Set aside 9" in shown("explanation", Explanation("ok", [], [], ROWS, ["Set aside 9 (malformed)."]))
