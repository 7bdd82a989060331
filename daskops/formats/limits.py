"""The sizes past which a file is refused before anything that large is allocated."""

from typing import NamedTuple


class OverLimit(ValueError):
    """A file claims a size beyond the `Limits`."""


class Limits(NamedTuple):
    """The most bytes that a file may claim for each thing."""

    footer: int
    page: int
    block: int

    def check(self, kind: str, claimed: float) -> None:
        if not 0 <= claimed <= getattr(self, kind):
            raise OverLimit(
                f"it claims a {kind} of {int(claimed):,} bytes, outside the limit of "
                f"{getattr(self, kind):,}; if that is right, raise daskops.limits.{kind} "
                "in dask.config"
            )
