"""From bytes to UTF-8 lines that end in a line feed, one for each line of the original."""

import codecs

import numpy as np

from driftwatch.arrays import Ints

UNDECODABLE = b"\0"
"""Replaces bytes that do not fit the encoding. The parsers reject a line that holds it."""
REPLACE = "driftwatch.undecodable"
codecs.register_error(REPLACE, lambda error: ("\0", error.end))

_UNITS = {"utf-16-le": "<u2", "utf-16-be": ">u2", "utf-32-le": "<u4", "utf-32-be": ">u4"}
_SAMPLE_BYTES = 1024


def detect_encoding(raw: bytes, given: str | None, *, final: bool = False) -> str | None:
    """The encoding of `raw`, or None while it is ASCII, which leaves the question open. More follows unless `final`.

    A byte-order mark overrules the `given` encoding, because that option holds for both sides of a comparison.
    """
    wide = b"\0" in raw[:200]  # Left to choose freely, the library takes some short texts for UTF-16.
    sample = _sample(raw + b"\n" if final and not wide else raw, wide)
    if sample.isascii() and not wide and not given:
        return None
    from charset_normalizer import from_bytes

    candidates = ["utf-8", "cp1252", *(["utf-16", "utf-32", *_UNITS] if wide else [])]
    # Tables are full of digits and symbols, which the default threshold takes for garbled text.
    matches = from_bytes(sample, cp_isolation=candidates, threshold=1.0, preemptive_behaviour=False)
    # They come best first, but "°C" in UTF-8 scores no better than the "Â°C" that Windows-1252 makes of it.
    match = min(matches, key=lambda match: wide or match.encoding != "utf_8", default=None)
    name = codecs.lookup(match.encoding if match and (match.bom or not given) else given or "utf-8").name
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if raw.startswith((b"\0", b"\xfe")) else "-le")
    return name.removesuffix("-sig")


def _sample(raw: bytes, wide: bool) -> bytes:
    """The first text that is not ASCII, cut after a separator so that no character is split."""
    first = 0 if wide or raw.isascii() else int((np.frombuffer(raw, np.uint8) > 127).argmax())
    sample = raw[max(first - 64, 0) : first + _SAMPLE_BYTES]
    end = max(map(sample.rfind, b'\r\n\t,;" ')) + 1
    return sample[: end + -end % 4 if wide else end]  # Whole code units


def whole_lines(raw: bytes, encoding: str | None) -> int:
    """How many bytes of `raw` are whole lines. A last carriage return waits for its line feed."""
    if encoding in _UNITS:
        return int(line_ends(raw, encoding).max(initial=0))
    end = raw.rfind(b"\n") + 1
    return max(end, raw.rfind(b"\r", end, -1) + 1)


def line_ends(raw: bytes, encoding: str | None) -> Ints:
    """The offset just past each line ending."""
    unit = np.dtype(_UNITS.get(encoding or "", "u1"))
    codes = np.frombuffer(raw, unit, len(raw) // unit.itemsize)
    ends = codes == ord("\n")
    ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return (np.flatnonzero(ends) + 1) * unit.itemsize


def decode_lines(raw: bytes, encoding: str | None) -> bytes:
    text = raw
    if encoding not in (None, "utf-8") or not raw.isascii():
        # Files that were joined with cat have a byte-order mark at each seam.
        decoded = raw.decode(encoding or "utf-8", REPLACE).removeprefix("\ufeff").replace("\n\ufeff", "\n")
        text = decoded.encode(errors="replace")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = text.removesuffix(b"\x1a")  # The end-of-file mark of DOS
    return text if text.endswith(b"\n") or not text else text + b"\n"
