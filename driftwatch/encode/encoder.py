"""What every kind of column is turned into: a bin for each row, and coordinates for the joint test."""

import functools
import zlib
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Codes, Flags, Floats, Singles
from driftwatch.arrow.buffers import spread
from driftwatch.arrow.meanings import is_uuid, label_meaning, respelled
from driftwatch.encode.buffers import present, storage
from driftwatch.native.bins import BINS, MISSING, VALUE_BINS
from driftwatch.results import Kind

FEATURES = 256
"""The length of the feature vector whose mean stands for a text or vector column."""
MISSING_DISTANCE = 1.5
"""How far a missing value lies from a present one, on the coordinate that says which it is."""


@dataclass(frozen=True)
class Extras:
    """What an encoder counts besides bins."""

    unseen: Flags | None = None
    feature_sums: Floats | None = None


NO_EXTRAS = Extras()


@dataclass(frozen=True, eq=False)
class Encoder:
    """Learned from the reference's sample, and fixed from then on. Its fields are what a reference file stores."""

    name: str
    kind: ClassVar[Kind | None] = None

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return 0

    @functools.cached_property
    def digest(self) -> int:
        """Tells this encoder's bins from those of any other."""
        digest = zlib.crc32(self.name.encode(errors="backslashreplace"))
        for value in (getattr(self, field.name) for field in fields(self)):
            if isinstance(value, Encoder):
                value = value.digest
            if isinstance(value, np.ndarray | int | float):
                digest = zlib.crc32(np.asarray(value).tobytes(), digest)
        return digest

    def encode(self, array: pa.Array, bins: Codes, coordinates: Singles, own: bool) -> Extras:
        """Fill bins[row] and coordinates[axis, row], which are padded. `own` rows are the reference's."""
        raise NotImplementedError

    def conform(self, array: pa.Array) -> pa.Array:
        """The same values, as the reference would have them. `encode` does this itself."""
        return array

    def tested(self, array: pa.Array) -> pa.Array:
        """The values whose distribution is tested, for putting a change into words or pictures."""
        return self.conform(array)

    def upgraded(self, sample: pa.Array) -> "Encoder":
        """An encoder of format version 1, which knew no other spellings, completed from the reference's `sample`."""
        return self

    def validate(self) -> None:
        """Raise a ValueError if stored fields would make `encode` leave its arrays."""

    def kernel(self) -> Floats:
        """The kernel over all bins, in which an invalid or a missing value is like no other."""
        kernel = np.eye(BINS)
        kernel[:VALUE_BINS, :VALUE_BINS] = self.bin_kernel()
        return kernel

    def bin_kernel(self) -> Floats:
        """How alike the value bins are: the kernel of the column's MMD."""
        return np.eye(VALUE_BINS)


@dataclass(frozen=True, eq=False)
class PresenceEncoder(Encoder):
    """For a skipped column, of which only the missing share is watched."""

    reason: str

    def conform(self, array: pa.Array) -> pa.Array:
        """Identifiers are not compared, but their form is, and a UUID has several."""
        if storage(array.type) == "text" and any(is_uuid(v) and label_meaning(v) != v for v in spread(array, 8)):
            return respelled(array, lambda values: map(label_meaning, values))
        return array

    def encode(self, array: pa.Array, bins: Codes, coordinates: Singles, own: bool) -> Extras:
        bins[: len(array)] = np.where(present(array), 0, MISSING)
        return NO_EXTRAS
