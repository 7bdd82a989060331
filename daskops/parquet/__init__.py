"""Parquet bytes to stored rows: footer, pages, levels and values. See docs/decoder.md.

Damage raises ValueError; whatever is valid but not covered raises `Unsupported`, for the
caller to hand to pyarrow. Importing a module here, other than `base`, imports numba.
"""
