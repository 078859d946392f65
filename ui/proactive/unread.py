"""Counts the proactive messages that the user has not seen, and shows the counts on the navigation rail."""

from collections import Counter

from PySide6.QtCore import QObject

from companion.core.types.proactive import ProactiveMessageSent
from ui.chat.pane import ChatPane
from ui.context import UiContext
from ui.shell.window import MainWindow


class UnreadCounter(QObject):
    def __init__(self, context: UiContext, window: MainWindow) -> None:
        super().__init__(window)
        self.counts: Counter[int] = Counter()
        """By persona id."""
        self._context = context
        self._window = window
        context.subscribe(ProactiveMessageSent, self._count_message, self)
        context.persona_changed.connect(lambda: context.run(self._drop_deleted_personas(), self))
        window.stack.currentChanged.connect(self._update_badges)

    def _count_message(self, event: ProactiveMessageSent) -> None:
        self.counts[event.persona_id] += 1
        self._update_badges()

    async def _drop_deleted_personas(self) -> None:
        if self.counts:
            personas = await self._context.app.personas.list_personas()
            self.counts &= Counter({persona.id: self.counts[persona.id] for persona in personas})
        self._update_badges()

    def _update_badges(self) -> None:
        current_id = self._context.persona.id if self._context.has_persona else 0
        if isinstance(self._window.stack.currentWidget(), ChatPane):
            del self.counts[current_id]
        self._window.rail.set_unread_counts(self.counts[current_id], self.counts.total() - self.counts[current_id])
