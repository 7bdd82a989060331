"""Add one day's crawl to a corpus of tokens. It may be killed, and run again, at any time.

    python -m examples.daily_corpus "crawl/2026-12-30/*.jsonl.zst" corpus [gpt2]

Each page is a line of JSON with an integer `id`, a `lang` and a `text`. It needs tokenizers.
"""

import os
import sys
from functools import partial
from typing import Any

import pyarrow as pa
from tokenizers import Tokenizer

import daskops as do

SCHEMA = pa.schema({"id": pa.int64(), "lang": pa.string(), "input_ids": pa.list_(pa.int32())})


def load_tokenizer(name: str) -> Any:
    is_file = name.endswith(".json")
    tokenizer: Any = Tokenizer.from_file(name) if is_file else Tokenizer.from_pretrained(name)
    # tokenizers 1.0 encodes only once it is compiled, and transformers still brings an earlier one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def tokenize(batch: pa.RecordBatch, tokenizer: Any) -> dict[str, Any]:
    encoded = tokenizer.encode_batch(batch["text"].to_pylist())
    return {"id": batch["id"], "lang": batch["lang"], "input_ids": [page.ids for page in encoded]}


def main(crawl: str, corpus: str, tokenizer_name: str = "gpt2") -> None:
    new = do.read_table(crawl)
    if os.path.exists(corpus):  # this also makes a second run of a finished day add nothing
        new = new.join(do.read_table(corpus, ["id"]), on="id", how="anti")
    tokens = new.map_batches(tokenize, schema=SCHEMA, setup=partial(load_tokenizer, tokenizer_name))
    written = do.to_parquet(tokens, corpus, partition_on="lang", append=True, resume=True)
    print(f"{written.rows:,} new pages, {written.values:,} tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
