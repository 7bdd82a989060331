"""Where each public name is defined, and the two others that the command needs."""

from daskops.api.elementwise_ops import (
    angle,
    complex,
    complex_abs,
    conj,
    imag,
    is_finite,
    is_inf,
    is_nan,
    real,
)
from daskops.api.empty_op import empty
from daskops.api.feed_functions import batches, pack
from daskops.api.list_functions import (
    concatenate,
    group_rows,
    interleave,
    pad,
    tensor_list,
    value_counts,
)
from daskops.api.list_ops import (
    ConcatResult,
    tensor_list_concat,
    tensor_list_from_tensor,
    tensor_list_split,
    tensor_list_stack,
)
from daskops.api.loader import Loader
from daskops.api.row_functions import (
    cartesian,
    combinations,
    embedding_bag,
    frame,
    gather,
    map_rows,
    segments,
)
from daskops.api.table import Table
from daskops.api.tensor_list import TensorList
from daskops.feed.batches import Batch
from daskops.filters.literals import WrittenNumber
from daskops.io.array_reader import read_array
from daskops.io.path_survey import detect_format, list_columns
from daskops.io.readers import (
    from_arrow,
    from_dataframe,
    read_ipc,
    read_npy,
    read_parquet,
    read_table,
    read_zarr,
    table,
)
from daskops.io.write_jobs import LazyWrite, Written
from daskops.io.writers import to_ipc, to_npy, to_parquet, to_zarr
from daskops.storage.secrets import without_credentials
