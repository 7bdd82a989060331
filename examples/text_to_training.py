"""From crawled text to a few steps of training: join, tokenize, partition, pack and feed.

It needs torch and tokenizers. The tokenizer is a name on the Hugging Face Hub, which is
downloaded once, or the path of a tokenizer.json:

    python -m examples.text_to_training [gpt2]
"""

import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from torch import nn

import daskops as do
from examples import sample_data
from examples.daily_corpus import load_tokenizer

END_OF_TEXT = "<|endoftext|>"
LINE, WIDTH = 256, 32
SCHEMA = pa.schema({"lang": pa.string(), "input_ids": pa.list_(pa.int32())})


def tokenize(batch: pa.RecordBatch, tokenizer: Any) -> dict[str, Any]:
    encoded = tokenizer.encode_batch(batch["text"].to_pylist())
    return {"lang": batch["lang"], "input_ids": [document.ids for document in encoded]}


def save_tokens(crawl: Path, output: Path, tokenizer_name: str) -> None:
    blocked = {"domain": ["spam.example"]}
    documents = do.read_table(crawl).join(blocked, on="domain", how="anti")
    setup = partial(load_tokenizer, tokenizer_name)  # called once in each process
    tokens = documents.map_batches(tokenize, schema=SCHEMA, setup=setup)
    do.to_parquet(tokens, output, partition_on=["lang"])


def english_lines(tokens: Path, eos: int) -> do.Table:
    english = do.read_table(tokens, ["input_ids"], filters=[("lang", "=", "en")])
    return do.pack(english, LINE, eos, split=False, positions="position_ids", lengths="seq_lens")


class TinyModel(nn.Module):
    """One layer of a transformer, in which a token sees only its own document."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(LINE, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Linear(WIDTH, vocabulary)

    def forward(self, input_ids: torch.Tensor, position_ids: torch.Tensor) -> torch.Tensor:
        distance = torch.arange(LINE)[:, None] - torch.arange(LINE)
        is_hidden = (distance < 0) | (distance > position_ids[:, :, None])
        return self.head(
            self.layer(self.tokens(input_ids) + self.positions(position_ids), is_hidden)
        )


def loss_of(model: TinyModel, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    logits, labels = model(batch["input_ids"], batch["position_ids"]), batch["labels"]
    return nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


def train(lines: do.Table, vocabulary: int, steps: int) -> list[float]:
    torch.manual_seed(0)
    model = TinyModel(vocabulary)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    dataset = do.Loader(lines, 4, seed=0).to_torch(causal_lm=True)
    losses = []
    for batch in islice(
        torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2), steps
    ):
        loss = loss_of(model, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main(tokenizer_name: str = "gpt2") -> None:
    tokenizer = load_tokenizer(tokenizer_name)
    with tempfile.TemporaryDirectory() as name:
        crawl, tokens = sample_data.save_crawl(Path(name, "crawl"), 2000), Path(name, "tokens")
        save_tokens(crawl, tokens, tokenizer_name)
        lines = english_lines(tokens, eos=tokenizer.get_vocab()[END_OF_TEXT])
        filled = lines["seq_lens"].sum().compute() / (len(lines) * LINE)
        print(f"{len(lines):,} lines of {LINE} tokens, {1 - filled:.1%} of them padding.")
        losses = train(lines, tokenizer.get_vocab_size(), steps=20)
        print(f"In {len(losses)} steps the loss went from {losses[0]:.2f} to {losses[-1]:.2f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
