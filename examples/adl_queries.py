"""The eight queries of IRIS-HEP's benchmark for analysis languages, on NanoAOD-like Parquet.

Run ``python -m examples.adl_queries [PATH [PLOT]]``. Without a path it makes up events.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from matplotlib.figure import Figure

import daskops as do
from examples import sample_data

TOP_MASS, Z_MASS = 172.5, 91.2
KINEMATICS = "pt", "eta", "phi", "mass"
COLUMNS = [
    "MET_pt", "MET_phi", "Jet_btagDeepB", "Muon_charge", "Electron_charge",
    *(f"{kind}_{field}" for kind in ("Jet", "Muon", "Electron") for field in KINEMATICS),
]  # fmt: skip


# These formulas need only NumPy's ufuncs, so they work on Awkward's arrays too.
def four_momenta(particles: Any) -> dict[str, Any]:
    pt, eta, phi, mass = (particles[field] for field in KINEMATICS)
    pz = pt * np.sinh(eta)
    energy = np.sqrt(pt * pt + pz * pz + mass * mass)
    return {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pz, "energy": energy}


def total(field: str, *particles: Any) -> Any:
    return reduce(np.add, (particle[field] for particle in particles))


def invariant_mass(*particles: Any) -> Any:
    px, py, pz, energy = (total(field, *particles) for field in ("px", "py", "pz", "energy"))
    # Rounding can take the square of a small mass below zero.
    return np.sqrt(np.abs(energy * energy - px * px - py * py - pz * pz))


def delta_r(a: Any, b: Any) -> Any:
    eta, phi = a["eta"] - b["eta"], np.abs(a["phi"] - b["phi"])
    phi = np.minimum(phi, 2 * np.pi - phi)
    return np.sqrt(eta * eta + phi * phi)


def transverse_mass(pt: Any, phi: Any, other_pt: Any, other_phi: Any) -> Any:
    return np.sqrt(2 * pt * other_pt * (1 - np.cos(phi - other_phi)))


def collection(events: do.Table, kind: str, *fields: str) -> do.Table:
    return do.table({field: events[f"{kind}_{field}"] for field in fields})


def with_momenta(particles: do.Table, **fields: do.TensorList) -> do.Table:
    # Blocks are cut to fit the combinations of all the columns, so unused ones are left out.
    return do.table(four_momenta(particles) | fields)


def light_leptons(events: do.Table, *fields: str) -> do.Table:
    return do.concatenate([collection(events, k, *fields) for k in ("Electron", "Muon")], axis=1)


def query_1(events: do.Table) -> list[da.Array]:
    """The missing transverse energy (MET) of all events."""
    return [events["MET_pt"]]


def query_2(events: do.Table) -> list[da.Array]:
    """The pT of all jets."""
    return [events["Jet_pt"].values]


def query_3(events: do.Table) -> list[da.Array]:
    """The pT of jets with |eta| < 1."""
    return [events["Jet_pt"][np.abs(events["Jet_eta"]) < 1].values]


def query_4(events: do.Table) -> list[da.Array]:
    """The MET of events with at least two jets of pT > 40."""
    return [events["MET_pt"][(events["Jet_pt"] > 40).sum(axis=1) >= 2]]


def query_5(events: do.Table) -> list[da.Array]:
    """The MET of events with a pair of opposite muons whose mass is from 60 to 120."""
    muons = collection(events, "Muon", *KINEMATICS, "charge")
    a, b = do.combinations(with_momenta(muons, charge=muons["charge"]), 2)
    mass = invariant_mass(a, b)
    is_z = (a["charge"] != b["charge"]) & (mass > 60) & (mass < 120)
    return [events["MET_pt"][is_z.any(axis=1)]]


def query_6(events: do.Table) -> list[da.Array]:
    """The pT, and the largest b-tag, of the three jets whose mass is closest to the top's."""
    jets = collection(events, "Jet", *KINEMATICS, "btagDeepB")
    jets = jets[jets["pt"].lengths >= 3]
    trijets = do.combinations(with_momenta(jets, btag=jets["btagDeepB"]), 3)
    best = np.abs(invariant_mass(*trijets) - TOP_MASS).argmin(axis=1)
    pt = np.hypot(*(total(p, *trijets).take_along_axis(best) for p in ("px", "py")))
    return [pt, reduce(np.maximum, (jet["btag"] for jet in trijets)).take_along_axis(best)]


def query_7(events: do.Table) -> list[da.Array]:
    """The summed pT of jets of pT > 30 with no light lepton of pT > 10 within 0.4."""
    jets = collection(events, "Jet", "pt", "eta", "phi")
    leptons = light_leptons(events, "pt", "eta", "phi")
    jets, leptons = jets[jets["pt"] > 30], leptons[leptons["pt"] > 10]
    is_near = delta_r(*do.cartesian(jets, leptons, nested=True)) < 0.4
    return [jets["pt"][~is_near.any(axis=2)].sum(axis=1)]


def query_8(events: do.Table) -> list[da.Array]:
    """The transverse mass of MET and the hardest light lepton outside the best Z candidate."""
    events = events[events["Electron_pt"].lengths + events["Muon_pt"].lengths >= 3]
    leptons = light_leptons(events, *KINEMATICS, "charge")
    index = leptons["pt"].local_index()
    is_muon = index >= events["Electron_pt"].lengths[:, None]
    labelled = with_momenta(leptons, charge=leptons["charge"], is_muon=is_muon, index=index)
    a, b = do.combinations(labelled, 2)
    can_be_z = (a["is_muon"] == b["is_muon"]) & (a["charge"] != b["charge"])
    best = np.where(can_be_z, np.abs(invariant_mass(a, b) - Z_MASS), np.inf).argmin(axis=1)
    i, j = (own["index"].take_along_axis(best[:, None]) for own in (a, b))
    hardest = np.where((index == i) | (index == j), 0, leptons["pt"]).argmax(axis=1)
    third = leptons.take_along_axis(hardest)
    mass = transverse_mass(third["pt"], third["phi"], events["MET_pt"], events["MET_phi"])
    return [mass[can_be_z.any(axis=1)]]


class Axis(NamedTuple):
    label: str
    end: float


BINS = 100
MET, JET_PT = Axis("MET (GeV)", 200), Axis("jet pT (GeV)", 200)
Query = Callable[[do.Table], list[da.Array]]
QUERIES: dict[Query, list[Axis]] = {
    query_1: [MET],
    query_2: [JET_PT],
    query_3: [JET_PT],
    query_4: [MET],
    query_5: [MET],
    query_6: [Axis("trijet pT (GeV)", 400), Axis("largest b-tag in the trijet", 1)],
    query_7: [Axis("summed pT of isolated jets (GeV)", 600)],
    query_8: [Axis("transverse mass (GeV)", 200)],
}


def histograms(query: Query, events: do.Table) -> list[da.Array]:
    pairs = zip(query(events), QUERIES[query])
    return [da.histogram(values, BINS, (0, axis.end))[0] for values, axis in pairs]


def plot_all(path: str | Path, plot: str) -> None:
    events = do.read_table(path, COLUMNS)
    # One call computes them all, so the queries share what they read.
    counts = dask.compute(*(own for query in QUERIES for own in histograms(query, events)))
    titled = [(f"Query {n}", axis) for n, axes in enumerate(QUERIES.values(), 1) for axis in axes]
    figure = Figure((11, 8), layout="constrained")
    for panel, own, (title, axis) in zip(figure.subplots(3, 3).flat, counts, titled):
        panel.stairs(own, np.linspace(0, axis.end, BINS + 1), fill=True)
        panel.set(title=title, xlabel=axis.label, ylabel="entries")
    figure.savefig(plot)
    print(f"Saved {plot}, with {len(counts)} histograms of {len(events):,} events.")


def main(path: str | None = None, plot: str = "adl_queries.png") -> None:
    with tempfile.TemporaryDirectory() as name:
        plot_all(path or sample_data.save_collisions(Path(name), 10_000, groups=2), plot)


if __name__ == "__main__":
    main(*sys.argv[1:])
