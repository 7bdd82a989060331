"""Paths, listing, ranged reads, manifests and committing. It knows no Dask or column type."""
