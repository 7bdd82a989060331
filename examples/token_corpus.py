"""Prepare a corpus for training: look at its lengths, trim it, label it, pack it, and batch it."""

import sys
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from matplotlib.figure import Figure

import daskops as do
from examples import sample_data

END, SHORTEST, LONGEST, LINE = 50256, 64, 1536, 2048
PROMPT, IGNORED = 16, -100  # a document's first tokens get the label that a loss passes over
BINS = np.arange(0, 2101, 100)

# These steps are the same for a table and for one list.
Documents = TypeVar("Documents", do.Table, do.TensorList)


def length_histogram(documents: Documents) -> Any:
    return da.histogram(documents.lengths, BINS)[0].compute()


def trimmed(documents: Documents) -> Documents:
    # This reads lengths only: the new sizes do not depend on any token.
    return documents[documents.lengths >= SHORTEST][:, :LONGEST].compute_chunk_sizes()


def packed(documents: do.TensorList) -> da.Array:
    return do.pack(documents, LINE, eos=END)


def _without_prompt(tokens: Any) -> Any:
    return np.where(np.arange(len(tokens)) < PROMPT, IGNORED, tokens)


def labelled(documents: do.Table) -> do.Table:
    labels = documents["tokens"].map_rows(_without_prompt)
    return documents.rename({"tokens": "input_ids"}).with_columns(labels=labels)


def training_lines(corpus: do.Table) -> do.Table:
    eos = {"input_ids": END, "labels": IGNORED}
    return do.pack(corpus, LINE, eos=eos, positions="position_ids")


def main(plot: str = "document_lengths.png") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = sample_data.save(
            Path(name, "corpus"), "tokens", sample_data.tokens, 2000, groups=2
        )
        documents = do.read_table(folder)

        figure = Figure(layout="constrained")
        axes = figure.add_subplot(xlabel="tokens in a document", ylabel="documents")
        axes.stairs(length_histogram(documents), BINS, fill=True)
        figure.savefig(plot)

        corpus = labelled(trimmed(documents))
        lines = do.to_parquet(training_lines(corpus), Path(name, "lines")).rows
        print(f"Saved {plot}. {len(corpus)} documents pack into {lines} lines.")
        for epoch in range(2):
            batches = do.batches(corpus, 32, seed=epoch, pad={"input_ids": END, "labels": IGNORED})
            seen = sum((batch.values["labels"] != IGNORED).sum() for batch in batches)
            print(f"Epoch {epoch}: {seen:,} labels.")


if __name__ == "__main__":
    main(*sys.argv[1:])
