"""Lists from Dask DataFrames, a partition at a time."""

from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
from dask.task_spec import TaskRef

from daskops.arrow.columns import kept_entries, kept_path, unify_fields
from daskops.arrow.layout import Layout, find_layout
from daskops.arrow.target import Request, Target, resolve_target
from daskops.arrow.unpack import unpack_lengths
from daskops.io import in_memory
from daskops.io.handle import naming
from daskops.kernels.arrays import PartialShape
from daskops.kernels.block import Block
from daskops.kernels.cuts import Extent
from daskops.ragged import sizing, streams
from daskops.ragged.recut import Recipe, Source, gather
from daskops.ragged.rows import Kept, Rows


class _Survey(NamedTuple):
    """What a partition shows: object columns have no type until their cells are seen."""

    label: str
    layout: Layout
    shape: PartialShape | None
    fields: list[pa.Field]
    rows: int
    stored_items: int


def _to_table(partition: Any, index: int, request: Request) -> tuple[str, pa.Table, Layout]:
    label = f"partition {index}"
    with naming(label):
        table = in_memory.pandas_to_table(partition, request)
        try:
            return (
                label,
                table,
                find_layout(table.schema, request.column, request.complex, request.keep),
            )
        except TypeError as error:
            advice = (
                "; Dask turns object columns into text unless the DataFrame is made under "
                "dask.config.set({'dataframe.convert-string': False})"
            )
            raise TypeError(f"{error}{advice * ('string, not a list' in str(error))}") from None


def _survey(converted: tuple[str, pa.Table, Layout], request: Request) -> _Survey:
    label, table, layout = converted
    with naming(label, layout.name):
        fields = [kept_path(table.schema, name)[1] for name in request.keep]
        items = sum(
            int(unpack_lengths(array, layout)[0].sum())
            for array in table.column(layout.path[0]).chunks
        )
        return _Survey(label, layout, in_memory.observe(table, layout), fields, len(table), items)


def _convert(
    converted: tuple[str, pa.Table, Layout],
    request: Request,
    target: Target,
    fields: list[pa.Field],
    model: _Survey,
) -> tuple[Any, ...]:
    label, table, layout = converted
    if (
        layout.dtype is not None and layout != model.layout and len(table)
    ):  # it may not have been surveyed
        resolve_target({model.label: model.layout, label: layout}, request, lambda: model.shape)
    with naming(label, layout.name):
        block: Block = in_memory.table_to_block(table, layout, target)
        return block, *(kept_entries(table, kept_path(table.schema, f.name)[0], f) for f in fields)


def _first_surveys(surveys: streams.Stream) -> list[_Survey]:
    """Survey partitions one by one until one shows the type."""
    found: list[_Survey] = []
    for index in range(surveys.npartitions):
        found += streams.collect(
            gather("survey-one", surveys, [Recipe([Source(index)], None)], index)
        )
        if found[-1].shape and found[-1].stored_items:
            break
    return found


def from_dataframe(frame: Any, request: Request, blocksize: int, known_sizes: bool) -> Rows:
    if not hasattr(frame, "to_delayed") or not hasattr(frame, "map_partitions"):
        raise TypeError(
            f"from_dataframe takes a Dask DataFrame, not {type(frame).__name__}; see from_arrow"
        )
    if frame.ndim == 2 and request.column is not None:
        wanted = [request.column, *request.keep]
        needed = [
            name
            for name in frame.columns
            if any(f"{own}.".startswith(f"{name}.") for own in wanted)
        ]
        frame = frame[needed] if len(needed) == len(set(wanted)) else frame
    partitions = frame.to_delayed()
    calls = (
        (_to_table, TaskRef(part.key), index, request) for index, part in enumerate(partitions)
    )
    tables = streams.from_calls(
        "from-dataframe", ([part.key for part in partitions], request), calls, partitions[:1]
    )
    all_surveys = streams.apply("survey", _survey, tables, request=request)
    surveys = streams.collect(all_surveys) if known_sizes else _first_surveys(all_surveys)
    filled = [survey for survey in surveys if survey.rows] or surveys
    filled = [survey for survey in filled if survey.stored_items] or filled
    model = next((survey for survey in filled if survey.shape), filled[0])
    target = resolve_target(
        {survey.label: survey.layout for survey in filled}, request, lambda: model.shape
    )
    labelled = [
        [(survey.label, field) for field in survey.fields]
        for survey in surveys
        if survey.rows or survey is model
    ]
    fields = [unify_fields(own) for own in zip(*labelled)]

    bundles = streams.apply(
        "convert", _convert, tables, request=request, target=target, fields=fields, model=model
    )
    data, *kept = (
        streams.apply("partition", itemgetter(i), bundles) for i in range(1 + len(fields))
    )
    columns = {field.name: Kept.of_arrow(stream, field) for field, stream in zip(fields, kept)}
    rows = Rows(
        data,
        target.dtype,
        target.length,
        target.inner,
        None,
        None,
        columns=columns,
        name=model.layout.name,
    )
    if not known_sizes:
        return rows
    extents = [
        Extent(
            s.rows,
            s.stored_items // target.ratio(s.layout)
            if target.length is None
            else s.rows * target.length,
        )
        for s in surveys
    ]
    return sizing.rechunk(sizing.with_extents(rows, extents).without_empty_blocks(), blocksize)
