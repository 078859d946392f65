"""Shows the persona's mood and its memories about itself and the user."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QVBoxLayout, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.memories import Memory
from companion.core.types.personas import Persona, PersonaInsights
from ui.context import UiContext
from ui.widgets.avatar import ColourDot
from ui.widgets.buttons import Button
from ui.widgets.formatting import format_day, format_number
from ui.widgets.layout import CardFrame, clear_layout, make_column, make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label

MOOD_CHECK_MILLISECONDS = 60_000
MAX_ENERGY = 5


class PersonaInsightsView(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._state: tuple[Persona, PersonaInsights] | None = None
        self._column: QVBoxLayout = make_column()
        self.setLayout(self._column)
        reloader = DataReloader(context, self, self._load_insights, ChangeTopic.MEMORY)
        # Poll, because no event is published when a mood expires.
        timer = QTimer(self, interval=MOOD_CHECK_MILLISECONDS)
        timer.timeout.connect(reloader.force_reload)
        timer.start()

    async def _load_insights(self) -> None:
        personas = self._context.app.personas
        if persona := await personas.get_current_persona():
            state = persona, await personas.get_insights(persona.id)
            if state != self._state:
                self._state = state
                self._render_insights(*state)

    def _render_insights(self, persona: Persona, insights: PersonaInsights) -> None:
        clear_layout(self._column)
        self._column.addWidget(Label(tr("Mood"), "caption"))
        self._column.addWidget(self._build_mood_card(persona))
        empty_text = tr("Nothing yet. {name} forms a view over time, by thinking back on your talks.")
        self._add_section(tr("How they see themselves"), insights.about_persona, empty_text.format(name=persona.name))
        empty_text = tr("Nothing yet. What you tell {name} about yourself appears here.")
        if persona.profile.role_play:
            empty_text = tr("Nothing. With role-play on, what you tell {name} belongs to the story.")
        self._add_section(tr("What they know about you"), insights.about_user, empty_text.format(name=persona.name))
        if overflow := insights.about_user_count - len(insights.about_user):
            text = trn("{count} more in Memory", "{count} more in Memory", overflow).format(
                count=format_number(overflow)
            )
            self._column.addWidget(Button(text, partial(self._context.show_pane, "memory"), "link"))
        self._column.addStretch(1)

    def _build_mood_card(self, persona: Persona) -> QWidget:
        if not (mood := persona.mood):
            hint = tr("A conversation can set a mood, which lasts up to 12 hours.")
            return CardFrame(Label(tr("Neutral"), "strong"), Label(hint, "small", wrap=True), spacing=4, margins=12)
        dots = (ColourDot("accent" if level < mood.energy else "line") for level in range(MAX_ENERGY))
        energy = Label(tr("Energy {level} of {full}").format(level=mood.energy, full=MAX_ENERGY), "small")
        mood_label = Label(mood.label[:1].upper() + mood.label[1:], "strong", wrap=True)
        card = CardFrame(mood_label, make_row(energy, None, *dots, spacing=4), spacing=4, margins=12)
        if mood.user_seemed:
            card.body.addWidget(Label(tr("You seemed {how}").format(how=mood.user_seemed), "small", wrap=True))
        return card

    def _add_section(self, title: str, memories: Sequence[Memory], empty_text: str) -> None:
        self._column.addSpacing(12)
        self._column.addWidget(Label(title, "caption"))
        if not memories:
            self._column.addWidget(Label(empty_text, "dim", wrap=True))
        for memory in memories:
            text = truncate_text(memory.text, 240)
            link = Button(tr("Open"), partial(self._context.show_memory, memory.id), "link")
            link.setAccessibleName(tr("Open “{memory}”").format(memory=text))
            date_label = Label(format_day(memory.said_at, self._context.app.clock), "small")
            details = make_row(ColourDot(memory.tier), date_label, None, link)
            self._column.addWidget(CardFrame(Label(text, wrap=True), details, spacing=2, margins=(12, 12, 12, 8)))
