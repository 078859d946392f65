"""Saves and restores the composer's unsent text for each conversation."""

from PySide6.QtCore import QObject, QTimer

from companion.core.errors import StorageError
from companion.core.i18n import tr
from companion.runtime.facade import Conversation
from ui.chat.composer import Composer
from ui.context import UiContext

DEBOUNCE_MS = 400


class DraftAutosaver(QObject):
    def __init__(self, context: UiContext, composer: Composer) -> None:
        super().__init__(composer)
        self._context = context
        self._composer = composer
        self._conversation: Conversation | None = None
        self._saved_text = ""
        self._unsaved_drafts: dict[Conversation, str] = {}
        """Drafts whose save raised `StorageError`."""
        self._save_failed = self._warned = False
        self._timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._timer.timeout.connect(lambda: context.run(self._save_draft()))
        composer.field.textChanged.connect(self._timer.start)

    async def load_draft(self, conversation: Conversation) -> None:
        self._saved_text = await conversation.get_draft()
        self._conversation = conversation
        if draft := self._unsaved_drafts.pop(conversation, self._saved_text):
            self._composer.set_text(draft + self._composer.field.toPlainText())

    async def unload_draft(self) -> None:
        conversation, self._conversation = self._conversation, None
        text = self._composer.field.toPlainText()
        if conversation:
            self._composer.field.clear()
            if text != self._saved_text:
                try:
                    await conversation.save_draft(text)
                except StorageError as error:
                    self._unsaved_drafts[conversation] = text
                    self._context.show_toast(str(error))

    def can_quit(self) -> bool:
        """Return False and warn, once, if quitting would lose a draft that could not be saved."""
        has_unsaved_text = self._save_failed and not self._composer.field.document().isEmpty()
        if self._warned or not (has_unsaved_text or any(self._unsaved_drafts.values())):
            return True
        self._warned = True
        self._context.show_toast(tr("What you typed can't be saved. Copy it or free some space, then quit again."))
        return False

    async def _save_draft(self) -> None:
        text = self._composer.field.toPlainText()
        if self._conversation and text != self._saved_text:
            previous_text, self._saved_text = self._saved_text, text
            try:
                await self._conversation.save_draft(text)
            except StorageError:
                self._saved_text, already_failed, self._save_failed = previous_text, self._save_failed, True
                if not already_failed:
                    raise
            else:
                self._save_failed = self._warned = False
