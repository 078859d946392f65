"""The first-run wizard, which sets the user's name, the first persona and the chat model."""

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from ui.context import UiContext
from ui.first_run.persona_picker import PersonaPicker
from ui.importing.dialog import open_import_dialog
from ui.settings.environment import get_overridden_fields
from ui.settings.model_chooser import ModelChooser
from ui.theme.icons import get_icon
from ui.theme.theme import RESOURCES, get_font
from ui.widgets.buttons import Button
from ui.widgets.layout import LayoutItem, make_column, make_row, make_scroll_area
from ui.widgets.painting import draw_box
from ui.widgets.text import Label

NAME, PERSONA, MODEL = range(3)
WIDTH, HEIGHT = 600, 540
MAX_NAME_LENGTH = 80
STEP_WIDTH, STEP_GAP, STEP_HEIGHT = 32, 8, 4


class FirstRunPane(QWidget):
    finished = Signal()

    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._name = QLineEdit(context.app.settings.current.user.name, maxLength=MAX_NAME_LENGTH)
        self._personas = PersonaPicker(context)
        self._chooser = ModelChooser(context, "chat", tr("Start talking"))
        self._persona_title, self._model_title = _make_title(""), _make_title("")
        self._steps = _StepIndicator(3)
        self._pages = QStackedWidget()
        for page in (self._build_name_page(), self._build_persona_page(), self._build_model_page()):
            self._pages.addWidget(make_scroll_area(make_column(*page, None, margins=(0, 0, 4, 0))))
        self._back = Button(tr("Back"), lambda: self._go_to_step(self._pages.currentIndex() - 1), "quiet")
        self._next = Button(tr("Continue"), self._go_to_next_step, "primary")
        self._later = Button(tr("Set up later"), lambda: self._chooser.run_operation(self._finish_setup), "quiet")
        self._model_buttons = self._later, self._chooser.test_button, self._chooser.use_button
        self._form = QWidget()
        self._form.setMaximumSize(WIDTH, HEIGHT)
        buttons = make_row(self._back, None, self._next, *self._model_buttons)
        self._form.setLayout(make_column(self._steps, 4, self._pages, self._chooser.status, buttons, spacing=12))
        middle = make_column(None, self._form, None, spacing=0)
        middle.setStretch(1, 1000)
        layout = make_row(None, middle, None, spacing=0, margins=20)
        layout.setStretch(1, 1000)
        self.setLayout(layout)
        self._chooser.applied.connect(self._on_applied)
        self._chooser.changed.connect(self._on_chooser_changed)
        self._go_to_step(NAME)

    def showEvent(self, event: QShowEvent) -> None:
        if self._pages.currentIndex() == NAME:
            self._name.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            (self._next if self._next.isVisible() else self._chooser.use_button).click()
        else:
            super().keyPressEvent(event)

    def _build_name_page(self) -> list[LayoutItem]:
        logo = Label()
        logo.setPixmap(QIcon(str(RESOURCES / "icons" / "app.svg")).pixmap(64))
        question = tr("What should they call you?")
        self._name.setAccessibleName(question)
        self._name.setPlaceholderText(tr("Your name"))
        self._name.setFont(get_font(16))
        self._name.setEnabled("name" not in get_overridden_fields("user"))
        return [
            16,
            logo,
            8,
            _make_title(tr("Welcome to Companion")),
            Label(tr("Someone to talk to, today and for years."), wrap=True),
            16,
            _make_bullet("chat", tr("They remember what you tell them, and show you where they learnt it.")),
            _make_bullet("edit", tr("You can read, correct or erase every memory.")),
            _make_bullet("lock", tr("It is all kept on this computer. There is no account.")),
            24,
            Label(question, "strong"),
            self._name,
        ]

    def _build_persona_page(self) -> list[LayoutItem]:
        intro = tr("You can change anything about them later, or make someone of your own.")
        return [self._persona_title, Label(intro, "dim", wrap=True), 8, self._personas]

    def _build_model_page(self) -> list[LayoutItem]:
        intro = tr("A model writes the replies. A built-in one runs on this computer, free and with no account.")
        note = tr("Companion also downloads a small model that recalls things by their meaning.")
        return [self._model_title, Label(intro, "dim", wrap=True), 4, self._chooser, Label(note, "small", wrap=True)]

    def _go_to_next_step(self) -> None:
        if self._pages.currentIndex() == NAME and self._name.isEnabled():
            self._context.app.settings.update_section("user", name=self._name.text().strip())
        self._go_to_step(self._pages.currentIndex() + 1)

    def _go_to_step(self, step: int) -> None:
        user_name = self._context.app.settings.current.user.name
        greeting = tr("Who would you like to meet, {name}?") if user_name else tr("Who would you like to meet?")
        self._persona_title.setText(greeting.format(name=user_name))
        option = self._personas.selected_option
        self._model_title.setText(tr("One last thing before you meet {name}").format(name=option.accessibleName()))
        self._pages.setCurrentIndex(step)
        self._steps.set_step(step)
        self._chooser.status.show_message("")
        self._back.setVisible(step != NAME)
        self._next.setVisible(step != MODEL)
        for button in self._model_buttons:
            button.setVisible(step == MODEL)
        (self._name, option, self._chooser.use_button)[step].setFocus(Qt.FocusReason.MouseFocusReason)

    def _on_chooser_changed(self) -> None:
        self._back.setEnabled(not self._chooser.busy)
        self._later.setEnabled(not self._chooser.busy)

    def _on_applied(self) -> None:
        self._chooser.run_operation(self._prepare_embedder)

    async def _prepare_embedder(self) -> None:
        context, status = self._context, self._chooser.status
        try:
            download = context.app.search.ensure_embedder(status.report_progress)
            await status.track_progress(download, tr("Getting ready to remember…"))
        except CompanionError as error:
            template = tr("{problem} For now, things are recalled by their words.")
            context.show_toast(template.format(problem=error.message))
        await self._finish_setup()

    async def _finish_setup(self) -> None:
        await self._personas.save_persona()
        self.finished.emit()
        if self._personas.has_chats.isChecked():
            open_import_dialog(self._context)


class _StepIndicator(QWidget):
    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count
        self._current_index = 0
        self.setFixedSize(count * (STEP_WIDTH + STEP_GAP), STEP_HEIGHT)

    def set_step(self, index: int) -> None:
        self._current_index = index
        self.setAccessibleName(tr("Step {step} of {count}").format(step=index + 1, count=self._count))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for index in range(self._count):
                rect = QRectF(index * (STEP_WIDTH + STEP_GAP), 0, STEP_WIDTH, STEP_HEIGHT)
                draw_box(painter, rect, 2, "accent" if index <= self._current_index else "line")


def _make_title(text: str) -> Label:
    title = Label(text, "title", wrap=True)
    title.setFont(get_font(24, 600))
    return title


def _make_bullet(icon_name: str, text: str) -> LayoutItem:
    icon_label = Label()
    icon_label.setPixmap(get_icon(icon_name, "accent").pixmap(20))
    layout = make_row(icon_label, Label(text, wrap=True), spacing=12, margins=(0, 2, 0, 2))
    layout.setStretch(1, 1)
    return layout
