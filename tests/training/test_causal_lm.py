"""Items go into a transformers model as they are."""

import numpy as np
import pytest
import torch
from transformers import (
    DataCollatorWithPadding,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
)

import daskops as do

RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(1, 50, length).tolist() for length in RANDOM.integers(1, 12, 20)]
LABELS = [[-100 if i < len(ids) // 3 else token for i, token in enumerate(ids)] for ids in IDS]


def tiny_model(attention="sdpa"):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.5,  # so that what a token sees matters
        attn_implementation=attention,
    )
    return LlamaForCausalLM(config)


def summed_loss(model, items):
    counted = [(item, int((item["labels"][:, 1:] != -100).sum())) for item in items]
    return sum(model(**item).loss.item() * count for item, count in counted if count)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("options", [{}, {"side": "left", "pad_to": 32}, {"pad": None}])
def test_the_loss_is_that_of_the_documents_one_by_one(attention, has_labels, is_packed, options):
    model, columns = tiny_model(attention), {"input_ids": IDS, "labels": LABELS}
    rows = do.table(columns if has_labels else {"input_ids": IDS})
    if is_packed:
        rows = do.pack(rows, 24, split=False, positions="position_ids", lengths="seq_lens")
    alone = [
        {"input_ids": torch.tensor([ids]), "labels": torch.tensor([labels])}
        for ids, labels in zip(IDS, LABELS if has_labels else IDS)
    ]
    items = do.Loader(rows, 3, **options).to_torch(causal_lm=True)
    assert summed_loss(model, items) == pytest.approx(summed_loss(model, alone), rel=1e-5)


def test_a_collator_that_would_join_documents_is_refused(tmp_path):
    lines = do.pack(do.table({"input_ids": IDS}), 24, split=False, positions="position_ids")
    dataset = do.Loader(lines, 3).to_torch(causal_lm=True)
    arguments = TrainingArguments(tmp_path, use_cpu=True)
    with pytest.raises(ValueError, match="DataCollatorWithPadding would let packed documents"):
        Trainer(tiny_model(), arguments, DataCollatorWithPadding(None), dataset).train()


def test_columns_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="needs a list column 'input_ids'"):
        do.Loader(do.table({"ids": [[1]]}), 1).to_torch(causal_lm=True)
    with pytest.raises(ValueError, match="lists of integers"):
        do.Loader(do.table({"input_ids": [[1.5]]}), 1).to_torch(causal_lm=True)
    uneven = do.table({"input_ids": [[1, 2], [3]], "labels": [[1], [2, 3]]})
    with pytest.raises(ValueError, match="'labels' to be as long"):
        list(do.Loader(uneven, 2).to_torch(causal_lm=True))
