"""Erasure and salvage of what lies beside a message's text: senders, titles, requests and tombstones."""

import json
import os

import pytest

from companion.core.types.erasure import SPEAKER, ErasureKey
from companion.core.types.personas import PersonaProfile
from companion.memory.suppression.tombstones import add_tombstones, load_tombstones
from companion.runtime.recovery import RecoveryPlan
from companion.store import backups
from companion.store.engine import DamagedStoreError
from companion.store.sql import execute_sql
from tests.requests.conftest import ChatDriver
from tests.safety.corruption import find_files_containing, query_file, read_user_messages, zero_root_page
from tests.support.memories import insert_message


@pytest.fixture
def chat(app, robin_id):
    return ChatDriver(app, robin_id)


async def create_persona_id(app):
    return (await app.personas.create_persona(PersonaProfile(name="Kit"))).id


async def recover_and_open(paths, open_app):
    await (await RecoveryPlan.from_error(DamagedStoreError("damaged"), paths)).recover_store()
    return await open_app()


async def test_sender_and_title_are_erased_and_stay_out(app, robin_id, tmp_path):
    path = tmp_path / "WhatsApp Chat with Zorblax.txt"
    senders = ("Sam", "Zorblax Quill") * 2
    path.write_text("".join(f"13/03/2020, 10:0{n} - {name}: Line {n}\n" for n, name in enumerate(senders)))
    await app.imports.import_files([path], robin_id, me="Sam")
    await app.backups.create_backup()
    preview = await app.memories.preview_erasure(phrase="Zorblax")
    assert [item.text for item in preview.selected if item.key.table in (SPEAKER, "message")] == ["Zorblax Quill"]
    await app.memories.erase_content(phrase="Zorblax")
    assert find_files_containing(app.paths, "Zorblax") == []
    await app.imports.import_files([path], await create_persona_id(app), me="Sam")
    rows = query_file(app.paths.database, "SELECT speaker, title FROM message JOIN chat ON chat.id = chat_id")
    assert [speaker for speaker, _ in rows] == ["Sam", "…"] * 4
    assert not any("Zorblax" in title for _, title in rows)


async def test_short_lines_of_undated_file_stay_out_only_where_they_were(app, robin_id, tmp_path):
    path, texts = tmp_path / "chat.json", ["Hello", "Is it you?", "Yes", "Sure?", "Tea?", "Yes"]
    path.write_text(json.dumps([{"role": "user", "content": text} for text in texts]))
    await app.imports.import_files([path], robin_id)
    ids = [key for (key,) in query_file(app.paths.database, "SELECT id FROM message WHERE chat_id ORDER BY id")]
    for index in (2, 3, 0):
        await app.memories.start_erasure(message_ids=[ids[index]])
    os.utime(path, (1e9, 1e9))
    kit_id = await create_persona_id(app)
    await app.imports.import_files([path], kit_id)
    rows = query_file(app.paths.database, "SELECT text FROM message WHERE chat_id AND persona_id = ?", kit_id)
    assert rows == [("Is it you?",), ("Tea?",), ("Yes",)]


async def test_erasing_a_request_lists_its_memory_and_reaches_backups(app, chat):
    await chat.send_message("Remind me on Friday at 9 to call Zorblax")
    await app.backups.create_backup()
    preview = await app.memories.preview_erasure(message_ids=[chat.message_id])
    assert [item.text for item in preview.selected if item.key.table == "memory"] == ["call Zorblax"]
    await app.memories.erase_content(message_ids=[chat.message_id])
    assert find_files_containing(app.paths, "Zorblax") == []


async def test_unticked_reminder_outlives_its_erased_request(app, chat):
    await chat.send_message("Remind me on Friday at 9 to call Mum")
    [memory] = await chat.list_memories()
    await app.memories.erase_content(message_ids=[chat.message_id], choices={ErasureKey("memory", memory.id): False})
    await chat.send_message("Hello")
    assert await chat.list_reminders() == ["12 09:00 call Mum"]


async def test_requested_memory_loses_only_the_erased_fact(app, chat):
    await chat.send_message("Remember that I have a cat called Miso and I'm allergic to peanuts")
    await app.memories.erase_content(phrase="peanuts")
    assert await chat.list_memory_texts() == ["I have a cat called Miso"]


async def test_salvage_keeps_the_reminder_of_a_lost_message(app, chat, robin_id, open_app):
    await chat.send_message("Remind me on Friday at 9 to call Mum")
    await app.close()
    zero_root_page(app.paths.database, "message")
    app = await recover_and_open(app.paths, open_app)
    chat = ChatDriver(app, robin_id)
    await chat.send_message("Hello")
    assert await chat.list_reminders() == ["12 09:00 call Mum"]


async def test_salvage_takes_tombstones_from_backup_under_other_ids(app, app_db, robin_id, open_app):
    text = "I owe Zorblax a lot of money for the van"
    await insert_message(app_db, robin_id, text)
    await app.backups.create_backup()
    await app_db.write(add_tombstones, ["Purged after the backup"], erased=False)
    await app_db.write(lambda tx: execute_sql(tx, "DELETE FROM tombstone").close())
    await app.memories.erase_content(phrase="Zorblax")
    await app.close()
    zero_root_page(app.paths.database, "tombstone")
    app = await recover_and_open(app.paths, open_app)
    assert (await app.services.db.read(load_tombstones)).is_erased(text)


async def test_erasure_without_match_keeps_salvaged_messages_and_damaged_copy(
    app, app_db, robin_id, open_app, run_health_check
):
    await insert_message(app_db, robin_id, "Before the backup")
    await app.backups.create_backup()
    for number in range(50):
        await insert_message(app_db, robin_id, f"Newer message {number}")
    await app.close()
    zero_root_page(app.paths.database, "vector")
    app = await open_app()
    await run_health_check(app)
    contents = {path: path.read_bytes() for path in app.paths.backups.iterdir()}
    assert (await app.memories.preview_erasure(phrase="Quorvex")).is_empty
    await app.memories.erase_content(phrase="Quorvex")
    assert {path: path.read_bytes() for path in app.paths.backups.iterdir()} == contents
    assert (len(backups.list_damaged(app.paths)), len(read_user_messages(app.paths.database))) == (1, 51)
