import sys

from benchmarks import in_memory, pipelines, reading

SECTIONS = {
    section.__name__: section
    for section in (
        reading.peers, reading.writers, reading.scale, reading.first_call,
        in_memory.kernels, in_memory.reductions, pipelines.examples, pipelines.writing,
    )
}  # fmt: skip

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {unknown.pop()!r}; the sections are {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
