"""Arrow types to blocks and back."""
