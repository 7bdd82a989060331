"""Speed and memory against the peers. ``python -m benchmarks [SECTION...]`` prints the tables."""
