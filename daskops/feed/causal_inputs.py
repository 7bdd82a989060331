"""A batch of tokens as the arguments of one of transformers' causal language models."""

import numpy as np

from daskops.feed.batches import Batch, Feed
from daskops.kernels.ndarrays import NDArray
from daskops.kernels.row_moves import local_index

_IGNORED = -100  # the label that the loss passes over
_TAKEN = "input_ids", "labels", "position_ids"


def check_columns(feed: Feed) -> None:
    lists = dict(zip(["input_ids"], feed.lists.values())) if feed.is_list else feed.lists
    if "input_ids" not in lists:
        raise ValueError(f"causal_lm=True needs a list column 'input_ids', not {list(lists)}")
    for name in filter(lists.__contains__, _TAKEN):
        if lists[name].list_type.dtype.kind not in "iu" or lists[name].list_type.inner:
            raise ValueError(f"causal_lm=True needs the column {name!r} to be lists of integers")


def causal_inputs(batch: Batch, side: str) -> dict[str, NDArray]:
    """Rows that have `position_ids` are lines of several documents, which only those keep apart."""
    values, lengths = batch.values, batch.lengths
    if not isinstance(values, dict):
        values, lengths = {"input_ids": values}, {"input_ids": lengths}
    given = {name: values[name].astype(np.int64) for name in _TAKEN if name in values}
    ids, counts = given["input_ids"], lengths["input_ids"]
    for name, array in given.items():
        if array.shape != ids.shape or not np.array_equal(lengths[name], counts):
            raise ValueError(f"causal_lm=True needs {name!r} to be as long as 'input_ids'")
    if ids.ndim == 1:  # with no padding, the rows make one line
        given = {"position_ids": local_index(counts, np.int64)} | given
        item = {name: array[None] for name, array in given.items()}
    else:
        first = ids.shape[1] - counts[:, None] if side == "left" else 0
        steps = np.arange(ids.shape[1]) - first
        is_real = (steps >= 0) & (steps < counts[:, None])
        item = given | {"position_ids": given.get("position_ids", steps) * is_real}
        if "position_ids" not in given:
            item["attention_mask"] = is_real.astype(np.int64)
    # Position 0 is padding or a document's first token, and neither can be foreseen.
    labels = item.get("labels", item["input_ids"])
    return item | {"labels": np.where(item["position_ids"] > 0, labels, _IGNORED)}
