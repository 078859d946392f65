"""Checks triggers against the gates, and stores the resulting proactive messages and reminders."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from companion.core.clock import Clock
from companion.core.errors import ModelError
from companion.core.i18n import tr
from companion.core.ports import Embedder, StructuredClient
from companion.core.settings.file import SettingsFile
from companion.core.types.memories import Memory
from companion.core.types.messages import Role
from companion.core.types.proactive import DecisionOutcome, ProactiveMessageSent, TriggerKind
from companion.persona import repository
from companion.proactive.core.gates import find_closed_gate
from companion.proactive.core.triggers import ProactiveTrigger, select_due_triggers
from companion.proactive.engines import decisions, generation, reminders
from companion.proactive.engines.redundancy import is_follow_up_redundant, list_candidate_updates
from companion.proactive.engines.trigger_search import find_triggers
from companion.store import message_tree
from companion.store.database import Database
from companion.store.state import get_state
from companion.store.transaction import Snapshot, Transaction

LATE_THRESHOLD = timedelta(minutes=5)


@dataclass(frozen=True)
class ProactiveSender:
    db: Database
    clock: Clock
    settings: SettingsFile
    client: StructuredClient
    embedder: Embedder
    is_busy: Callable[[], bool]
    """Whether a turn is in flight or the user is typing."""
    is_replying: Callable[[int], bool]
    """Whether that persona is writing a reply."""

    async def process_triggers(self) -> None:
        for persona in await self.db.read(repository.list_personas):
            if await self.db.read(get_state, decisions.ENABLED_KEY, persona.id):
                await self._process_persona(persona.id)

    async def send_due_reminders(self) -> None:
        if await self.db.read(reminders.list_early_deliveries):
            await self.db.write(reminders.rearm_early_deliveries, self.clock.get_timezone())
        if await self.db.read(lambda db: reminders.list_due_reminders(db, db.now)):
            await self.db.write(self._store_reminders)

    async def _process_persona(self, persona_id: int) -> None:
        trigger, gate = await self.db.read(self._select_trigger, persona_id)
        if trigger is None or gate:
            await self.db.write(decisions.record_decision, persona_id, gate or DecisionOutcome.NO_TRIGGER, trigger)
        elif not await self.db.read(decisions.has_recent_failure, persona_id):
            result = await self._generate_message(persona_id, trigger)
            await self.db.write(self._commit_result, persona_id, trigger, result)

    def _select_trigger(self, db: Snapshot, persona_id: int) -> tuple[ProactiveTrigger | None, DecisionOutcome | None]:
        triggers = select_due_triggers(find_triggers(db, persona_id), decisions.load_handled_keys(db), db.now)
        if not triggers:
            return None, None
        context = decisions.load_gate_context(db, persona_id, self.clock.get_timezone(), self.is_busy())
        return triggers[0], find_closed_gate(context, self.settings.current.speaking_first)

    async def _generate_message(self, persona_id: int, trigger: ProactiveTrigger) -> str | DecisionOutcome:
        updates = await self.db.read(list_candidate_updates, persona_id, trigger)
        if await asyncio.to_thread(is_follow_up_redundant, trigger, updates, self.embedder):
            return DecisionOutcome.ALREADY_DISCUSSED
        user_name, zone = self.settings.current.user.name, self.clock.get_timezone()
        try:
            context_size = await self.client.get_context_size()
            prompt = await self.db.read(generation.build_prompt, persona_id, trigger, user_name, zone, context_size)
            return await generation.generate_message(self.client, trigger, prompt)
        except ModelError:
            return DecisionOutcome.NO_MODEL

    def _commit_result(
        self, tx: Transaction, persona_id: int, trigger: ProactiveTrigger, result: str | DecisionOutcome
    ) -> None:
        """Store `result` if `trigger` is still valid: messages, memories and settings may change during generation."""
        current_trigger, gate = self._select_trigger(tx, persona_id)
        if current_trigger != trigger or not get_state(tx, decisions.ENABLED_KEY, persona_id):
            return
        outcome = result if isinstance(result, DecisionOutcome) else gate
        if outcome:
            decisions.record_decision(tx, persona_id, outcome, trigger)
        else:
            self._store_message(tx, persona_id, trigger, result, _get_trigger_remark(trigger))

    def _store_reminders(self, tx: Transaction) -> None:
        zone = self.clock.get_timezone()
        persona_ids = {persona.id for persona in repository.list_personas(tx)}
        for reminder, memory, persona_id in reminders.list_due_reminders(tx, tx.now):
            # A message stored during a turn would be mistaken for that turn's reply.
            if memory.starts_at is None or persona_id not in persona_ids or self.is_replying(persona_id):
                continue
            trigger = ProactiveTrigger(TriggerKind.REMINDER, frozenset(), memory.starts_at, memory.to_value(Memory))
            text = tr("Reminder: {subject}").format(subject=reminders.get_reminder_subject(memory, zone))
            self._store_message(tx, persona_id, trigger, text, self._format_reminder_remark(memory.starts_at, tx.now))
            reminders.mark_delivered(reminder, memory, tx.now, zone)

    def _format_reminder_remark(self, due_at: datetime, now: datetime) -> str:
        if now - due_at <= LATE_THRESHOLD:
            return tr("the reminder that you asked for")
        local_time = due_at.astimezone(self.clock.get_timezone())
        return tr("a late reminder: it was due at {time:%H:%M on %d %B}").format(time=local_time)

    def _store_message(
        self, tx: Transaction, persona_id: int, trigger: ProactiveTrigger, text: str, remark: str
    ) -> None:
        idle_timeout = timedelta(minutes=self.settings.current.consolidation.idle_minutes)
        message_tree.close_session_if_due(tx, persona_id, idle_timeout)
        message = message_tree.append_message(tx, persona_id, Role.PERSONA, text, remark=remark)
        decisions.record_decision(tx, persona_id, DecisionOutcome.SENT, trigger, message.id)
        tx.publish(ProactiveMessageSent(persona_id, message.id, message.text))


def _get_trigger_remark(trigger: ProactiveTrigger) -> str:
    return {
        TriggerKind.PROMISE: tr("wrote first, to keep a promise"),
        TriggerKind.PLAN: tr("wrote first, because you mentioned this plan"),
        TriggerKind.EXPECTATION: tr("wrote first, because you expected news by now"),
        TriggerKind.MOMENT: tr("wrote first, because this mattered to you"),
        TriggerKind.SILENCE: tr("wrote first, after some days without talking"),
    }[trigger.kind]
