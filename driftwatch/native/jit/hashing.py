"""The compiled forms of `driftwatch.native.hashing`, and the hashes of words."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwatch.arrays import Array, Codes, Floats, Hashes, Ints, Singles
from driftwatch.native.hashing import FNV_PRIME, FNV_START, GOLDEN, mix
from driftwatch.native.jit.compiler import compiled, f4, helper, i4, i8, reads, u1, u4, u8, writes

_ONE = np.uint64(1)


_mix = helper(mix)


@helper
def _hash_bytes(data: Codes, start: np.int64, stop: np.int64) -> np.uint64:
    bits = FNV_START
    for at in range(start, stop):
        bits = (bits ^ np.uint64(data[at])) * FNV_PRIME
    return _mix(bits)


@compiled((u8, i8, i8))
def random_keys(stream: np.uint64, start: int, count: int) -> Floats:
    keys = np.empty(count, np.float64)
    for i in range(count):
        keys[i] = np.int64(_mix(stream + np.uint64(start + i) * GOLDEN) >> np.uint64(11)) * 2.0**-53
    return keys


@compiled((reads(i4), reads(u1)))
def hash_strings(offsets: NDArray[np.int32], data: Codes) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        hashes[i] = _hash_bytes(data, np.int64(offsets[i]), np.int64(offsets[i + 1])) | _ONE
    return hashes


@compiled(*[(reads(bits), writes(u8)) for bits in (u4, u8)])
def absorb(bits: Array, hashes: Hashes) -> None:
    for i in range(len(hashes)):
        product = (hashes[i] + bits[i]) * GOLDEN
        hashes[i] = product ^ (product >> np.uint64(29))


@compiled((reads(u8), reads(u8)))
def probe(hashes: Hashes, table: Hashes) -> Ints:
    places, mask = np.empty(len(hashes), np.int64), len(table) - 1
    for i in range(len(hashes)):
        place = np.int64(hashes[i] >> np.uint64(32)) & mask
        while table[place] != 0 and table[place] != hashes[i]:
            place = (place + 1) & mask
        places[i] = place if table[place] != 0 else -1
    return places


@helper
def _in_word(byte: np.uint8) -> bool:
    return bool(48 <= byte <= 57 or 97 <= (byte | 32) <= 122 or 128 <= byte < 0xE3)


@helper
def _add_feature(row: Singles, bits: np.uint64) -> None:
    row[np.int64(bits >> np.uint64(32)) % len(row)] += 1 if bits & _ONE else -1


@compiled((reads(i4), reads(u1), writes(f4, 2)), reorder_sums=True)
def hash_ngrams(offsets: NDArray[np.int32], data: Codes, out: Singles) -> None:
    """Fill the zeroed out[text] with signed counts of hashed tokens and token pairs, scaled to length 1.

    A token is a run of letters and digits, one other ASCII sign, or one character from U+3000 on, where scripts that
    use no spaces begin.
    """
    for i in range(len(out)):
        row, at, end, previous = out[i], np.int64(offsets[i]), np.int64(offsets[i + 1]), np.uint64(0)
        while at < end:
            start, at = at, at + 1
            if data[start] <= 32:
                continue
            word = _in_word(data[start])
            while at < end and (_in_word(data[at]) if word else 128 <= data[at] < 192):
                at += 1
            token = _hash_bytes(data, start, at)
            _add_feature(row, token)
            if previous:
                _add_feature(row, _mix(previous * GOLDEN + token))
            previous = token
        squares = 0.0
        for feature in range(len(row)):
            squares += row[feature] * row[feature]
        if squares == 0:
            row[0] = squares = 1
        inverse = np.float32(1 / math.sqrt(squares))
        for feature in range(len(row)):
            row[feature] *= inverse
