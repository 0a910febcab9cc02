import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftwatch.outputs.text import LONGEST_LABEL, label, printable


@pytest.mark.parametrize("text", ["price", "Köln 大阪 שלום", r"C:\new\data", "👩\u200d🔬", "[red]<b>"])
def test_ordinary_text_is_left_alone(text):
    assert printable(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\r\n\tb", r"a\r\n\tb"),
        ("\x1b[2J\x00\x7f\x9b", r"\x1b[2J\x00\x7f\x9b"),
        ("a\u202eb\u2066\u2028", r"a\u202eb\u2066\u2028"),
        (b"caf\xe9".decode(errors="surrogateescape"), r"caf\udce9"),
    ],
)
def test_what_a_terminal_would_obey_is_escaped_once(text, shown):
    assert printable(text) == printable(shown) == shown


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("\\n\n\x1bx1b\ud800", max_size=4), max_size=40))
def test_different_names_make_different_labels(names):
    assert len({label(name).encode() for name in names}) == len(names)


def test_long_labels_are_cut_and_still_differ():
    first, second = label("x" * 5000 + "a"), label("x" * 5000 + "b")
    assert first != second
    assert len(first) == len(second) == LONGEST_LABEL
