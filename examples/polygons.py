"""The area of each ring and the bounding box of each shape, in GeoArrow's layout.

Run ``python -m examples.polygons [PATH [COLUMN]]``. Without a path it makes up shapes.
A polygon is a list of rings, each a list of points that ends where it starts. A multipolygon is
a list of polygons. Areas are planar, in the square of the coordinates' unit.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import daskops as do
from examples import sample_data


def ring_areas(x: do.TensorList, y: do.TensorList) -> Any:
    """The shoelace formula. The result is a level less ragged than the coordinates."""
    if x.ragged_rank > 1:
        return x.with_values(ring_areas(x.values, y.values))
    # Far from the origin, products of whole coordinates would lose a small ring's area.
    heights = y - y.mean(axis=1, keepdims=True)
    return np.abs((np.diff(x, axis=1) * (heights[:, 1:] + heights[:, :-1])).sum(axis=1)) / 2


def bounding_boxes(x: do.TensorList, y: do.TensorList) -> do.Table:
    """A shape without points has NaN for its bounds."""
    axes = tuple(range(1, 1 + x.ragged_rank))
    return do.table(
        {"xmin": x.min(axes), "ymin": y.min(axes), "xmax": x.max(axes), "ymax": y.max(axes)}
    )


def measured(path: str | Path, column: str = "polygon") -> do.Table:
    points = do.read_table(path, [column])[column]
    x, y = points["x"], points["y"]
    return do.table({"ring_areas": ring_areas(x, y), "bbox": bounding_boxes(x, y)})


def main(path: str | None = None, column: str = "polygon") -> None:
    with tempfile.TemporaryDirectory() as name:
        source = path or sample_data.save(Path(name), column, sample_data.polygons, 2000, groups=2)
        for shape in measured(source, column).head(3).to_pylist():
            print(shape)


if __name__ == "__main__":
    main(*sys.argv[1:])
