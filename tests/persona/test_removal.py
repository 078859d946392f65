import shutil
from pathlib import Path

import pytest

from companion.core.errors import InputError
from companion.core.events import EventBus
from companion.core.types.personas import LoreEntry, PersonaProfile
from companion.memory.erasure import persona_purge
from companion.persona import removal
from companion.runtime import persona_deletion
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from tests.safety.corruption import query_file
from tests.support.memories import insert_memory

SECRET = "zanzibarquux"


@pytest.fixture
def kit_id(runner, app, robin_id, run_turn):
    async def create_populated_persona():
        persona = await app.personas.create_persona(PersonaProfile(name="Kit", identity=f"Born in {SECRET}."))
        await app.personas.switch_persona(persona.id)
        await app.personas.edit_persona(persona.id, identity="Changed")
        await app.personas.save_lore(persona.id, LoreEntry(constant=True, content=SECRET))
        await run_turn(f"My cat is called {SECRET}.", persona.id)
        await run_turn("Robin keeps this.")
        return persona.id

    return runner.run(create_populated_persona())


def find_files_with_secret(paths):
    return [path.name for path in paths.data.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


async def test_undo_restores_persona_chat_and_selection(app, robin_id, kit_id, clock):
    await app.personas.delete_persona(kit_id)
    assert [persona.id for persona in await app.personas.list_personas()] == [robin_id]
    assert (await app.personas.get_current_persona()).id == robin_id
    with pytest.raises(InputError, match="has been deleted"):
        await app.personas.switch_persona(kit_id)
    clock.advance(minutes=9)
    await app.run_pending_work()
    await app.undo()
    clock.advance(minutes=9)
    await app.run_pending_work()
    assert (await app.personas.get_current_persona()).id == kit_id
    assert SECRET in (await app.chat.open(kit_id).list_messages())[0].text


async def test_purge_after_undo_window_erases_text_from_all_files(app, app_db, robin_id, kit_id, clock, app_paths):
    await app_db.run_outside_transaction(lambda store: store.execute("PRAGMA wal_checkpoint").fetchall())
    app_paths.backups.mkdir(exist_ok=True)
    shutil.copy(app_paths.database, app_paths.backups / "2020-01-01_000000_asked.db")
    assert "2020-01-01_000000_asked.db" in find_files_with_secret(app_paths)
    await app.personas.delete_persona(kit_id)
    clock.advance(minutes=10)
    await app.run_pending_work()
    assert find_files_with_secret(app_paths) == []
    assert app.undo_state.undo is None
    assert (await app.chat.open(robin_id).list_messages())[0].text == "Robin keeps this."


async def test_close_purges_deleted_persona(app, kit_id, app_paths):
    await app.personas.delete_persona(kit_id)
    await app.close()
    assert find_files_with_secret(app_paths) == []


async def test_next_start_completes_partial_purge(app, kit_id, app_paths, open_app, monkeypatch):
    monkeypatch.setattr(persona_deletion, "EXIT_TIMEOUT_SECONDS", 0)
    await app.backups.create_backup()
    await app.personas.delete_persona(kit_id)
    await app.close()
    assert [name for name in find_files_with_secret(app_paths) if "asked" in name]
    await (await open_app()).run_pending_work()
    assert find_files_with_secret(app_paths) == []


async def test_purge_by_copy_equals_deleting_rows(app, app_db, robin_id, kit_id, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(persona_purge, "MAX_DELETED_SEGMENTS", 0)
    shared_id = await insert_memory(app_db, kit_id, "Keeps bees in the garden")
    await app_db.write(lambda tx: setattr(tx.get(MemoryRow, shared_id), "persona_id", None))
    await app.memories.create_memory(robin_id, "Likes olives")
    await app.search.drain_index_queue()
    await app.personas.delete_persona(kit_id)
    await app.backups.create_backup()
    [backup] = await app.backups.list_backups()
    expected = await Database.open(Path(shutil.copy(backup.path, tmp_path / "expected.db")), clock, EventBus())
    await expected.register_hooks(app_db.hooks)
    await expected.write(lambda tx: removal.purge_personas(tx, removal.mark_for_purge(tx)))
    await expected.close()
    clock.advance(minutes=10)
    await app.personas.loops[0].run_once()
    tables = ("persona", "message", "memory", "evidence", "session", "vector", "keywords", "sqlite_stat1")
    queries = [f"SELECT * FROM {table}" for table in tables] + ["SELECT name FROM sqlite_master ORDER BY name"]
    for path in (app.paths.database, backup.path):
        assert query_file(path, "PRAGMA integrity_check") == [("ok",)]
        assert query_file(path, "PRAGMA foreign_key_check") == []
        for query in queries:
            assert query_file(path, query) == query_file(tmp_path / "expected.db", query), query
    assert find_files_with_secret(app.paths) == []
    assert await insert_memory(app_db, robin_id, "Plays the cello") > shared_id
    assert "Plays the cello" in [hit.text for hit in await app.search.recall_hits(robin_id, "cello")]


async def test_interrupted_purge_resumes_and_cannot_be_undone(app, app_db, robin_id, kit_id, app_paths):
    await app.personas.delete_persona(kit_id)
    await app_db.write(removal.mark_for_purge)
    await app.undo()
    assert [persona.id for persona in await app.personas.list_personas()] == [robin_id]
    await app.run_pending_work()
    assert find_files_with_secret(app_paths) == []


async def test_restoring_backup_made_before_an_undo_purges_nothing(app, robin_id, kit_id, clock):
    await app.personas.delete_persona(kit_id)
    await app.backups.create_backup()
    await app.undo()
    clock.advance(days=1)
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    await app.personas.loops[0].run_once()
    assert {persona.id for persona in await app.personas.list_personas()} == {robin_id, kit_id}
