"""Centre each cloud, remove its outlying points, and pad the clouds that have enough left."""

import tempfile
from pathlib import Path

import dask.array as da

import daskops as do
from examples import sample_data

RADIUS, FEWEST, WIDTH = 2.0, 32, 128


def dense_clouds(folder: Path) -> da.Array:
    clouds = do.read_parquet(folder, "points")
    centred = clouds - clouds.mean(axis=1, keepdims=True)
    near = centred[(centred**2).sum(axis=2) <= RADIUS**2]
    return do.pad(near[near.lengths >= FEWEST], WIDTH)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = sample_data.save(Path(name), "points", sample_data.clouds, 2000, groups=2)
        print(f"4000 clouds became an array of shape {dense_clouds(folder).compute().shape}.")


if __name__ == "__main__":
    main()
