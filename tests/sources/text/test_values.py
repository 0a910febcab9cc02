"""What the strings of a CSV column become."""

from datetime import datetime

import pytest

import driftwatch as dw
from driftwatch.errors import DataError
from driftwatch.sources.base import Selection
from tests.sources.text.reading import chunks, column, table


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1", "-2", "0"], [1, -2, 0]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["+1.5", ".5", "1e3", "-inf"], [1.5, 0.5, 1000.0, float("-inf")]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1,234.5", "1,234"], [1234.5, 1234.0]),
        (["1.234,5", "1.234"], [1234.5, 1234.0]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["12,34,567", "5"], [1234567, 5]),
        (["1\u202f234,5", "2 000"], [1234.5, 2000.0]),
        (["1'234.5"], [1234.5]),
        (["$1,234.50", "-$2.00", "($3.00)"], [1234.5, -2.0, -3.0]),
        (["1,50 €", "2,00 €"], [1.5, 2.0]),
        (["12.3%", "7%"], [0.123, 0.07]),
        (["−1.5", "2.5-"], [-1.5, -2.5]),
        (["1", "NA", "N/A", "NULL", "", "-", "?", "None", " nan ", "#N/A", "\\N"], [1, *[None] * 10]),
        (["1,5", "2,5", "oops"], ["1.5", "2.5", "oops"]),
        (["$1.50", "$2.50", "€3.50"], ["1.50", "2.50", "€3.50"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["Yes", "no"], [True, False]),
        (["Y", "N"], [True, False]),
        (["t", "f"], [True, False]),
        (["31/01/2024", "01/02/2024", "-"], [datetime(2024, 1, 31), datetime(2024, 2, 1), None]),
        (["[0.5, 1.0]", "", "[ 2.  -1.5]"], [[0.5, 1.0], None, [2.0, -1.5]]),
        (["[1.5]", "[]", "[1, 2]"], [[1.5], [], [1.0, 2.0]]),
        (['="007"', '="12"'], ["007", "12"]),
        (["north", "NA", "N/A", "None"], ["north", None, None, "None"]),
    ],
)
def test_values_in_their_usual_spellings(written, expected):
    read = column(written)
    assert read == expected
    assert list(map(type, read)) == list(map(type, expected))


@pytest.mark.parametrize(
    "written",
    [
        ["007", "120"],
        ["0x1F", "0x20"],
        ["038.9", "250.1"],
        ["1.1", "1.9", "1.10"],
        ["12345678901234567890123", "1"],
        ["NA", "DE", "US"],
        ["EMEA", "NA", "APAC"],
        ["F", "F"],
        ["NO", "NO"],
        ["yes", "no", "maybe"],
        ["1.2.10", "1.2.11"],
        ["10.0.0.1", "192.168.100.200"],
        ["12:30", "13:45"],
    ],
)
def test_text_that_resembles_something_else_stays_text(written):
    assert column(written) == written


def test_na_by_heading_by_quoting_and_by_option():
    assert column(["NA"], name="country") == ["NA"]
    assert column(["NA"]) == [None]
    assert table('"code","n"\n"NA",1\nNA,NA\n"DE",2\n"",3\n') == {
        "code": ["NA", None, "DE", None],
        "n": [1, None, 2, 3],
    }
    assert column(["NA", "DE"], missing_values="NA") == [None, "DE"]
    assert column(["NA", "Europe", "null"], keep_values="NA,null") == ["NA", "Europe", "null"]
    assert column(["-999", "1"], missing_values="-999") == [None, 1]


def test_what_the_reference_knows_of_a_column():
    assert column(["1.10", "NULL", "2024-01-31"], selection=Selection(text=("V",))) == ["1.10", None, "2024-01-31"]
    assert column(["N", "N"], selection=Selection(known=("v",))) == [False, False]


@pytest.mark.parametrize(
    ("text", "line", "with_comma"),
    [
        ("k;v\nx;5\nx;1.234\n", 3, [5, 1234]),
        ('k,v\nx,"1,234"\n', 2, [1.234]),
        ("k\tv\nx\t567\n" + "x\t1.234\n" * 5, 3, [567, *[1234] * 5]),
    ],
)
def test_an_ambiguous_number_names_its_line_and_the_option(text, line, with_comma):
    with pytest.raises(DataError, match=rf"t.csv, line {line}: the number '1.234' in column 'v'.*--decimal"):
        table(text)
    assert table(text, decimal=",")["v"] == with_comma


def test_another_column_settles_the_decimal_mark():
    assert table("a;b\n1.234;0,5\n") == {"a": [1234], "b": [0.5]}
    assert table('a,b\n"1,234",0.5\n') == {"a": [1234], "b": [0.5]}


@pytest.mark.usefixtures("small_blocks")
class TestAcrossChunks:
    def test_a_type_that_changes_late(self):
        assert column([1] * 300 + [1.5]) == [1] * 300 + [1.5]
        assert column([1.5] * 300 + ["NA", " 2 "]) == [1.5] * 300 + [None, 2]
        assert column([1.5] * 300 + ["oops"])[-2:] == ["1.5", "oops"]
        assert column([12345] * 300 + ["01234"])[-2:] == ["12345", "01234"]

    def test_conventions_hold(self):
        assert column(["1,5"] + ["1,234"] * 300)[-1] == 1.234
        assert column(["007"] + ["120"] * 300)[-1] == "120"
        assert column(["DE"] + ["NA"] * 300)[-1] == "NA"
        assert column(["Y"] + ["N"] * 300)[-1] is False
        dates = column(["01/31/2024"] + ["01/02/2024"] * 300, selection=Selection(time="v"))
        assert dates[-1] == datetime(2024, 1, 2)

    def test_headings_that_differ_in_case_have_their_own_conventions(self):
        assert table("a,A\n" + "1.5,007\n" * 100) == {"a": [1.5] * 100, "A": ["007"] * 100}

    def test_a_convention_that_flips_is_an_error(self):
        with pytest.raises(DataError, match=r"line 302: the number '1,5'.*--decimal"):
            column(["1.234"] * 300 + ["1,5"] * 300)
        with pytest.raises(DataError, match=r"line 302: the date '01/31/2024'.*--date-order"):
            column(["31/01/2024"] * 300 + ["01/31/2024"] * 300, selection=Selection(time="v"))


def test_an_ambiguous_date_is_an_error_only_where_its_value_matters():
    text = "at,v\n2024-01-31,1\n01/02/2024,2\n"
    for selection in (Selection(time="at"), Selection(filtered=("at",))):
        with pytest.raises(DataError, match=r"line 3: the date '01/02/2024'.*--date-order"):
            table(text, selection=selection)
    assert [moment.year for moment in table(text)["at"]] == [2024, 2024]


@pytest.mark.parametrize(
    "text", ['k,v\nx,"6,718"\ny,776\n', 'k,v\nx,"$6,718"\ny,$776\n', "k;v\n" + "x;6.718\ny;776\n" * 20]
)
def test_thousands_beside_small_whole_numbers(text):
    assert table(text)["v"][:2] == [6718, 776]


@pytest.mark.parametrize(
    ("rows", "expected"), [('a,"",1\nb,,2\n', ["", None]), ('a,"",1\nb,x,\n', ["", "x"]), ('"a,,","",1\n', [None])]
)
def test_a_quoted_empty_field_is_a_string_where_the_file_has_bare_ones_too(rows, expected):
    assert table("k,v,n\n" + rows)["v"] == expected


def test_a_time_column_without_rows_is_one_of_times():
    assert str(chunks("at,v\n", selection=Selection(time="at"))[0].batch.schema.types[0]) == "timestamp[us]"


def test_spreadsheet_days_are_not_taken_for_seconds():
    with pytest.raises(DataError, match=r"line 2: the time 45322\.5 .*--time-unit excel"):
        column([45322.5], selection=Selection(time="v"))
    assert column([45322.5], selection=Selection(time="v"), time_unit="excel") == [datetime(2024, 1, 31, 12)]


def test_rows_that_move_between_versions_of_one_number_are_drift(tmp_path):
    for name, old in ("before.csv", 400), ("after.csv", 100):
        (tmp_path / name).write_text("version\n" + "1.1\n" * old + "1.9\n" * 200 + "1.10\n" * (500 - old))
    assert dw.compare(tmp_path / "before.csv", tmp_path / "after.csv").status == "drift"


def test_many_amounts_stay_numbers_though_two_differ_only_in_zeros():
    assert column(["1.50", *(f"{n}.5" for n in range(30))])[:3] == [1.5, 0.5, 1.5]
