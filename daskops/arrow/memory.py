"""Memory for blocks."""

import numpy as np
import pyarrow as pa

from daskops.kernels.arrays import DType, NDArray


def allocate(count: int, dtype: DType) -> NDArray:
    """From Arrow's pool, which reuses freed blocks; the system's new pages cost a fault each."""
    return np.frombuffer(pa.allocate_buffer(count * dtype.itemsize), dtype)
