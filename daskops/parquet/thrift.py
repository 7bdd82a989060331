"""Read the wanted fields of Thrift compact structs, and skip the rest quickly."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from daskops.kernels.arrays import NDArray
from daskops.parquet import thrift_jit as wire

_NO_NUMBERS = np.empty((0, 0), np.int64)


class ListOf(NamedTuple):
    element: Any
    only: Container[int] | None = None  # the positions to read; the others become None


# A schema is int, bytes, a ListOf, or for a struct {field id: (name, schema)}; None skips.
Schema = Any


class Reader:
    def __init__(self, array: NDArray, at: int = 0) -> None:
        self.array, self.data, self.at = array, array.data, at

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value & (2**64 - 1)
        raise ValueError("a number is longer than ten bytes")

    def _list(self, schema: ListOf | None, depth: int) -> list[Any]:
        size, kind = divmod(self.data[self.at], 16)
        self.at += 1
        size = self._varint() if size == 15 else size
        if size > len(self.data) - self.at:
            raise ValueError("a list is longer than its data")
        element, only = schema or (None, None)
        kind = max(kind, wire.BYTE)  # a bool in a list takes a byte
        return [
            self._value(kind, element if only is None or i in only else None, depth + 1)
            for i in range(size)
        ]

    def _value(self, kind: int, schema: Schema, depth: int) -> Any:
        if wire.I16 <= kind <= wire.I64 and (schema is int or schema is None):
            raw = self._varint()
            return (raw >> 1) ^ -(raw & 1)
        if kind == wire.STRUCT and isinstance(schema, dict):
            return self.struct(schema)
        if kind == wire.BINARY and schema in (bytes, None):
            size = self._varint()
            self.at += size
            return schema and bytes(self.data[self.at - size : self.at])
        if (
            kind in (wire.LIST, wire.SET)
            and isinstance(schema, ListOf | None)
            and depth < wire.MAX_DEPTH
        ):
            return self._list(schema, depth)
        sizes = {wire.TRUE: 0, wire.FALSE: 0, wire.BYTE: 1, wire.DOUBLE: 8, wire.UUID: 16}
        if schema is None and kind == wire.STRUCT and self.at < len(self.data):
            self.at = wire.walk_struct(self.array, self.at, _NO_NUMBERS)
        elif schema is None and kind in sizes:
            self.at += sizes[kind]
        else:
            raise ValueError("a field has the wrong type")
        return None

    def struct(self, schema: Schema, until: str | None = None) -> dict[str, Any]:
        """The named fields that are present, stopping early after the field `until`."""
        fields: dict[str, Any] = {}
        number = 0
        while until not in fields:
            step, kind = divmod(self.data[self.at], 16)
            self.at += 1
            if not kind:
                break
            number = number + step if step else self._value(wire.I16, int, 0)
            name, field = schema.get(number, (None, None))
            value = self._value(kind, field, 0)
            if name:
                fields[name] = value
        return fields
