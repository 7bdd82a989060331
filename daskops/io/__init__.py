"""The public readers and writers, the planning of blocks, and their graphs."""
