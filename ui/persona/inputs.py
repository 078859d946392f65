"""Input widgets with a common interface: `value()`, `set_value()` and the `done` signal."""

from collections.abc import Callable, Iterable
from typing import Any

from PySide6.QtCore import QDate, Qt, Signal
from PySide6.QtGui import QFocusEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QCompleter,
    QLineEdit,
    QPlainTextEdit,
    QSizePolicy,
    QSpinBox,
    QWidgetAction,
)

from companion.core.i18n import tr
from ui.theme.icons import get_icon
from ui.widgets.calendar import CalendarPicker
from ui.widgets.menus import make_popup_menu
from ui.widgets.text import escape_mnemonics

MAX_LINES = 14
TEXT_SEPARATOR = "<START>"


class LineInput(QLineEdit):
    done = Signal()

    def __init__(self, hint: str = "") -> None:
        super().__init__(placeholderText=hint)
        self.editingFinished.connect(self.done)

    def value(self) -> str:
        return " ".join(self.text().split())

    def set_value(self, value: str) -> None:
        self.setText(value)
        self.setCursorPosition(0)


class DateInput(LineInput):
    """An ISO date input that, unlike QDateEdit, can be empty."""

    def __init__(self) -> None:
        super().__init__(tr("YYYY-MM-DD"))
        action = self.addAction(get_icon("down", "dim"), QLineEdit.ActionPosition.TrailingPosition)
        action.setText(tr("Choose from a calendar"))
        action.triggered.connect(self._show_calendar)

    def _show_calendar(self) -> None:
        menu, calendar = make_popup_menu(self), CalendarPicker(QDate.fromString(self.value(), Qt.DateFormat.ISODate))
        for signal in (calendar.clicked, calendar.activated):
            signal.connect(self._on_date_selected)
            signal.connect(menu.close)
        action = QWidgetAction(menu)
        action.setDefaultWidget(calendar)
        menu.addAction(action)
        menu.popup(self.mapToGlobal(self.rect().bottomLeft()))
        calendar.setFocus()

    def _on_date_selected(self, date: QDate) -> None:
        self.setText(date.toString(Qt.DateFormat.ISODate))
        self.done.emit()


class MultilineInput(QPlainTextEdit):
    """A text editor whose height follows its content, up to `MAX_LINES`."""

    done = Signal()

    def __init__(self, hint: str = "", lines: int = 2) -> None:
        super().__init__(placeholderText=hint, tabChangesFocus=True)
        self._min_lines = lines
        self.textChanged.connect(self._fit_height)
        self._fit_height()

    def value(self) -> Any:
        return self.toPlainText().strip()

    def set_value(self, value: Any) -> None:
        self.setPlainText(value)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.done.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        document, line_height = self.document(), self.fontMetrics().lineSpacing() + 1
        blocks = map(document.findBlockByNumber, range(min(document.blockCount(), MAX_LINES)))
        height = sum(self.blockBoundingRect(block).height() for block in blocks)
        self.setFixedHeight(int(min(max(height, self._min_lines * line_height), MAX_LINES * line_height)) + 20)


class TextListInput(MultilineInput):
    """Edits a list of texts separated by `TEXT_SEPARATOR`, the delimiter that character cards use."""

    def value(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.toPlainText().split(TEXT_SEPARATOR))))

    def set_value(self, value: Iterable[str]) -> None:
        self.setPlainText(f"\n{TEXT_SEPARATOR}\n".join(value))


class ComboInput(QComboBox):
    """An editable combo box that loads its `choices` on first focus and accepts any text."""

    done = Signal()

    def __init__(self, choices: Callable[[], Iterable[str]]) -> None:
        super().__init__(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert, maxVisibleItems=12)
        self._choices = choices
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        line, completer = self.lineEdit(), self.completer()
        assert line
        assert completer
        completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        line.editingFinished.connect(self.done)
        self.activated.connect(self.done)

    def value(self) -> str:
        return " ".join(self.currentText().split())

    def set_value(self, value: str) -> None:
        self.setCurrentIndex(self.findText(value))
        self.setEditText(value)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if not self.count():
            value = self.value()
            self.addItems(list(self._choices()))
            self.set_value(value)
        super().focusInEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Ignore `event`, so that the enclosing page scrolls."""
        event.ignore()


class CheckInput(QCheckBox):
    done = Signal()

    def __init__(self, text: str) -> None:
        super().__init__(escape_mnemonics(text))
        self.clicked.connect(self.done)

    def value(self) -> bool:
        return self.isChecked()

    def set_value(self, value: bool) -> None:
        self.setChecked(value)


class NumberInput(QSpinBox):
    done = Signal()

    def __init__(self, minimum: int, maximum: int, none_text: str = "") -> None:
        """If `none_text` is given, `minimum` is displayed as that text and represents None."""
        super().__init__(minimum=minimum, maximum=maximum)
        self.setSpecialValueText(none_text)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.editingFinished.connect(self.done)

    def value(self) -> Any:
        return None if self.specialValueText() and super().value() == self.minimum() else super().value()

    def set_value(self, value: float | None) -> None:
        self.setValue(self.minimum() if value is None else int(min(max(value, self.minimum()), self.maximum())))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


FormInput = LineInput | MultilineInput | ComboInput | CheckInput | NumberInput
