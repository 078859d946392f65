"""A calendar widget in the theme's colours."""

from PySide6.QtCore import QDate, Qt
from PySide6.QtWidgets import QCalendarWidget, QToolButton

from companion.core.i18n import tr
from ui.theme.icons import get_icon


class CalendarPicker(QCalendarWidget):
    def __init__(self, selected: QDate | None = None) -> None:
        super().__init__()
        self.setAccessibleName(tr("Date"))
        self.setVerticalHeaderFormat(self.VerticalHeaderFormat.NoVerticalHeader)
        if selected:
            self.setSelectedDate(selected)
        self.setMinimumHeight(260)
        for suffix, icon_name, name in (
            ("prevmonth", "left", tr("Month before")),
            ("nextmonth", "right", tr("Next month")),
        ):
            if arrow := self.findChild(QToolButton, f"qt_calendar_{suffix}"):
                arrow.setIcon(get_icon(icon_name))
                arrow.setAccessibleName(name)
        # Qt's red for weekends has too little contrast in the dark theme.
        for weekend in (Qt.DayOfWeek.Saturday, Qt.DayOfWeek.Sunday):
            self.setWeekdayTextFormat(weekend, self.weekdayTextFormat(Qt.DayOfWeek.Monday))
