"""The editor and side panel sections for an entity (person, pet, place or organisation)."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.types.entities import Entity
from companion.core.types.memories import Memory
from ui.context import UiContext
from ui.memory.actions import SelectionActions, run_with_undo
from ui.memory.formatting import ENTITY_KIND_LABELS, get_entity_names
from ui.memory.widgets import AutosaveTextEdit, build_flow, build_list_section, build_section, make_link_factories
from ui.widgets.buttons import Button
from ui.widgets.combo_box import ValueComboBox
from ui.widgets.dialogs import StandardDialog, run_dialog
from ui.widgets.layout import CardFrame, make_column
from ui.widgets.text import Label


class EntityEditor(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._entities, self._id = context.app.entities, 0
        self.text = AutosaveTextEdit(context, tr("Name"))
        self._kind = ValueComboBox(
            tr("Kind"), ENTITY_KIND_LABELS, lambda kind: context.run(self._entities.edit_entity(self._id, kind=kind))
        )
        self._aliases = AutosaveTextEdit(context, tr("Other names"))
        self._aliases.setPlaceholderText(tr("Nicknames, with commas between"))
        self._description = AutosaveTextEdit(context, tr("Description"), 3)
        self._description.setPlaceholderText(tr("Written for you from three memories on, unless you write your own"))
        sections = build_section(tr("Other names"), self._aliases), build_section(tr("Description"), self._description)
        self.setLayout(make_column(make_column(self.text, self._kind), *sections, spacing=16))

    def set_item(self, entity: Entity | None) -> None:
        if entity is None:
            for field in (self.text, self._aliases, self._description):
                field.unbind_text()
            return
        self._id, edit = entity.id, partial(self._entities.edit_entity, entity.id)
        self.text.bind_text(entity.id, entity.name, lambda name: edit(name=name))
        self._kind.set_value(entity.kind)
        self._aliases.bind_text(entity.id, ", ".join(entity.aliases), lambda names: edit(aliases=names.split(",")))
        self._description.bind_text(entity.id, entity.description, lambda text: edit(description=text))


def build_merge_prompt(context: UiContext, actions: SelectionActions, entity: Entity, other: Entity) -> QWidget:
    def dismiss_candidate() -> None:
        run_with_undo(context, context.app.entities.dismiss_merge_candidate(entity.id), tr("Kept apart"))

    question = Label(tr("Is {name} the same as {other}?").format(name=entity.name, other=other.name), wrap=True)
    merge_button = actions.create_merge_action(other, entity, tr("Merge")).create_button()
    buttons = build_flow(merge_button, Button(tr("Keep apart"), dismiss_candidate))
    return CardFrame(question, buttons, look="notice", margins=12)


def build_entity_sections(
    context: UiContext,
    actions: SelectionActions,
    entity: Entity,
    memories: Sequence[Memory],
    show_all: Callable[[], object],
) -> list[QWidget]:
    merge = Button(tr("Merge with…"), lambda: context.run(_choose_merge_target(context, actions, entity)))
    buttons = build_flow(Button(tr("Show all memories"), show_all), merge)
    return [*build_list_section(tr("Latest memories"), make_link_factories(context, memories)), buttons]


async def _choose_merge_target(context: UiContext, actions: SelectionActions, entity: Entity) -> None:
    entities = await context.app.entities.list_entities(context.persona.id)
    others = {item.id: item for item in entities if item.id != entity.id}
    choice = ValueComboBox(tr("The same as"), get_entity_names(others.values()))
    intro = Label(tr("Its names and memories will belong to {name}.").format(name=entity.name), "dim", wrap=True)
    title = tr("Which is the same as {name}?").format(name=entity.name)
    dialog = StandardDialog(context.window, title, choice, intro, action=tr("Merge"))
    dialog.action_button.setEnabled(bool(others))
    if await run_dialog(dialog):
        actions.create_merge_action(entity, others[choice.value], "").callback()
