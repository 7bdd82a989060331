"""Make a table of JSON Lines files. A block is a share of one's text, or several small ones."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
from dask.tokenize import tokenize

from daskops import settings
from daskops.columns import tree
from daskops.columns.arrow.nested_types import innermost_type
from daskops.columns.dotted_paths import dotted_names, find_path, no_such_column, with_outer_names
from daskops.columns.errors import UnknownColumn
from daskops.filters.filter import Filter
from daskops.formats.json_parser import BadLine, Parser, inferred_schema
from daskops.formats.text_lines import Run, Text
from daskops.graph import spill, streams
from daskops.graph.computation import in_parallel
from daskops.graph.partitioning import Partitioning
from daskops.graph.streams import Bundle
from daskops.io import compressed_text, file_bounds, hive
from daskops.io.data_files import DataFiles
from daskops.io.file_bounds import Keys
from daskops.plan.frame import Frame
from daskops.plan.lazy_column import of_arrays
from daskops.relational import row_filters
from daskops.storage.concurrent_requests import overlapped
from daskops.storage.store import File
from daskops.utils import printable

_SAMPLE_BYTES = 2**20


class _Range(NamedTuple):
    """The lines that begin in some bytes of a plain file."""

    text: Text
    start: int
    stop: int

    def runs(self, reader: str) -> Iterator[Run]:
        return self.text.runs_between(self.start, self.stop)


class _Share(NamedTuple):
    lines: _Range | compressed_text.Piece
    keys: Keys


@contextmanager
def _naming_lines(text: Text, run: Run, skipped: int = 0) -> Iterator[None]:
    """`skipped` lines of other files were parsed before the run's."""
    try:
        yield
    except BadLine as error:
        line = text.line_at(run.offset) + error.line - skipped
        raise ValueError(f"{text.file.label}, line {line}: {printable(error.problem)}") from None


def _first_runs(texts: Sequence[Text]) -> Iterator[tuple[Text, Run]]:
    size = 0
    for text in texts:
        with closing(text.runs()) as runs:
            for run in runs:
                yield text, run
                if (size := size + (0 if run.text.isspace() else len(run.text))) >= _SAMPLE_BYTES:
                    return


def _schema_of(texts: Sequence[Text]) -> pa.Schema:
    """That of the first rows, however many files hold them."""
    sample = list(_first_runs(texts))
    try:
        schema = inferred_schema(b"\n".join(run.text for _, run in sample))
    except BadLine as error:
        skipped = 0
        for text, run in sample:
            if error.line < skipped + (lines := run.text.count(b"\n") + 1):
                with _naming_lines(text, run, skipped):
                    raise
            skipped += lines
        raise
    if not schema:
        raise ValueError(f"{texts[0].file.label}: no row shows any field; pass schema=")
    return schema


def _blocks(texts: Sequence[Text], keys: Sequence[Keys], blocksize: int) -> list[list[_Share]]:
    """Compressed files are read through now, since nothing else tells how much text they hold."""
    measure = partial(compressed_text.piece_sizes, blocksize=blocksize)
    measured = iter(in_parallel("measure-text", measure, [text for text in texts if text.codec]))
    blocks: list[list[_Share]] = [[]]
    total, folder = 0, spill.temporary_directory()
    for text, own_keys in zip(texts, keys):
        parts: list[_Range | compressed_text.Piece]
        if text.codec:
            sizes = next(measured)
            count = len(sizes)
            parts = [compressed_text.Piece(text, blocksize, i, count, folder) for i in range(count)]
        else:
            count = -(-text.file.size // blocksize)
            edges = list(pairwise(text.file.size * i // max(count, 1) for i in range(count + 1)))
            sizes = [stop - start for start, stop in edges]
            parts = [_Range(text, *pair) for pair in edges]
        for lines, size in zip(parts, sizes):
            if blocks[-1] and total + size > blocksize:
                blocks.append([])
                total = 0
            blocks[-1].append(_Share(lines, own_keys))
            total += size
    return blocks


def _column(table: pa.Table, field: pa.Field, key: pa.Scalar | None) -> pa.Array:
    """A folder's value stands in where a row has none."""
    if table.schema.get_field_index(field.name) < 0:
        return pa.nulls(len(table), field.type) if key is None else pa.repeat(key, len(table))
    array = table[field.name].combine_chunks()
    return array if key is None else array.fill_null(key)


def _fillers(file: File, names: Iterable[str], stored: pa.Schema, is_declared: bool) -> Keys:
    """A file's keys that are fields too, in those fields' types."""
    spelled, fillers = hive.keys_in(file.store.steps(file.path)[:-1]), {}
    for name in names:
        try:
            fillers[name] = pa.scalar(spelled[name], pa.string()).cast(stored.field(name).type)
        except pa.ArrowException:
            if is_declared:
                problem = f"its folder's {name!r} is not {stored.field(name).type}"
                raise ValueError(f"{file.label}: {problem}") from None
    return fillers


def _read(shares: Sequence[_Share], parser: Parser, schema: pa.Schema, reader: str) -> Bundle:
    """The `schema` has some of the parser's fields, and partition keys."""
    bundles = []
    for lines, keys in shares:
        for run in lines.runs(reader):
            with _naming_lines(lines.text, run):
                table = parser(run.text)
            bundles.append(Bundle(_column(table, field, keys.get(field.name)) for field in schema))
    return tree.concat(bundles or [Bundle(pa.nulls(0, field.type) for field in schema)])


def read_json_lines(
    files: DataFiles,
    declared: pa.Schema | None,
    names: Sequence[str] | None,
    row_filter: Filter | None,
    blocksize: int,
) -> Frame:
    width = min(file.store.requests_at_once for file in files.files)
    texts = overlapped(partial(Text.of, longest_line=settings.line_limit()), files.files, width)
    stored = declared or _schema_of(texts)
    keys = [{n: key for n, key in own.items() if n not in stored.names} for own in files.keys]
    key_types = {name: key.type for own in keys for name, key in own.items()}
    whole = pa.schema([*stored, *key_types.items()])
    if names is None:
        names = list(dict.fromkeys([*stored.names, *files.key_columns]))
    needed = with_outer_names(names)
    for name in names:
        if find_path(whole, name) is None:
            problem = no_such_column(name, dotted_names(whole))
            raise UnknownColumn(
                f"{texts[0].file.label}: {problem}; if later rows have it, pass schema="
            )
    if row_filter is not None:
        needed |= set(row_filter.fields(whole.names, whole.field).names)
    # One field at least, to count the rows by.
    fields = [field for field in stored if field.name in needed] or [stored.field(0)]
    # pyarrow would pass over a new field inside a struct too, so then all is parsed.
    has_structs = any(pa.types.is_struct(innermost_type(field.type)) for field in fields)
    is_partial = declared is not None or (len(fields) < len(stored) and not has_structs)
    parser = Parser(pa.schema(fields) if is_partial else stored, is_partial)
    schema = pa.schema([*fields, *(item for item in key_types.items() if item[0] in needed)])
    passing = file_bounds.passing_by_path(keys, row_filter)
    for i in passing:
        shared = [name for name in files.keys[i] if name not in keys[i]]
        keys[i] |= _fillers(files.files[i], shared, stored, declared is not None)
    blocks = _blocks([texts[i] for i in passing], [keys[i] for i in passing], blocksize)
    versions = [(texts[i].file.token, repr(keys[i])) for i in passing]
    token = tokenize(
        versions,
        blocksize,
        is_partial,
        *(one.serialize().to_pybytes() for one in (parser.schema, schema)),
        texts[0].longest_line,
    )
    bundles = streams.apply(
        "read-json", _read, each=blocks, token=token, parser=parser, schema=schema, reader=token
    )
    bundles = replace(bundles, reads_files=True)
    frame = Frame(
        partitioning=Partitioning.like(bundles, None, blocksize),
        columns={f.name: of_arrays(streams.unbundled(bundles, i), f) for i, f in enumerate(schema)},
    )
    chosen = frame.with_columns({name: frame.find(name) for name in names})
    return chosen.moved(row_filters.passing(frame, row_filter) if row_filter else None)
