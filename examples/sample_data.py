"""Made-up data for the examples, saved as pyarrow saves it by default."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Maker = Callable[[np.random.Generator, int], pa.Array]


def ragged(
    random: np.random.Generator, rows: int, longest: int, items: Callable[[int], pa.Array]
) -> pa.Array:
    """Rows whose lengths are spread evenly from 0 to `longest`."""
    offsets = np.concatenate([[0], random.integers(0, longest, rows, endpoint=True).cumsum()])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items(int(offsets[-1])))


def bursts(random: np.random.Generator, rows: int) -> pa.Array:
    """Complex noise, about 1,000 samples a row, with three samples that overflowed."""

    def samples(count: int) -> pa.Array:
        real, imag = random.standard_normal((2, count), np.float32)
        imag[random.integers(0, count, 3)] = np.inf
        return pa.StructArray.from_arrays([real, imag], ["real", "imag"])

    return ragged(random, rows, 2000, samples)


def tokens(random: np.random.Generator, rows: int) -> pa.Array:
    """Ids from a vocabulary of 50,257, as unevenly used as words are."""
    return ragged(random, rows, 2000, lambda n: pa.array(random.zipf(1.2, n) % 50257, pa.int32()))


def hits(random: np.random.Generator, rows: int) -> pa.Array:
    """Very short rows: about four values."""
    return ragged(random, rows, 8, lambda n: pa.array(random.standard_normal(n, np.float32)))


def clouds(random: np.random.Generator, rows: int) -> pa.Array:
    """Up to 200 points a row, around a place far from the origin."""

    def points(count: int) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(
            random.standard_normal(3 * count, np.float32) + 100, 3
        )

    return ragged(random, rows, 200, points)


def tones(random: np.random.Generator, rows: int) -> pa.Array:
    """Bursts that swell and fade, frequency-modulated by one tone each, with noise and DC."""
    lengths = random.integers(0, 2000, rows, endpoint=True)
    offsets = np.concatenate([[0], lengths.cumsum()])
    time = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    envelope = np.sin(np.pi * time / lengths.repeat(lengths))
    tone = random.uniform(0.03, 0.2, rows).repeat(lengths)  # in cycles a sample
    phase = 0.7 * time + np.sin(2 * np.pi * tone * time)
    noise = 0.01 * random.standard_normal(2 * len(time)).view(complex)
    iq = (envelope * np.exp(1j * phase) + noise + (0.3 - 0.2j)).astype(np.complex64)
    samples = pa.StructArray.from_arrays([iq.real.copy(), iq.imag.copy()], ["real", "imag"])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), samples)


def save_capture(path: Path, count: int) -> list[tuple[int, int, float]]:
    """Noise with bursts of one tone each. Gives their starts, lengths and cycles a sample."""
    random = np.random.default_rng(0)
    signal = 0.05 * random.standard_normal(2 * 4000 * count).view(complex)
    starts = 4000 * np.arange(count) + random.integers(0, 1500, count)
    made = list(zip(starts, random.integers(200, 2000, count), random.uniform(-0.4, 0.4, count)))
    for start, length, tone in made:
        signal[start : start + length] += np.exp(2j * np.pi * tone * np.arange(length))
    np.save(path, signal.astype(np.complex64))
    return made


def polygons(random: np.random.Generator, rows: int) -> pa.Array:
    """Shapes laid out as in GeoArrow: an outline and up to two holes, each a closed ring."""
    ring_counts = random.integers(0, 3, rows, endpoint=True)
    ring_offsets = np.concatenate([[0], ring_counts.cumsum()])
    depth = np.arange(ring_offsets[-1]) - ring_offsets[:-1].repeat(ring_counts)
    corners = random.integers(3, 12, len(depth), endpoint=True)
    offsets = np.concatenate([[0], (corners + 1).cumsum()])
    ring = np.arange(len(depth)).repeat(corners + 1)
    turn = (np.arange(offsets[-1]) - offsets[ring]) % corners[ring] / corners[ring]
    centre = random.uniform(-1000, 1000, 2 * rows).view(complex).repeat(ring_counts)
    radius = random.uniform(5, 10, len(depth)) * np.where(depth, 0.1, 1)
    # Holes lie on either side of the centre, and run clockwise.
    centre += np.choose(depth, [0, 1.2, -1.2])
    points = centre[ring] + radius[ring] * np.exp(2j * np.pi * np.where(depth[ring], -turn, turn))
    xy = pa.StructArray.from_arrays([points.real.copy(), points.imag.copy()], ["x", "y"])
    rings = pa.ListArray.from_arrays(offsets.astype(np.int32), xy)
    return pa.ListArray.from_arrays(ring_offsets.astype(np.int32), rings)


def _particles(
    random: np.random.Generator, rows: int, kind: str, average: float, least_pt: float, mass: float
) -> dict[str, pa.Array]:
    offsets = np.concatenate([[0], random.poisson(average, rows).cumsum()]).astype(np.int32)
    count = offsets[-1]
    measured = {
        "pt": least_pt + random.exponential(25, count),
        "eta": random.uniform(-2.4, 2.4, count),
        "phi": random.uniform(-np.pi, np.pi, count),
        "mass": np.full(count, mass, float),
    }
    if kind == "Jet":
        measured["mass"] *= random.uniform(0.5, 1.5, count)
        measured["btagDeepB"] = random.beta(0.5, 3, count)
    fields: dict[str, np.ndarray] = {name: own.astype(np.float32) for name, own in measured.items()}
    if kind != "Jet":
        fields["charge"] = 2 * random.integers(0, 2, count, np.int32) - 1
    return {f"{kind}_{name}": pa.ListArray.from_arrays(offsets, v) for name, v in fields.items()}


def collisions(random: np.random.Generator, rows: int) -> pa.Table:
    """Events with the column names of CMS's NanoAOD. The particles are random, not physics."""
    return pa.table(
        {
            "MET_pt": random.rayleigh(25, rows).astype(np.float32),
            "MET_phi": random.uniform(-np.pi, np.pi, rows).astype(np.float32),
            **_particles(random, rows, "Jet", average=4, least_pt=15, mass=8),
            **_particles(random, rows, "Muon", average=1.5, least_pt=3, mass=0.10566),
            **_particles(random, rows, "Electron", average=0.7, least_pt=5, mass=0.00051),
        }
    )


def save_collisions(folder: Path, rows: int, files: int = 1, groups: int = 1) -> Path:
    """Write `files` files of `groups` row groups of `rows` events."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for file in range(files):
        pq.write_table(collisions(random, groups * rows), folder / f"{file}.parquet", rows)
    return folder


def save(
    folder: Path, column: str, make: Maker, rows: int, files: int = 1, groups: int = 1
) -> Path:
    """Write `files` files of `groups` row groups of `rows` rows, with a running ``id``."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for file in range(files):
        firsts = range(file * groups * rows, (file + 1) * groups * rows, rows)
        tables = [
            pa.table({column: make(random, rows), "id": np.arange(i, i + rows)}) for i in firsts
        ]
        pq.write_table(pa.concat_tables(tables), folder / f"{file}.parquet", row_group_size=rows)
    return folder


_PHRASES = {
    "en": ["the antenna|a detector|our telescope", "records|loses|counts", "a burst.|the noise."],
    "de": ["die Antenne|ein Detektor", "misst|verliert|zählt", "ein Signal.|das Rauschen."],
}


def save_crawl(folder: Path, rows: int) -> Path:
    """Made-up pages in two languages, of very uneven lengths, with the `domain` of each."""
    random = np.random.default_rng(0)

    def page(language: str) -> str:
        sentences = 1 + int(random.lognormal(2, 1))
        parts = [random.choice(phrases.split("|"), sentences) for phrases in _PHRASES[language]]
        return " ".join(np.column_stack(parts).flat)

    languages = random.choice(list(_PHRASES), rows, p=[0.8, 0.2])
    domains = random.choice(["news.example", "wiki.example", "spam.example"], rows)
    table = pa.table({"domain": domains, "lang": languages, "text": list(map(page, languages))})
    folder.mkdir(parents=True)
    pq.write_table(table, folder / "0.parquet", row_group_size=max(rows // 4, 1))
    return folder
