"""Parquet bytes to stored rows and back: footer, pages, levels and values. See docs/decoder.md.

Damage raises ValueError. Whatever is valid but not covered raises `Unsupported`, and goes to
pyarrow. Importing a module here imports numba.
"""
