"""The public loader, which gives batches epoch after epoch."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NoReturn

import dask.array as da

from daskops.api.arguments import at_least
from daskops.api.feed_functions import Widths, feed_and_epoch
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList
from daskops.compute.random_generators import Seed
from daskops.feed.batches import Batch
from daskops.feed.cursor import Cursor
from daskops.feed.epochs import Dealing, Epochs, Position, from_batch
from daskops.feed.trainers import Caller
from daskops.plan.row_export import WINDOW


class Loader:
    """`batches` that can be gone through again and again, and be resumed.

    Epoch 0 has the order that `batches` gives. Unknown sizes are computed when first needed.

    Parameters
    ----------
    rows, size, max_tokens, bucket, seed, pad, pad_to, drop_last, shard, mix, side
        As for `batches`.
    start
        The batch at which the first pass begins. Later passes are whole.

    Examples
    --------
    >>> rows = do.tensor_list([[1], [2, 3], [4], [5]])
    >>> loader = do.Loader(rows, 2)
    >>> len(loader), next(iter(loader)).values.tolist()
    (2, [[1, 0], [2, 3]])
    >>> resumed = do.Loader(rows, 2)
    >>> resumed.load_state_dict(loader.state_dict())
    >>> [batch.values.tolist() for batch in resumed]
    [[[4], [5]]]
    """

    def __init__(
        self,
        rows: TensorList | Table | da.Array,
        size: int | None = None,
        *,
        max_tokens: int | None = None,
        bucket: bool = False,
        seed: Seed = None,
        pad: object = 0,
        pad_to: Widths = None,
        drop_last: bool = False,
        shard: tuple[int, int] | None = None,
        mix: int = WINDOW,
        side: Literal["right", "left"] = "right",
        start: int = 0,
    ) -> None:
        feed, epoch = feed_and_epoch(
            "Loader", rows, size, max_tokens, bucket, seed, pad, drop_last, shard, mix, side, pad_to
        )
        first = from_batch(at_least(start, 0, "start"), epoch.shard)
        self._cursor = Cursor(Epochs(feed, epoch), first)

    def __iter__(self) -> Iterator[Batch]:
        self._cursor.expect_pass()
        return self._cursor.batches()

    def __len__(self) -> int:
        """How many batches this epoch has, from its beginning."""
        epochs = self._cursor.epochs
        _, ranks = epochs.first.shard or (0, 0)
        return epochs.count(Position(self.epoch, None, Dealing(ranks)))

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError("a Loader is iterated, not indexed; give a DataLoader loader.to_torch()")

    def __repr__(self) -> str:
        first = self._cursor.epochs.first
        shown = {name: getattr(first, name) for name in ("size", "max_tokens", "bucket", "shard")}
        arguments = ", ".join(f"{name}={value}" for name, value in shown.items() if value)
        return f"Loader<epoch={self.epoch}, {arguments}>"

    @property
    def epoch(self) -> int:
        """The number that `set_epoch`, `load_state_dict` or a trainer gave last, or 0."""
        return self._cursor.next_start(Caller()).epoch

    def set_epoch(self, epoch: int) -> None:
        """Give the next pass another order, which depends only on the seed and this number.

        Without a seed nothing is shuffled, and every epoch is the same. A state that was just
        loaded still holds if it is of the same epoch.

        Parameters
        ----------
        epoch
            The pass's number, from 0.

        Examples
        --------
        >>> loader = do.Loader(do.tensor_list([[1], [2, 3], [4], [5]]), 2, seed=0)
        >>> loader.set_epoch(1)
        >>> loader.epoch, len(list(loader))
        (1, 2)
        """
        self._cursor.set_epoch(at_least(epoch, 0, "epoch"))

    def state_dict(self, *, taken: int | None = None) -> dict[str, Any]:
        """The place after the last batch given, as a small dict that JSON can hold.

        It is exact, or a ValueError: a DataLoader's workers and Accelerate read ahead, and then
        only a ``StatefulDataLoader`` or `taken` can tell which batches were used.

        Parameters
        ----------
        taken
            How many batches the training loop has had since this pass began or was resumed.

        Examples
        --------
        >>> import json
        >>> loader = do.Loader(do.tensor_list([[1], [2, 3], [4], [5]]), 2, seed=0)
        >>> _ = next(iter(loader))
        >>> state = loader.state_dict()
        >>> json.loads(json.dumps(state)) == state
        True
        """
        taken = None if taken is None else at_least(taken, 0, "taken")
        return self._cursor.states.state(self._cursor.position(taken))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass go on from a saved place.

        One rank's state serves every rank, and any number of them: the rows that were left are
        dealt anew. A state from other arguments is a ValueError. So is one from other rows, as far
        as the blocks' sizes, a sample of the first and the last block, and with `max_tokens` every
        row's length show.

        Parameters
        ----------
        state
            What `state_dict` returned.

        Examples
        --------
        >>> loader = do.Loader(do.tensor_list([[1], [2, 3], [4], [5]]), 2, seed=0)
        >>> _ = next(iter(loader))
        >>> loader.load_state_dict(loader.state_dict())
        >>> len(list(loader))
        1
        """
        self._cursor.load(state)

    def to_torch(self, *, causal_lm: bool = False) -> Any:
        """An IterableDataset of this loader, for ``DataLoader(dataset, batch_size=None)``.

        Each item is a dict of tensors by column. A list column also has ``<column>_lengths``, and
        with ``pad=None`` ``<column>_offsets``. A TensorList's own column is ``values``. Timestamps,
        dates and durations become int64. Text, decimals and records stay Python lists.

        The batches are shared among the DataLoader's workers, and unless `shard` was given, among
        the ranks of ``torch.distributed``. ``len`` of the dataset is this rank's batches. It has
        ``set_epoch``, ``state_dict`` and ``load_state_dict``, and follows the epochs and the
        sharding of Accelerate, ``transformers.Trainer`` and Lightning.

        Parameters
        ----------
        causal_lm
            Give only the arguments of one of transformers' language models, from the list columns
            ``input_ids`` and, if they are there, ``labels`` and ``position_ids``. Labels are -100
            in the padding. With the ``position_ids`` that `pack` adds, no document sees another.

        Examples
        --------
        >>> dataset = do.Loader(do.tensor_list([[1], [2, 3]]), 2).to_torch()
        >>> next(iter(dataset))["values"].tolist()
        [[1, 0], [2, 3]]
        """
        try:
            from daskops.feed.torch_dataset import TorchDataset
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            message = "to_torch() needs PyTorch; install it with pip install torch"
            raise ModuleNotFoundError(message, name="torch") from None
        return TorchDataset(self._cursor, causal_lm)
