"""Drop bursts that overflowed, measure the rest, and keep the loudest at unit peak."""

import tempfile
from pathlib import Path

import daskops as do
from examples import sample_data


def loudest(folder: Path, least_peak: float) -> do.TensorList:
    bursts = do.read_parquet(folder, "iq", keep=["id"])
    magnitude = do.complex_abs(bursts)
    peak = magnitude.max(axis=1)  # infinite if a sample is, and NaN for an empty burst
    measured = bursts.with_columns(peak=peak, power=(magnitude**2).mean(axis=1))
    loud = measured[do.is_finite(peak) & (peak > least_peak)]
    return loud * (1 / loud.column("peak")[:, None])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = sample_data.save(Path(name) / "captures", "iq", sample_data.bursts, 2000, groups=2)
        written = do.to_parquet(loudest(folder, 4.5), Path(name) / "loud")
        print(f"Kept {written.rows} of 4000 bursts, with their id, peak and power.")


if __name__ == "__main__":
    main()
