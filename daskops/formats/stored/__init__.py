"""How any format stores a column, and the one way from stored rows to a `Column`."""
