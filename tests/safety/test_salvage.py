"""Damages each table's pages in turn. Run with `-s` to print what is salvaged."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from sqlmodel import SQLModel

from companion.core.errors import InputError
from companion.core.paths import AppPaths
from companion.core.types.backups import CheckStatus
from companion.core.types.memories import EntityKind
from companion.core.types.proactive import DecisionOutcome
from companion.runtime.recovery import RecoveryPlan
from companion.runtime.store_salvage import build_sound_store
from companion.store import backups
from companion.store.engine import DamagedStoreError
from companion.store.tables.entities import AliasRow, EntityRow
from companion.store.tables.memories import TombstoneRow
from companion.store.tables.personas import CardRow
from companion.store.tables.proactive import DecisionRow
from tests.safety.corruption import (
    PAGE_SIZE,
    list_leaf_pages,
    overwrite_page,
    query_file,
    read_user_messages,
    zero_root_page,
)
from tests.safety.make_fixture import FIXTURE_PATH
from tests.support.command_line import run_cli
from tests.support.filler import generate_filler
from tests.support.history import append_messages, recall_texts
from tests.support.services import get_db

OLDEST_FIXTURE = FIXTURE_PATH.with_name("0.1.0.db")
REBUILT_TABLES = {"segment", "vector", "vector_index", "dropped", "claim"}
CONTENT_TABLES = {"persona", "message", "memory", "source", "lore", "tombstone"}
NEW_TEXTS = [f"Message {index} is newer than the backup. {'Padding. ' * 20}".strip() for index in range(48)]
NEW_TEXTS += ["A long letter. " * 800 + "The end.", "I play the bassoon."]


def insert_rare_rows(tx, persona_id):
    entity = tx.insert(EntityRow(persona_id=persona_id, kind=EntityKind.PET, name="Pixel", by_user=True))
    tx.add(AliasRow(entity_id=entity.id, text="Pixel"))
    tx.add(CardRow(persona_id=persona_id, fingerprint="0", original={"name": "Robin"}))
    tx.add(DecisionRow(persona_id=persona_id, verdict=DecisionOutcome.BUSY, first_at=tx.now, last_at=tx.now))
    tx.add(TombstoneRow(fingerprint="0", erased=True, time=tx.now))


@pytest.fixture(scope="module")
def template_cache():
    return []


@pytest.fixture
def paths(runner, app_paths, open_app, clock, template_cache, tmp_path_factory):
    """A closed data directory with rows in most tables, one backup, and 50 messages and a memory newer than it."""

    async def populate_directory(paths):
        shutil.copy(OLDEST_FIXTURE, paths.database)
        app = await open_app(paths)
        persona_id = (await app.personas.resolve_persona("Robin")).id
        await append_messages(app, persona_id, *generate_filler(100))
        await get_db(app).write(insert_rare_rows, persona_id)
        notes_directory = tmp_path_factory.mktemp("notes")
        (notes_directory / "garden.md").write_text("The tomatoes go in after the last frost.")
        await app.workspace.add_directory(persona_id, notes_directory)
        await app.backups.create_backup()
        clock.advance(hours=1)
        await append_messages(app, persona_id, *NEW_TEXTS)
        await app.memories.create_memory(persona_id, "Owns a tandem")
        await app.search.drain_index_queue()
        await app.close()
        return paths

    if not template_cache:
        template_cache.append(runner.run(populate_directory(AppPaths.from_directory(tmp_path_factory.mktemp("home")))))
    shutil.copytree(template_cache[0].data, app_paths.data, dirs_exist_ok=True)
    return app_paths


def read_rows(path):
    """Return the rows of each table that is not rebuilt, keyed by table name and id."""
    conditions = {"state": "key NOT LIKE '% version'"}
    return {
        name: {row[0]: row for row in query_file(path, f'SELECT id, * FROM "{name}" WHERE {conditions.get(name, 1)}')}
        for name in SQLModel.metadata.tables.keys() - REBUILT_TABLES
    }


def salvage_rows(paths, clock, *, with_backup=True):
    backup = backups.list_restorable(paths)[0] if with_backup else None
    with build_sound_store(paths, paths.database, backup, clock.now()) as (sound_path, report):
        assert query_file(sound_path, "PRAGMA integrity_check") == [("ok",)]
        assert query_file(sound_path, "PRAGMA foreign_key_check") == []
        return read_rows(sound_path), report


@pytest.mark.parametrize(
    "table_name", [*sorted(SQLModel.metadata.tables), "keywords_data", "sqlite_sequence", "alembic_version"]
)
def test_damaged_leaf_loses_only_its_own_newer_rows(paths, clock, table_name):
    original_rows, backup_rows = read_rows(paths.database), read_rows(backups.list_restorable(paths)[0].path)
    overwrite_page(
        paths.database, list_leaf_pages(paths.database, table_name)[-1], random.Random(0).randbytes(PAGE_SIZE)
    )
    rows, report = salvage_rows(paths, clock)

    lost_ids = original_rows.get(table_name, {}).keys() - rows.get(table_name, {}).keys()
    assert not lost_ids & backup_rows.get(table_name, {}).keys()
    assert {loss.table_name for loss in report.losses} <= {table_name} - REBUILT_TABLES
    if table_name != "state":
        assert sum(loss.lost_count for loss in report.losses) == len(lost_ids)
    for name in CONTENT_TABLES - {table_name}:
        assert rows[name] == original_rows[name]
    print(f"\n{table_name}: {report.format_summary(clock.get_timezone())}")


@pytest.mark.parametrize("table_name", ["message", "sqlite_master"])
def test_leaves_below_damaged_root_are_all_salvaged(paths, clock, table_name):
    original_rows = read_rows(paths.database)
    if table_name == "sqlite_master":
        overwrite_page(paths.database, 1)
    else:
        zero_root_page(paths.database, table_name)
    rows, report = salvage_rows(paths, clock, with_backup=False)
    assert (rows, report.losses) == (original_rows, ())


@pytest.mark.parametrize("table_name", ["persona", "session", "chat", "import_run", "folder"])
def test_rows_outlive_their_lost_parent(paths, clock, table_name):
    original_rows = read_rows(paths.database)
    zero_root_page(paths.database, table_name)
    rows, _ = salvage_rows(paths, clock, with_backup=False)
    for name in ("message", "memory", "source", "lore"):
        assert rows[name].keys() == original_rows[name].keys()


@pytest.mark.parametrize("seed", range(4))
def test_scattered_damage_never_loses_messages_silently(paths, clock, seed):
    original_rows, generator = read_rows(paths.database), random.Random(seed)
    page_count = paths.database.stat().st_size // PAGE_SIZE
    for number in generator.sample(range(1, page_count + 1), page_count // 5):
        overwrite_page(paths.database, number, generator.choice([generator.randbytes, bytes])(PAGE_SIZE))
    rows, report = salvage_rows(paths, clock)
    lost_count = len(original_rows["message"].keys() - rows["message"].keys())
    reported_count = next((loss.lost_count for loss in report.losses if loss.table_name == "message"), 0)
    assert lost_count <= len(NEW_TEXTS)
    assert reported_count in (lost_count, None)


async def test_committed_wal_frames_are_salvaged(app, run_turn, clock, tmp_path):
    await run_turn("Only in the WAL")
    crashed_paths = AppPaths.from_directory(tmp_path / "crashed")
    crashed_paths.create_directories()
    for suffix in ("", "-wal"):
        shutil.copy(f"{app.paths.database}{suffix}", f"{crashed_paths.database}{suffix}")
    assert b"Only in the WAL" not in crashed_paths.database.read_bytes()
    overwrite_page(crashed_paths.database, 1)
    await replace(await RecoveryPlan.from_error(DamagedStoreError(""), crashed_paths), clock=clock).recover_store()
    assert read_user_messages(crashed_paths.database) == ["Only in the WAL"]
    assert not Path(f"{crashed_paths.database}-wal").exists()


async def test_damaged_store_of_first_release_is_salvaged_and_migrated(app_paths, open_app):
    shutil.copy(OLDEST_FIXTURE, app_paths.database)
    user_messages = read_user_messages(app_paths.database)
    zero_root_page(app_paths.database, "segment")
    with pytest.raises(DamagedStoreError) as failure:
        await open_app()
    assert "Nothing was lost." in await (await RecoveryPlan.from_error(failure.value, app_paths)).recover_store()
    app = await open_app()
    await app.run_pending_work()
    assert read_user_messages(app_paths.database) == user_messages
    assert "Pixel" in (await recall_texts(app, (await app.personas.resolve_persona("Robin")).id, "my dog's name"))[0]


async def test_lost_messages_are_reported_and_deleted_ones_stay_deleted(paths, open_app, run_health_check):
    app = await open_app()
    persona_id = (await app.personas.resolve_persona("Robin")).id
    [(deleted_id,)] = query_file(paths.database, "SELECT min(id) FROM message WHERE role = 'user' AND position")
    await app.chat.open(persona_id).delete_message(deleted_id)
    await app.close()
    original_ids = read_rows(paths.database)["message"].keys()
    first_page, *_, last_page = list_leaf_pages(paths.database, "message")
    for number in (first_page, last_page):
        overwrite_page(paths.database, number)

    app = await open_app()
    result = (await run_health_check(app))["Chats and memories"]
    salvaged_ids = read_rows(paths.database)["message"].keys()
    assert (result.status, salvaged_ids < original_ids) == (CheckStatus.REPAIRED, True)
    assert f"and the end: {len(original_ids - salvaged_ids)}." in result.text
    assert "taken from the backup of 2026-06-10 12:00: messages" in result.text
    message = await app.chat.open(persona_id).send_message("Still working")
    assert message.id > max(original_ids)


async def test_damaged_copy_is_deleted_only_by_name(paths, open_app, run_health_check, clock):
    zero_root_page(paths.database, "vector")
    app = await open_app()
    await run_health_check(app)
    [damaged_copy] = backups.list_damaged(paths)
    clock.advance(days=200)
    await app.backups.create_backup()
    assert damaged_copy.path.name in (await run_health_check(app))["Backups"].text
    for name in (backups.list_restorable(paths)[0].path.name, "../companion.db", "*"):
        with pytest.raises(InputError, match="no damaged copy"):
            await app.backups.delete_damaged_copy(name)
    await app.backups.delete_damaged_copy(damaged_copy.path.name)
    assert list(paths.backups.glob("*damaged*")) == []


def test_check_command_keeps_messages_newer_than_backup(paths):
    overwrite_page(paths.database, list_leaf_pages(paths.database, "vector")[-2])
    result = run_cli(paths, "check", "--yes")
    assert (result.returncode, "Nothing was lost." in result.stdout) == (0, True), result.stderr
    assert read_user_messages(paths.database)[-len(NEW_TEXTS) :] == NEW_TEXTS
    assert query_file(paths.database, "SELECT id FROM segment EXCEPT SELECT id FROM vector") == []
    assert "bassoon" in run_cli(paths, "recall", "--persona", "Robin", "bassoon").stdout

    [damaged_copy] = backups.list_damaged(paths)
    assert damaged_copy.path.name in result.stdout
    assert "Backups: Fine." in run_cli(paths, "check", "--delete-damaged", damaged_copy.path.name).stdout
