"""The event bus and general events. Events are published on the event loop after their transaction commits."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

log = logging.getLogger(__name__)
E = TypeVar("E")


class ChangeTopic(StrEnum):
    PERSONA = "persona"
    MESSAGE = "message"
    SESSION = "session"
    MEMORY = "memory"
    ENTITY = "entity"
    MOVE = "move"
    TRACE = "trace"
    USAGE = "usage"
    IMPORT = "import"
    SOURCE = "source"
    PROACTIVE = "proactive"


@dataclass(frozen=True)
class RowsChanged:
    """The ids of the rows that one transaction inserted, updated or deleted. Unchanged topics are absent."""

    ids: Mapping[ChangeTopic, frozenset[int]]

    def has_topic(self, *topics: ChangeTopic) -> bool:
        return any(topic in self.ids for topic in topics)


@dataclass(frozen=True)
class UndoChanged:
    """The names of the next undo and redo steps, or None for an empty stack."""

    undo: str | None
    redo: str | None


@dataclass(frozen=True)
class BackgroundFailure:
    """Event that reports a background job's failure to the user."""

    message: str


@dataclass(frozen=True)
class Progress:
    label: str
    done: int
    total: int


ProgressCallback = Callable[[Progress], None]


class EventBus:
    def __init__(self) -> None:
        self._listeners: defaultdict[type, list[Callable[[Any], object]]] = defaultdict(list)

    def subscribe(self, event_type: type[E], listener: Callable[[E], object]) -> Callable[[], None]:
        """Register `listener` for `event_type` and return a function that unsubscribes it."""
        self._listeners[event_type].append(listener)
        return lambda: self._listeners[event_type].remove(listener)

    def publish(self, event: object) -> None:
        for listener in tuple(self._listeners[type(event)]):
            try:
                listener(event)
            except Exception:
                log.exception("A listener for %s failed", type(event).__name__)
