"""Memory limits derived from the settings and the context size, and the filter for a persona's visible memories."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import ColumnElement, func

from companion.core.settings.file import SettingsFile
from companion.core.settings.root import Settings
from companion.store.tables.memories import MemoryRow

CONTEXT_PER_HOT_TOKEN = 5


@dataclass(frozen=True)
class MemoryPolicy:
    hot_tokens: int
    ask_first: bool

    @classmethod
    def from_settings(cls, settings: Settings | SettingsFile, context_size: int | None = None) -> Self:
        memory = (settings.current if isinstance(settings, SettingsFile) else settings).memory
        token_limit = context_size // CONTEXT_PER_HOT_TOKEN if context_size else memory.hot_tokens
        return cls(min(memory.hot_tokens, token_limit), memory.ask_first)


def build_scope_filter(persona_id: int | None) -> ColumnElement[bool]:
    """Match the memories of `persona_id` and the shared ones; only the shared ones if `persona_id` is None."""
    return func.coalesce(MemoryRow.persona_id, 0).in_((0, persona_id or 0))
