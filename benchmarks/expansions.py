"""Peak memory of operations whose results are many times larger than their input."""

from benchmarks import data
from benchmarks.harness import peak_running, print_table


def jobs() -> dict[str, str]:
    """Code for a new process, which imports no other engine."""
    return {
        "`gather` of 64 floats for 8 million ids": (
            f"ids = do.read_parquet({str(data.ids())!r})\n"
            f"params = np.random.default_rng(0).random(({data.VOCABULARY}, 64), np.float32)\n"
            "do.gather(params, ids).sum().compute()"
        ),
        "`combinations` of 3 in 200,000 rows of 20": (
            f"a, b, c = do.combinations(do.read_parquet({str(data.rows_of_twenty())!r}), 3)\n"
            "(a + b + c).max(axis=1).sum().compute()"
        ),
    }


def expansions() -> None:
    rows = ([name, f"{peak_running(code):.0f}"] for name, code in jobs().items())
    print_table("Expansions, each reduced to a number", ["job", "peak MB"], rows)
