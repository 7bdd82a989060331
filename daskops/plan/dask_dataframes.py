"""Between frames and Dask DataFrames, lazily, a partition for a block."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

from daskops.columns import tree
from daskops.columns.arrow.encodings import joinable
from daskops.columns.arrow.nested_types import (
    array_at,
    conform,
    has_values,
    leaves_of,
    storage_type,
)
from daskops.columns.dotted_paths import find_path
from daskops.columns.errors import UnknownColumn, naming, naming_misfits
from daskops.columns.lossless.python_values import to_array
from daskops.columns.type_inference import type_of, unify_fields
from daskops.columns.types import ColumnType
from daskops.formats.stored.in_memory_arrow import ArrowLists, shape_in, stored_block
from daskops.formats.stored.list_options import ListOptions
from daskops.formats.stored.stored_rows import StoredBlock
from daskops.graph import streams
from daskops.graph.block_getter import one_by_one
from daskops.graph.computation import collect, from_graph
from daskops.graph.layers import as_objects
from daskops.graph.partitioning import Partitioning
from daskops.graph.repeatability import has_shuffle, unrepeatable_steps
from daskops.graph.streams import Bundle, Stream
from daskops.kernels.ndarrays import PartialShape
from daskops.plan import row_export
from daskops.plan.frame import UNNAMED, Frame
from daskops.plan.lazy_column import Blocks, LazyColumn, Recipe, of_arrays, of_stored
from daskops.plan.pandas_tables import is_within, with_index_as_columns


def is_dask_dataframe(value: object) -> bool:
    """A Series counts."""
    return hasattr(value, "to_delayed") and hasattr(value, "map_partitions")


def _graph_of(optimised: Any) -> tuple[str, int, HighLevelGraph]:
    keys = optimised.__dask_keys__()
    # `from_delayed` can make aliases that do not know their own keys, which arrays cannot fuse.
    tasks = {
        key: Alias(key, task.target) if isinstance(task, Alias) else task
        for key, task in optimised.__dask_graph__().items()
    }
    return keys[0][0], len(keys), HighLevelGraph.from_collections(keys[0][0], tasks)


def partitions_of(frame: Any) -> Stream:
    name, count, graph = _graph_of(frame.optimize())
    if not (steps := unrepeatable_steps(graph)):
        return streams.given(name, count, graph)
    if has_shuffle(steps):
        return from_graph(name, count, graph)
    # Fusing renames steps, which would hide that two frames share one that must run only once.
    return from_graph(*_graph_of(frame.optimize(fuse=False)))


def _as_columns(number: int, partition: Any, labels: Sequence[object] | None = None) -> Any:
    """A partition with its index among the columns, which must be those that Dask expects."""
    with naming(f"partition {number}"):
        columns = with_index_as_columns(partition)
        if labels is None:
            return columns
        if not len(columns):  # then it may have any index
            return columns.reindex(columns=list(labels))
        if absent := [label for label in labels if label not in columns]:
            raise ValueError(f"it has no column or index {absent[0]!r}, unlike Dask's meta")
        if more := [label for label in columns if label not in labels]:
            raise ValueError(
                f"it has the column or index {more[0]!r}, which Dask's meta lacks; give that in "
                "meta=, or drop it, as reset_index(drop=True) drops an index"
            )
    return columns


def _column(number: int, columns: Any, label: object, field: pa.Field | None = None) -> pa.Array:
    with naming_misfits(f"partition {number} of the column {str(label)!r}"):
        array = to_array(columns[label], None if field is None else field.type)
        return tree.take(array, slice(None))  # a copy, which holds no other partition's rows


def _is_typed(arrow_type: pa.DataType) -> bool:
    leaves = leaves_of(pa.nulls(0, arrow_type))
    return not any(pa.types.is_null(storage_type(leaf.type)) for leaf in leaves)


def _shown_type(series: Any) -> pa.DataType | None:
    """The type of a column of Dask's meta. Objects and unknown categories do not show theirs."""
    from dask.dataframe.utils import has_known_categories

    is_category = series.dtype == "category"
    if (series.dtype.categories if is_category else series).dtype == object:
        return None
    if is_category and not has_known_categories(series):
        return None
    with naming_misfits(f"the column {str(series.name)!r}"):
        arrow_type = to_array(series).type
    return joinable(arrow_type) if is_category else arrow_type


class _Seen(NamedTuple):
    """A column in one partition."""

    type: pa.DataType
    has_values: bool


def _glance(number: int, partition: Any, known: Collection[object]) -> dict[object, _Seen]:
    """The types that are not `known`. A partition without rows may have any."""
    columns = _as_columns(number, partition)
    labels = [label for label in columns if len(columns) and label not in known]
    arrays = {label: _column(number, columns, label) for label in labels}
    return {label: _Seen(array.type, has_values(array)) for label, array in arrays.items()}


def _found_types(
    partitions: Stream, shown: Mapping[object, Any], doubted: Set[object], looks_at_all: bool
) -> dict[object, pa.DataType]:
    """Partitions are computed until the `doubted` columns have types. They may show an index too.

    Lists with no values may be of any type, so those count only if a column has no others.
    """
    glances = _each("types", _glance, partitions, known=[n for n in shown if n not in doubted])
    fields: dict[object, pa.Field] = {}
    filled: set[object] = set()
    for block, types in enumerate(collect(glances) if looks_at_all else one_by_one(glances)):
        for label, (arrow_type, is_filled) in types.items():
            seen = pa.field(str(label), joinable(arrow_type))
            if is_filled and label not in filled:
                filled.add(label)
                fields[label] = seen
            elif is_filled or label not in filled:
                earlier = "earlier partitions", fields.get(label, seen)
                fields[label] = unify_fields([earlier, (f"partition {block}", seen)])
        is_settled = fields.keys() == filled and all(_is_typed(f.type) for f in fields.values())
        if fields and is_settled and not looks_at_all:
            break
    index = {label: field.type for label, field in fields.items() if label not in shown}
    return index | {
        label: fields[label].type if label in fields else pa.null() if known is None else known
        for label, known in shown.items()
    }


def _shape_in(number: int, array: pa.Array, lists: pa.Field, complex: bool | None) -> Any:
    with naming(f"partition {number}", lists.name):
        return shape_in(array, lists, complex)


def _field_in(number: int, array: pa.Array, column: str, name: str) -> pa.Array:
    """What a dotted name means in one partition's array of a column."""
    path = find_path(pa.schema([(column, array.type)]), name)
    if path is None:
        raise UnknownColumn(f"partition {number} has no column {name!r}")
    return array_at(array, path[1:])


def _stored(number: int, array: pa.Array, lists: ArrowLists) -> StoredBlock:
    label, name = f"partition {number}", lists.field.name
    rows = stored_block(pa.chunked_array([array]), label, name, 0, len(array))
    return replace(lists.stored(rows), first_row=None)


def _each(step: str, function: Any, source: Stream, /, **options: Any) -> Stream:
    """A function of each partition's number and block."""
    return streams.apply(step, function, source, each=range(source.count), **options)


@dataclass(frozen=True, eq=False)
class _PartitionColumn(Recipe):
    """A column of some pandas frames."""

    frames: Stream
    label: object
    stored: pa.Field

    def type(self, *types: ColumnType) -> ColumnType:
        return type_of(self.stored)

    def blocks(self, *blocks: Blocks) -> Blocks:
        arrays = _each("column", _column, self.frames, label=self.label, field=self.stored)
        return of_arrays(arrays, self.stored).blocks


def lists_in(table: Frame, name: str, options: ListOptions) -> LazyColumn:
    """A column of `from_dask_dataframe`, or a field inside one, as a reader's options ask.

    Each partition is taken in its own type, so that ``dtype=`` can reconcile them.
    """
    field = table.find(name).arrow_field(name)
    column = name if name in table.columns else next(n for n in table.columns if is_within(name, n))
    recipe = table.columns[column].recipe
    assert isinstance(recipe, _PartitionColumn)
    whole = _each("column", _column, recipe.frames, label=recipe.label)
    arrays = _each("field", _field_in, whole, column=column, name=name)

    def observe() -> PartialShape | None:
        shapes = _each("observe", _shape_in, arrays, lists=field, complex=options.complex)
        return next(filter(None, one_by_one(shapes)), None)

    lists = ArrowLists.of("the first partitions", field, options, observe)
    stored = _each("partition", _stored, arrays, lists=lists)
    return LazyColumn.of(lists.target.type, of_stored(stored, lists.target, stored))


def from_dask_dataframe(
    frame: Any, blocksize: int, trusts_meta: bool = True, surveyed: Collection[str] = ()
) -> Frame:
    """The levels of an index that has a name become columns.

    Objects take their type from the first partitions, and unless it `trusts_meta`, so does every
    other column. Those of them that are `surveyed` take it from all the partitions.
    """
    from dask.dataframe.utils import make_meta

    if frame.ndim == 1:
        frame = frame.to_frame(UNNAMED if frame.name is None else frame.name)
    meta = with_index_as_columns(make_meta(frame))
    names = list(map(str, meta.columns))
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a table needs columns with different names, not {names}")
    partitions = partitions_of(frame)
    types = shown = {label: _shown_type(series) for label, series in meta.items()}
    if doubted := {label for label in shown if shown[label] is None or not trusts_meta}:
        types = _found_types(partitions, shown, doubted, looks_at_all=False)
    # An Arrow dtype that the first partitions bear out is that of all, and stays as it is.
    confirmed = {
        label: arrow_type
        for label, arrow_type in shown.items()
        if hasattr(meta[label].dtype, "pyarrow_dtype") and types[label] == joinable(arrow_type)
    }
    types |= confirmed
    if doubted := {label for label in doubted - confirmed.keys() if str(label) in surveyed}:
        types = _found_types(partitions, types, doubted, looks_at_all=True)
    frames = _each("columns", _as_columns, partitions, labels=tuple(types))
    columns = {
        str(label): LazyColumn(_PartitionColumn(frames, label, pa.field(str(label), arrow_type)))
        for label, arrow_type in types.items()
    }
    counter = streams.apply("count-rows", len, partitions)
    return Frame(partitioning=Partitioning.unknown(counter, blocksize), columns=columns)


def _pandas_type(arrow_type: pa.DataType) -> pa.DataType:
    """pandas computes on no views, and Dask counts a value once for each dictionary that has it."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return joinable(arrow_type)


def _as_pandas(first_row: int | None, bundle: Bundle, types: Mapping[str, pa.DataType]) -> Any:
    import pandas as pd

    arrays = (pd.arrays.ArrowExtensionArray(conform(a, t)) for a, t in zip(bundle, types.values()))
    index = pd.RangeIndex(first_row or 0, (first_row or 0) + len(bundle[0]))
    return pd.DataFrame(dict(zip(types, arrays)), index, copy=False)


def to_dask_dataframe(frame: Frame) -> Any:
    import dask.dataframe as dd

    types = {f.name: _pandas_type(f.type) for f in row_export.schema_of(frame)}
    firsts, sizes = frame.partitioning.first_rows(), frame.partitioning.sizes
    bundles = row_export.arrow_bundles(frame, "to-pandas")
    partitions = streams.apply("to-pandas", _as_pandas, bundles, each=firsts, types=types)
    meta = _as_pandas(0, Bundle(pa.nulls(0, arrow_type) for arrow_type in types.values()), types)
    divisions = (*firsts, sum(sizes) - 1) if sizes and all(sizes) else None
    delayed = as_objects(partitions).to_delayed(optimize_graph=False).tolist()
    return dd.from_delayed(delayed, meta, divisions)
