"""Arrow tables of pandas objects, and of anything with Arrow's interface."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from daskops.columns.arrow.nested_types import storage_of, storage_type
from daskops.columns.errors import UnusableType, naming_misfits
from daskops.columns.lossless.python_values import is_pandas, to_chunks
from daskops.plan.frame import UNNAMED

_SPARK_VECTOR = ["type", "size", "indices", "values"]


def with_index_as_columns(frame: Any) -> Any:
    """A DataFrame with the levels of the index as its first columns, if any of them has a name."""
    if frame.ndim == 1:
        frame = frame.to_frame(UNNAMED if frame.name is None else frame.name)
    names = frame.index.names
    is_column = [name is not None and name in frame.columns for name in names]
    for level, name in enumerate(names):
        if is_column[level]:
            keys = frame.index.get_level_values(level)
            if frame[name].ndim == 1 and not keys.equals(frame[[name]].set_index(name).index):
                raise ValueError(
                    f"the index and a column are both named {name!r}, and differ; rename one, or "
                    "call reset_index(drop=True)"
                )
    levels = [level for level in range(len(names)) if not is_column[level]]
    if all(names[level] is None for level in levels):
        return frame
    return frame.reset_index(levels)


def is_within(name: str, column: object) -> bool:
    """Whether a dotted name is that column, or a field inside it."""
    return f"{name}.".startswith(f"{column}.")


def pandas_to_table(frame: Any, column: str | None, keep: Sequence[str] | None) -> pa.Table:
    """The columns that may be needed, or with no `keep` all. Others need not be convertible."""
    needs_index = keep is None or any(name in keep for name in frame.index.names)
    frame = with_index_as_columns(frame if needs_index else frame.reset_index(drop=True))
    wanted = [name for name in (column, *(keep or ())) if name is not None]
    has_column = column is not None and any(is_within(column, present) for present in frame.columns)
    names, arrays = [], []
    for name, series in frame.items():
        is_needed = keep is None or any(is_within(needed, name) for needed in wanted)
        try:
            if is_needed or not has_column:
                with naming_misfits(f"the column {name!r}"):
                    arrays.append(to_chunks(series))
                names.append(str(name))
        except UnusableType:
            if is_needed:
                raise
    return pa.table(arrays, names)


def is_arrow(data: Any) -> bool:
    interfaces = "__arrow_c_stream__", "__arrow_c_array__", "__arrow_array__"
    return is_pandas(data, "DataFrame", "Series") or any(hasattr(data, name) for name in interfaces)


def as_table(data: Any, column: str | None, keep: Sequence[str] | None) -> pa.Table:
    if is_pandas(data, "DataFrame", "Series"):
        return pandas_to_table(data, column, keep)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data)
    is_stream = hasattr(data, "__arrow_c_stream__")
    if hasattr(data, "columns") or isinstance(data, pa.RecordBatchReader):
        return pa.RecordBatchReader.from_stream(data).read_all() if is_stream else pa.table(data)
    entries = pa.chunked_array(data if is_stream else [pa.array(data)])
    if getattr(entries.type, "extension_name", None) == "awkward":  # it only notes the layout
        entries = pa.chunked_array(map(storage_of, entries.chunks), storage_type(entries.type))
    if pa.types.is_struct(entries.type) and entries.type.names != _SPARK_VECTOR:
        return pa.Table.from_arrays(entries.flatten(), schema=pa.schema(list(entries.type)))
    name = getattr(data, "name", None)
    return pa.table({name if isinstance(name, str) and name else column or UNNAMED: entries})
