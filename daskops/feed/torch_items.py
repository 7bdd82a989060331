"""A batch as the dict of tensors that PyTorch's DataLoader gives."""

from collections import Counter
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cramjam
import numpy as np
import torch

from daskops.feed.batches import Batch, Feed
from daskops.feed.causal_inputs import causal_inputs, check_columns
from daskops.kernels.ndarrays import NDArray, with_plain_bools

# Up to this size a copy through the pipe is quicker than a new piece of shared memory.
_MOST_COPIED = 2**21


def _as_tensor(array: NDArray) -> torch.Tensor | list[Any]:
    if array.dtype.kind in "OTUS":
        return array.tolist()
    if names := array.dtype.names:
        return [{name: record[name].tolist() for name in names} for record in array]
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "mM":
        return torch.from_numpy(array.view(np.int64))
    if array.dtype.type.__module__ == "ml_dtypes":  # such as bfloat16
        bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name))
    return torch.from_numpy(with_plain_bools(array))


class Items:
    def __init__(self, feed: Feed, is_causal: bool) -> None:
        self._is_list, self._side, self.is_causal = feed.is_list, feed.side, is_causal
        self.has_offsets = any(fill is None for fill in feed.fills)
        self.is_packed = is_causal and "position_ids" in feed.lists
        suffixes = ["", "_lengths", "_offsets"][: 2 + self.has_offsets]
        lists = ["values"] if feed.is_list else feed.lists
        self._names = [*(name + suffix for suffix in suffixes for name in lists), *feed.others]
        if is_causal:
            check_columns(feed)
        elif twice := [name for name, count in Counter(self._names).items() if count > 1]:
            raise ValueError(
                f"each item would have two tensors named {twice[0]!r}; rename the column"
            )

    def of(self, batch: Batch) -> dict[str, Any]:
        if self.is_causal:
            arrays = causal_inputs(batch, self._side)
        else:
            parts = [batch.values, batch.lengths, *([batch.offsets] if self.has_offsets else [])]
            if not self._is_list:
                parts = [array for part in parts for array in part.values()]
            arrays = dict(zip(self._names, [*parts, *batch.columns.values()]))
        return {name: _as_tensor(array) for name, array in arrays.items()}


class WorkerItem(dict[str, Any]):
    """An item whose small tensors cross to the worker's parent in one message, as a plain dict."""


def _compressed(tensor: torch.Tensor) -> bytes:
    """Most of a padded batch is padding, which LZ4 takes out sooner than a pipe carries it."""
    data = tensor.contiguous().view(-1).view(torch.uint8).numpy()
    return bytes(
        cramjam.lz4.compress_block(data.data, store_size=False, mode="fast", acceleration=64)
    )


def _packed(item: WorkerItem) -> tuple[Any, ...]:
    small = {
        name: (_compressed(value), value.dtype, value.shape)
        for name, value in item.items()
        if type(value) is torch.Tensor
        and value.is_cpu
        and not (value.is_sparse or value.is_sparse_csr or value.is_nested)
        and not (value.requires_grad or value.is_conj() or value.is_neg())
        and 0 < value.nbytes <= _MOST_COPIED
    }
    return _unpacked, (dict(item) | dict.fromkeys(small), small)


def _unpacked(item: dict[str, Any], small: dict[str, Any]) -> dict[str, Any]:
    for name, (data, dtype, shape) in small.items():
        flat = np.empty(shape.numel() * dtype.itemsize, np.uint8)
        cramjam.lz4.decompress_block_into(data, flat.data, output_len=len(flat))
        item[name] = torch.from_numpy(flat).view(dtype).view(shape)
    return item


ForkingPickler.register(WorkerItem, _packed)
