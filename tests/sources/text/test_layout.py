"""Delimiters, headers, quoting, encodings and malformed lines."""

import bz2
import gzip
import io
import lzma

import pyarrow as pa
import pytest

from driftwatch.errors import DataError, OptionError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.text.files import read_text, text_format
from tests.sources.text.reading import chunks, table, table_and_rejections

HEADER, BODY = "shop,price,count\n", "Köln,1.5,3\nOslo,20.25,4\nRome,7.0,5\n"
CLEAN = HEADER + BODY
VALUES = {"shop": ["Köln", "Oslo", "Rome"], "price": [1.5, 20.25, 7.0], "count": [3, 4, 5]}

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "excel hint": "sep=:\n" + CLEAN.replace(",", ":"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.rstrip(),
    "dos end": CLEAN + "\x1a",
    "title": "Sales, March\n\n" + CLEAN,
    "padded titles": "Sales,,\nExported:,2024-01-31,\n,,\n" + CLEAN,
    "title as wide as the table": "Sales, March, all shops\n\n" + CLEAN,
    "comments": "# made by hand\n# on Monday\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\nOslo", '\n\n,,\n  \n"","",""\nOslo') + ",,,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": 'price, shop, count\n1.5, "Köln", 3\n20.25, "Oslo", 4\n7.0, "Rome", 5\n',
    "single quotes": "'shop','price','count'\n'Köln',1.5,3\n'Oslo',20.25,4\n'Rome',7.0,5\n",
    "pandas index": ",shop,price,count\n0,Köln,1.5,3\n1,Oslo,20.25,4\n2,Rome,7.0,5\n",
    "pandas index saved again": "Unnamed: 0,shop,price,count\n0,Köln,1.5,3\n1,Oslo,20.25,4\n2,Rome,7.0,5\n",
    "r row names": '"shop","price","count"\n"1","Köln",1.5,3\n"2","Oslo",20.25,4\n"3","Rome",7.0,5\n',
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters on rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing delimiter on header": HEADER.replace("\n", ",\n") + BODY,
    "joined files": "\ufeff" + CLEAN.replace("Rome", "\ufeff" + HEADER + "Rome"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "gzip": gzip.compress(HEADER.encode()) + gzip.compress(BODY.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode("utf-16"), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(form):
    assert table(FORMS[form]) == VALUES


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("word", ["Köln", "£ note", "it’s", "°C", "Hämeenlinna"])
@pytest.mark.parametrize("plain_rows", [0, 500])
def test_the_encoding_is_decided_where_the_text_first_shows_it(small_blocks, encoding, word, plain_rows):
    words = ["Rome"] * plain_rows + [word] * 300
    assert table(("shop,n\n" + "".join(f"{word},1\n" for word in words)).encode(encoding))["shop"] == words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"x, ""y""\nz",1\n', {"a": ['x, "y"\nz'], "b": [1]}),
        ('a,b\n"say \\"hi\\", he said",1\n', {"a": ['say "hi", he said'], "b": [1]}),
        ('a,b\n"C:\\",1\n"D:\\",2\n', {"a": ["C:\\", "D:\\"], "b": [1, 2]}),
        ('a\tb\n5" pipe\t1\n6" pipe\t2\n', {"a": ['5" pipe', '6" pipe'], "b": [1, 2]}),
        ("a,b\n'tis,1\nboys',2\n", {"a": ["'tis", "boys'"], "b": [1, 2]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ('price\n1.5\n""\n\n2\n', {"price": [1.5, None, 2]}),
        ("note\nwell, yes\nno, never\n", {"note": ["well, yes", "no, never"]}),
        ("a,b\nx;y,1\nz;w,2\n", {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("a,b,a\n1,2,3\n", {"a": [1], "b": [2], "a_2": [3]}),
        ("a,,c\nx,y,z\nu,v,w\n", {"a": ["x", "u"], "column_2": ["y", "v"], "c": ["z", "w"]}),
        (",v\nnorth,1\nsouth,2\n", {"column_1": ["north", "south"], "v": [1, 2]}),
        ("0,1\n0.5,2\n", {"0": [0.5], "1": [2]}),
        ("land,2023,2024\nPeru,1,2\n", {"land": ["Peru"], "2023": [1], "2024": [2]}),
        ("a,b\n\nx,\ny,2\n", {"a": ["x", "y"], "b": [None, 2]}),
        (",0\n0,1.5\n1,2.5\n", {"0": [1.5, 2.5]}),
        ("Report,\nk,v\nx,1\n", {"k": ["x"], "v": [1]}),
        ("Group,,Other\nk,v,w\nx,1,2\n", {"k": ["x"], "v": [1], "w": [2]}),
        ("k,,v\nx,y,NA\nz,w,1\n", {"k": ["x", "z"], "column_2": ["y", "w"], "v": [None, 1]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_layouts_that_could_be_taken_for_others(text, expected):
    assert table(text) == expected


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "1.5,x\n2.5,y\n",
            "line 1.*--header-line 0",
            {"header_line": 0},
            {"column_1": [1.5, 2.5], "column_2": ["x", "y"]},
        ),
        ("A,B,C\nk,x,y\nq,1,2\n", "line 1.*--header-line", {"header_line": 2}, {"k": ["q"], "x": [1], "y": [2]}),
        ("a b\n1 200\n", "--delimiter space", {"delimiter": " "}, {"a": [1], "b": [200]}),
        ("name\nDoe, Jo\nRoe, Al\n", "--delimiter tab", {"delimiter": "tab"}, {"name": ["Doe, Jo", "Roe, Al"]}),
        ("a b\nx 1\ny 2\n", "--delimiter space", {"delimiter": "space"}, {"a": ["x", "y"], "b": [1, 2]}),
        ("город\nМосква\n".encode("cp1251"), "line 1.*--encoding", {"encoding": "cp1251"}, {"город": ["Москва"]}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(content, message, options, expected):
    with pytest.raises(DataError, match=message):
        table(content)
    assert table(content, **options) == expected


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"Bonn,1", "expected 3 fields, found 2: 'Bonn,1'"),
        (b"Bonn,1,2,3", "expected 3 fields, found 4: 'Bonn,1,2,3'"),
        (b'"Bonn,1,2', "a quote is not closed: '\"Bonn,1,2'"),
        (b"B\xffnn,1,2", "it has bytes that are not text in the file's --encoding: 'B\\x00nn,1,2'"),
    ],
)
@pytest.mark.parametrize("last", [b"", b'"Rome, Italy",1,2\n'])
def test_a_malformed_line_costs_only_itself_and_has_its_true_number(small_blocks, line, problem, last):
    before = "Title\r\n\r\n" + HEADER + '"Köln\nNord",1,2\n\n' * 100
    values, rejected = table_and_rejections(before.encode() + line + "\nKöln,1,2\n".encode() * 40 + last)
    assert rejected == [(1, f"t.csv, line 304: {problem}")]
    assert values["shop"] == ["Köln\nNord"] * 100 + ["Köln"] * 40 + ["Rome, Italy"] * bool(last)


@pytest.mark.parametrize("every", [1, 2, 10, 1000])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_rows_may_leave_out_their_empty_last_fields(every, delimiter):
    notes = [None if (row + 1) % every else "fragile" for row in range(300)]
    text = "shop,price,note\n" + "".join(
        f"Rome,{row},{note or ''}".rstrip(",") + "\n" for row, note in enumerate(notes)
    )
    assert table(text.replace(",", delimiter)) == {"shop": ["Rome"] * 300, "price": list(range(300)), "note": notes}


@pytest.mark.parametrize("writing", [1, 15, 150, 299])
def test_an_empty_last_field_may_be_written_in_some_rows_only(writing):
    text = "north;south;closed\n" + "".join(f"{row};7{';' * (row < writing)}\n" for row in range(300))
    assert table(text) == {"north": list(range(300)), "south": [7] * 300, "closed": [None] * 300}


@pytest.mark.parametrize(("short", "rejected"), [("Bonn,1,2\n", 1), ("Bonn,1\n" * 3, 3)])
def test_short_rows_are_damage_if_they_are_strays_or_lack_more_than_others_leave_empty(short, rejected):
    _, [(count, _)] = table_and_rejections("shop,a,b,note\n" + "Rome,1,2,new\n" * 9 + "Oslo,1,2,\n" + short)
    assert count == rejected


@pytest.mark.parametrize(
    "subtotal", ["{} Total,,{}", "Total {},,{}", "Subtotal,,{1}", "Total,,{1}", "{},Total,{}", "{} Ergebnis,,7"]
)
def test_subtotals_are_set_aside(subtotal):
    groups = (f"{area},pen,1.5\n{area},ink,2\n{subtotal.format(area, 3.5)}\n" for area in ("North", "South"))
    text = "area,item,amount\n" + "".join(groups) + "Grand Total,,7\n"
    values, [(count, detail)] = table_and_rejections(text)
    if subtotal == "{},Total,{}":  # In tidy statistics, that is a category.
        assert (len(values["item"]), count) == (6, 1)
    else:
        assert (values["amount"], count) == ([1.5, 2, 1.5, 2], 3)
        assert "line 4: it is a row of totals" in detail


def test_subtotals_beside_nothing_but_numbers():
    text = "area;amount\nNorth;1.000,5\nNorth;2,5\nNorth Total;1.003\nSouth;4,5\nSouth Total;4,5\nTotal;1.007,5\n"
    assert table_and_rejections(text)[0] == {"area": ["North", "North", "South"], "amount": [1000.5, 2.5, 4.5]}


def test_data_that_has_the_word_total_is_data():
    rows = ["Shell,Bonn,2", "Total,Rome,2", "Colgate,Oslo,3", "Colgate Total,Oslo,4", "Total,,9", "Total,Bonn,1"]
    assert table("brand,shop,count\n" + "\n".join(rows))["count"] == [2, 2, 3, 4, 9, 1]


@pytest.mark.parametrize("above", ["place,sale,sale\n", "where,how much,how many\n"])
def test_two_header_lines_need_the_option_and_either_may_be_chosen(above):
    with pytest.raises(DataError, match="--header-line"):
        table(above + CLEAN)
    assert table(above + CLEAN, header_line=2) == VALUES
    values, [(count, _)] = table_and_rejections(HEADER + above + BODY, header_line=1)
    assert (values, count) == (VALUES, 1)


def test_rows_of_units_and_totals_are_set_aside():
    assert table_and_rejections(HEADER + ",EUR,pieces\n" + BODY + "Total,28.75,12\n") == (
        VALUES,
        [(2, "t.csv, line 2: it is a row of units or descriptions: ',EUR,pieces'")],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n \n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-5], "cut short"),
        (CLEAN * 40 + "x\n" * 200, "mostly malformed .200 of 320 lines.*line 161"),
        (b"PK\x03\x04\x14\x00", "Excel workbook"),
        ("<!DOCTYPE html>\n<html>", "web page"),
    ],
)
def test_files_that_are_errors(content, message):
    with pytest.raises(DataError, match=message):
        chunks(content)


def test_selection_renames_and_an_ignored_column_cannot_be_ambiguous():
    selection = Selection(exclude=("odd",), known=("price",))
    assert table(" Price ;odd\n2;1.234\n", selection=selection) == {"price": [2]}


def test_chunks_do_not_depend_on_how_the_stream_hands_out_bytes(small_blocks):
    class Trickle(io.BytesIO):
        def read(self, size=-1):
            return super().read(min(size, 7))

    raw = (HEADER + BODY * 50).encode("utf-16")
    trickled = list(read_text(Trickle(raw), "t.csv", "csv", ReadOptions(), Selection()))
    assert trickled == chunks(raw)
    assert len(trickled) > 5
    assert trickled[-1].start + trickled[-1].batch.num_rows == 150


@pytest.mark.parametrize(
    ("name", "head", "expected"),
    [
        ("a.TSV.GZ", b"", "csv"),
        ("a.jsonl.zst", b"", "jsonl"),
        ("a.ndjson.1", b"", "jsonl"),
        ("part-0", gzip.compress(b'{"a": 1}\n' * 9000)[:60], "jsonl"),
        ("export.txt", CLEAN.encode("utf-16"), "csv"),
        ("notes.txt", b"Read me.\nFirst, look.\nThen leap\nand land\n", None),
        ("model.bin", bytes(range(256)), None),
    ],
)
def test_the_format_is_told_by_name_or_content(name, head, expected):
    assert text_format(name, head) == expected


@pytest.mark.parametrize("options", [{"delimiter": "::"}, {"encoding": "klingon"}, {"encoding": "hex"}])
def test_unusable_options(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        ReadOptions.parse(options)
