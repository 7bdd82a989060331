"""TensorFlow's ops, a module a family."""
