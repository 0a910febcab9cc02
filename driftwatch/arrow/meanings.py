"""What text means, however a format spells it: as a label, or as a number."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Floats
from driftwatch.arrow.buffers import from_numpy, from_strings, matches, not_null, raw_values, spread
from driftwatch.arrow.casts import as_numbers, try_cast
from driftwatch.arrow.numerals import ACCOUNTING_ZERO, Numerals, ascii_digits, looks_like_number
from driftwatch.arrow.spellings import ALL_SPELLINGS, TRUTHS, truth_flags, truth_pair, without

LIST_ENDS = "[]{}\"' "
LIST_SEPARATOR = r"""["']?\s*[,;|]\s*["']?|["']\s+["']"""
"""Between the items of ["a", "b"], Python's ['a', 'b'], NumPy's ['a' 'b'], PostgreSQL's {a,b}, and a|b."""

_TRUTH_WORDS = {
    word: truth for pair in (*TRUTHS, ("1", "0")) for word, truth in zip(pair, ("true", "false"), strict=True)
}
_NUMERAL = re.compile(r"(?:\+|(-))?0*(\d+)(?:(?:\.|,(?!\d{3}$))(\d*?)0*)?")
_UUID = re.compile(r"(?i)(?:[0\\]x|\{)?([0-9a-f]{8})" + r"-?([0-9a-f]{4})" * 3 + r"-?([0-9a-f]{12})\}?")

_DURATIONS = (
    # 08:15, 3:04:05 PM, "0 days 00:12:34" of pandas, "1 day, 2:03:04" of Python, and PostgreSQL's
    r"(?i)^(?:(?P<days>-?\d+) days?,? ?)?(?:(?P<sign>[-+]?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?[ \x{202f}]?(?P<half>[ap]m)?)?$",
    # ISO 8601
    r"^(?P<sign>-?)P(?:(?P<days>-?\d+)D)?(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?"
    r"(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?(?P<half>)$",
)
_LIKE_DURATION = re.compile(r"-?\d+ days?\b|[-+]?\d+:[0-5]\d|-?P(-?\d+D|T\d)")


def label_meaning(value: str, *, flag: bool = False) -> str:
    """One spelling for all that stand for the same label. Only in a `flag` column are F, NO and 0 false.

    >>> [label_meaning(value) for value in ("007", "3.0", "ＵＳ ", "['a' 'b']")], label_meaning("Yes", flag=True)
    (['7', '3', 'US', '["a", "b"]'], 'true')
    """
    value = unicodedata.normalize("NFKC", value).strip()
    if len(value) >= 32 and (uuid := _UUID.fullmatch(value)):
        return "-".join(uuid.groups()).lower()
    if len(value) < 64 and (number := _NUMERAL.fullmatch(value)):
        value = f"{number[1] or ''}{number[2]}.{number[3] or ''}".removesuffix(".")
    elif value[:1] + value[-1:] in ("[]", "{}"):
        items = re.split(LIST_SEPARATOR, " ".join(value.strip(LIST_ENDS).split()))
        return "[" + ", ".join(f'"{item}"' for item in items if item) + "]"
    return _TRUTH_WORDS.get(value.lower(), value) if flag else value


def is_uuid(value: str) -> bool:
    return bool(_UUID.fullmatch(value))


def prose_meaning(value: str) -> str:
    return unicodedata.normalize("NFC", value).strip()


def respelled(text: pa.Array, respell: Callable[[list[str]], Iterable[str]]) -> pa.Array:
    """Strings, or a dictionary of them, as `respell` rewrites the distinct ones."""
    coded = text if pa.types.is_dictionary(text.type) else text.dictionary_encode()
    return from_strings(respell(coded.dictionary.to_pylist())).take(coded.indices)


def looks_like_quantity(value: str) -> bool:
    value = value.strip()
    return looks_like_number(value) or bool(_LIKE_DURATION.match(value) or re.match(ACCOUNTING_ZERO, value))


def read_numbers(text: pa.Array) -> pa.Array:
    """Strings as float64: numerals in any style, booleans as 1 and 0, durations and times of day as seconds.

    If some are none of these, the result is strings, in which the others have been written plainly.

    >>> read_numbers(pa.array(["$1,250.50", "$-", "N/A"])).to_pylist()
    [1250.5, 0.0, None]
    >>> read_numbers(pa.array(["0 days 00:01:30", "1:00", "oops"])).to_pylist()
    ['90', '3600', 'oops']
    """
    if (plain := try_cast(text, pa.float64())) is not None:
        return plain
    text = without(pc.utf8_trim_whitespace(ascii_digits(text)), ALL_SPELLINGS)
    sample = spread(text)
    if pair := truth_pair(sample, expected=True):
        true, false = truth_flags(text, pair)
        text = _where_known(from_numpy(true.astype(np.float64), true | false), text)
    elif 2 * sum(bool(_LIKE_DURATION.match(value)) for value in sample) > len(sample):
        for pattern in _DURATIONS:
            text = _where_known(_seconds(text, pattern), text)
    else:
        numerals = Numerals(pc.replace_substring_regex(text, ACCOUNTING_ZERO, "0"), rare_units=False)
        text = numerals.read(numerals.likeliest_mark())
    plain = try_cast(text, pa.float64()) if text.type == pa.string() else text.cast(pa.float64(), safe=False)
    return text if plain is None else plain


def _where_known(numbers: pa.Array, text: pa.Array) -> pa.Array:
    return pc.coalesce(numbers.cast(pa.string()), text)


def _seconds(text: pa.Array, pattern: str) -> pa.Array:
    groups = pc.extract_regex(text, pattern)

    def number(name: str) -> Floats:
        parsed = as_numbers(groups.field(name))
        return np.where(not_null(parsed), raw_values(parsed, np.float64), 0.0)

    days, hours, half = number("days"), number("hours"), groups.field("half")
    hours = np.where(matches(half, "."), hours % 12 + np.where(matches(half, "(?i)p"), 12, 0), hours)
    clock = hours * 3600 + number("minutes") * 60 + number("seconds")
    # A sign belongs to the clock in "-1 days +23:59:50", and to the whole in "-P1DT2H".
    days = np.where(matches(text, "^-P"), -days, days)
    seconds = days * 86_400 + np.where(matches(groups.field("sign"), "-"), -clock, clock)
    return from_numpy(seconds, not_null(groups) & matches(text, r"\d"))
