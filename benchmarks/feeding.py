"""Feeding PyTorch against Hugging Face datasets, and packing against plain Python."""

import tempfile
import warnings
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import daskops as do
from benchmarks import data
from benchmarks.harness import THREADS, made, peak_running, print_table, race, times

_BATCH, _LINE, _WINDOW = 32, 2048, 2**14


def natural_corpus() -> Path:
    """100,000 documents whose lengths are log-normal, with a mean of 500 tokens."""

    def make(folder: Path) -> None:
        random = np.random.default_rng(0)
        for file in range(data.FILES):
            lengths = random.lognormal(np.log(500) - 0.5, 1, 25_000).astype(np.int32) + 1
            ids = pa.array(random.zipf(1.2, lengths.sum()) % data.VOCABULARY, pa.int32())
            rows = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), ids)
            table = pa.table({"input_ids": rows})
            pq.write_table(table, folder / f"{file}.parquet", len(rows) // data.GROUPS)

    return made("natural-corpus", make)


def _tokens_in(items: Iterable[Any]) -> int:
    return sum(int(item["input_ids_lengths"].sum()) for item in items)


def _feed(source: Path, workers: int) -> int:
    return _as_tensors(do.read_table(source), workers)


def _collate(examples: list[Any]) -> dict[str, Any]:
    import torch

    rows = [torch.from_numpy(example["input_ids"]) for example in examples]
    padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return {"input_ids": padded, "input_ids_lengths": torch.tensor(list(map(len, rows)))}


def _feed_datasets(source: Path, cache: str, workers: int) -> int:
    """Its Arrow copy of the files is made in the warm-up, so that is not timed."""
    import datasets
    from torch.utils.data import DataLoader

    datasets.disable_progress_bars()
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    corpus = datasets.Dataset.from_parquet(data.files(source), cache_dir=cache)
    rows = corpus.with_format("numpy", dtype=np.int32)
    return _tokens_in(DataLoader(rows, _BATCH, True, collate_fn=_collate, num_workers=workers))


def feeding() -> None:
    source = natural_corpus()
    tokens = int(do.read_parquet(source).lengths.sum().compute())

    def rows(cache: str) -> Iterator[list[object]]:
        for workers in 0, THREADS:
            sides = {
                "ours": partial(_feed, source, workers),
                "datasets": partial(_feed_datasets, source, cache, workers),
            }
            ours, theirs = race(sides, 3).values()
            rates = (f"{tokens / seconds / 1e6:.0f}" for seconds in (ours, theirs))
            yield [workers, *rates, times(theirs / ours)]

    header = "DataLoader workers", "million tokens a second", "with datasets", "as fast"
    with tempfile.TemporaryDirectory() as cache:
        print_table("From Parquet to padded tensors", header, rows(cache))


def _as_arrays(rows: do.Table) -> int:
    return sum(int(batch.lengths["input_ids"].sum()) for batch in do.batches(rows, _BATCH, seed=0))


def _as_tensors(rows: do.Table, workers: int = 0) -> int:
    from torch.utils.data import DataLoader

    dataset = do.Loader(rows, _BATCH, seed=0).to_torch()
    return _tokens_in(DataLoader(dataset, batch_size=None, num_workers=workers))


def interleaving() -> None:
    """Three of the corpus's files are mixed, for as many rows as all four have."""
    source = natural_corpus()
    files, rows = data.files(source)[:3], len(do.read_table(source))

    def rate_ratio(feed: Callable[[do.Table], int]) -> str:
        sides = {
            "one": lambda: feed(do.read_table(source)),
            "mixed": lambda: feed(do.interleave(map(do.read_table, files), [5, 3, 2], rows)),
        }
        one, mixed = (sides[name]() / took for name, took in race(sides, 7, None).items())
        return times(mixed / one)

    peaks = (
        peak_running(
            f"mixed = do.interleave(map(do.read_table, {files!r}), [5, 3, 2], {count})\n"
            f"for batch in do.batches(mixed, {_BATCH}, seed=0): pass"
        )
        for count in (3 * rows, 30 * rows)
    )
    header = "rate of tensors", "of arrays", f"peak MB at {3 * rows:,} rows", "at ten times"
    figures = [*map(rate_ratio, (_as_tensors, _as_arrays)), *map(round, peaks)]
    print_table("Three tables mixed by weight, against one", header, [figures])


def _lines_by_best_fit(pieces: list[Any]) -> list[list[Any]]:
    """The longest first, each to the line with the least room for it, found by bisection."""
    lines: list[list[Any]] = []
    rooms: list[tuple[int, int]] = []
    for piece in sorted(pieces, key=len, reverse=True):
        if (found := bisect_left(rooms, (len(piece), 0))) < len(rooms):
            room, line = rooms.pop(found)
        else:
            room, line = _LINE, len(lines)
            lines.append([])
        lines[line].append(piece)
        if room > len(piece):
            insort(rooms, (room - len(piece), line))
    return lines


def _pieces(ids: Any, edges: list[int]) -> list[Any]:
    return [
        ids[start : min(start + _LINE, stop)]
        for first, stop in pairwise(edges)
        for start in range(first, stop, _LINE)
    ]


def _pack_lists(documents: pa.ListArray) -> int:
    pieces = _pieces(documents.values.to_numpy().tolist(), documents.offsets.to_pylist())
    lines = []
    for line in _lines_by_best_fit(pieces):
        tokens: list[int] = []
        for piece in line:
            tokens += piece
        lines.append(tokens + [0] * (_LINE - len(tokens)))
    return sum(map(sum, lines))


def _pack_arrays(documents: pa.ListArray) -> int:
    """Python decides, and NumPy moves the tokens a line at a time."""
    lines = _lines_by_best_fit(_pieces(documents.values.to_numpy(), documents.offsets.to_pylist()))
    packed = np.zeros((len(lines), _LINE), np.int32)
    for target, line in zip(packed, lines):
        np.concatenate(line, out=target[: sum(map(len, line))])
    return int(packed.sum())


def _sum_packed_by(pack: Callable[[pa.ListArray], int], source: Path) -> int:
    windows = (pq.ParquetFile(path).iter_batches(_WINDOW) for path in data.files(source))
    return sum(pack(window[0]) for window in chain.from_iterable(windows))


def _sum_packed(source: Path) -> int:
    return int(do.pack(do.read_parquet(source), _LINE, split=False).sum().compute())


def packing() -> None:
    source = natural_corpus()
    sides = {
        "ours": partial(_sum_packed, source),
        "lists": partial(_sum_packed_by, _pack_lists, source),
        "arrays": partial(_sum_packed_by, _pack_arrays, source),
    }
    ours, *theirs = race(sides, 5).values()
    rows = do.read_parquet(source)
    padding = 1 - rows.lengths.sum().compute() / do.pack(rows, _LINE, split=False).size
    peaks = (
        peak_running(f"do.pack(do.read_parquet({folder!r}), {_LINE}, split=False).sum().compute()")
        for folder in (str(data.repeated(source, count)) for count in (1, 10))
    )
    figures = [
        f"{ours:.2f}",
        *(times(peer / ours) for peer in theirs),
        f"{padding:.2%}",
        *map(round, peaks),
    ]
    header = "seconds", "as fast as Python", "and with NumPy", "padding", "peak MB", "at ten times"
    print_table("Best-fit packing", header, [figures])
