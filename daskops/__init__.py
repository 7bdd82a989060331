"""Variable-length rows from Parquet and Arrow as Dask arrays, with TensorFlow's ops."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from daskops import settings  # noqa: F401  (registers the defaults with dask.config)
from daskops.version import __version__ as __version__

# In a checkout, the compiled core is found where it was installed.
__path__ = extend_path(__path__, __name__)

__all__ = [
    "Batch",
    "ConcatResult",
    "LazyWrite",
    "Loader",
    "Table",
    "TensorList",
    "Written",
    "angle",
    "batches",
    "cartesian",
    "combinations",
    "complex",
    "complex_abs",
    "concatenate",
    "conj",
    "detect_format",
    "embedding_bag",
    "empty",
    "frame",
    "from_arrow",
    "from_dataframe",
    "gather",
    "group_rows",
    "imag",
    "interleave",
    "is_finite",
    "is_inf",
    "is_nan",
    "list_columns",
    "map_rows",
    "pack",
    "pad",
    "read_array",
    "read_ipc",
    "read_npy",
    "read_parquet",
    "read_table",
    "read_zarr",
    "real",
    "segments",
    "table",
    "tensor_list",
    "tensor_list_concat",
    "tensor_list_from_tensor",
    "tensor_list_split",
    "tensor_list_stack",
    "to_ipc",
    "to_npy",
    "to_parquet",
    "to_zarr",
    "value_counts",
]

if TYPE_CHECKING:
    from daskops import raw_ops as raw_ops
    from daskops.public import *  # noqa: F403
else:
    # Loaded on first use, since dask.array takes a second to import.
    def __getattr__(name: str) -> Any:
        if name == "raw_ops":
            return import_module("daskops.raw_ops")
        if name not in __all__:
            raise AttributeError(f"module 'daskops' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module("daskops.public"), name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "raw_ops"]
