"""The preview of an erasure, the user's choices in it, and its progress."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypedDict

SPEAKER = "speaker"
"""The `table` of a key whose `fragment` is a sender's name, and which stands for all messages of that sender."""
DAMAGED_COPY = "damaged copy"
"""The `table` in the key of a damaged copy, whose `fragment` is its file name."""


class ErasureKey(NamedTuple):
    """Identifies one item of a preview."""

    table: str
    row_id: int
    fragment: str = ""
    """The sentence, clause or record to cut from the row. Empty if the whole row is deleted."""


class ErasureTarget(TypedDict, total=False):
    phrase: str | None
    memory_ids: Collection[int]
    message_ids: Collection[int]
    choices: Mapping[ErasureKey, bool]
    """Overrides the default selection of the items that it contains."""


@dataclass(frozen=True, kw_only=True)
class ErasureItem:
    key: ErasureKey
    label: str
    """The translated name of the kind of item."""
    text: str
    time: datetime | None = None
    is_selected: bool
    deletes_row: bool
    """True if the current selection deletes the whole message or memory that the item is in."""


@dataclass(frozen=True)
class ErasePreview:
    items: tuple[ErasureItem, ...]

    @property
    def selected(self) -> list[ErasureItem]:
        return [item for item in self.items if item.is_selected]

    @property
    def offered(self) -> list[ErasureItem]:
        """The items that stay unless the user selects them."""
        return [item for item in self.items if not item.is_selected]

    @property
    def messages(self) -> list[ErasureItem]:
        """The selected messages."""
        return [item for item in self.selected if item.key.table == "message"]

    @property
    def memories(self) -> list[ErasureItem]:
        """One item for each memory that is deleted whole."""
        return list(
            {item.key.row_id: item for item in self.items if item.key.table == "memory" and item.deletes_row}.values()
        )

    @property
    def other_count(self) -> int:
        """The number of selected items that are not part of `messages` or `memories`."""
        return sum(not item.deletes_row for item in self.selected)

    @property
    def is_empty(self) -> bool:
        return not self.selected


@dataclass(frozen=True)
class ErasureProgress:
    """Event published while an erasure is applied to the backups. The last one has `done` equal to `total`."""

    done: int
    total: int
    has_failed: bool = False
