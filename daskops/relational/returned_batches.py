"""Make a record batch of what a user's function returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from daskops.columns.arrow import array_rows as arrow_rows
from daskops.columns.arrow.encodings import has_dictionary, with_wide_indices
from daskops.columns.arrow.nested_types import conform
from daskops.columns.errors import naming_misfits
from daskops.columns.lossless.arrow_casts import require_no_null
from daskops.columns.lossless.python_values import is_pandas, to_array
from daskops.plan.pandas_tables import as_table, is_arrow, with_index_as_columns


def _columns(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    if isinstance(result, pa.Array | pa.ChunkedArray) or not is_arrow(result):
        raise TypeError(
            "the function must return a record batch, a table or a dict of columns, not "
            f"{type(result).__name__}"
        )
    if is_pandas(result, "DataFrame", "Series"):
        pairs = [(str(name), series) for name, series in with_index_as_columns(result).items()]
    else:
        table = as_table(result, None, None)
        pairs = list(zip(table.column_names, table.columns))
    if len(columns := dict(pairs)) < len(pairs):
        raise ValueError(f"the function gave columns of one name: {[name for name, _ in pairs]}")
    return columns


def _fitted(name: str, returned: Any, field: pa.Field | None, is_declared: bool) -> pa.Array:
    if (
        field is not None
        and isinstance(returned, pa.Array)
        and field.nullable
        and returned.type == field.type
    ):
        return returned
    what = f"the function's column {name!r}"
    if field is None:
        with naming_misfits(what):
            array = to_array(returned)
        array = conform(array, with_wide_indices(array.type))
    else:
        wanted = f"the schema's {field.type}"
        if not is_declared:
            wanted = f"{field.type}, which its first rows showed (pass schema= to choose a type)"
        with naming_misfits(what, f"does not fit {wanted}"):
            array = to_array(returned, field.type, is_declared)
            require_no_null(array, field)
    return array


def as_batch(result: Any, schema: pa.Schema | None, is_declared: bool) -> dict[str, pa.Array]:
    """Columns of one length: those of `schema`, or else in the types that they have.

    They may be views of the function's memory until they are `joined` or `detached`.
    """
    columns = _columns(result)
    names = list(columns) if schema is None else schema.names
    if odd := [name for name in (*names, *columns) if (name in columns) != (name in names)]:
        problem = "gave no column" if odd[0] in names else "gave a column that the schema lacks:"
        raise ValueError(f"the function {problem} {odd[0]!r}")
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"the function must give columns that are named by strings, not {names}")
    fields = [None] * len(names) if schema is None else schema
    arrays = {
        name: _fitted(name, columns[name], field, is_declared) for name, field in zip(names, fields)
    }
    for name, array in arrays.items():
        if len(array) != len(arrays[names[0]]):
            raise ValueError(
                f"the function gave {len(arrays[names[0]])} rows of the column {names[0]!r}, and "
                f"{len(array)} of {name!r}"
            )
    return arrays


def joined(results: Sequence[pa.Array]) -> pa.Array:
    """In memory of its own. A slice would keep the whole input alive, and travel with it."""
    together = arrow_rows.concat(results)
    is_shared = has_dictionary(together.type)  # joining copies all but dictionaries
    return together.copy_to(pa.default_cpu_memory_manager()) if is_shared else together


def _addresses(array: pa.Array) -> list[int]:
    return [buffer.address for buffer in array.buffers() if buffer is not None]


def _detached(array: pa.Array, ours: set[int]) -> pa.Array:
    if pa.types.is_primitive(array.type):
        return array if ours.issuperset(_addresses(array)) else pa.concat_arrays([array])
    is_slice = ours.issuperset(_addresses(array)) and not has_dictionary(array.type)
    return array if is_slice else joined([array])


def detached(results: Iterable[pa.Array], inputs: Iterable[pa.Array]) -> list[pa.Array]:
    """Results that the function cannot write to again. Slices of its input are not copied."""
    ours = {address for array in inputs for address in _addresses(array)}
    return [_detached(array, ours) for array in results]
