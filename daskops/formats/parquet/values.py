"""Decode pages' values into their final place."""

import numpy as np

from daskops.formats.parquet import constants_jit as c
from daskops.formats.parquet import values_jit
from daskops.formats.parquet.leaves import Unsupported
from daskops.formats.parquet.pages import Pages
from daskops.kernels.arrays import DType, NDArray, read_only
from daskops.kernels.memory import copied

DICTIONARY_ENCODINGS = c.PLAIN_DICTIONARY, c.RLE_DICTIONARY
# A bit for each. Some writers list BIT_PACKED for levels that a column does not have.
_KNOWN = c.PLAIN, c.RLE, c.BIT_PACKED, c.DELTA, c.BYTE_STREAM_SPLIT, *DICTIONARY_ENCODINGS
KNOWN_ENCODINGS = sum(1 << encoding for encoding in _KNOWN)
_BOOLS = read_only(np.array([0, 1], np.uint8))


class ValueDecoder:
    """Fills `out`, of unsigned integers, from pages whose levels have been decoded.

    `word` is an unsigned integer as wide as a stored value, or bool.
    """

    def __init__(self, word: DType, out: NDArray) -> None:
        self._word, self._out = word, out
        self.dictionary: NDArray | None = None

    def _read_dictionary(self, pages: Pages, page: list[int]) -> None:
        if page[c.ENCODING] not in (c.PLAIN, c.PLAIN_DICTIONARY) or self._word.kind == "b":
            raise Unsupported
        source = pages.unpacked if page[c.IS_UNPACKED] else pages.data
        stop = page[c.CONTENT] + page[c.ENTRIES] * self._word.itemsize
        if stop > page[c.CONTENT_STOP]:
            raise ValueError("a page holds fewer values than it says")
        entries = source[page[c.CONTENT] : stop].view(self._word)
        self.dictionary = read_only(copied(entries, self._out.dtype))

    def _decode(self, pages: Pages, encoding: int) -> None:
        arguments = (pages.data, pages.unpacked, pages.table)
        is_bool = self._word.kind == "b"
        if encoding in DICTIONARY_ENCODINGS:
            if self.dictionary is None:
                raise ValueError("a page lacks its dictionary")
            values_jit.look_up(*arguments, False, self.dictionary, self._out)
        elif encoding == c.RLE and is_bool:
            values_jit.look_up(*arguments, True, _BOOLS, self._out)
        elif encoding == c.PLAIN and is_bool:
            values_jit.unpack_bools(*arguments, self._out)
        elif encoding == c.PLAIN:
            values_jit.copy_plain(*arguments, np.empty(0, self._word), self._out)
        elif encoding == c.DELTA and self._word.itemsize >= 4:
            values_jit.add_deltas(*arguments, self._out)
        elif encoding == c.BYTE_STREAM_SPLIT and not is_bool:
            values_jit.join_streams(*arguments, self._word.itemsize, self._out)
        else:
            raise Unsupported

    def decode(self, pages: Pages) -> None:
        """Each page's values go to the start of its slots. All are encoded alike."""
        first = pages.table[0].tolist()
        if first[c.KIND] == c.DICTIONARY:
            self._read_dictionary(pages, first)
        elif first[c.TAKE] or pages.table[:, c.TAKE].any():
            self._decode(pages, first[c.ENCODING])

    def spread(self, pages: Pages, missing: NDArray) -> None:
        """Move the values past the slots that are null."""
        values_jit.spread(pages.table, missing, self._out)
