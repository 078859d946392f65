"""Triggers for proactive messages, and their priority order."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from companion.core.types.memories import Memory
from companion.core.types.proactive import TriggerKind

TRIGGER_LIFETIME = timedelta(days=3)
MAX_QUEUED_TRIGGERS = 16


@dataclass(frozen=True)
class ProactiveTrigger:
    kind: TriggerKind
    keys: frozenset[str]
    """Deduplication keys. Memories extracted from the same message share a key, so only one of them fires."""
    due_at: datetime
    memory: Memory | None


def select_due_triggers(
    triggers: list[ProactiveTrigger], handled_keys: set[str], now: datetime
) -> list[ProactiveTrigger]:
    """Return the `triggers` that are due at `now` and have no key in `handled_keys`, highest priority first."""
    due_triggers = (item for item in triggers if item.due_at <= now < item.due_at + TRIGGER_LIFETIME)
    queue = [item for item in due_triggers if handled_keys.isdisjoint(item.keys)]
    priorities = list(TriggerKind)
    queue.sort(key=lambda item: (priorities.index(item.kind), -(item.memory.importance if item.memory else 0)))
    return queue[:MAX_QUEUED_TRIGGERS]
