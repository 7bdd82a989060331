"""`TensorList` and its graphs."""
