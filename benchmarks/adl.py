"""The queries of examples/adl_queries.py in Awkward Array, and a race between the two.

Both sides apply the same cuts early and share the formulas, so only the libraries differ.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import awkward as ak
import dask
import numpy as np
import pyarrow as pa

import daskops as do
from benchmarks import data
from benchmarks.harness import print_table, race, times
from examples import adl_queries
from examples.adl_queries import (
    BINS,
    KINEMATICS,
    TOP_MASS,
    Z_MASS,
    delta_r,
    four_momenta,
    invariant_mass,
    total,
    transverse_mass,
)


def collection(events: ak.Array, kind: str, *fields: str) -> ak.Array:
    return ak.zip({field: events[f"{kind}_{field}"] for field in fields})


def with_momenta(particles: ak.Array, **fields: ak.Array) -> ak.Array:
    return ak.zip(four_momenta(particles) | fields)


def light_leptons(events: ak.Array, *fields: str) -> ak.Array:
    return ak.concatenate([collection(events, k, *fields) for k in ("Electron", "Muon")], axis=1)


def query_1(events: ak.Array) -> list[Any]:
    return [events["MET_pt"]]


def query_2(events: ak.Array) -> list[Any]:
    return [ak.flatten(events["Jet_pt"])]


def query_3(events: ak.Array) -> list[Any]:
    return [ak.flatten(events["Jet_pt"][np.abs(events["Jet_eta"]) < 1])]


def query_4(events: ak.Array) -> list[Any]:
    return [events["MET_pt"][ak.sum(events["Jet_pt"] > 40, axis=1) >= 2]]


def query_5(events: ak.Array) -> list[Any]:
    muons = collection(events, "Muon", *KINEMATICS, "charge")
    a, b = ak.unzip(ak.combinations(with_momenta(muons, charge=muons["charge"]), 2))
    mass = invariant_mass(a, b)
    is_z = (a["charge"] != b["charge"]) & (mass > 60) & (mass < 120)
    return [events["MET_pt"][ak.any(is_z, axis=1)]]


def query_6(events: ak.Array) -> list[Any]:
    jets = collection(events, "Jet", *KINEMATICS, "btagDeepB")
    jets = jets[ak.num(jets) >= 3]
    trijets = ak.combinations(with_momenta(jets, btag=jets["btagDeepB"]), 3)
    distance = np.abs(invariant_mass(*ak.unzip(trijets)) - TOP_MASS)
    top = ak.unzip(trijets[ak.argmin(distance, axis=1, keepdims=True)][:, 0])
    pt = np.hypot(total("px", *top), total("py", *top))
    return [pt, reduce(np.maximum, (jet["btag"] for jet in top))]


def query_7(events: ak.Array) -> list[Any]:
    jets = collection(events, "Jet", "pt", "eta", "phi")
    leptons = light_leptons(events, "pt", "eta", "phi")
    jets, leptons = jets[jets["pt"] > 30], leptons[leptons["pt"] > 10]
    is_near = delta_r(*ak.unzip(ak.cartesian([jets, leptons], nested=True))) < 0.4
    return [ak.sum(jets["pt"][~ak.any(is_near, axis=2)], axis=1)]


def query_8(events: ak.Array) -> list[Any]:
    events = events[ak.num(events["Electron_pt"]) + ak.num(events["Muon_pt"]) >= 3]
    leptons = light_leptons(events, *KINEMATICS, "charge")
    index = ak.local_index(leptons)
    is_muon = index >= ak.num(events["Electron_pt"])
    labelled = with_momenta(leptons, charge=leptons["charge"], is_muon=is_muon, index=index)
    a, b = ak.unzip(ak.combinations(labelled, 2))
    can_be_z = (a["is_muon"] == b["is_muon"]) & (a["charge"] != b["charge"])
    distance = ak.where(can_be_z, np.abs(invariant_mass(a, b) - Z_MASS), np.inf)
    best = ak.argmin(distance, axis=1, keepdims=True)
    i, j = (own["index"][best][:, 0] for own in (a, b))
    others = leptons[(index != i) & (index != j)]
    third = others[ak.argmax(others["pt"], axis=1, keepdims=True)][:, 0]
    mass = transverse_mass(third["pt"], third["phi"], events["MET_pt"], events["MET_phi"])
    return [mass[ak.any(can_be_z, axis=1)]]


def _named(kinds: list[str], *fields: str) -> list[str]:
    return [f"{kind}_{field}" for kind in kinds for field in fields]


Query = Callable[[ak.Array], list[Any]]
COLUMNS: dict[Query, list[str]] = {
    query_1: ["MET_pt"],
    query_2: ["Jet_pt"],
    query_3: ["Jet_pt", "Jet_eta"],
    query_4: ["MET_pt", "Jet_pt"],
    query_5: ["MET_pt", *_named(["Muon"], *KINEMATICS, "charge")],
    query_6: _named(["Jet"], *KINEMATICS, "btagDeepB"),
    query_7: _named(["Jet", "Electron", "Muon"], "pt", "eta", "phi"),
    query_8: ["MET_pt", "MET_phi", *_named(["Electron", "Muon"], *KINEMATICS, "charge")],
}
IN_DASKOPS = dict(zip(COLUMNS, adl_queries.QUERIES))


def with_daskops(query: Query, folder: Path) -> Any:
    events = do.read_table(folder, COLUMNS[query])
    return np.array(dask.compute(*adl_queries.histograms(IN_DASKOPS[query], events)))


def with_awkward(query: Query, folder: Path) -> Any:
    def histograms(table: pa.Table) -> Any:
        pairs = zip(query(data.as_awkward(table)), adl_queries.QUERIES[IN_DASKOPS[query]])
        return np.array([np.histogram(np.asarray(v), BINS, (0, axis.end))[0] for v, axis in pairs])

    return data.sum_over_row_groups(histograms, folder, COLUMNS[query])


def adl() -> None:
    folder = data.collisions()

    def rows() -> Iterator[list[object]]:
        for number, query in enumerate(COLUMNS, 1):
            sides = {"daskops": with_daskops, "Awkward": with_awkward}
            rivals = {name: partial(run, query, folder) for name, run in sides.items()}
            # Sums may be rounded differently, which moves a few entries into the next bin.
            np.testing.assert_allclose(rivals["daskops"](), rivals["Awkward"](), atol=5)
            ours, theirs = race(rivals, rounds=5, rtol=None).values()
            yield [number, f"{ours:.2f}", f"{theirs:.2f}", times(theirs / ours)]

    header = ["query", "seconds", "Awkward's seconds", "as fast"]
    print_table("The ADL queries on two million events", header, rows())
