"""`Table` and `TensorList`, the state behind them, and the operations on it."""
