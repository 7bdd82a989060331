"""Three jobs on radio samples: find the bursts of a capture, choose the loudest, and analyse FM."""

import tempfile
from pathlib import Path

import numpy as np

import daskops as do
from examples import sample_data

FRAME, STEP = 64, 32


def find_bursts(capture: Path, threshold: float) -> do.Table:
    """Each burst's start and samples, with its peak, its power and its frequency."""
    signal = do.read_array(capture)
    bursts = do.segments(signal, do.complex_abs(signal) > threshold, min_length=FRAME, max_gap=16)
    iq = bursts["values"]
    spectrum = np.fft.fftshift(spectrogram(iq).mean(axis=1), axes=1)
    return bursts.with_columns(
        peak=do.complex_abs(iq).max(axis=1),
        power=(do.complex_abs(iq) ** 2).mean(axis=1),
        frequency=spectrum.argmax(axis=1) / FRAME - 0.5,  # in cycles a sample
    )


def loudest(folder: Path, least_peak: float) -> do.TensorList:
    """Drop bursts that overflowed, measure the rest, and keep the loudest at unit peak."""
    bursts = do.read_parquet(folder, "iq", keep=["id"])
    magnitude = do.complex_abs(bursts)
    peak = magnitude.max(axis=1)  # infinite if a sample is, and NaN for an empty burst
    measured = bursts.with_columns(peak=peak, power=(magnitude**2).mean(axis=1))
    loud = measured[do.is_finite(peak) & (peak > least_peak)]
    return loud * (1 / loud.column("peak")[:, None])


def without_dc(iq: do.TensorList) -> do.TensorList:
    return iq - iq.mean(axis=1, keepdims=True)


def demodulated(iq: do.TensorList) -> do.TensorList:
    """The frequency, in radians a sample: how far the phase turns from each sample to the next."""
    return do.angle(iq[:, 1:] * np.conj(iq[:, :-1]))


def spectrogram(signal: do.TensorList) -> do.TensorList:
    """The power at each frequency of each frame: a row's shape is ``(frames, FRAME)``."""
    frames = do.frame(signal, FRAME, STEP) * np.hanning(FRAME).astype(np.float32)
    return do.complex_abs(np.fft.fft(frames, axis=-1)) ** 2


def trimmed(iq: do.TensorList) -> do.TensorList:
    """Each burst from its first sample above its median magnitude to its last."""
    magnitude = np.abs(iq)
    is_loud = magnitude > np.median(magnitude, axis=1, keepdims=True)
    position = iq.local_index()[is_loud]
    return iq[:, position.min(axis=1, empty=0) : position.max(axis=1, empty=-1) + 1]


def analysed(folder: Path) -> do.Table:
    captures = do.read_table(folder)
    iq = without_dc(captures["iq"])
    return captures.with_columns(iq=trimmed(iq), audio=demodulated(iq), power=spectrogram(iq))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        sample_data.save_capture(capture := Path(name) / "capture.npy", 500)
        written = do.to_parquet(find_bursts(capture, 0.5), Path(name) / "bursts")
        print(f"Found {written.rows} bursts in a capture, and wrote them with their features.")

        folder = sample_data.save(Path(name) / "captures", "iq", sample_data.bursts, 2000, groups=2)
        written = do.to_parquet(loudest(folder, 4.5), Path(name) / "loud")
        print(f"Kept {written.rows} of 4000 bursts, with their id, peak and power.")

        folder = sample_data.save(Path(name) / "fm", "iq", sample_data.tones, 500, groups=2)
        results = analysed(folder)
        written = do.to_parquet(results, Path(name) / "analysed")
        print(f"Wrote {written.rows} FM bursts, with the columns {', '.join(results.columns)}.")


if __name__ == "__main__":
    main()
