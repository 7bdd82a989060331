"""The README's chart."""

import numpy as np
from matplotlib.figure import Figure

_STYLES = {
    "daskops": ("daskops", "#d9541e"),
    "polars": ("Polars", "#4a6fa5"),
    "duckdb": ("DuckDB", "#8fa9cc"),
    "loop": ("pyarrow loop", "#b9b9b9"),
}


def save_chart(seconds: dict[str, dict[str, float]], path: str) -> None:
    figure = Figure((7, 2.8), layout="constrained")
    axes = figure.add_subplot(ylabel="seconds (less is better)")
    places = np.arange(len(seconds))
    for i, (engine, (label, colour)) in enumerate(_STYLES.items()):
        heights = [took.get(engine, np.nan) for took in seconds.values()]
        axes.bar_label(
            axes.bar(places + 0.2 * i - 0.3, heights, 0.19, label=label, color=colour),
            fmt="%.2f",
            fontsize=8,
        )
    axes.set_xticks(places, list(seconds))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
