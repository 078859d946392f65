"""Every version must open the databases created by earlier versions."""

import shutil

import pytest
from sqlmodel import select

from companion.core.types.backups import CheckStatus
from companion.memory.reconcile.claim_index import sync_claim_keys
from companion.store.tables.base import BaseRow
from tests.safety.corruption import query_file, read_user_messages
from tests.safety.make_fixture import FIXTURE_PATH
from tests.support.services import get_db


@pytest.mark.parametrize("fixture", sorted(FIXTURE_PATH.parent.glob("*.db")), ids=lambda path: path.stem)
async def test_database_of_each_release_opens_intact(app_paths, open_app, run_health_check, fixture):
    shutil.copy(fixture, app_paths.database)
    user_messages = read_user_messages(app_paths.database)
    app = await open_app()
    persona = await app.personas.resolve_persona("Robin")
    assert read_user_messages(app_paths.database) == user_messages != []
    assert query_file(app_paths.database, "PRAGMA foreign_key_check") == []
    await get_db(app).read(lambda db: [db.exec(select(table)).all() for table in BaseRow.__subclasses__()])
    assert (await run_health_check(app))["Chats and memories"].status is CheckStatus.OK
    assert "I keep bees" in [entry.memory.text for entry in await app.memories.list_live_memories(persona.id)]
    assert "Pixel" in (await app.search.recall_hits(persona.id, "What is my dog called?"))[0].text
    chat = app.chat.open(persona.id)
    assert await chat.get_draft() == "Not yet sent"
    await chat.send_message("Hello again")
    await chat.wait_until_idle()
    await app.run_pending_work()
    assert (await chat.list_messages())[-1].text == "I see."


@pytest.mark.parametrize("fixture", sorted(FIXTURE_PATH.parent.glob("*.db")), ids=lambda path: path.stem)
async def test_stored_claim_keys_match_recomputed_keys(app_paths, open_app, fixture):
    """A failure means that claim keys are computed differently, so the stored keys must be rebuilt."""
    shutil.copy(fixture, app_paths.database)
    app = await open_app()
    keys_query = "SELECT memory_id, key FROM claim ORDER BY 1, 2"
    stored_keys = query_file(app_paths.database, keys_query)
    await get_db(app).write(
        sync_claim_keys, [row_id for (row_id,) in query_file(app_paths.database, "SELECT id FROM memory")]
    )
    assert query_file(app_paths.database, keys_query) == stored_keys != []


def test_current_version_has_database_fixture():
    assert FIXTURE_PATH.is_file()
