"""The searchable list of a persona's lore entries, and the dialog that edits one."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, QStringListModel, Qt
from PySide6.QtGui import QFontMetrics, QKeySequence, QPainter, QShortcut
from PySide6.QtWidgets import QLineEdit, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.personas import LoreEntry, SecondaryKeyLogic, split_lore_keys
from ui.context import UiContext
from ui.persona.forms import PersonaForm, build_grid
from ui.persona.inputs import LineInput, MultilineInput, NumberInput
from ui.theme.theme import get_font
from ui.widgets.buttons import Button, ChipGroup, IconButton
from ui.widgets.dialogs import run_dialog
from ui.widgets.layout import EmptyState, Separator, make_column, make_row, make_scroll_area
from ui.widgets.painting import draw_box, draw_elided_text
from ui.widgets.reloader import DataReloader
from ui.widgets.submit_dialog import SubmitDialog
from ui.widgets.text import Label

AnyModelIndex = QModelIndex | QPersistentModelIndex
_KEY_FIELDS = "keys", "second_keys"


class LorePage(QWidget):
    def __init__(self, context: UiContext, import_file: Callable[[], object]) -> None:
        super().__init__()
        self._context = context
        self._entries: dict[int, LoreEntry] = {}
        self._visible_ids: list[int] = []
        self._search = QLineEdit(placeholderText=tr("Search lore"))
        self._search.setAccessibleName(tr("Search lore"))
        self._search.textChanged.connect(self._update_list)
        self._model = QStringListModel(self)
        self._list = QListView(uniformItemSizes=True)
        self._list.setAccessibleName(tr("Lore entries"))
        self._list.setProperty("look", "bare")
        self._list.setModel(self._model)
        self._list.setItemDelegate(_LoreEntryDelegate(self._list))
        self._list.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.doubleClicked.connect(self._on_edit)
        self._list.selectionModel().currentChanged.connect(self._enable_buttons)
        for keys, slot in [("Return", self._on_edit), ("Delete", self._on_delete), ("Backspace", self._on_delete)]:
            QShortcut(QKeySequence(keys), self._list, slot, context=Qt.ShortcutContext.WidgetShortcut)
        self._buttons = (
            IconButton("edit", tr("Edit entry"), self._on_edit),
            IconButton("trash", tr("Delete entry"), self._on_delete),
        )
        options = IconButton("settings", tr("Lore options"), lambda: context.run(self._edit_options()))
        add = Button(tr("Add"), self._on_add, icon_name="plus")
        self._no_match = Label(tr("No lore has those words."), "dim")
        self._content = QWidget()
        toolbar = make_row(self._search, *self._buttons, options, add)
        self._content.setLayout(make_column(toolbar, self._no_match, self._list))
        self._placeholder = EmptyState(
            "memory",
            tr("No lore yet"),
            tr("Lore is background, such as a place or a person, that comes to mind when one of its words comes up."),
            Button(tr("Add an entry"), self._on_add, "soft"),
            Button(tr("Import a lorebook…"), import_file),
        )
        self.setLayout(make_column(self._content, self._placeholder))
        self._content.hide()
        self._placeholder.hide()
        DataReloader(context, self, self._load_entries, ChangeTopic.PERSONA)

    async def _load_entries(self) -> None:
        self._entries = await self._context.app.personas.list_lore(self._context.persona.id)
        self._content.setVisible(bool(self._entries))
        if self._entries and self._placeholder.isAncestorOf(self.window().focusWidget()):
            self._list.setFocus()
        self._placeholder.setVisible(not self._entries)
        self._update_list()

    def _update_list(self) -> None:
        query, row_index = self._search.text().strip().casefold(), self._list.currentIndex().row()
        self._visible_ids = [
            entry_id
            for entry_id, entry in self._entries.items()
            if not query or query in "\n".join((entry.title, *entry.keys, entry.content)).casefold()
        ]
        self._model.setStringList([_format_entry(self._entries[entry_id]) for entry_id in self._visible_ids])
        self._list.setCurrentIndex(self._model.index(min(row_index, len(self._visible_ids) - 1)))
        self._no_match.setVisible(not self._visible_ids)
        self._enable_buttons()

    def _get_current_id(self) -> int | None:
        index = self._list.currentIndex()
        return self._visible_ids[index.row()] if index.isValid() else None

    def _enable_buttons(self) -> None:
        for button in self._buttons:
            button.setEnabled(self._list.currentIndex().isValid())

    def _on_add(self) -> None:
        self._context.run(edit_lore(self._context, self, LoreEntry(content="")))

    def _on_edit(self) -> None:
        if entry_id := self._get_current_id():
            self._context.run(edit_lore(self._context, self, self._entries[entry_id], entry_id))

    def _on_delete(self) -> None:
        if entry_id := self._get_current_id():
            self._context.run(self._delete_entry(entry_id, _format_title(self._entries[entry_id])))

    async def _delete_entry(self, entry_id: int, title: str) -> None:
        await self._context.app.personas.delete_lore(entry_id)
        self._context.show_toast(tr("Deleted “{title}”.").format(title=truncate_text(title, 40)), undo=True)

    async def _edit_options(self) -> None:
        persona, form = self._context.persona, PersonaForm()
        token_input = NumberInput(0, 99_999, tr("What fits"))
        fields = (
            form.add_field("lore_depth", tr("Latest messages to search for keys"), NumberInput(0, 10)),
            form.add_field("lore_tokens", tr("Most tokens of lore in a prompt"), token_input),
            form.add_checkbox("lore_chains", tr("Lore can call up more lore")),
        )
        form.set_values(vars(persona.profile))

        async def save_options() -> None:
            await self._context.app.personas.edit_persona(persona.id, **form.get_values())

        dialog = SubmitDialog(self._context, self, tr("Lore options"), *fields, action=tr("Save"), submit=save_options)
        await run_dialog(dialog)


def _format_title(entry: LoreEntry) -> str:
    return truncate_text(entry.title or next(iter(entry.keys), entry.content)[:200], 80)


def _format_entry(entry: LoreEntry) -> str:
    trigger = tr("Always in mind") if entry.constant else truncate_text(", ".join(entry.keys), 80)
    excerpt = truncate_text(entry.content[:240], 200)
    return "\n".join((_format_title(entry), trigger if entry.enabled else tr("Not in use"), excerpt))


class _LoreEntryDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: AnyModelIndex) -> QSize:
        return QSize(0, 3 * QFontMetrics(get_font()).height() + 36)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: AnyModelIndex) -> None:
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        border = "accent" if option.state & QStyle.StateFlag.State_HasFocus else "line"
        draw_box(painter, QRectF(option.rect).adjusted(0, 0, 0, -6), 12, "soft" if is_selected else "card", border)
        rect = QRectF(option.rect).adjusted(16, 11, -16, 0)
        rect.setHeight(QFontMetrics(get_font()).height() + 3)
        styles = ("text", get_font(14, 600)), ("accent_text", get_font(12)), ("dim", get_font(13))
        for line, style in zip(index.data().split("\n"), styles, strict=True):
            draw_elided_text(painter, rect, line, *style)
            rect.translate(0, rect.height())
        painter.restore()


async def edit_lore(context: UiContext, parent: QWidget, entry: LoreEntry, entry_id: int | None = None) -> None:
    persona_id, form = context.persona.id, PersonaForm()
    choices = {
        SecondaryKeyLogic.ANY: tr("Any"),
        SecondaryKeyLogic.ALL: tr("All"),
        SecondaryKeyLogic.NONE: tr("None"),
        SecondaryKeyLogic.NOT_ALL: tr("Not all"),
    }
    needs = ChipGroup(choices, tr("How many second keys must come up"))
    needs.set_value(entry.needs)
    page = make_column(
        form.add_field("title", tr("Title"), LineInput(tr("Only for you."))),
        form.add_field("keys", tr("Keys"), LineInput(tr("Words that call it up, between commas, or a /pattern/."))),
        form.add_field("content", tr("What they should know"), MultilineInput(lines=4)),
        build_grid(
            [form.add_checkbox("enabled", tr("In use")), form.add_checkbox("constant", tr("Always in mind"))], 2
        ),
        Separator(),
        form.add_field("second_keys", tr("Second keys"), LineInput(tr("Any, all or none of these must come up too."))),
        needs,
        build_grid(
            [
                form.add_checkbox("whole_words", tr("Whole words")),
                form.add_checkbox("case_sensitive", tr("Match capitals")),
            ],
            2,
        ),
        build_grid(
            [
                form.add_field("priority", tr("Priority for room"), NumberInput(-99_999, 99_999)),
                form.add_field("order", tr("Place in order"), NumberInput(-99_999, 99_999)),
                form.add_field("chance", tr("Chance in 100"), NumberInput(0, 100)),
            ],
            3,
        ),
        None,
        spacing=16,
        margins=(0, 0, 8, 0),
    )
    form.set_values(vars(entry) | {name: ", ".join(getattr(entry, name)) for name in _KEY_FIELDS})
    initial = form.get_values()

    async def save_entry() -> None:
        # Save only changed fields: the inputs can't represent every value, such as a key containing a comma.
        changes = {name: value for name, value in form.get_values().items() if value != initial[name]}
        changes |= {name: split_lore_keys(changes[name]) for name in _KEY_FIELDS if name in changes}
        await context.app.personas.save_lore(persona_id, replace(entry, **changes, needs=needs.value), entry_id)

    title = tr("New lore") if entry_id is None else tr("Edit lore")
    dialog = SubmitDialog(context, parent, title, make_scroll_area(page), action=tr("Save"), submit=save_entry)
    dialog.resize(580, min(690, parent.window().height() - 40))
    form.inputs["title"].setFocus()
    await run_dialog(dialog)
