import asyncio

import pytest
from PySide6.QtWidgets import QDialog, QListWidget, QPlainTextEdit

from companion.core.paths import AppPaths
from companion.core.types.backups import BackupReason
from companion.core.types.personas import PersonaProfile
from companion.store import backups
from tests.safety.corruption import read_user_messages, zero_file, zero_root_page
from tests.support.polling import wait_until
from tests.ui.conftest import dispose_widget
from tests.ui.driver import (
    click_button,
    find_visible,
    get_toast_text,
    get_ui_text,
    press_keys,
    type_text,
    wait_for_dialog,
    wait_for_widget,
)
from ui.chat.pane import ChatPane
from ui.labels import get_label
from ui.settings.pages import list_pages
from ui.shell import launch
from ui.shell.window import MainWindow


async def open_backups_page(window):
    await click_button(window.rail, "Settings")
    page_list = await wait_for_widget(window, "Pages of settings", QListWidget)
    page_list.setCurrentRow([page.name for page in list_pages()].index("backups"))


def get_chat_texts(window):
    return [row.message.text for pane in find_visible(window, ChatPane) for row in pane.transcript.rows]


async def test_restoring_backup_restores_transcript(window, app, run_turn, clock):
    await run_turn("Before")
    await open_backups_page(window)
    await click_button(window, "Back up now")
    await wait_until(lambda: "Made by you" in get_ui_text(window))
    await run_turn("After")
    later = await app.personas.create_persona(PersonaProfile(name="Later"))
    await window.context.switch_persona(later.id)

    await click_button(window, "Restore…")
    await click_button(await wait_for_dialog(window), "Restore")
    await wait_until(lambda: get_toast_text(window.context).startswith("Restored the backup of 10 Jun 2026"))
    await wait_until(lambda: get_chat_texts(window) == ["Before", "I see."])
    assert window.context.persona.name == "Robin"
    field = await wait_for_widget(window, "Message")
    type_text(field, "Again")
    press_keys(field, "Return")
    await wait_until(lambda: get_chat_texts(window) == ["Before", "I see.", "Again", "I see."])
    await open_backups_page(window)
    await wait_until(lambda: "Before a restore" in get_ui_text(window))


@pytest.mark.qt_log_ignore("PulseAudio|[Pp]ipe[Ww]ire", extend=True)
async def test_health_check_shows_results(window, app):
    await app.backups.create_backup()
    zero_file((await app.backups.list_backups())[0].path)
    await open_backups_page(window)
    await click_button(window, "Check now")
    await wait_until(lambda: "Speaker and microphone" in get_ui_text(window))
    assert "Chats and memories: Fine." in get_ui_text(window)
    assert "Backups: Repaired. 1 was damaged." in get_ui_text(window)
    await wait_until(lambda: get_label(BackupReason.DAMAGED) in get_ui_text(window))

    [damaged_copy] = backups.list_damaged(app.paths)
    await click_button(window, "Delete…")
    dialog = await wait_for_dialog(window)
    assert damaged_copy.path.name in get_ui_text(dialog)
    await click_button(dialog, "Delete")
    await wait_until(lambda: not damaged_copy.path.exists())


@pytest.mark.qt_log_ignore("PulseAudio|[Pp]ipe[Ww]ire", extend=True)
async def test_health_check_salvages_open_store_and_shows_report(window, app, app_db, run_turn):
    await run_turn("Newer than any backup")
    await app_db.run_outside_transaction(lambda writer: writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
    zero_root_page(app.paths.database, "vector")
    await open_backups_page(window)
    await click_button(window, "Check now")
    await wait_until(lambda: find_visible(window, QDialog))
    dialog = await wait_for_dialog(window)
    assert "Nothing was lost." in dialog.findChild(QPlainTextEdit).toPlainText()
    press_keys(dialog, "Escape")
    await wait_until(lambda: get_chat_texts(window) == ["Newer than any backup", "I see."])


async def test_corrupt_database_and_newest_backup_restore_older_backup(
    qapp, app, run_turn, clock, app_paths, monkeypatch
):
    for text in ("One", "Two"):
        await run_turn(text)
        await app.backups.create_backup()
        clock.advance(days=1)
    await app.close()
    zero_file(app_paths.database)
    zero_file(backups.list_backups(app_paths)[0].path)
    monkeypatch.setattr(launch, "start_logging", lambda _: None)
    main_window = MainWindow(app_paths)
    main_window.show()
    open_task = asyncio.ensure_future(launch._open_app(app_paths, main_window))
    await wait_until(lambda: "take the rest from the backup of 2026-06-10" in get_ui_text(main_window))
    await click_button(main_window, "Recover")
    await wait_until(lambda: "messages (2)" in get_ui_text(main_window))
    await click_button(main_window, "Continue")
    await (await open_task).close()
    dispose_widget(main_window)
    assert read_user_messages(app_paths.database) == ["One"]


@pytest.mark.parametrize(
    ("break_pragma", "fix_pragma", "expected"),
    [
        ("max_page_count = 1", "max_page_count = 100000", "The disk is full"),
        ("query_only = 1", "query_only = 0", "can't save"),
    ],
)
async def test_unsaved_text_stays_in_composer(window, app, app_db, robin_id, break_pragma, fix_pragma, expected):
    async def set_pragma(pragma):
        await app_db.run_outside_transaction(lambda writer: writer.execute(f"PRAGMA {pragma}").fetchall())

    text = "A long letter. " * 10_000
    field = await wait_for_widget(window, "Message")
    await set_pragma(break_pragma)
    field.setPlainText(text)
    press_keys(field, "Return")
    await wait_until(lambda: expected in get_toast_text(window.context) and field.toPlainText() == text)

    await wait_until(lambda: window.findChild(ChatPane).drafts._save_failed)
    window.close()
    assert (window.quitting.is_set(), window.isVisible()) == (False, True)
    assert "can't be saved" in get_toast_text(window.context)
    assert window.can_quit()

    for mode in ("off the record", "back"):
        await click_button(window.findChild(ChatPane).header.off_record)
        await wait_until(
            lambda mode=mode: field.isEnabled() and field.toPlainText() == (text if mode == "back" else "")
        )
    await set_pragma(fix_pragma)
    press_keys(field, "Return")
    await wait_until(lambda: read_user_messages(app.paths.database) == [text.strip()])
    await app.chat.open(robin_id).wait_until_idle()


@pytest.mark.parametrize("with_starter", [False, True])
async def test_importing_full_export_reloads_window(open_window, app, open_app, tmp_path, with_starter):
    old_app = await open_app(AppPaths.from_directory(tmp_path / "old"))
    chat = old_app.chat.open((await old_app.personas.create_persona(PersonaProfile(name="Wren"))).id)
    await chat.send_message("From the old computer")
    await chat.wait_until_idle()
    await old_app.imports.export_data(tmp_path / "all.zip", chat.persona_id)
    persona_id = (await app.personas.resolve_persona(None)).id if with_starter else None
    window = await open_window()
    await app.imports.import_files([tmp_path / "all.zip"], persona_id)
    await wait_until(lambda: get_chat_texts(window) == ["From the old computer", "I see."])
    assert (window.context.persona.name, get_toast_text(window.context)) == ("Wren", "")
