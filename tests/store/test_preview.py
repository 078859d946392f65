"""The chat preview uses its own SQL, so these tests compare it with the facade."""

import shutil

import pytest

from companion.core.types.personas import PersonaProfile
from companion.store.preview import read_chat_preview


async def assert_preview_matches_facade(app):
    persona, preview = await app.personas.get_current_persona(), read_chat_preview(app.paths.database, 3)
    page = await app.chat.open(persona.id).list_messages(limit=3)
    assert (preview.name, preview.avatar) == (persona.name, persona.profile.avatar)
    assert [(m.id, m.role, m.text, m.time) for m in preview.messages] == [(m.id, m.role, m.text, m.time) for m in page]


async def test_preview_returns_latest_active_messages_of_current_persona(app, robin_id, run_turn, model):
    model.replies.extend(["One.", "Two.", "Two, again."])
    await run_turn("First")
    await run_turn("Second")
    chat = app.chat.open(robin_id)
    await chat.regenerate_reply((await chat.list_messages())[-1].id)
    await chat.wait_until_idle()
    assert [message.text for message in read_chat_preview(app.paths.database, 3).messages] == [
        "One.",
        "Second",
        "Two, again.",
    ]
    await assert_preview_matches_facade(app)

    kit = await app.personas.create_persona(PersonaProfile(name="Kit", greeting="Hello."))
    await assert_preview_matches_facade(app)
    await app.personas.switch_persona(kit.id)
    assert read_chat_preview(app.paths.database, 3).name == "Kit"
    await assert_preview_matches_facade(app)
    await app.personas.delete_persona(kit.id)
    assert read_chat_preview(app.paths.database, 3).name == "Robin"


def test_preview_is_none_without_database_or_persona(app, tmp_path):
    assert read_chat_preview(app.paths.database, 3) is None
    assert read_chat_preview(tmp_path / "none.db", 3) is None
    assert not (tmp_path / "none.db").exists()


@pytest.mark.parametrize("corrupt_bytes", [lambda _: b"", lambda data: bytes(len(data)), lambda data: data[:700]])
async def test_preview_does_not_modify_corrupt_database_or_wal(app, run_turn, tmp_path, corrupt_bytes):
    await run_turn("Hello")
    database, wal = tmp_path / "100% #1.db", tmp_path / "100% #1.db-wal"
    shutil.copy(f"{app.paths.database}-wal", wal)
    await app.close()
    database.write_bytes(corrupt_bytes(app.paths.database.read_bytes()))
    before = database.read_bytes(), wal.read_bytes()
    read_chat_preview(database, 3)
    assert (database.read_bytes(), wal.read_bytes()) == before
