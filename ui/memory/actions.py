"""Actions on the selected items, shared by buttons, context menus and keyboard shortcuts."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.entities import Entity
from companion.core.types.memories import (
    COMMITMENT_KINDS,
    CommitmentOutcome,
    Memory,
    MemoryStatus,
    ProfileSection,
    Tier,
)
from companion.core.types.profile import SECTION_TITLES
from companion.core.types.workspace import SourceDocument, WorkspaceDirectory
from ui.context import UiContext
from ui.memory.delete_dialogs import confirm_erase, confirm_trash
from ui.memory.formatting import TIER_LABELS, format_memory_count, format_title
from ui.widgets.buttons import Button, ButtonLook
from ui.widgets.menus import add_action, make_popup_menu

Operation = Callable[[], Awaitable[object]]


class SelectionAction(NamedTuple):
    label: str
    callback: Callable[[], object]
    style: ButtonLook = "pill"
    is_delete: bool = False
    """Whether the Delete key triggers this action."""

    def create_button(self) -> Button:
        return Button(self.label, self.callback, self.style)


def run_with_undo(context: UiContext, operation: Awaitable[object], message: str) -> None:
    """Run `operation`, then show `message` in a toast with an Undo button."""

    async def run_and_notify() -> None:
        await operation
        context.show_toast(message, undo=True)

    context.run(run_and_notify())


def describe_memories(memories: Sequence[Memory]) -> str:
    if len(memories) > 1:
        return format_memory_count(len(memories))
    return tr("“{text}”").format(text=format_title(memories[0], 40))


def move_to_tier(context: UiContext, memories: Sequence[Memory], tier: Tier) -> None:
    message = tr("Moved {what} to {tier}").format(what=describe_memories(memories), tier=TIER_LABELS[tier])
    run_with_undo(context, context.app.tiers.move_memories([memory.id for memory in memories], tier), message)


def move_to_section(context: UiContext, memory: Memory, section: ProfileSection | None) -> None:
    template = tr("Moved {what} to {section}") if section else tr("Took {what} off About you. It is still remembered.")
    message = template.format(what=describe_memories([memory]), section=section and SECTION_TITLES[section])
    run_with_undo(context, context.app.memories.edit_memory(memory.id, section=section), message)


class SelectionActions:
    def __init__(self, context: UiContext, parent: QWidget) -> None:
        self._context = context
        self._app = context.app
        self._parent = parent

    def list_actions(self, values: Sequence[Any], with_placement: bool = True) -> list[SelectionAction]:
        """List the actions for `values`. `with_placement` adds tier, pin and scope, which the editor also controls."""
        if len({type(value) for value in values}) != 1:
            return []
        match values[0]:
            case Memory():
                return self._list_memory_actions(values, with_placement)
            case Entity():
                return self._list_entity_actions(values)
            case WorkspaceDirectory() | SourceDocument() if len(values) == 1:
                workspace, is_directory = self._app.workspace, isinstance(values[0], WorkspaceDirectory)
                method = workspace.remove_directory if is_directory else workspace.remove_document
                remove = partial(method, values[0].id)
                message = tr("Removed from Companion. Your files are untouched.")
                return [self._create_action(tr("Remove from Companion"), remove, message)._replace(is_delete=True)]
        return []

    def show_menu(self, values: Sequence[Any], position: QPoint) -> None:
        if actions := self.list_actions(values):
            menu = make_popup_menu(self._parent)
            for action in actions:
                add_action(menu, action.label, action.callback)
            menu.popup(position)

    def delete_selection(self, values: Sequence[Any]) -> None:
        if action := next((action for action in self.list_actions(values) if action.is_delete), None):
            action.callback()

    def create_merge_action(self, target: Entity, other: Entity, label: str) -> SelectionAction:
        message = tr("{other} is now another name for {name}").format(other=other.name, name=target.name)
        return self._create_action(label, partial(self._app.entities.merge_entities, target.id, other.id), message)

    def _create_action(
        self, label: str, operation: Operation, message: str, style: ButtonLook = "pill"
    ) -> SelectionAction:
        return SelectionAction(label, lambda: run_with_undo(self._context, operation(), message), style)

    def _list_entity_actions(self, entities: Sequence[Entity]) -> list[SelectionAction]:
        if len(entities) == 2:
            label, pairs = tr("Merge into {name}"), permutations(entities, 2)
            return [
                self.create_merge_action(target, other, label.format(name=truncate_text(target.name, 24)))
                for target, other in pairs
            ]
        message = tr("Removed {name}. The memories stay.").format(name=entities[0].name)
        remove = partial(self._app.entities.remove_entity, entities[0].id)
        action = self._create_action(tr("Remove this name"), remove, message)
        return [action._replace(is_delete=True)] if len(entities) == 1 else []

    def _list_memory_actions(self, selection: Sequence[Memory], with_placement: bool) -> list[SelectionAction]:
        context, memories, status = self._context, self._app.memories, selection[0].status
        ids, subject = [item.id for item in selection], describe_memories(selection)
        actions = []

        def add_action(label: str, operation: Operation, message: str, style: ButtonLook = "pill") -> None:
            actions.append(self._create_action(label, operation, message.format(what=subject), style))

        if status is MemoryStatus.LIVE and all(item.replaces and item.status is status for item in selection):
            accept, decline = partial(memories.approve_memories, ids), partial(memories.reject_memories, ids)
            add_action(tr("Replace the earlier"), accept, tr("Accepted {what}"), "primary")
            add_action(tr("Keep both"), decline, tr("Kept both memories"))
        elif any(item.status is MemoryStatus.PENDING for item in selection):
            add_action(tr("Accept"), partial(memories.approve_memories, ids), tr("Accepted {what}"), "primary")
            add_action(tr("Decline"), partial(memories.reject_memories, ids), tr("Declined {what}"))
        elif status is MemoryStatus.RETRACTED:
            add_action(tr("Restore"), partial(memories.restore_memories, ids), tr("Restored {what}"), "primary")
        elif status is MemoryStatus.SUPERSEDED and len(ids) == 1:
            reinstate = partial(memories.reinstate_memory, ids[0])
            add_action(tr("This is still true"), reinstate, tr("Reinstated {what}"), "primary")
        elif status is MemoryStatus.LIVE and all(item.kind in COMMITMENT_KINDS for item in selection):
            if any(item.outcome is CommitmentOutcome.OPEN for item in selection):
                add_action(tr("Tick off"), partial(memories.set_done, ids), tr("Ticked off {what}"), "primary")
            else:
                add_action(tr("Reopen"), partial(memories.set_done, ids, False), tr("Reopened {what}"))
        if status is MemoryStatus.LIVE and with_placement:
            for tier in (tier for tier in Tier if any(item.tier is not tier for item in selection)):
                label = tr("Move to {tier}").format(tier=TIER_LABELS[tier])
                actions.append(SelectionAction(label, partial(move_to_tier, context, selection, tier)))
            if all(item.pin for item in selection):
                add_action(tr("Unpin"), partial(memories.set_pinned, ids, False), tr("Unpinned {what}"))
            else:
                add_action(tr("Pin"), partial(memories.set_pinned, ids, True), tr("Pinned {what}"))
            if any(item.persona_id for item in selection):
                share = partial(memories.edit_memories, ids, scope=None)
                add_action(tr("Share with every persona"), share, tr("Shared {what}"))
            else:
                unshare = partial(memories.edit_memories, ids, scope=context.persona.id)
                add_action(tr("Keep to this persona"), unshare, tr("Stopped sharing {what}"))
        if status in (MemoryStatus.LIVE, MemoryStatus.SUPERSEDED):
            trash = partial(confirm_trash, context, ids, subject)
            actions.append(SelectionAction(tr("Move to trash"), lambda: context.run(trash()), is_delete=True))
        erase = SelectionAction(tr("Erase for good…"), lambda: context.run(confirm_erase(context, ids)), "danger")
        return [*actions, erase._replace(is_delete=status is MemoryStatus.RETRACTED)]
