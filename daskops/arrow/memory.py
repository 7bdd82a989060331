"""Memory for blocks."""

import numpy as np
import pyarrow as pa

from daskops.kernels.arrays import DType, NDArray

BYTE = np.dtype(np.uint8)


def allocate(count: int, dtype: DType) -> NDArray:
    """From Arrow's pool, which reuses freed blocks; the system's new pages cost a fault each.

    That matters most on workers, where distributed has malloc give memory back at once.
    """
    return np.frombuffer(pa.allocate_buffer(count * dtype.itemsize), dtype)
