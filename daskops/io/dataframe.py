"""Lists from Dask DataFrames, a partition at a time."""

from typing import Any, NamedTuple

import pyarrow as pa
from dask.highlevelgraph import HighLevelGraph

from daskops.arrow.chunks import join
from daskops.arrow.decoded import Decoded, DecodedBlock, naming
from daskops.arrow.entries import unify_fields
from daskops.arrow.layout import Layout, is_text, only_column
from daskops.arrow.nesting import conform
from daskops.arrow.target import ListOptions, resolve_target
from daskops.arrow.unpack import observed_shape, unpack_levels
from daskops.graph import streams
from daskops.graph.cuts import Cuts, Family
from daskops.graph.running import BlockGetter, collect
from daskops.graph.streams import Given, Stream
from daskops.io import in_memory
from daskops.kernels.arrays import PartialShape
from daskops.ragged import sizing
from daskops.ragged.rows import ListRows
from daskops.ragged.stored import MemoryColumn, StreamedColumn, list_layout, lists_from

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
    kept: list[MemoryColumn]


class _Findings(NamedTuple):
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
        table = in_memory.pandas_to_table(frame, name, keep)
        name = only_column(table.schema, options.complex, keep) if name is None else name
        front, *kept = (in_memory.column_of(table, own) for own in (name, *keep))
        try:
            layout = list_layout(front.stored_field, options.complex)
        except TypeError as error:
            raise TypeError(f"{error}{_TEXT_ADVICE if is_text(front.data.type) else ''}") from None
    return _Partition(label=label, name=name, layout=layout, front=front.data, kept=kept)


def _survey(partition: _Partition) -> _Findings:
    label, name, layout, front, kept = partition
    with naming(label, name):
        items = sum(int(unpack_levels(own, layout, 1)[0].lengths.sum()) for own in front.chunks)
        shapes = (observed_shape(own, layout) for own in front.chunks if layout.dtype is not None)
        shape = next(filter(None, shapes), None)
    return _Findings(
        label=label,
        name=name,
        layout=layout,
        shape=shape,
        fields=[own.stored_field for own in kept],
        rows=len(front),
        items=items,
    )


def _decoded(partition: _Partition, model: _Findings, options: ListOptions) -> DecodedBlock:
    label, name, layout, front, _ = partition
    if layout.dtype is not None and layout != model.layout:  # it may not have been surveyed
        if _survey(partition).items:
            layouts = [(model.label, model.layout), (label, layout)]
            resolve_target(name, layouts, options, lambda: model.shape)
        else:
            layout = Layout((None,), None)
    parts = []
    first_row = 0
    for array in front.chunks:
        parts.append(
            Decoded(content=array, layout=layout, label=label, column=name, first_row=first_row)
        )
        first_row += len(array)
    return DecodedBlock(parts)


def _kept(partition: _Partition, number: int, field: pa.Field) -> pa.Array:
    with naming(partition.label):
        arrays = partition.kept[number].data.chunks or [pa.nulls(0)]
        return join([conform(array, field.type) for array in arrays])


def _first_surveys(surveys: Stream) -> list[_Findings]:
    """Survey partitions one by one until one shows the type."""
    getter = BlockGetter(surveys, range(surveys.count))
    found: list[_Findings] = []
    for index in range(surveys.count):
        found += getter.get([index])
        if found[-1].shape and found[-1].items:
            break
    return found


def _partitions(frame: Any, request: Wanted) -> Stream:
    if not hasattr(frame, "to_delayed") or not hasattr(frame, "map_partitions"):
        raise TypeError(
            f"from_dataframe takes a Dask DataFrame, not {type(frame).__name__}; see from_arrow"
        )
    if frame.ndim == 2 and request.column is not None:
        wanted = {request.column, *request.keep}
        needed = [n for n in frame.columns if any(f"{own}.".startswith(f"{n}.") for own in wanted)]
        frame = frame[needed] if len(needed) == len(wanted) else frame
    delayed = frame.to_delayed()
    name = delayed[0].key[0]
    graph = HighLevelGraph.from_collections(name, dict(delayed[0].dask))
    frames = Given(name=name, count=len(delayed), graph=graph)
    return streams.apply(
        "from-dataframe", _convert, frames, each=range(len(delayed)), request=request
    )


def from_dataframe(frame: Any, request: Wanted, blocksize: int, known_sizes: bool) -> ListRows:
    partitions = _partitions(frame, request)
    all_surveys = streams.apply("survey", _survey, partitions)
    surveys = collect(all_surveys) if known_sizes else _first_surveys(all_surveys)
    with_rows = [survey for survey in surveys if survey.rows] or surveys
    filled = [survey for survey in with_rows if survey.items] or with_rows
    model = next((survey for survey in filled if survey.shape), filled[0])
    layouts = [(survey.label, survey.layout) for survey in filled]
    target = resolve_target(model.name, layouts, request.options, lambda: model.shape)
    decoded = streams.apply("partition", _decoded, partitions, model=model, options=request.options)
    front = lists_from(decoded, decoded, target)
    columns = {}
    for number, name in enumerate(request.keep):
        field = unify_fields([(survey.label, survey.fields[number]) for survey in with_rows])
        stream = streams.apply("column", _kept, partitions, number=number, field=field)
        columns[name] = StreamedColumn(stream, field)
    cuts = Cuts.like(decoded, None, Family(blocksize))
    rows = ListRows(cuts=cuts, columns=columns, front=front, name=model.name)
    if not known_sizes:
        return rows
    cuts.note_sizes([survey.rows for survey in surveys])
    if target.type.ragged_rank == 1:
        length = target.type.length
        counts = [
            (own.items // target.ratio(own.layout) if length is None else own.rows * length,)
            for own in surveys
        ]
        rows = rows.with_front(front.with_counts(counts))
    return sizing.rechunk(sizing.compute_chunk_sizes(rows), blocksize)
