"""Confirmation dialogs for trashing and erasing, with a preview of the affected items."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import islice

from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit

from companion.core.errors import InputError
from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.browsing import MemoryDependants
from companion.core.types.erasure import ErasePreview, ErasureTarget
from ui.context import UiContext
from ui.memory.erase_list import EraseListModel, create_erase_list
from ui.memory.formatting import KIND_LABELS, format_memory_count, format_title, join_details
from ui.memory.widgets import set_accessible_name
from ui.widgets.buttons import Button
from ui.widgets.dialogs import StandardDialog, run_dialog
from ui.widgets.formatting import format_number
from ui.widgets.layout import make_row
from ui.widgets.reloader import DataReloader
from ui.widgets.submit_dialog import SubmitDialog
from ui.widgets.text import Label, set_look

MAX_PREVIEW_ITEMS = 100
DEBOUNCE_SECONDS = 0.25


def describe_other_dependants(dependants: MemoryDependants) -> list[str]:
    """Describe the topic lines and entity descriptions in `dependants`."""
    return [
        *(tr("Topic line · {text}").format(text=truncate_text(line, 200)) for line in dependants.page_lines),
        *(tr("The description of {name}").format(name=entity.name) for entity in dependants.entities),
    ]


async def confirm_trash(context: UiContext, memory_ids: Sequence[int], subject: str) -> None:
    keep_dependants = False
    if dependants := await context.app.memories.find_dependants(memory_ids):
        lines = [join_details(KIND_LABELS[item.kind], format_title(item)) for item in dependants.memories]
        lines += describe_other_dependants(dependants)
        item_list = QPlainTextEdit(_format_list(lines, len(lines)), readOnly=True, tabChangesFocus=True)
        item_list.setAccessibleName(tr("What goes too"))
        keep_checkbox = QCheckBox(tr("Keep these"))
        title = tr("Move {what} to the trash?").format(what=subject)
        intro = Label(tr("These were drawn from it, and go too unless you keep them."), wrap=True)
        if not await run_dialog(
            StandardDialog(context.window, title, intro, item_list, keep_checkbox, action=tr("Move to trash"))
        ):
            return
        keep_dependants = keep_checkbox.isChecked()
    await context.app.memories.trash_memories(memory_ids, keep_dependants)
    context.show_toast(tr("Moved {what} to the trash").format(what=subject), undo=True)


async def confirm_erase(context: UiContext, memory_ids: Sequence[int] = (), message_ids: Sequence[int] = ()) -> None:
    """Open the erase dialog, which asks for a phrase if `memory_ids` and `message_ids` are empty."""
    if await run_dialog(EraseDialog(context, memory_ids, message_ids)):
        context.show_toast(tr("Erased for good"))


class EraseDialog(SubmitDialog):
    def __init__(self, context: UiContext, memory_ids: Sequence[int], message_ids: Sequence[int]) -> None:
        self._field = set_accessible_name(QLineEdit(placeholderText=tr("A name, or some words")), tr("Words to erase"))
        self._summary = Label(tr("Looking…"), look="strong", wrap=True)
        self._model = EraseListModel(context.app.clock)
        select_all = Button(tr("Tick all"), lambda: self._model.set_all_checked(True), "quiet")
        select_none = Button(tr("Untick all"), lambda: self._model.set_all_checked(False), "quiet")
        warning = Label(tr("What is ticked goes from every backup too. This can't be undone."), "dim", wrap=True)
        item_list = create_erase_list(self._model)
        parts = self._field, self._summary, item_list, make_row(select_all, select_none, None), warning
        title = tr("Erase for good")
        super().__init__(context, context.window, title, *parts, action=tr("Erase"), submit=self._run_erasure)
        set_look(self.action_button, "danger")
        self.action_button.setDefault(False)
        self._memory_ids = memory_ids
        self._message_ids = message_ids
        self._by_phrase = not (memory_ids or message_ids)
        self._reloader = DataReloader(context, self, self._load_preview)
        self._field.setVisible(self._by_phrase)
        self._field.textChanged.connect(self._on_text_changed)
        self._model.choice_changed.connect(self._reload_preview)
        self.action_button.setEnabled(False)
        (self._field if self._by_phrase else self.cancel_button).setFocus()
        self.resize(600, 520)

    @property
    def _phrase(self) -> str | None:
        return self._field.text().strip() if self._by_phrase else None

    @property
    def _target(self) -> ErasureTarget:
        return ErasureTarget(
            phrase=self._phrase,
            memory_ids=self._memory_ids,
            message_ids=self._message_ids,
            choices=dict(self._model.choices),
        )

    def reject(self) -> None:
        if self.isEnabled():
            super().reject()

    async def _run_erasure(self) -> None:
        """Erase with the dialog disabled, since that can't be cancelled. The backups follow in the background."""
        self._summary.setText(tr("Erasing…"))
        self.setEnabled(False)
        try:
            await self._context.app.memories.start_erasure(**self._target)
        finally:
            self.setEnabled(True)

    def _on_text_changed(self) -> None:
        self._model.clear_items()
        self._summary.setText(tr("Looking…"))
        self._reload_preview()

    def _reload_preview(self) -> None:
        # Disable erasing until the new phrase or selection has been previewed.
        self.action_button.setEnabled(False)
        self._reloader.force_reload()

    async def _load_preview(self) -> None:
        if self._phrase:
            await asyncio.sleep(DEBOUNCE_SECONDS)
        try:
            preview = await self._context.app.memories.preview_erasure(**self._target)
        except InputError as error:
            self._summary.setText(str(error))
            return
        self._summary.setText(_format_summary(preview))
        self._model.set_items(preview.items)
        self.action_button.setEnabled(self._by_phrase or not preview.is_empty)


def _format_summary(preview: ErasePreview) -> str:
    if not preview.items:
        return tr("Nothing holds those words now. Erasing still takes them out of the backups.")
    message_count, memory_count = len(preview.messages), len(preview.memories)
    messages = trn("{count} message", "{count} messages", message_count).format(count=format_number(message_count))
    memories = format_memory_count(memory_count)
    sentences = [tr("Nothing is ticked.")] if preview.is_empty else []
    if message_count and memory_count:
        sentences.append(tr("{memories} and {messages} will go.").format(memories=memories, messages=messages))
    elif message_count or memory_count:
        sentences.append(tr("{things} will go.").format(things=messages if message_count else memories))
    if count := preview.other_count:
        text = trn("{count} other item will be erased.", "{count} other items will be erased.", count)
        sentences.append(text.format(count=format_number(count)))
    if count := len(preview.offered):
        text = trn("{count} stays unless you tick it.", "{count} stay unless you tick them.", count)
        sentences.append(text.format(count=format_number(count)))
    return " ".join(sentences)


def _format_list(lines: Iterable[str], count: int) -> str:
    hidden_count = count - MAX_PREVIEW_ITEMS
    overflow = [tr("…and {count} more").format(count=format_number(hidden_count))] if hidden_count > 0 else []
    return "\n\n".join([*islice(lines, MAX_PREVIEW_ITEMS), *overflow])
