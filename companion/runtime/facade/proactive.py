"""Facade for proactive messages and reminders: their settings, decision log and loops."""

from datetime import datetime, timedelta

from companion.core.i18n import tr
from companion.core.types.proactive import ProactiveDecision, Reminder
from companion.proactive.engines import decisions, reminders
from companion.proactive.execution.sender import ProactiveSender
from companion.runtime.facade.chat import ChatFacade
from companion.runtime.loops.loop import BackgroundLoop
from companion.runtime.wiring.services import AppServices
from companion.store.state import get_state, set_state

TYPING_TIMEOUT = timedelta(minutes=2)
REMINDER_SECONDS = 10
TICK_SECONDS = 60


class ProactiveFacade:
    def __init__(self, services: AppServices, chat: ChatFacade) -> None:
        self._db = services.db
        self._clock = services.clock
        self._chat = chat
        self._typed_at: datetime | None = None
        sender = ProactiveSender(
            services.db,
            services.clock,
            services.settings,
            services.models.background,
            services.embedder,
            self._is_busy,
            lambda persona_id: persona_id in chat.replying_persona_ids,
        )
        self.loops = (
            BackgroundLoop(sender.send_due_reminders, REMINDER_SECONDS, services.events),
            BackgroundLoop(sender.process_triggers, TICK_SECONDS, services.events),
        )

    async def is_enabled(self, persona_id: int) -> bool:
        return bool(await self._db.read(get_state, decisions.ENABLED_KEY, persona_id))

    async def set_enabled(self, persona_id: int, enabled: bool) -> None:
        await self._db.write(set_state, decisions.ENABLED_KEY, enabled, persona_id)

    async def get_pause_end(self) -> datetime | None:
        return await self._db.read(decisions.get_pause_end)

    async def pause_messages(self, duration: timedelta) -> None:
        """Pause proactive messages of all personas for `duration`. A zero `duration` ends the pause."""
        await self._db.write(set_state, decisions.PAUSED_UNTIL_KEY, (self._clock.now() + duration).isoformat())

    async def list_reminders(self, persona_id: int) -> list[Reminder]:
        return await self._db.read(reminders.list_pending_reminders, persona_id)

    async def cancel_reminder(self, memory_id: int) -> None:
        await self._db.write_undoable(tr("Cancel reminder"), reminders.cancel_reminder, memory_id)

    async def list_decisions(self, persona_id: int, limit: int = 50) -> list[ProactiveDecision]:
        return await self._db.read(decisions.list_decisions, persona_id, limit)

    def record_typing(self) -> None:
        self._typed_at = self._clock.now()

    def _is_busy(self) -> bool:
        is_typing = self._typed_at is not None and abs(self._clock.now() - self._typed_at) < TYPING_TIMEOUT
        return is_typing or bool(self._chat.replying_persona_ids)
