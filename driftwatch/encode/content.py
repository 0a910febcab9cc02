"""Free text and vectors. Each has a size, which is binned like a number, and unit-length features, which are summed."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Codes, Flags, Floats, Singles
from driftwatch.arrow.buffers import not_null, spread, string_buffers
from driftwatch.arrow.meanings import prose_meaning, respelled
from driftwatch.arrow.numerals import as_vectors
from driftwatch.encode.buffers import numbers, storage, strings, vectors
from driftwatch.encode.encoder import FEATURES, Encoder, Extras
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.native.bins import CLIP
from driftwatch.results import Kind
from driftwatch.stats.kernels import median_bandwidth

_AXES = 8
_COMMON_PART = np.float32(np.exp(-1 / 4))
"""The mean Fourier feature of a row at the usual distance from the centre."""
_PIECE = 4096
"""Features are made for this many rows at a time, which bounds their memory."""


@dataclass(frozen=True, eq=False)
class ContentEncoder(Encoder):
    size: NumericEncoder
    projection: Singles
    """From features to a few coordinates. It is random: learned directions would fit the reference's own noise."""
    size_name: ClassVar[str] = "norm"

    @property
    def width(self) -> int:
        return self.size.width + _AXES

    def sizes(self, array: pa.Array) -> Floats:
        """Each value's size: NaN if it is missing, infinite if it is malformed."""
        raise NotImplementedError

    def features(self, array: pa.Array) -> tuple[Flags, Singles]:
        """Which values have a finite size, and their features."""
        raise NotImplementedError

    def conform(self, array: pa.Array) -> pa.Array:
        return written_lists(array)

    def encode(self, array: pa.Array, bins: Codes, coordinates: Singles, own: bool) -> Extras:
        array = self.conform(array)
        self.size.encode_numbers(self.sizes(array), bins, coordinates)
        sums, axes = np.zeros(FEATURES), coordinates[self.size.width :]
        axes[:] = 0
        for start in range(0, len(array), _PIECE):
            usable, features = self.features(array.slice(start, _PIECE))
            sums += features.sum(axis=0, dtype=np.float64)
            axes[:, start + np.flatnonzero(usable)] = np.clip(features @ self.projection, -CLIP, CLIP).T
        return Extras(feature_sums=sums)

    def bin_kernel(self) -> Floats:
        return self.size.bin_kernel()

    def validate(self) -> None:
        self.size.validate()
        if self.projection.shape != (FEATURES, _AXES):
            raise ValueError(f"the features of {self.name!r} do not fit their coordinates")


def random_projection(rng: np.random.Generator) -> Singles:
    return rng.normal(0, (2 / _AXES) ** 0.5, (FEATURES, _AXES)).astype(np.float32)


def written_lists(array: pa.Array) -> pa.Array:
    """`array`, as lists if it is text that spells lists of numbers."""
    if storage(array.type) != "text" or not all(value.startswith("[") for value in spread(array)):
        return array
    return array if (lists := as_vectors(strings(array))) is None else lists


def _tidied(array: pa.Array) -> pa.Array:
    """Text with composed accents and no outer spaces. Untidy values too rare to show among 64 are left as they are."""
    if storage(array.type) == "text" and any(prose_meaning(value) != value for value in spread(array, 64)):
        return respelled(array, lambda values: map(prose_meaning, values))
    return array


def _untidy_share(sample: pa.Array) -> float:
    return float(np.mean([prose_meaning(value) != value for value in spread(strings(sample), 4096) or [""]]))


def _text_lengths(array: pa.Array) -> Floats:
    return numbers(pc.utf8_length(strings(array)).cast(pa.float64())).astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class TextEncoder(ContentEncoder):
    """Its size is the length in characters, and its features are hashed words and word pairs."""

    verbatim: bool = False
    """Whether text is not tidied, because format version 1 counted this column's as it was."""
    kind: ClassVar[Kind | None] = "text"
    size_name: ClassVar[str] = "length"

    @classmethod
    def learn(cls, name: str, array: pa.Array, rng: np.random.Generator) -> "TextEncoder":
        return cls(name, NumericEncoder.learn(name, _text_lengths(_tidied(array))), random_projection(rng))

    def conform(self, array: pa.Array) -> pa.Array:
        return array if self.verbatim else _tidied(array)

    def upgraded(self, sample: pa.Array) -> "TextEncoder":
        return replace(self, verbatim=_untidy_share(sample) > 0.002)

    def sizes(self, array: pa.Array) -> Floats:
        return _text_lengths(array)

    def features(self, array: pa.Array) -> tuple[Flags, Singles]:
        from driftwatch.native.jit.hashing import hash_ngrams

        text = strings(array)
        features = np.zeros((len(text) - text.null_count, FEATURES), np.float32)
        hash_ngrams(*string_buffers(text.drop_null()), features)
        return not_null(text), features


def _norms(array: pa.Array, length: int) -> Floats:
    usable, matrix = vectors(array, length)
    norms = np.where(not_null(array), np.inf, np.nan)
    # Unit vectors differ in length by rounding error alone, which must not become a distribution to defend.
    mantissas, exponents = np.frexp(1.0003 * np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)))
    norms[usable] = np.ldexp(np.round(mantissas * 128) / 128, exponents)
    return norms


def _orthogonal_normals(length: int, rng: np.random.Generator) -> Floats:
    """Frequencies that do not repeat each other, so that fewer directions of change are missed than by chance."""
    basis = np.linalg.qr(rng.standard_normal((max(length, FEATURES), min(length, FEATURES))))[0]
    return np.asarray((basis if length >= FEATURES else basis.T) * len(basis) ** 0.5)


@dataclass(frozen=True, eq=False)
class VectorEncoder(ContentEncoder):
    """Its size is the norm. Its features are random Fourier features of a Gaussian kernel at the median distance.

    Under that kernel any two rows are 60% alike, which only makes every effect look small. So the features lose the
    part that all rows share, and are scaled to length 1 again.
    """

    centre: Singles
    frequencies: Singles
    kind: ClassVar[Kind | None] = "vector"

    @classmethod
    def learn(cls, name: str, array: pa.Array, length: int, rng: np.random.Generator) -> "VectorEncoder":
        matrix = vectors(array, length)[1]
        matrix = matrix if len(matrix) else np.zeros((1, length), np.float32)
        frequencies = _orthogonal_normals(length, rng) / median_bandwidth(matrix)
        size = NumericEncoder.learn(name, _norms(array, length))
        centre = np.sort(matrix[:512], axis=0)[len(matrix[:512]) // 2]  # A median that cannot overflow
        return cls(name, size, random_projection(rng), centre, np.clip(frequencies, -1e38, 1e38).astype(np.float32))

    def sizes(self, array: pa.Array) -> Floats:
        return _norms(array, len(self.centre))

    def features(self, array: pa.Array) -> tuple[Flags, Singles]:
        usable, matrix = vectors(array, len(self.centre))
        with np.errstate(over="ignore", invalid="ignore"):
            angles = np.nan_to_num((matrix - self.centre) @ self.frequencies, copy=False)
        features = np.float32(2**0.5) * np.sin(angles + np.float32(np.pi / 4)) - _COMMON_PART  # sin + cos, in one call
        return usable, features / np.sqrt(np.einsum("ij,ij->i", features, features))[:, None]

    def validate(self) -> None:
        super().validate()
        if self.centre.ndim != 1 or self.frequencies.shape != (len(self.centre), FEATURES):
            raise ValueError(f"the frequencies of {self.name!r} do not fit its vectors")
