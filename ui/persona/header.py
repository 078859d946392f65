"""The persona pane's header and menus, and the dialogs that create a persona once the user has reviewed it."""

import re
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QWidget

from companion.core.i18n import tr
from companion.core.types.locality import Locality
from companion.core.types.personas import PersonaProfile
from ui.context import UiContext
from ui.persona.forms import PersonaForm, build_fact_fields, build_greeting_field, build_identity_fields
from ui.theme.theme import get_font
from ui.widgets.avatar import Avatar, render_avatar
from ui.widgets.buttons import Button, ClickHandler, IconButton
from ui.widgets.dialogs import confirm_action, pick_files, pick_save_path, run_dialog
from ui.widgets.layout import PaneHeader, Separator, make_column, make_row, make_scroll_area
from ui.widgets.menus import add_action, make_popup_menu
from ui.widgets.submit_dialog import SubmitDialog
from ui.widgets.text import Label, escape_mnemonics

AVATAR_SIZE = 56
MenuHandler = Callable[[], Coroutine[Any, Any, object]]
MenuSection = list[tuple[str, MenuHandler]]


class _AvatarButton(IconButton):
    def __init__(self, on_click: ClickHandler) -> None:
        super().__init__("edit", tr("Change picture"), on_click, "link")
        self.avatar = Avatar(AVATAR_SIZE)
        self.setIcon(QIcon())
        self.setLayout(make_row(self.avatar, margins=4))
        self.setFixedSize(self.sizeHint())
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(AVATAR_SIZE + 8, AVATAR_SIZE + 8)

    def paint_focus_ring(self, radius: float) -> None:
        super().paint_focus_ring(self.width() / 2)


class PersonaHeader(QWidget):
    def __init__(self, context: UiContext) -> None:
        super().__init__()
        self._context = context
        self._personas = context.app.personas
        self._avatar_button = _AvatarButton(lambda: context.run(self._choose_avatar()))
        self._switch_button = Button(tr("Switch"), lambda: context.run(self._show_switch_menu()), icon_name="down")
        self._new_button = Button(tr("New"), self._show_new_menu, "primary", icon_name="plus")
        self._more_button = IconButton("more", tr("More"), self._show_more_menu, "pill")
        self._titles = PaneHeader("", "", self._switch_button, self._new_button, self._more_button)
        box = make_row(self._avatar_button, spacing=12)
        box.addWidget(self._titles, 1, Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(box)
        context.persona_changed.connect(self._show_persona)
        self._show_persona()

    async def import_card(self) -> None:
        file_filter = tr("Character cards and lorebooks (*.png *.json *.charx *.jpg *.jpeg);;All files (*)")
        for path in await pick_files(self, tr("Import a card or lorebook"), file_filter, multiple=False):
            persona_id = self._context.persona.id
            result = await self._personas.import_card(path, persona_id)
            await self._context.switch_persona(result.persona_id)
            self._context.show_toast(result.summary, undo=result.is_new and result.persona_id == persona_id)

    def _show_persona(self) -> None:
        profile = self._context.persona.profile
        self._avatar_button.avatar.set_persona(profile.name, profile.avatar)
        self._titles.title.setText(profile.name)
        self._titles.set_subtitle(profile.tagline or (tr("Role-play") if profile.role_play else ""))

    def _show_menu(self, button: QWidget, *sections: MenuSection) -> list[QAction]:
        menu, actions = make_popup_menu(self), []
        for section in sections:
            for text, handler in section:
                actions.append(add_action(menu, escape_mnemonics(text), partial(self._run_handler, handler)))
            menu.addSeparator()
        menu.popup(button.mapToGlobal(button.rect().bottomLeft()))
        return actions

    def _run_handler(self, handler: MenuHandler) -> None:
        self._context.run(handler())

    async def _show_switch_menu(self) -> None:
        personas = await self._personas.list_personas()
        choices: MenuSection = [(item.name, partial(self._context.switch_persona, item.id)) for item in personas]
        for action, persona in zip(self._show_menu(self._switch_button, choices), personas, strict=True):
            action.setIcon(render_avatar(persona.name, persona.profile.avatar, 24, self.devicePixelRatio()))
            action.setIconVisibleInMenu(True)
            action.setFont(get_font(weight=600 if persona.id == self._context.persona.id else 400))

    def _show_new_menu(self) -> None:
        open_review = partial(review_profile, self._context, self)
        self._show_menu(
            self._new_button,
            [
                (tr("Describe someone…"), partial(draft_profile, self._context, self)),
                (tr("Write one yourself…"), partial(open_review, PersonaProfile(name=""))),
                (tr("Import a card or lorebook…"), self.import_card),
            ],
            [
                (tr("Start from {name}…").format(name=starter.name), partial(open_review, starter))
                for starter in self._personas.list_starters()
            ],
        )

    def _show_more_menu(self) -> None:
        persona = self._context.persona
        avatar_items: MenuSection = [(tr("Change picture…"), self._choose_avatar)]
        if persona.profile.avatar:
            avatar_items.append((tr("Remove picture"), partial(self._personas.edit_persona, persona.id, avatar=None)))
        items: MenuSection = [(tr("Duplicate"), self._duplicate_persona), (tr("Export as a card…"), self._export_card)]
        self._show_menu(self._more_button, avatar_items, items, [(tr("Delete…"), self._delete_persona)])

    async def _choose_avatar(self) -> None:
        file_filter = tr("Pictures (*.png *.jpg *.jpeg *.webp *.gif *.bmp *.avif)")
        for path in await pick_files(self, tr("Choose a picture"), file_filter, multiple=False):
            await self._personas.set_avatar(self._context.persona.id, path)

    async def _duplicate_persona(self) -> None:
        copy = await self._personas.duplicate_persona(self._context.persona.id)
        await self._context.switch_persona(copy.id)
        self._context.show_toast(tr("This is {name}, a copy with no chat or memories yet.").format(name=copy.name))

    async def _export_card(self) -> None:
        persona = self._context.persona
        name = re.sub(r"[^\w -]+", "", persona.name).strip() or "card"
        file_filter = tr("Character cards (*.png *.json)")
        if path := await pick_save_path(self, tr("Export as a card"), f"{name}.png", file_filter):
            await self._personas.export_card(persona.id, path)
            message = tr("Saved {file}, without your chat, your memories or “Who you are”.")
            self._context.show_toast(message.format(file=path.name))

    async def _delete_persona(self) -> None:
        """Delete the current persona. Unlike other changes it needs confirmation, because its undo expires."""
        persona = self._context.persona
        warning = tr(
            "Your whole chat and their memories go too. You can undo this for ten minutes, or until you quit. "
            "Then it is erased for good, from backups as well."
        )
        if await confirm_action(self, tr("Delete {name}?").format(name=persona.name), warning, tr("Delete")):
            await self._personas.delete_persona(persona.id)
            self._context.show_toast(tr("Deleted {name}.").format(name=persona.name), undo=True)


async def review_profile(context: UiContext, parent: QWidget, profile: PersonaProfile) -> None:
    texts, facts = PersonaForm(), PersonaForm()
    fields = build_identity_fields(texts), build_greeting_field(texts), Separator(), build_fact_fields(facts)
    page = make_scroll_area(make_column(*fields, None, spacing=16, margins=(0, 0, 8, 0)))
    texts.set_values(vars(profile))
    facts.set_values(dict(profile.facts))

    async def create_persona() -> None:
        edited_profile = replace(profile, **texts.get_values(), facts=facts.get_values())
        persona = await context.app.personas.create_persona(edited_profile)
        await context.switch_persona(persona.id)

    note = Label(tr("Only the name is needed, and you can change everything later."), "dim", wrap=True)
    dialog = SubmitDialog(context, parent, tr("New persona"), note, page, action=tr("Create"), submit=create_persona)
    dialog.resize(680, min(720, parent.window().height() - 40))
    texts.inputs["name"].setFocus()
    await run_dialog(dialog)


async def draft_profile(context: UiContext, parent: QWidget) -> None:
    description = QPlainTextEdit(tabChangesFocus=True)
    description.setAccessibleName(tr("Description"))
    example = tr("A retired lighthouse keeper from Cornwall: gruff, kind, and mad about seabirds…")
    description.setPlaceholderText(example)
    is_local = context.app.models.locality is Locality.LOCAL
    privacy_note = tr("It stays on this computer.") if is_local else tr("It is sent to your chat service.")
    note = tr("Describe them, or paste a biography or things that they wrote. You will see the draft first. {where}")
    drafts: list[PersonaProfile] = []

    async def request_draft() -> None:
        drafts.append(await context.app.personas.draft_profile(description.toPlainText()))

    parts = Label(note.format(where=privacy_note), "dim", wrap=True), description
    title = tr("Describe someone")
    dialog = SubmitDialog(context, parent, title, *parts, action=tr("Write a draft"), submit=request_draft)
    dialog.resize(560, 400)
    description.setFocus()
    if await run_dialog(dialog):
        await review_profile(context, parent, drafts[0])
