"""A combo box of Python values."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox


class ValueComboBox(QComboBox):
    """Stores its values in Python, because Qt's item data would convert an enum to a string."""

    def __init__(
        self, name: str, choices: Mapping[Any, str], on_selected: Callable[[Any], object] | None = None
    ) -> None:
        super().__init__(minimumContentsLength=6)
        self.setAccessibleName(name)
        self.setMinimumWidth(64)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.choices: Mapping[Any, str] = {}
        self.set_choices(choices)
        if on_selected:
            self.activated.connect(lambda: on_selected(self.value))

    @property
    def value(self) -> Any:
        return list(self.choices)[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_value(self, value: Any) -> None:
        self.setCurrentIndex(list(self.choices).index(value) if value in self.choices else 0)

    def set_choices(self, choices: Mapping[Any, str]) -> None:
        if choices != self.choices:
            value, self.choices = self.value, choices
            self.clear()
            self.addItems(list(choices.values()))
            self.set_value(value)

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling a panel must not change the value of a combo box under the pointer.
        event.ignore()
