import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel, select

from companion.core.errors import InputError, StorageError
from companion.core.events import ChangeTopic, RowsChanged
from companion.core.types.messages import Role
from companion.store import message_tree
from companion.store.database import Database
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow


def make_persona_update(**values):
    return lambda tx, row_id: tx.require_row(PersonaRow, row_id).sqlmodel_update(values)


def dump_rows(db):
    return [row.model_dump() for table in (PersonaRow, MessageRow) for row in db.exec(select(table))]


async def test_migrations_match_declared_tables(db):
    def compare_schema(snapshot):
        is_declared = lambda name, kind, _: kind != "table" or name in SQLModel.metadata.tables  # noqa: E731
        context = MigrationContext.configure(
            snapshot.connection(), opts={"include_name": is_declared, "compare_type": False}
        )
        return compare_metadata(context, SQLModel.metadata)

    assert await db.read(compare_schema) == []


async def test_commit_publishes_changed_ids_and_rollback_publishes_nothing(db, events, persona_id):
    received_events = []
    events.subscribe(RowsChanged, received_events.append)
    message = await db.write(message_tree.append_message, persona_id, Role.USER, "hello")

    def append_and_raise(tx):
        message_tree.append_message(tx, persona_id, Role.USER, "lost")
        raise InputError("no")

    with pytest.raises(InputError):
        await db.write_undoable("Fail", append_and_raise)
    assert received_events == [
        RowsChanged({ChangeTopic.MESSAGE: {message.id}, ChangeTopic.SESSION: {message.session_id}})
    ]
    assert [row.text for row in await db.read(message_tree.list_latest_messages, persona_id, 9)] == ["hello"]
    assert db.undo_state.undo is None


async def test_listener_exception_does_not_affect_write_or_other_listeners(db, events, persona_id, caplog):
    received_events = []
    events.subscribe(RowsChanged, lambda _: 1 / 0)
    events.subscribe(RowsChanged, received_events.append)
    await db.write(make_persona_update(name="Kit"), persona_id)
    assert len(received_events) == 1
    assert "ZeroDivisionError" in caplog.text


async def test_undo_restores_cascaded_delete_and_redo_repeats_it(db, persona_id):
    await db.write(make_persona_update(avatar=b"\0\xff"), persona_id)
    for text in ("one", "two", "three"):
        await db.write(message_tree.append_message, persona_id, Role.USER, text)
    before = await db.read(dump_rows)
    await db.write_undoable("Delete", lambda tx: tx.delete(tx.require_row(PersonaRow, persona_id)))
    await db.undo()
    assert await db.read(dump_rows) == before
    assert db.undo_state.redo == "Delete"
    await db.redo()
    assert await db.read(dump_rows) == []


async def test_undo_preserves_later_changes_to_other_columns(db, persona_id):
    await db.write_undoable("Rename", make_persona_update(name="Kit"), persona_id)
    await db.write(make_persona_update(mood="glad"), persona_id)
    await db.undo()
    persona = await db.read(lambda snapshot: snapshot.require_row(PersonaRow, persona_id))
    assert (persona.name, persona.mood) == ("Robin", "glad")


async def test_undo_with_missing_parent_row_raises_and_database_stays_usable(db, persona_id):
    message = await db.write(message_tree.append_message, persona_id, Role.USER, "hello")
    await db.write_undoable("Delete", message_tree.delete_messages, [message.id])
    await db.write(lambda tx: tx.delete(tx.require_row(PersonaRow, persona_id)))
    with pytest.raises(InputError, match="any more"):
        await db.undo()
    await db.write(lambda tx: tx.add(PersonaRow(name="Kit", created_at=tx.now)))
    assert [row["name"] for row in await db.read(dump_rows)] == ["Kit"]


async def test_open_rejects_newer_schema_without_modifying_file(app_paths, clock, events):
    await (await Database.open(app_paths.database, clock, events)).close()
    with closing(sqlite3.connect(app_paths.database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = app_paths.database.read_bytes()
    with pytest.raises(StorageError, match="newer version"):
        await Database.open(app_paths.database, clock, events)
    assert app_paths.database.read_bytes() == before
