import asyncio
import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QCalendarWidget, QLabel, QLineEdit, QListView, QScrollArea

from companion.core.errors import ModelError
from companion.core.types.facts import FACTS
from companion.core.types.memories import MemoryKind, MemorySubject
from companion.core.types.personas import PersonaProfile
from companion.importing.cards.reader import read_card_from_path
from companion.store.tables.personas import PersonaRow
from tests.importing.cards.samples import build_card, build_image
from tests.persona.test_draft import DRAFT
from tests.persona.test_personas import insert_memory
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    click_menu_item,
    find_by_name,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    show_widget,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from ui.persona import autosave
from ui.persona.pane import PersonaPane


@pytest.fixture
def pane(context, runner):
    async def build_pane():
        pane = show_widget(context, PersonaPane(context))
        await wait_until(pane.isActiveWindow)
        return pane

    return runner.run(build_pane())


async def fill_field(root, name, text, final_key="Tab"):
    field = await wait_for_widget(root, name)
    field.setFocus()
    press_keys(field, "Ctrl+A")
    press_keys(field, "Delete")
    type_text(field, text)
    if final_key:
        press_keys(field, final_key)
    return field


async def choose_file(pane, path):
    file_dialog = await wait_for_dialog(pane)
    name = file_dialog.findChild(QLineEdit, "fileNameEdit")
    name.setText(str(path))
    press_keys(name, "Return")


async def test_edits_autosave_and_history_restores_revision(pane, context):
    await fill_field(pane, "Who they are", "A pilot.")
    await fill_field(pane, "Who they are", "A baker.")
    await wait_until(lambda: context.persona.profile.identity == "A baker.")
    await click_button(pane, "History of “Who they are”")
    history = await wait_for_dialog(pane)
    assert "A pilot." in get_ui_text(history)
    await click_button(history, "Restore")
    field = await wait_for_widget(pane, "Who they are")
    await wait_until(lambda: field.value() == "A kind friend.")
    await click_button(context.window, "Undo")
    await wait_until(lambda: field.value() == "A baker.")


async def test_debounced_saves_keep_input_and_add_no_revisions(context, app, monkeypatch):
    monkeypatch.setattr(autosave, "DEBOUNCE_MILLISECONDS", 1)
    pane = show_widget(context, PersonaPane(context))
    field = await fill_field(pane, "How they speak", "Short ", final_key=None)
    await wait_until(lambda: context.persona.profile.style == "Short")
    type_text(field, "and dry")
    await wait_until(lambda: context.persona.profile.style == "Short and dry")
    assert await app.personas.list_revisions(context.persona.id, "style") == []


async def test_unsaved_text_is_saved_to_original_persona(pane, context, app, robin_id):
    kit = await app.personas.create_persona(PersonaProfile(name="Kit"))
    field = await fill_field(pane, "Who you are", "A beekeeper", final_key=None)
    await context.switch_persona(kit.id)
    assert field.value() == ""
    await fill_field(pane, "Who you are", "Last words", final_key=None)
    QApplication.sendEvent(context.window, QCloseEvent())
    await asyncio.sleep(0)
    await context.close()

    async def is_saved():
        return [persona.profile.about_user for persona in await app.personas.list_personas()] == [
            "A beekeeper",
            "Last words",
        ]

    await wait_until(is_saved)


async def test_alternate_greetings_are_editable(pane, context, app, robin_id):
    await app.personas.edit_persona(robin_id, other_greetings=["Ahoy.\n\n---\n\nWell met."])
    await click_button(pane, "Story")
    field = await wait_for_widget(pane, "Other first messages")
    await wait_until(field.value)
    for keys in ("Ctrl+End", "Return"):
        press_keys(field, keys)
    type_text(field, "<START> Morning!")
    press_keys(field, "Tab")
    await wait_until(lambda: context.persona.profile.other_greetings == ("Ahoy.\n\n---\n\nWell met.", "Morning!"))


async def test_fact_editors_match_types_and_reject_invalid_date(pane, context):
    await click_button(pane, "Facts")
    assert all(find_by_name(pane, fact.label) for fact in FACTS)
    await fill_field(pane, "Occupation", "Pilot")
    gender = await wait_for_widget(pane, "Gender")
    gender.setFocus()
    press_keys(gender, "Down")
    birth_date = await fill_field(pane, "Birth date", "1990-04-23")
    birth_date.actions()[0].trigger()
    calendar_view = (await wait_until(QApplication.activePopupWidget)).findChild(QCalendarWidget).focusProxy()
    press_keys(calendar_view, "Right")
    press_keys(calendar_view, "Return")
    await wait_until(
        lambda: context.persona.profile.facts == {"gender": "Woman", "birth_date": "1990-04-24", "occupation": "Pilot"}
    )
    await fill_field(pane, "Birth date", "soon", final_key="Return")
    await wait_until(lambda: "“soon” is not a date" in get_toast_text(context))
    assert birth_date.text() == "1990-04-24"


async def test_role_play_flag_and_scenario_are_saved(pane, context):
    press_keys(await wait_for_widget(pane, "Role-play"), "Space")
    await click_button(pane, "Story")
    await fill_field(pane, "The scene", "A ferry")
    await wait_until(lambda: context.persona.profile.role_play and context.persona.profile.scenario == "A ferry")


async def test_draft_is_reviewed_before_saving(pane, context, app, model):
    model.structured_responses.extend([ModelError("The model is asleep."), DRAFT])
    await click_button(pane, "New")
    await click_menu_item("Describe someone")
    draft_dialog = await wait_for_dialog(pane)
    await fill_field(draft_dialog, "Description", "A lighthouse keeper")
    await click_button(draft_dialog, "Write a draft")
    await wait_until(lambda: "The model is asleep." in get_ui_text(draft_dialog))
    await click_button(draft_dialog, "Write a draft")
    review_dialog = (await wait_for_widget(context.window, "Create")).window()
    assert (await wait_for_widget(review_dialog, "Name")).text() == "Morwenna"
    await fill_field(review_dialog, "Name", "")
    await click_button(review_dialog, "Create")
    await wait_until(lambda: "needs a name" in get_ui_text(review_dialog))
    assert len(await app.personas.list_personas()) == 1
    await fill_field(review_dialog, "Name", "Mo", final_key="Return")
    await wait_until(lambda: (context.persona.name, context.persona.profile.identity) == ("Mo", "Gruff."))


async def test_cancelling_draft_cancels_model_request(pane, model):
    model.structured_responses.append(asyncio.Event())
    await click_button(pane, "New")
    await click_menu_item("Describe someone")
    draft_dialog = await wait_for_dialog(pane)
    await fill_field(draft_dialog, "Description", "A pirate")
    await click_button(draft_dialog, "Write a draft")
    await wait_until(lambda: model.requests)
    press_keys(draft_dialog, "Escape")
    await wait_until(lambda: len(asyncio.all_tasks()) == 1)


async def test_duplicate_switch_delete_during_a_reply_and_undo(pane, context, app, model, robin_id):
    await click_button(pane, "More")
    await click_menu_item("Duplicate")
    await wait_until(lambda: context.persona.name == "Robin 2")
    await click_button(pane, "Switch")
    await click_menu_item("Robin")
    await wait_until(lambda: context.persona.id == robin_id)
    resume_event = asyncio.Event()
    model.replies.append(["Well,", resume_event, " hello."])
    conversation = app.chat.open(robin_id)
    await conversation.send_message("Hi")
    await click_button(pane, "More")
    await click_menu_item("Delete")
    confirm_dialog = await wait_for_dialog(pane)
    resume_event.set()
    await conversation.wait_until_idle()
    await click_button(confirm_dialog, "Delete")
    await wait_until(lambda: context.persona.name == "Robin 2")
    await click_button(context.window, "Undo")
    await wait_until(lambda: context.persona.id == robin_id)
    assert [message.text for message in await conversation.list_messages()] == ["Hi", "Well, hello."]


async def test_card_import_avatar_change_and_export(pane, context, tmp_path):
    name = "<img src=x> & <b>Zoë"
    (tmp_path / "in.json").write_text(json.dumps(build_card(name=name)))
    (tmp_path / "face.png").write_bytes(build_image())
    await click_button(pane, "New")
    await click_menu_item("Import a card or lorebook")
    await choose_file(pane, tmp_path / "in.json")
    await wait_until(lambda: name in get_ui_text(pane))
    assert {label.textFormat() for label in find_visible(pane, QLabel)} == {Qt.TextFormat.PlainText}
    await click_button(pane, "Change picture")
    await choose_file(pane, tmp_path / "face.png")
    await wait_until(lambda: context.persona.profile.avatar)
    await click_button(pane, "More")
    await click_menu_item("Export as a card")
    await choose_file(pane, tmp_path / "out.png")
    await wait_until(lambda: "Saved out.png" in get_toast_text(context))
    assert read_card_from_path(tmp_path / "out.png").profile.name == name


async def test_lore_entry_create_search_edit_delete_and_undo(pane, context, app, robin_id):
    await click_button(pane, "Lore")
    await click_button(pane, "Add an entry")
    editor = await wait_for_dialog(pane)
    await fill_field(editor, "What they should know", "It leaves at six.")
    await click_button(editor, "Save")
    await wait_until(lambda: "at least one key" in get_ui_text(editor))
    await fill_field(editor, "Keys", "ferry, boat", final_key="Return")
    entries = await wait_for_widget(pane, "Lore entries", QListView)
    await fill_field(pane, "Search lore", "dragon")
    assert "No lore has those words." in get_ui_text(pane)
    await fill_field(pane, "Search lore", "SIX")
    first_position = entries.visualRect(entries.model().index(0)).center()
    QTest.mouseClick(entries.viewport(), Qt.MouseButton.LeftButton, pos=first_position)
    await click_button(pane, "Edit entry")
    await fill_field(await wait_for_dialog(pane), "Title", "Ferry", final_key="Return")
    await wait_until(lambda: entries.model().index(0).data().startswith("Ferry\nferry, boat"))
    await click_button(pane, "Lore options")
    await fill_field(await wait_for_dialog(pane), "Most tokens of lore in a prompt", "250", final_key="Return")
    await wait_until(lambda: context.persona.profile.lore_tokens == 250)
    context.window.activateWindow()
    entries.setFocus()
    await wait_until(entries.hasFocus)
    press_keys(entries, "Delete")
    await wait_until(lambda: "No lore yet" in get_ui_text(pane))
    await click_button(context.window, "Undo")
    await wait_until(entries.isVisible)


async def test_insights_update_on_change_and_link_to_memory(pane, context, app_db, robin_id):
    await wait_until(lambda: "Neutral" in get_ui_text(pane))

    def insert_insights(tx):
        tx.require_row(PersonaRow, robin_id).sqlmodel_update({"mood": "cheerful", "mood_at": tx.now})
        insert_memory(tx, robin_id, "I ramble", kind=MemoryKind.THOUGHT, subject=MemorySubject.PERSONA)
        return insert_memory(tx, robin_id, "Likes tea")

    expected_id, opened_ids = await app_db.write(insert_insights), []
    await wait_until(lambda: {"Cheerful", "I ramble", "Likes tea"} <= set(get_ui_text(pane).splitlines()))
    context.memory_requested.connect(opened_ids.append)
    await click_button(pane, "Open “Likes tea”")
    assert opened_ids == [expected_id]


async def test_each_page_fits_minimum_size_and_buttons_have_names(pane, context):
    context.window.resize(724, 570)
    for page in ("Mood and thoughts", "Facts", "Story", "Lore", "Identity"):
        await click_button(pane, page)
        await asyncio.sleep(0.02)
        assert (pane.width(), pane.height()) == (724, 570)
        assert all(area.widget().width() <= area.viewport().width() for area in find_visible(pane, QScrollArea))
        for button in find_visible(pane, QAbstractButton):
            assert button.text() or button.accessibleName()


async def test_deleting_last_persona_can_be_undone_from_first_run(window, robin_id):
    context = window.context
    context.show_pane("persona")
    (pane,) = await wait_until(lambda: find_visible(window, PersonaPane))
    await click_button(pane, "More")
    await click_menu_item("Delete")
    await click_button(await wait_for_dialog(pane), "Delete")
    await wait_until(lambda: not context.has_persona and not find_visible(window, PersonaPane))
    await click_button(window, "Undo")
    await wait_for_widget(window, "Persona")
    assert (context.has_persona, context.persona.id) == (True, robin_id)
