import pytest
from PySide6.QtWidgets import QLineEdit

from companion.core.types.memories import MemoryKind
from companion.memory.topics.lines import hash_line
from companion.store.tables.sources import LineSupportRow
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from tests.ui.memory.card_helpers import click_card, get_titles, wait_for_titles


@pytest.fixture
def notes_directory(tmp_path):
    (tmp_path / "Notes" / "chat").mkdir(parents=True)
    (tmp_path / "Notes" / "garden.md").write_text("Tomatoes go in the <b>south</b> bed.")
    (tmp_path / "Notes" / "chat" / "talk.md").write_text("We made soup from the tomatoes.")
    return tmp_path / "Notes"


async def test_directory_is_added_viewed_synced_and_removed(pane, context, notes_directory):
    await click_button(pane, "Documents")
    await click_button(pane, "Folder")
    name = (await wait_for_dialog(pane)).findChild(QLineEdit, "fileNameEdit")
    name.setText(str(notes_directory))
    press_keys(name, "Return")
    await click_button(context.window, "Watch")
    await wait_for_titles(pane.cards, "Notes", "chat/talk.md", "garden.md")

    await click_card(pane.cards, "garden.md")
    await click_button(pane, "Read it all")
    reader = await wait_for_dialog(pane)
    assert (await wait_for_widget(reader, "garden.md")).toPlainText() == "Tomatoes go in the <b>south</b> bed."
    await click_button(reader, "Close")

    (notes_directory / "garden.md").unlink()
    await click_card(pane.cards, "Notes")
    await click_button(pane, "Sync now")
    await wait_for_titles(pane.cards, "Notes", "chat/talk.md")
    await wait_until(lambda: "1 removed" in get_toast_text(context))
    await click_button(pane, "Remove from Companion")
    await wait_for_titles(pane.cards)
    assert (notes_directory / "chat" / "talk.md").exists()
    await click_button(context.window, "Undo")
    await wait_for_titles(pane.cards, "Notes", "chat/talk.md")


async def test_search_lists_passages_pages_and_documents_by_track(pane, app, robin_id, notes_directory, select_option):
    await app.workspace.add_directory(robin_id, notes_directory)
    await app.memories.create_memory(robin_id, "- Sam grows tomatoes", kind=MemoryKind.TOPIC, title="Gardening")
    await app.search.drain_index_queue()
    await click_button(pane, "Documents")
    type_text(pane.search, "tomatoes")
    await wait_until(
        lambda: list(dict.fromkeys(e.group for e in pane.cards.entries)) == ["Passages", "Pages", "Documents"]
    )
    assert {"Gardening", "garden.md", "chat/talk.md"} < set(get_titles(pane.cards))
    await select_option(pane, "Filter by track", "Chat files")
    await wait_for_titles(pane.cards, "We made soup from the tomatoes.", "chat/talk.md")
    await click_card(pane.cards, "We made soup from the tomatoes.")
    await click_button(pane, "See it in place")
    reader = await wait_for_widget(await wait_for_dialog(pane), "chat/talk.md")
    assert reader.textCursor().selectedText() == "We made soup from the tomatoes."


async def test_page_is_editable_and_shows_evidence_per_line(pane, context, app, app_db, robin_id, add_memory):
    soup = await add_memory("Sam makes soup on Sundays")
    page = await app.memories.create_memory(
        robin_id, "# Habits\n- Soup on Sundays", kind=MemoryKind.TOPIC, title="Cooking"
    )
    support = LineSupportRow(page_id=page.id, line=hash_line("- Soup on Sundays"), basis_id=soup, support="")
    await app_db.write(lambda tx: tx.add(support))
    await click_button(pane, "Topics")
    await click_card(pane.cards, "Cooking")
    field = await wait_for_widget(pane, "Memory text")
    for keys in ("Ctrl+End", "Return"):
        press_keys(field, keys)
    type_text(field, "- No <i>nuts</i>")
    press_keys(field, "Ctrl+Return")
    await wait_until(lambda: pane.cards.entries[0].detail.endswith("2 lines"))

    await click_button(pane, "Read with each line's sources")
    reader = await wait_for_widget(await wait_for_dialog(pane), "Cooking")
    assert reader.toPlainText().splitlines() == [
        "Habits",
        "• Soup on Sundays",
        "A memory: “Sam makes soup on Sundays”",
        "• No <i>nuts</i>",
        "Written or kept by you",
    ]
    reader.setFocus()
    for keys in ("Tab", "Return"):
        press_keys(reader, keys)
    await wait_until(lambda: field.toPlainText() == "Sam makes soup on Sundays", 10)


async def test_skipped_file_is_listed_with_its_reason(pane, app, robin_id, notes_directory):
    (notes_directory / "export.csv").write_text("url,username,password\nbank.example,sam,sunshine")
    await app.workspace.add_directory(robin_id, notes_directory)
    await click_button(pane, "Documents")
    await wait_for_titles(pane.cards, "Notes", "chat/talk.md", "export.csv", "garden.md")
    await click_card(pane.cards, "export.csv")
    await wait_until(lambda: "It holds passwords" in get_ui_text(pane))
    await click_card(pane.cards, "Notes")
    await click_button(pane, "Sync now")
    dialog = await wait_for_dialog(pane)
    assert "Skipped export.csv" in (await wait_for_widget(dialog, "What was left out")).toPlainText()
    await click_button(dialog, "Close")
