"""Bytes to blocks and back, a package or a module for each format. It knows no Dask."""
