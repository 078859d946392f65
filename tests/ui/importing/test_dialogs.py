import json

import pytest
from PySide6.QtWidgets import QComboBox, QFileDialog, QListView

from companion.core.paths import AppPaths
from companion.core.types.messages import SessionState
from companion.importing.batches import BATCH_MESSAGES
from companion.store.tables.messages import MessageRow, SessionRow
from tests.importing.samples import build_chatgpt_chat, build_transcript, fetch_rows, write_file
from tests.importing.test_encoding import TURKISH_TABLE
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    find_by_name,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from ui.importing.dialog import open_export_dialog, open_import_dialog, open_imported_chats


async def wait_for_text(root, text):
    await wait_until(lambda: text in get_ui_text(root))


async def select_answer(root, question, key_presses):
    box = await wait_for_widget(root, question, QComboBox)
    for _ in range(key_presses):
        press_keys(box, "Down")


async def pick_path(root, path):
    picker = (await wait_until(lambda: find_visible(root.window(), QFileDialog)))[-1]
    type_text(picker.focusWidget(), str(path))
    picker.accept()


async def wait_for_row_count(chats_dialog, count):
    view = chats_dialog.findChild(QListView)
    await wait_until(lambda: view.model().rowCount() == count)
    return view


@pytest.fixture
def import_report(runner, context, app, tmp_path):
    path = write_file(
        tmp_path / "conversations.json",
        [build_chatgpt_chat("<b>Trip</b>", "Porto?", "Yes"), build_chatgpt_chat("Soup", "Leeks?")],
    )
    return runner.run(app.imports.import_files([path], context.persona.id))


async def test_import_dialog_requires_answers_then_imports(context, app, tmp_path):
    chat = "1/2/24, 09:00 - <b>Bo</b>: hello\n1/2/24, 09:01 - Ana: hi\n"
    open_import_dialog(context, [write_file(tmp_path / "chat.txt", chat), write_file(tmp_path / "empty.json", "")])
    page = await wait_for_dialog(context.window)
    await wait_for_text(page, "1 chat · 2 messages · 1 Feb 2024")
    assert "empty.json: It is empty." in get_ui_text(page)
    assert "would read 1 conversation" in get_ui_text(page)
    await select_answer(page, "Which one is you?", 2)
    assert not page.action_button.isEnabled()
    await select_answer(page, "Which comes first?", 2)
    await wait_for_text(page, "2 Jan 2024")
    await click_button(page, "Import")
    await wait_for_text(page, "Imported 2 messages in 1 chat.")
    assert [(row.role, row.time.month) for row in await fetch_rows(app, MessageRow)] == [("other", 1), ("user", 1)]

    await click_button(page, "Think back on them…")
    await click_button(page, "Think back")
    await wait_until(lambda: "has started" in get_toast_text(context))
    assert [row.state for row in await fetch_rows(app, SessionRow)] == [SessionState.QUEUED]

    open_imported_chats(context)
    chats_dialog = await wait_for_dialog(context.window)
    await click_button(chats_dialog, "Stop thinking back")
    await wait_for_text(chats_dialog, "Stopped.")
    assert [row.state for row in await fetch_rows(app, SessionRow)] == [SessionState.HELD]


async def test_uncertain_encoding_is_asked_and_changes_the_speakers(context, app, tmp_path):
    open_import_dialog(context, [write_file(tmp_path / "a.csv", TURKISH_TABLE, "cp1254")])
    page = await wait_for_dialog(context.window)
    await select_answer(page, "Which one is you?", 2)
    assert not page.action_button.isEnabled()
    await select_answer(page, "Which spelling is right?", 2)
    await wait_for_text(page, "Speakers: Ayşe")
    await click_button(page, "Import")
    await wait_for_text(page, "Imported 1 message")
    assert [row.speaker for row in await fetch_rows(app, MessageRow)] == ["Ayşe"]


async def test_preview_lists_skipped_parts_and_can_read_a_chat_as_a_document(context, tmp_path):
    chat = "15/03/2024, 18:30 - Ana: <Media omitted>\n15/03/2024, 18:31 - Ana: hi\n"
    open_import_dialog(context, [write_file(tmp_path / "a.txt", chat)])
    page = await wait_for_dialog(context.window)
    await wait_for_text(page, "Pictures and other attachments: 1 left out (a.txt).")
    await select_answer(page, "Read plain text as", 2)
    await wait_for_text(page, "Documents")
    await click_button(page, "Import")
    await wait_for_text(page, "Files: 1 added")


async def test_pasted_memories_are_queued_for_review(context):
    open_import_dialog(context)
    page = await wait_for_dialog(context.window)
    await click_button(page, "Paste memories…")
    type_text(await wait_for_widget(page, "Memories"), "Has a dog called Pip.")
    await click_button(page, "Add for review")
    await wait_for_text(page, "1 memory waits for your review.")


async def test_unsupported_file_shows_error_and_allows_retry(context, tmp_path):
    open_import_dialog(context, [write_file(tmp_path / "a.csv", "a,b,c\n")])
    page = await wait_for_dialog(context.window)
    await wait_for_text(page, "a.csv: It isn't a chat")
    await click_button(page, "Choose files…")
    await pick_path(page, write_file(tmp_path / "b.jsonl", build_transcript("a")))
    await wait_for_text(page, "1 message")


async def test_cancelled_import_can_be_resumed(context, app, tmp_path):
    count = 6 * BATCH_MESSAGES
    open_import_dialog(context, [write_file(tmp_path / "a.jsonl", build_transcript(*["ok"] * count))])
    page = await wait_for_dialog(context.window)
    await click_button(page, "Import")
    await wait_until(lambda: has_imported_messages(app))
    await click_button(page, "Cancel")
    await wait_until(lambda: "was stopped" in get_toast_text(context))

    open_imported_chats(context)
    chats_dialog = await wait_for_dialog(context.window)
    await click_button(chats_dialog, "Resume")
    await wait_for_text(chats_dialog, "were here already")
    assert [(record.finished, record.message_count) for record in await app.imports.list_imports()] == [(True, count)]


async def has_imported_messages(app):
    return any(record.message_count for record in await app.imports.list_imports())


async def test_imported_chat_can_be_filtered_opened_and_continued(context, app, import_report):
    requested_ids = []
    context.message_requested.connect(requested_ids.append)
    for button in ("Open", "Continue it…"):
        open_imported_chats(context)
        chats_dialog = await wait_for_dialog(context.window)
        await wait_for_row_count(chats_dialog, 2)
        type_text(await wait_for_widget(chats_dialog, "Filter by name"), "trip")
        await wait_for_row_count(chats_dialog, 1)
        await click_button(chats_dialog, button)
        if button != "Open":
            await click_button(chats_dialog, "Continue")
        await wait_until(lambda: not find_by_name(context.window, "Filter by name"))
    messages = await app.chat.open(context.persona.id).list_messages()
    assert [message.text for message in messages] == ["Porto?", "Yes"]
    assert requested_ids == [messages[-1].id] * 2


async def test_chat_and_import_can_be_removed(context, app, import_report):
    open_imported_chats(context)
    chats_dialog = await wait_for_dialog(context.window)
    await wait_for_row_count(chats_dialog, 2)
    await click_button(chats_dialog, "Remove…")
    await click_button(chats_dialog, "Remove")
    await wait_for_row_count(chats_dialog, 1)
    await click_button(chats_dialog, "Imports")
    await click_button(chats_dialog, "Remove…")
    await click_button(chats_dialog, "Remove")
    await wait_for_text(chats_dialog, "Nothing imported yet")
    assert await fetch_rows(app, MessageRow) == []


async def test_export_writes_selected_format(context, import_report, tmp_path):
    open_export_dialog(context)
    page = await wait_for_dialog(context.window)
    press_keys(await wait_for_widget(page, "The plain transcript"), "Space")
    await click_button(page, "Export…")
    await pick_path(page, tmp_path / "mine.jsonl")
    await wait_until(lambda: get_toast_text(context) == "Saved mine.jsonl.")
    assert json.loads((tmp_path / "mine.jsonl").read_text().splitlines()[0])["text"] == "Porto?"


async def test_backup_restores_without_existing_persona(bare_context, open_app, tmp_path):
    source_app = await open_app(AppPaths.from_directory(tmp_path / "old"))
    persona = await source_app.personas.resolve_persona(None)
    await source_app.imports.export_data(tmp_path / "all.zip", persona.id)
    open_import_dialog(bare_context, [tmp_path / "all.zip"])
    page = await wait_for_dialog(bare_context.window)
    await click_button(page, "Restore")
    await wait_for_text(page, "Restored everything")
    assert bare_context.persona.name == persona.name
