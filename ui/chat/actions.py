"""The actions available on a message, shared by its buttons, its context menu and the keyboard shortcuts."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QWidget

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.messages import DeliveryStatus, LinkedMemory, Message, Role
from companion.core.types.requests import RequestKind, RequestResult, RequestStatus
from companion.runtime.facade import Conversation
from ui.chat.feeds import ImportedFeed, LiveFeed, MessageFeed
from ui.context import UiContext
from ui.memory.delete_dialogs import confirm_erase, confirm_trash
from ui.widgets.dialogs import ask_text, confirm_action


@dataclass(frozen=True)
class MessageAction:
    name: str
    run: Callable[[], object]
    icon: str = ""
    """If set, the action also gets a button in the message footer."""


ActionMap = dict[str, MessageAction]


class MessageActionFactory(QObject):
    why_requested = Signal(int)
    speech_requested = Signal(object)

    def __init__(self, context: UiContext, parent: QWidget) -> None:
        super().__init__(parent)
        self.context = context

    def build_actions(self, feed: MessageFeed, message: Message, previous: Message | None) -> ActionMap:
        actions = {}
        if message.text:
            actions["copy"] = MessageAction(tr("Copy"), lambda: self.copy_text(message.text), "copy")
            actions["speak"] = MessageAction(tr("Speak"), lambda: self.speech_requested.emit(message), "speaker")
        if isinstance(feed, LiveFeed) and not feed.read_only:
            actions |= self._build_edit_actions(feed.conversation, message, previous)
        for memory in message.linked_memories:
            name = tr("Don't remember “{memory}”").format(memory=truncate_text(memory.text, 40))
            actions[f"trash {memory.memory_id}"] = self._wrap_task(name, "", self._trash_memory, memory)
            for earlier in memory.replaced:
                name = tr("“{memory}” is still true").format(memory=truncate_text(earlier.text, 40))
                actions[f"keep {earlier.memory_id}"] = self._wrap_task(name, "", self._undo_change, earlier)
        if isinstance(feed, ImportedFeed) or feed.conversation.on_record:
            actions["erase"] = self._wrap_task(tr("Erase for good…"), "", confirm_erase, self.context, (), [message.id])
        return actions

    def copy_text(self, text: str) -> None:
        QApplication.clipboard().setText(text)
        self.context.show_toast(tr("Copied"))

    def _build_edit_actions(self, chat: Conversation, message: Message, previous: Message | None) -> ActionMap:
        actions = {}
        if message.memories_used is not None:
            actions["why"] = MessageAction(tr("Why this reply"), lambda: self.why_requested.emit(message.id))
        if message.role is Role.USER:
            actions["edit"] = self._wrap_task(tr("Edit and resend"), "edit", self._edit_message, chat, message)
        elif previous and previous.role is Role.USER and not _is_proactive(message):
            name, icon = (tr("Retry"), "") if message.delivery is DeliveryStatus.FAILED else (tr("Regenerate"), "again")
            actions["regenerate"] = self._wrap_task(name, icon, chat.regenerate_reply, message.id)
        if message.id in message.version_ids:
            index = message.version_ids.index(message.id)
            for key, name, step in (("previous", tr("Previous version"), -1), ("next", tr("Next version"), 1)):
                if 0 <= index + step < len(message.version_ids):
                    actions[key] = self._wrap_task(name, "", chat.select_version, message.version_ids[index + step])
        for result in message.request_results:
            if button_text := get_button_text(result):
                name = tr("{action}: “{memory}”").format(action=button_text, memory=truncate_text(result.text, 40))
                callback = chat.undo_request if result.status is RequestStatus.DONE else chat.accept_request
                actions[f"request {result.id}"] = self._wrap_task(name, "", callback, result.id)
        actions["delete"] = self._wrap_task(tr("Delete"), "trash", self._delete_message, chat, message)
        return actions

    def _wrap_task(
        self, name: str, icon: str, callback: Callable[..., Coroutine[Any, Any, object]], *args: object
    ) -> MessageAction:
        return MessageAction(name, lambda: self.context.run(callback(*args)), icon)

    async def _edit_message(self, chat: Conversation, message: Message) -> None:
        text = await ask_text(self.context.window, tr("Edit and resend"), tr("Send"), message.text, multiline=True)
        if text:
            await chat.edit_message(message.id, text)

    async def _delete_message(self, chat: Conversation, message: Message) -> None:
        """Delete `message`, confirming first only if that also deletes memories or cannot be undone."""
        warning = "" if chat.on_record else tr("Off the record, this can't be undone.")
        if message.linked_memories:
            memories = "\n".join(f"• {truncate_text(memory.text, 120)}" for memory in message.linked_memories)
            warning = tr("What was noted from it goes too, unless you also said it elsewhere:\n\n{memories}")
            warning = warning.format(memories=memories)
        if not warning or await confirm_action(self.context.window, tr("Delete this message?"), warning, tr("Delete")):
            await chat.delete_message(message.id)
            self.context.show_toast(tr("Message deleted"), undo=chat.on_record)

    async def _undo_change(self, earlier: LinkedMemory) -> None:
        await self.context.app.memories.undo_change(earlier.memory_id)
        self.context.show_toast(tr("Kept both memories"), undo=True)

    async def _trash_memory(self, memory: LinkedMemory) -> None:
        await confirm_trash(self.context, [memory.memory_id], f"“{truncate_text(memory.text, 60)}”")


def get_button_text(result: RequestResult) -> str:
    """Return the name of the action that `result` offers, or an empty string."""
    if result.status is RequestStatus.OFFERED:
        return {
            RequestKind.FORGET: tr("Forget it"),
            RequestKind.CORRECT: tr("Correct it"),
            RequestKind.MOVE: tr("Move it"),
            RequestKind.CANCEL: tr("Cancel it"),
        }[result.kind]
    return {RequestStatus.DONE: tr("Undo"), RequestStatus.UNDONE: tr("Redo")}.get(result.status, "")


def _is_proactive(message: Message) -> bool:
    """Whether the persona sent `message` unprompted, in which case its `remark` holds the reason."""
    return bool(message.remark) and message.delivery is DeliveryStatus.COMPLETE and message.memories_used is None
