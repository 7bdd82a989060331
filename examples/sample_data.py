"""Made-up data for the examples, saved as pyarrow saves it by default."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Maker = Callable[[np.random.Generator, int], pa.Array]


def ragged(
    random: np.random.Generator, rows: int, longest: int, items: Callable[[int], pa.Array]
) -> pa.Array:
    """Rows whose lengths are spread evenly from 0 to `longest`."""
    offsets = np.concatenate([[0], random.integers(0, longest, rows, endpoint=True).cumsum()])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items(int(offsets[-1])))


def bursts(random: np.random.Generator, rows: int) -> pa.Array:
    """Complex noise, about 1,000 samples a row, with three samples that overflowed."""

    def samples(count: int) -> pa.Array:
        real, imag = random.standard_normal((2, count), np.float32)
        imag[random.integers(0, count, 3)] = np.inf
        return pa.StructArray.from_arrays([real, imag], ["real", "imag"])

    return ragged(random, rows, 2000, samples)


def tokens(random: np.random.Generator, rows: int) -> pa.Array:
    """Ids from a vocabulary of 50,257, as unevenly used as words are."""
    return ragged(random, rows, 2000, lambda n: pa.array(random.zipf(1.2, n) % 50257, pa.int32()))


def hits(random: np.random.Generator, rows: int) -> pa.Array:
    """Very short rows: about four values."""
    return ragged(random, rows, 8, lambda n: pa.array(random.standard_normal(n, np.float32)))


def clouds(random: np.random.Generator, rows: int) -> pa.Array:
    """Up to 200 points a row, around a place far from the origin."""

    def points(count: int) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(
            random.standard_normal(3 * count, np.float32) + 100, 3
        )

    return ragged(random, rows, 200, points)


def save(
    folder: Path, column: str, make: Maker, rows: int, files: int = 1, groups: int = 1
) -> Path:
    """Write `files` files of `groups` row groups of `rows` rows, with a running ``id``."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for file in range(files):
        firsts = range(file * groups * rows, (file + 1) * groups * rows, rows)
        tables = [
            pa.table({column: make(random, rows), "id": np.arange(i, i + rows)}) for i in firsts
        ]
        pq.write_table(pa.concat_tables(tables), folder / f"{file}.parquet", row_group_size=rows)
    return folder
