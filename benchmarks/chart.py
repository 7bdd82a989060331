"""The README's chart: ``python -m benchmarks.chart docs/speed.png``."""

import sys
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks import data, everyday, jobs, places
from benchmarks.harness import race

_COLOURS = {"daskops": "#d9541e", "Polars": "#4a6fa5"}


def _measure() -> dict[str, dict[str, float]]:
    def polars(job: str) -> object:
        return jobs.polars(job, data.standard(job))

    seconds = {
        job: race({"daskops": partial(places.on, "threads", job), "Polars": partial(polars, job)})
        for job in data.MAKERS
    }
    seconds["hits,\nwritten"] = everyday.seconds_of("rewrite_hits")
    with places.local_cluster(2, 1) as client:
        for job in "hits", "bursts":
            places.on(client, job)
            rivals = {"daskops": partial(places.on, client, job), "Polars": partial(polars, job)}
            seconds[f"{job}, on a\nlocal cluster"] = race(rivals)
    return seconds


def save_chart(seconds: dict[str, dict[str, float]], path: str) -> None:
    figure = Figure((7.8, 2.8), layout="constrained")
    axes = figure.add_subplot(ylabel="seconds (less is better)")
    middles = np.arange(len(seconds))
    for shift, (engine, colour) in zip((-0.19, 0.19), _COLOURS.items()):
        heights = [took[engine] for took in seconds.values()]
        bars = axes.bar(middles + shift, heights, 0.36, label=engine, color=colour)
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(middles, list(seconds))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    save_chart(_measure(), sys.argv[1])
