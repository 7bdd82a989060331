"""Find files, plan blocks, read, write and commit."""
