"""Lists from Dask DataFrames, a partition at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from daskops.columns.arrow_buffers import observed_shape, unpack_levels
from daskops.columns.conversion import ListOptions, list_layout, resolve_conversion
from daskops.columns.decoded import DecodedBlock
from daskops.columns.errors import naming, naming_misfits
from daskops.columns.layout import Layout, is_text, only_column
from daskops.columns.lossless.python_values import to_array
from daskops.columns.numpy_entries import unify_fields
from daskops.graph import streams
from daskops.graph.block_getter import one_by_one
from daskops.graph.computation import collect
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Stream
from daskops.io import in_memory
from daskops.kernels.ndarrays import PartialShape
from daskops.plan import block_sizes, memory_columns
from daskops.plan.dataframes import is_dask_dataframe, partitions_of
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import LazyColumn, lists_from, of_arrays
from daskops.plan.pandas_tables import pandas_to_table
from daskops.plan.values_per_block import ValueCounts

_TEXT_ADVICE = (
    "; Dask turns object columns into text unless the DataFrame is made under "
    "dask.config.set({'dataframe.convert-string': False})"
)


class Wanted(NamedTuple):
    column: str | None
    keep: tuple[str, ...]
    options: ListOptions


class _Partition(NamedTuple):
    label: str
    name: str
    layout: Layout
    front: pa.ChunkedArray
    kept: list[in_memory.InTable]


class _SeenTypes(NamedTuple):
    """What a partition shows: object columns have no type until their cells are seen."""

    label: str
    name: str
    layout: Layout
    shape: PartialShape | None
    fields: list[pa.Field]
    rows: int
    items: int
    """What the rows' stored lengths add up to."""


def _convert(index: int, frame: Any, request: Wanted) -> _Partition:
    label = f"partition {index}"
    (name, keep, options) = request
    with naming(label):
        table = pandas_to_table(frame, name, keep)
        name = only_column(table.schema, options.complex, keep) if name is None else name
        front, *kept = (in_memory.column_of(table, column_name) for column_name in (name, *keep))
        try:
            layout = list_layout(front.field, options.complex)
        except TypeError as error:
            raise TypeError(f"{error}{_TEXT_ADVICE if is_text(front.data.type) else ''}") from None
    return _Partition(label=label, name=name, layout=layout, front=front.data, kept=kept)


def _survey(partition: _Partition) -> _SeenTypes:
    label, name, layout, front, kept = partition
    with naming(label, name):
        items = sum(int(unpack_levels(array, layout, 1)[0].lengths.sum()) for array in front.chunks)
        shapes = (
            observed_shape(array, layout) for array in front.chunks if layout.dtype is not None
        )
        shape = next(filter(None, shapes), None)
    return _SeenTypes(
        label=label,
        name=name,
        layout=layout,
        shape=shape,
        fields=[column.field for column in kept],
        rows=len(front),
        items=items,
    )


def _decoded(partition: _Partition, model: _SeenTypes, options: ListOptions) -> DecodedBlock:
    label, name, layout, front, _ = partition
    if layout.dtype is not None and layout != model.layout:  # it may not have been surveyed
        if _survey(partition).items:
            layouts = [(model.label, model.layout), (label, layout)]
            resolve_conversion(name, layouts, options, lambda: model.shape)
        else:
            layout = Layout((None,), None)
    return DecodedBlock(memory_columns.decoded(front, name, layout, 0, len(front), label).parts)


def _kept(partition: _Partition, number: int, field: pa.Field) -> pa.Array:
    with naming_misfits(f"{partition.label} of the column {field.name!r}"):
        return to_array(partition.kept[number].data, field.type)


def _first_surveys(surveys: Stream) -> list[_SeenTypes]:
    """Survey partitions one by one until one shows the type."""
    found: list[_SeenTypes] = []
    for survey in one_by_one(surveys):
        found.append(survey)
        if survey.shape and survey.items:
            break
    return found


def _partitions(frame: Any, request: Wanted) -> Stream:
    if not is_dask_dataframe(frame):
        raise TypeError(
            f"from_dataframe takes a Dask DataFrame, not {type(frame).__name__}; see from_arrow"
        )
    if frame.ndim == 2 and request.column is not None:
        wanted = {request.column, *request.keep}
        needed = [
            n
            for n in frame.columns
            if any(f"{column_name}.".startswith(f"{n}.") for column_name in wanted)
        ]
        frame = frame[needed] if len(needed) == len(wanted) else frame
    frames = partitions_of(frame)
    return streams.apply(
        "from-dataframe", _convert, frames, each=range(frames.count), request=request
    )


def from_dataframe(frame: Any, request: Wanted, blocksize: int, known_sizes: bool) -> Frame:
    partitions = _partitions(frame, request)
    all_surveys = streams.apply("survey", _survey, partitions)
    surveys = collect(all_surveys) if known_sizes else _first_surveys(all_surveys)
    with_rows = [survey for survey in surveys if survey.rows] or surveys
    filled = [survey for survey in with_rows if survey.items] or with_rows
    model = next((survey for survey in filled if survey.shape), filled[0])
    layouts = [(survey.label, survey.layout) for survey in filled]
    conversion = resolve_conversion(model.name, layouts, request.options, lambda: model.shape)
    decoded = streams.apply("partition", _decoded, partitions, model=model, options=request.options)
    blocks = lists_from(decoded, decoded, conversion)
    columns = {}
    for number, name in enumerate(request.keep):
        field = unify_fields([(survey.label, survey.fields[number]) for survey in with_rows])
        columns[name] = of_arrays(
            streams.apply("column", _kept, partitions, number=number, field=field), field
        )
    partitioning = Partitioning.like(decoded, None, blocksize)
    if known_sizes:
        partitioning.note_sizes([survey.rows for survey in surveys])
    if known_sizes and conversion.type.ragged_rank == 1:
        length = conversion.type.length
        counts = tuple(
            survey.items // conversion.ratio(survey.layout)
            if length is None
            else survey.rows * length
            for survey in surveys
        )
        blocks = replace(blocks, counts=ValueCounts((counts,)))
    front = LazyColumn.of(conversion.type, blocks)
    rows = Frame.of_list(partitioning, front, model.name).with_kept(columns)
    return (
        block_sizes.rechunk(block_sizes.compute_chunk_sizes(rows), blocksize)
        if known_sizes
        else rows
    )
