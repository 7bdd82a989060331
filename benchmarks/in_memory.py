"""Kernels on one block, and reductions and sets within rows that are in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import polars as pl
import pyarrow as pa

import daskops as do
from benchmarks.harness import print_table, race, times
from daskops.kernels import elementwise

BLOCK_BYTES = 16_000_000
VALUES = 32_000_000


def kernels() -> None:
    floats = np.random.default_rng(0).standard_normal(BLOCK_BYTES // 2)
    single, double = floats[: BLOCK_BYTES // 4].astype("f4"), floats[: BLOCK_BYTES // 8]

    def rows() -> Iterator[list[str]]:
        for block in single.view("c8"), double.view("c16"):
            tout = block.real.dtype
            yield row("imag", block, partial(elementwise.imag, tout=tout), lambda z: z.imag.copy())
            yield row("complex_abs", block, partial(elementwise.complex_abs, tout=tout), np.abs)
        for block in floats.astype("f2"), single, double:
            yield row("is_inf", block, elementwise.is_inf, np.isinf)

    def row(name: str, block: Any, ours: Any, numpy: Any) -> list[str]:
        took = race({"ours": partial(ours, block), "numpy": partial(numpy, block)}, 41)
        return [name, str(block.dtype), times(took["numpy"] / took["ours"])]

    print_table("Kernels on one core and 16 MB", ["op", "dtype", "as fast as NumPy"], rows())


def _reduce_four_ways(name: str, lengths: Any, values: Any) -> dict[str, float]:
    offsets = np.concatenate([[0], lengths.cumsum()])
    lists = pa.LargeListArray.from_arrays(offsets, values)
    ours, series, awkward = do.from_arrow(lists), pl.Series(lists), ak.unflatten(values, lengths)

    def reduceat() -> Any:
        result = (np.maximum if name == "max" else np.add).reduceat(values, offsets[:-1])
        return result / lengths if name == "mean" else result

    rivals = {
        "daskops": lambda: getattr(ours, name)(axis=1).compute(),
        "Polars": lambda: getattr(series.list, name)(),
        "Awkward": lambda: getattr(ak, name)(awkward, axis=1),
        "reduceat": reduceat,
    }
    return race(rivals, 5, rtol=2e-3)  # the peers add in float32


def reductions() -> None:
    random, peers = np.random.default_rng(0), ["Polars", "Awkward", "reduceat"]

    def rows() -> Iterator[list[str]]:
        for length in 4, 100, 10_000:
            lengths = random.integers(1, 2 * length, VALUES // length)
            values = random.standard_normal(int(lengths.sum()), np.float32)
            for name in "sum", "mean", "max":
                took = _reduce_four_ways(name, lengths, values)
                yield [
                    f"{length:,}",
                    name,
                    *(times(took[peer] / took["daskops"]) for peer in peers),
                ]

    print_table(
        "Per-row reductions in memory: how many times as fast",
        ["mean row length", "reduction", *peers],
        rows(),
    )


def _as_sets(length: int) -> dict[str, dict[str, Callable[[], Any]]]:
    """Ids that repeat. Each rival gives the sum of its results, which are compared."""
    random = np.random.default_rng(0)

    def ids() -> pa.Array:
        offsets = np.append(0, random.integers(1, 2 * length, VALUES // 4 // length).cumsum())
        return pa.LargeListArray.from_arrays(offsets, random.integers(0, 2 * length, offsets[-1]))

    frame = pl.DataFrame({"a": ids(), "b": ids()})
    frame = frame.with_columns(ordered=pl.col("a").list.sort())
    table, a, b = do.table(frame).persist(), pl.col("a"), pl.col("b")
    numbered = frame.lazy().with_row_index()

    def total(lists: pl.Expr) -> Any:
        return frame.lazy().select(lists.explode().sum()).collect().item()

    def searched() -> Any:
        places = pl.col("ordered").explode().search_sorted(b.explode(), "left").sum()
        return numbered.group_by("index").agg(places).select(pl.sum("ordered")).collect().item()

    return {
        "unique": {
            "ours": lambda: table["a"].unique().sum().compute(),
            "list.unique": lambda: total(a.list.unique()),
        },
        "isin": {
            "ours": lambda: table["a"].isin(table["b"]).sum().compute(),
            # It only says which values are shared, so it counts each of them once.
            "list.set_intersection": lambda: total(a.list.set_intersection(b).list.len()),
        },
        "searchsorted": {
            "ours": lambda: table["ordered"].searchsorted(table["b"]).sum().compute(),
            "search_sorted by group": searched,
        },
    }


def sets() -> None:
    def rows() -> Iterator[list[str]]:
        for length in 4, 1000:
            for name, rivals in _as_sets(length).items():
                took = race(rivals, 3, None if name == "isin" else 0)
                (_, ours), (peer, theirs) = took.items()
                yield [f"{length:,}", name, f"{ours:.2f}", peer, times(theirs / ours)]

    print_table("Sets in rows", ["row length", "job", "seconds", "Polars", "as fast"], rows())
