"""A table's columns, which its files may store under other names, or not at all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

FIELD_ID = b"PARQUET:field_id"
PHYSICAL_NAME = b"delta.columnMapping.physicalName"
_DROPPED = "\0"


def physical_name(column: pa.Field) -> str:
    return str((column.metadata or {}).get(PHYSICAL_NAME, b"").decode() or column.name)


@dataclass(frozen=True, eq=False)
class TableSchema:
    arrow: pa.Schema
    id_key: bytes | None = None
    """Where a column's metadata has its id, if ids and not names identify columns."""
    former_names: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By id, for files that have no ids."""

    def rename(self, stored: pa.Schema) -> pa.Schema:
        """A file's schema under the table's names. A column that the table has dropped gets one that nothing picks."""
        return pa.schema(self._renamed(stored, self.arrow))

    def conform(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A batch of a file under the table's names, and without the fields that it has dropped from within lists."""
        if (schema := self.rename(batch.schema)) == batch.schema:
            return batch
        typed = zip(batch.columns, schema.types, self._renamed(batch.schema, self.arrow, prune=True), strict=True)
        arrays = [array if array.type == kind else array.view(kind).cast(kept.type) for array, kind, kept in typed]
        return pa.record_batch(arrays, schema.names)

    def _renamed(self, stored: Iterable[pa.Field], columns: Iterable[pa.Field], prune: bool = False) -> list[pa.Field]:
        by_id, by_name = {}, {}
        for column in columns:
            if number := (column.metadata or {}).get(self.id_key):
                by_id[number] = column
            for name in self.former_names.get(int(number or -1)) or [physical_name(column)]:
                by_name[name.casefold()] = column
        renamed = []
        for own in stored:
            number = (own.metadata or {}).get(FIELD_ID)
            column = by_id.get(number) if number and by_id else by_name.get(own.name.casefold())
            if column is not None:
                renamed.append(own.with_name(column.name).with_type(self._retyped(own.type, column.type, prune)))
            elif not prune:
                renamed.append(own.with_name(_DROPPED + own.name))
        return renamed

    def _retyped(self, stored: pa.DataType, kind: pa.DataType, prune: bool) -> pa.DataType:
        if pa.types.is_timestamp(stored) and pa.types.is_timestamp(kind):
            return pa.timestamp(stored.unit, kind.tz)  # The table says whether they are instants. INT96 cannot.
        if pa.types.is_struct(stored) and pa.types.is_struct(kind):
            return pa.struct(self._renamed(stored, kind, prune))
        if pa.types.is_map(stored) and pa.types.is_map(kind):
            item = self._retyped(stored.item_type, kind.item_type, prune)
            return pa.map_(stored.key_field, stored.item_field.with_type(item))
        if (pa.types.is_list(stored) or pa.types.is_large_list(stored)) and hasattr(kind, "value_type"):
            listed = pa.list_ if pa.types.is_list(stored) else pa.large_list
            return listed(stored.value_field.with_type(self._retyped(stored.value_type, kind.value_type, prune)))
        return stored
