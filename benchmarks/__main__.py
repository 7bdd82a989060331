import sys

from benchmarks import (
    adl,
    arrays,
    daily,
    everyday,
    expansions,
    feeding,
    in_memory,
    overheads,
    pipelines,
    places,
    reading,
    second_pass,
    signals,
    tables,
    whole_jobs,
)

SECTIONS = {
    section.__name__: section
    for section in (
        reading.peers, reading.writers, reading.scale, reading.small_data,
        second_pass.second_pass, everyday.everyday, whole_jobs.whole_jobs, tables.tables,
        feeding.feeding, feeding.interleaving, feeding.packing,
        adl.adl, expansions.expansions, arrays.arrays,
        places.clusters, places.far_server, places.gil,
        overheads.start_up, overheads.large_plan, overheads.tiny_batches,
        in_memory.kernels, in_memory.reductions, pipelines.examples, pipelines.writing,
        signals.signals, in_memory.sets,
        daily.appends, daily.json_lines, daily.top_rows, daily.anti_join,
    )
}  # fmt: skip

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {unknown.pop()!r}; the sections are {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
