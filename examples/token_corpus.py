"""Prepare a corpus for training: look at its lengths, trim it, pack it, and batch it."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from matplotlib.figure import Figure

import daskops as do
from examples import sample_data

END, SHORTEST, LONGEST, LINE = 50256, 64, 1536, 2048
BINS = np.arange(0, 2101, 100)


def length_histogram(documents: do.TensorList) -> Any:
    return da.histogram(documents.lengths, BINS)[0].compute()


def trimmed(documents: do.TensorList) -> do.TensorList:
    # This reads lengths only: the new sizes do not depend on any token.
    return documents[documents.lengths >= SHORTEST][:, :LONGEST].compute_chunk_sizes()


def packed(documents: do.TensorList) -> da.Array:
    return do.pack(documents, LINE, eos=END)


def main(plot: str = "document_lengths.png") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = sample_data.save(Path(name), "tokens", sample_data.tokens, 2000, groups=2)
        documents = do.read_parquet(folder, keep=["id"])

        figure = Figure(layout="constrained")
        axes = figure.add_subplot(xlabel="tokens in a document", ylabel="documents")
        axes.stairs(length_histogram(documents), BINS, fill=True)
        figure.savefig(plot)

        documents = trimmed(documents)
        print(f"Saved {plot}. {len(documents)} documents pack into {len(packed(documents))} lines.")
        for epoch in range(2):
            seen = sum(batch.lengths.sum() for batch in do.batches(documents, 32, seed=epoch))
            print(f"Epoch {epoch}: {seen:,} tokens.")


if __name__ == "__main__":
    main(*sys.argv[1:])
