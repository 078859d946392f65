"""A dialog that stays open until its `submit` callback succeeds, so that an error loses no input."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QProgressBar, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from ui.context import UiContext
from ui.widgets.dialogs import StandardDialog
from ui.widgets.layout import LayoutItem
from ui.widgets.text import StatusLabel


class SubmitDialog(StandardDialog):
    """Cancelling the dialog cancels a running `submit`."""

    def __init__(
        self,
        context: UiContext,
        parent: QWidget,
        title: str,
        *items: LayoutItem,
        action: str,
        submit: Callable[[], Awaitable[object]],
    ) -> None:
        self._error = StatusLabel()
        self._busy_bar = QProgressBar(maximum=0, textVisible=False)
        self._busy_bar.setAccessibleName(tr("Working"))
        super().__init__(parent, title, *items, self._error, self._busy_bar, action=action)
        self._context = context
        self._submit = submit
        self._busy_bar.hide()

    def accept(self) -> None:
        if self.action_button.isEnabled():
            self.action_button.setEnabled(False)
            self._error.hide()
            self._busy_bar.show()
            self._context.run(self._run_submit(), self)

    async def _run_submit(self) -> None:
        try:
            await self._submit()
        except CompanionError as error:
            self._error.set_status(str(error))
            self._busy_bar.hide()
            self.action_button.setEnabled(True)
        else:
            super().accept()
