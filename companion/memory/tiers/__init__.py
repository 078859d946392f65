"""Hot, warm and cold memory tiers. Hot memories are included in every prompt."""

from companion.memory.tiers.assignment import record_uses
from companion.memory.tiers.budget import list_hot_memories

__all__ = ["list_hot_memories", "record_uses"]
