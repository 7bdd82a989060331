"""Parquet's numbers for things, and the columns of the tables that compiled loops share."""

PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, DELTA = 0, 2, 3, 4, 5
RLE_DICTIONARY, BYTE_STREAM_SPLIT = 8, 9
DATA_V1, DICTIONARY, DATA_V2 = 0, 2, 3

# A table of pages. Positions count from the start of the bytes that were read, except that
# CONTENT and VALUES count from the start of the decompressed bytes if IS_UNPACKED.
KIND, HEADER, BODY, STOP, FULL_SIZE, CHECKSUM, ENTRIES, ENCODING = range(8)
REPETITION_SIZE, DEFINITION_SIZE, IS_COMPRESSED = range(8, 11)  # the sizes are V2's, and else 0
IS_UNPACKED, CONTENT, CONTENT_STOP = range(11, 14)  # where its levels and values are, in plain
# What decoding the levels adds: where the values start, and how many there are; how many to pass
# over, and how many to take; and which slots of the output those go to, nulls included.
VALUES, TOTAL, PASS, TAKE, FIRST_SLOT, SLOTS = range(14, 20)
CLAIMED = 20  # the most memory that it may need
PAGE_COLUMNS = 21
