"""Streams, cuts and moving rows: all that touches Dask's graphs. It knows no column type."""
