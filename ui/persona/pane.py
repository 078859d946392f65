"""The persona pane: header, profile tabs, insights panel and revision history."""

from functools import partial

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLayout, QStackedWidget, QWidget

from companion.core.i18n import tr
from ui.context import UiContext
from ui.persona.autosave import PersonaAutosaver
from ui.persona.forms import IDENTITY_TITLES, PersonaForm, build_fact_fields, build_identity_fields, build_story_fields
from ui.persona.header import PersonaHeader
from ui.persona.insights import PersonaInsightsView
from ui.persona.lore_page import LorePage
from ui.widgets.buttons import Button, ChipGroup
from ui.widgets.dialogs import StandardDialog, run_dialog
from ui.widgets.formatting import format_time_or_day
from ui.widgets.layout import PANE_MARGINS, CardFrame, make_column, make_row, make_scroll_area
from ui.widgets.text import Label

SIDE_WIDTH = 340
WIDE_LAYOUT_WIDTH = 1000
HISTORY_PAGE_SIZE = 20


class PersonaPane(QWidget):
    """Shows the insights as a side panel from `WIDE_LAYOUT_WIDTH` up, and as a tab below that width."""

    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._header = PersonaHeader(context)
        titles = {
            "identity": tr("Identity"),
            "facts": tr("Facts"),
            "story": tr("Story"),
            "lore": tr("Lore"),
            "mind": tr("Mood and thoughts"),
        }
        self._tabs = ChipGroup(titles, tr("Sections"))
        self._tabs.chosen.connect(self._show_page)
        self._stack = QStackedWidget()
        self._pages: dict[str, QWidget] = {}
        self._side = CardFrame(self._build_insights((20, 24, 20, 20)), look="side", margins=0)
        self._side.setFixedWidth(SIDE_WIDTH)
        self._side.hide()
        main = make_column(self._header, self._tabs, self._stack, spacing=16, margins=(*PANE_MARGINS[:3], 0))
        main.setStretch(2, 1)
        box = make_row(main, self._side, spacing=0)
        box.setStretch(0, 1)
        self.setLayout(box)
        self.setFocusProxy(self._stack)
        self._show_page("identity")

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_wide = self.width() >= WIDE_LAYOUT_WIDTH
        self._side.setVisible(is_wide)
        self._tabs.chips["mind"].setVisible(not is_wide)
        if is_wide and self._tabs.value == "mind":
            self._tabs.set_value("identity")
            self._show_page("identity")

    def _show_page(self, name: str) -> None:
        if name not in self._pages:
            self._pages[name] = self._build_page(name)
            self._stack.addWidget(self._pages[name])
        self._stack.setCurrentWidget(self._pages[name])

    def _build_page(self, name: str) -> QWidget:
        context, form = self._context, PersonaForm()
        match name:
            case "identity":
                fields = build_identity_fields(form, lambda field: context.run(show_revisions(context, self, field)))
                note = tr("Always in mind, changed only by you, and saved as you type.")
                return self._build_autosave_page(form, fields, note)
            case "facts":
                note = tr("All optional. What you fill in is always in mind, and only you can change it.")
                return self._build_autosave_page(form, build_fact_fields(form), note)
            case "story":
                note = tr("For stories and character cards. {{char}} and {{user}} stand for their name and yours.")
                return self._build_autosave_page(form, build_story_fields(form), note)
            case "lore":
                return LorePage(context, lambda: context.run(self._header.import_card()))
        return self._build_insights((0, 0, 0, 20))

    def _build_autosave_page(self, form: PersonaForm, fields: QLayout, note: str) -> QWidget:
        content = make_column(Label(note, "dim", wrap=True), fields, None, spacing=16, margins=(0, 0, 4, 20))
        page = make_scroll_area(content)
        PersonaAutosaver(self._context, form, page)
        return page

    def _build_insights(self, margins: tuple[int, int, int, int]) -> QWidget:
        return make_scroll_area(make_column(PersonaInsightsView(self._context), margins=margins))


async def show_revisions(context: UiContext, parent: QWidget, field: str) -> None:
    persona_id = context.persona.id
    remaining = await context.app.personas.list_revisions(persona_id, field)
    dialog = StandardDialog(parent, tr("History of “{title}”").format(title=IDENTITY_TITLES[field]))
    selected_texts: list[str] = []
    cards = make_column()

    def select_revision(text: str) -> None:
        selected_texts.append(text)
        dialog.accept()

    def show_next_page() -> None:
        for revision in remaining[:HISTORY_PAGE_SIZE]:
            replaced_at = format_time_or_day(revision.replaced_at, context.app.clock)
            until = Label(tr("Until {time}").format(time=replaced_at), "small")
            restore_button = Button(tr("Restore"), partial(select_revision, revision.text), "link")
            text = Label(revision.text, wrap=True, selectable=True)
            cards.addWidget(CardFrame(make_row(until, None, restore_button), text))
        del remaining[:HISTORY_PAGE_SIZE]
        more_button.setVisible(bool(remaining))

    if remaining:
        more_button = Button(tr("Show older ones"), show_next_page, "link")
        dialog.body.addWidget(make_scroll_area(make_column(cards, more_button, None)))
        dialog.resize(560, 480)
        show_next_page()
    else:
        dialog.body.addWidget(Label(tr("When you change this text, its earlier wording is kept here."), "dim"))
    if await run_dialog(dialog):
        await context.app.personas.edit_persona(persona_id, coalesce=False, **{field: selected_texts[0]})
        context.show_toast(tr("Restored the earlier wording."), undo=True)
