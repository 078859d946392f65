"""Vector collections are partitioned by scope and owner type, so that no search needs a filter."""

from enum import IntEnum

SHARED_SCOPE = 0
"""The scope of segments visible to every persona."""


class SegmentOwner(IntEnum):
    MESSAGE = 0
    MEMORY = 1
    SOURCE = 2

    @property
    def id_column(self) -> str:
        return f"{self.name.lower()}_id"

    def get_collection_id(self, scope: int) -> int:
        return scope * len(SegmentOwner) + self
