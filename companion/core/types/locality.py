"""Where a back end processes text. The startup preview imports this module, so it must not import pydantic."""

from dataclasses import dataclass
from enum import IntEnum


class Locality(IntEnum):
    """Where the text sent to a back end goes, in increasing order of exposure."""

    LOCAL = 0
    UNVERIFIED = 1
    """A server on a loopback address that may forward requests, as a gateway or a tunnel does."""
    REMOTE = 2


@dataclass(frozen=True)
class LocalityChanged:
    """Published when a probe changes the known `Locality` of a model."""
