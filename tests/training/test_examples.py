"""The example, and the manual's pages, that need PyTorch."""

import itertools
import re

import pyarrow.parquet as pq
import pytest

from examples import sample_data, text_to_training
from tests.test_docs import NEEDS_TORCH, PAGES, run_examples
from tests.test_examples import _small_blocks, trained_tokenizer  # noqa: F401


@pytest.mark.filterwarnings("ignore")  # the frameworks' advice on hardware
@pytest.mark.parametrize(
    "page", [page for page in PAGES if NEEDS_TORCH.search(page.read_text())], ids=lambda p: p.name
)
def test_pages(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page, capsys, has_torch=True)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_text_to_training(tmp_path, capsys):
    crawl = sample_data.save_crawl(tmp_path / "crawl", 200)
    pages = pq.read_table(crawl).to_pylist()
    tokenizer = trained_tokenizer([page["text"] for page in pages], "tokenizer.json")

    text_to_training.save_tokens(crawl, tmp_path / "tokens", "tokenizer.json")
    lines = text_to_training.english_lines(tmp_path / "tokens", 0).compute().to_pylist()
    found = [
        line["input_ids"][start:stop]
        for line in lines
        for start, stop in itertools.pairwise([0, *itertools.accumulate(line["seq_lens"])])
    ]
    kept = [page for page in pages if page["lang"] == "en" and page["domain"] != "spam.example"]
    documents = [[*tokenizer.encode(page["text"]).ids, 0] for page in kept]
    pieces = [ids[start : start + 256] for ids in documents for start in range(0, len(ids), 256)]
    assert sorted(found) == sorted(pieces)

    text_to_training.main("tokenizer.json")
    first, last = map(float, re.search(r"from (.+) to (.+)\.", capsys.readouterr().out).groups())
    assert last < first / 2
