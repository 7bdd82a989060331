"""The ``daskops`` command. It uses the library's public names only."""

from daskops.cli.app import main

__all__ = ["main"]
