"""The settings page for proactive messages: per-persona toggles, pending reminders and the decision log."""

from datetime import timedelta
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.request_wording import describe_schedule
from companion.core.text import truncate_text
from companion.core.types.proactive import ProactiveDecision
from ui.context import UiContext
from ui.labels import get_label
from ui.settings.form import build_action_row, build_group, build_settings_card
from ui.widgets.buttons import Button
from ui.widgets.formatting import format_time_or_day
from ui.widgets.layout import CardFrame, LayoutItem, clear_layout, make_column, make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label, StatusLabel, escape_mnemonics

_TIMING_KEYS = ("per_day", "quiet_from", "quiet_until")
MAX_DECISIONS = 20


def build_proactive_page(context: UiContext) -> list[LayoutItem]:
    build_card = partial(build_settings_card, context, "speaking_first")
    return [
        build_group(tr("Who may write first"), _ProactiveToggleCard(context)),
        build_group(tr("Reminders"), _ReminderListCard(context)),
        build_group(tr("How often"), build_card(only=_TIMING_KEYS)),
        build_group(tr("While you are elsewhere"), build_card(exclude=_TIMING_KEYS)),
        build_group(tr("Why it spoke or stayed silent"), _DecisionLogCard(context)),
    ]


class _ProactiveToggleCard(CardFrame):
    def __init__(self, context: UiContext) -> None:
        self._context = context
        self._proactive = context.app.proactive
        self._personas = make_column()
        self._pause_label = StatusLabel("accent")
        self._resume_button = Button(tr("Resume now"), partial(self._pause_for, 0), "soft")
        hint = tr("Only for a reason, such as a plan that you mentioned, and never past two unanswered messages.")
        day_button = Button(tr("Pause for a day"), partial(self._pause_for, 1))
        week_button = Button(tr("Pause for a week"), partial(self._pause_for, 7))
        buttons = make_row(day_button, week_button, self._resume_button, None)
        super().__init__(Label(hint, "small", wrap=True), self._personas, buttons, self._pause_label, spacing=12)
        DataReloader(context, self, self._load_personas, ChangeTopic.PERSONA)

    async def _load_personas(self) -> None:
        personas = await self._context.app.personas.list_personas()
        states = [(persona, await self._proactive.is_enabled(persona.id)) for persona in personas]
        clear_layout(self._personas)
        for persona, enabled in states:
            checkbox = QCheckBox(escape_mnemonics(truncate_text(persona.name, 60)))
            checkbox.setChecked(enabled)
            checkbox.toggled.connect(partial(self._on_toggled, persona.id))
            self._personas.addLayout(make_row(checkbox, None))
        await self._update_pause_label()

    def _on_toggled(self, persona_id: int, enabled: bool) -> None:
        self._context.run(self._proactive.set_enabled(persona_id, enabled))

    def _pause_for(self, days: int) -> None:
        async def apply_pause() -> None:
            await self._proactive.pause_messages(timedelta(days=days))
            await self._update_pause_label()

        self._context.run(apply_pause(), self)

    async def _update_pause_label(self) -> None:
        until, clock = await self._proactive.get_pause_end(), self._context.app.clock
        text = tr("Paused until {time}. Reminders still come.")
        self._pause_label.set_status(text.format(time=format_time_or_day(until, clock)) if until else "")
        self._resume_button.setVisible(until is not None)


class _ReminderListCard(CardFrame):
    def __init__(self, context: UiContext) -> None:
        super().__init__(spacing=12)
        self._context = context
        DataReloader(context, self, self._load_reminders, ChangeTopic.PROACTIVE, ChangeTopic.MEMORY)

    async def _load_reminders(self) -> None:
        context = self._context
        reminders = await context.app.proactive.list_reminders(context.persona.id)
        clear_layout(self.body)
        for reminder in reminders:
            button = Button(tr("Cancel"), partial(self._cancel_reminder, reminder.memory_id))
            button.setAccessibleName(tr("Cancel: {text}").format(text=reminder.text))
            due_text = describe_schedule(reminder.due, reminder.recurrence, context.app.clock.get_timezone())
            self.body.addWidget(build_action_row(reminder.text, due_text, button))
        if not reminders:
            hint = tr("None is waiting. In the chat, say “Remind me on Friday at 9 to call Mum”.")
            self.body.addWidget(Label(hint, "dim", wrap=True))

    def _cancel_reminder(self, memory_id: int) -> None:
        async def trash_reminder() -> None:
            await self._context.app.proactive.cancel_reminder(memory_id)
            self._context.show_toast(tr("Cancelled the reminder"), undo=True)

        self._context.run(trash_reminder())


class _DecisionLogCard(CardFrame):
    def __init__(self, context: UiContext) -> None:
        super().__init__(spacing=12)
        self._context = context
        DataReloader(context, self, self._load_decisions, ChangeTopic.PROACTIVE, ChangeTopic.MEMORY)

    async def _load_decisions(self) -> None:
        decisions = await self._context.app.proactive.list_decisions(self._context.persona.id, MAX_DECISIONS)
        clear_layout(self.body)
        for decision in decisions:
            self.body.addWidget(self._make_entry(decision))
        if not decisions:
            self.body.addWidget(Label(tr("Each decision will be listed here, with its cause."), "dim", wrap=True))

    def _make_entry(self, decision: ProactiveDecision) -> QWidget:
        clock = self._context.app.clock
        time_text = format_time_or_day(decision.last_at, clock)
        if decision.repeats > 1:
            template = trn("{count} time, {first} to {last}", "{count} times, {first} to {last}", decision.repeats)
            first_text = format_time_or_day(decision.first_at, clock)
            time_text = template.format(count=decision.repeats, first=first_text, last=time_text)
        details = [get_label(decision.motive) if decision.motive else "", truncate_text(decision.about, 80), time_text]
        return build_action_row(get_label(decision.verdict), " · ".join(filter(None, details)))
