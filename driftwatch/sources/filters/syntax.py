"""Parsing a filter into a tree. Negations are pushed down to the leaves, so that pruning need not reason about them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, NoReturn
from zoneinfo import ZoneInfo

from driftwatch.errors import OptionError

MAX_DEPTH = 64

_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"""(?P<date>{_DATE})|(?P<number>{_NUMBER}(?![\w.]))|(?P<word>\w[\w.]*)
    |(?P<quoted>'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`)|(?P<symbol><=|>=|<>|!=|==|&&|\|\||\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"==": "=", "<>": "!=", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "[": "(", "]": ")"}
_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@dataclass(frozen=True)
class Value:
    """A literal, in each of the ways in which a column might need it."""

    text: str
    number: float | None = None
    time: int | None = None
    """Microseconds since the epoch."""
    quoted: bool = False


@dataclass(frozen=True)
class Comparison:
    column: str
    operator: str
    value: Value


@dataclass(frozen=True)
class Missing:
    column: str
    negated: bool


@dataclass(frozen=True)
class Junction:
    every: bool
    """True for "and", False for "or"."""
    terms: tuple["Condition", ...]


Condition = Comparison | Missing | Junction


def parse(text: str, zone: str = "UTC") -> Condition:
    """The tree of a filter, or an `OptionError` that says where it stops making sense.

    >>> parse("not price is null")
    Missing(column='price', negated=True)
    """
    return _Parser(text, zone).whole()


def _negate(condition: Condition) -> Condition:
    match condition:
        case Comparison(column, operator, value):
            return Comparison(column, _OPPOSITES[operator], value)
        case Missing(column, negated):
            return Missing(column, not negated)
        case Junction(every, terms):
            return Junction(not every, tuple(map(_negate, terms)))


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int

    @property
    def keyword(self) -> str:
        return _SYNONYMS.get(self.text, self.text.lower())

    @property
    def content(self) -> str:
        return self.text[1:-1].replace(2 * self.text[0], self.text[0]) if self.kind == "quoted" else self.text


class _Parser:
    def __init__(self, text: str, zone: str) -> None:
        self._text, self._zone = text, UTC if zone == "UTC" else ZoneInfo(zone)
        tokens = [_Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._tokens = [_Token("end", "", len(text)), *reversed(tokens)]

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def whole(self) -> Condition:
        condition = self._junction("or", 0)
        if self._next.kind != "end":
            self._fail("'and', 'or' or the end")
        return condition

    def _junction(self, word: str, depth: int) -> Condition:
        terms: list[Condition] = []
        while not terms or self._accept(word):
            terms.append(self._junction("and", depth) if word == "or" else self._factor(depth))
        return terms[0] if len(terms) == 1 else Junction(word == "and", tuple(terms))

    def _factor(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise OptionError(f"the filter is nested more than {MAX_DEPTH} levels deep")
        if self._accept("not"):
            return _negate(self._factor(depth + 1))
        if self._accept("("):
            inner = self._junction("or", depth + 1)
            self._expect(")")
            return inner
        if self._next.kind not in ("word", "quoted"):
            self._fail("a column name")
        return self._test(self._tokens.pop().content.strip())

    def _test(self, column: str) -> Condition:
        if self._next.keyword in _OPPOSITES:
            return Comparison(column, self._tokens.pop().keyword, self._value())
        if self._accept("is"):
            negated = self._accept("not")
            self._expect("null")
            return Missing(column, negated)
        if self._accept("not"):
            return _negate(self._set(column))
        if self._next.kind == "end" or self._next.keyword in ("and", "or", ")"):
            return Comparison(column, "=", Value("true", 1))
        return self._set(column)

    def _set(self, column: str) -> Condition:
        if self._accept("between"):
            low = self._value()
            self._expect("and")
            return Junction(True, (Comparison(column, ">=", low), Comparison(column, "<=", self._value())))
        if not self._accept("in"):
            self._fail("a comparison, 'in', 'between' or 'is null'")
        self._expect("(")
        values = [self._value()]
        while self._accept(","):
            values.append(self._value())
        self._expect(")")
        return Junction(False, tuple(Comparison(column, "=", value) for value in values))

    def _value(self) -> Value:
        if self._next.keyword in ("date", "timestamp") and self._tokens[-2].kind == "quoted":
            self._tokens.pop()
        token = self._next
        if token.keyword in ("true", "false"):
            return Value(self._tokens.pop().keyword, int(token.keyword == "true"))
        if token.keyword == "null":
            self._fail("a value (write 'is null' or 'is not null')")
        if token.kind not in ("date", "number", "quoted") or token.text.startswith("`"):
            self._fail("a number, a date or text in quotes")
        text = token.content
        value = Value(text, _number(text), self._time(text), token.kind == "quoted")
        self._tokens.pop()
        return value

    def _time(self, text: str) -> int | None:
        if not re.fullmatch(_DATE, text):
            return None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            self._fail("a date that exists")
        since_epoch = moment.replace(tzinfo=moment.tzinfo or self._zone) - datetime(1970, 1, 1, tzinfo=UTC)
        return since_epoch // timedelta(microseconds=1)

    def _accept(self, keyword: str) -> bool:
        found = self._next.keyword == keyword
        if found:
            self._tokens.pop()
        return found

    def _expect(self, keyword: str) -> None:
        if not self._accept(keyword):
            self._fail(repr(keyword))

    def _fail(self, expected: str) -> NoReturn:
        found = "the end" if self._next.kind == "end" else f"{self._next.text!r} at character {self._next.offset + 1}"
        raise OptionError(f"the filter {self._text!r} cannot be understood: expected {expected}, found {found}")


def _number(text: str) -> float | None:
    if re.fullmatch(r"[+-]?\d{1,19}", text) and abs(int(text)) < 2**63:
        return int(text)
    return float(text) if re.fullmatch(_NUMBER, text) else None
