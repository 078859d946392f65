import pytest

from companion.memory.maintenance import derived_data
from companion.store.sql import execute_sql
from companion.store.state import get_state
from tests.support.history import query_rows, recall_texts

SNAPSHOTS = {
    "claim keys version": "SELECT memory_id, key FROM claim ORDER BY memory_id, key",
    "keyword terms version": "SELECT id, terms, length FROM segment JOIN keywords ON keywords.rowid = id ORDER BY id",
    "segment flags version": "SELECT id, traits FROM segment ORDER BY id",
}
CORRUPTIONS = "UPDATE claim SET key = 0", "UPDATE keywords SET terms = 'x'", "UPDATE segment SET length = 0, traits = 0"


async def read_derived_data(app):
    return {key: await query_rows(app, query) for key, query in SNAPSHOTS.items()}


@pytest.fixture
def expected(runner, app, db, robin_id, monkeypatch):
    """The correct derived data of a few memories, whose stored copies are then overwritten."""
    monkeypatch.setattr(derived_data, "BATCH_SIZE", 2)
    for text in ("I live in Leeds", "I love olives", "My cat is Miso", "I keep bees", "I drive a van"):
        runner.run(app.memories.create_memory(robin_id, text))
    correct = runner.run(read_derived_data(app))
    runner.run(db.write(lambda tx: [execute_sql(tx, statement).rowcount for statement in CORRUPTIONS]))
    return correct


@pytest.fixture
def db(app_db):
    return app_db


def set_version(monkeypatch, version, keys=SNAPSHOTS):
    entries = [data._replace(version=version) if data.state_key in keys else data for data in derived_data.DERIVED_DATA]
    monkeypatch.setattr(derived_data, "DERIVED_DATA", entries)


async def test_unversioned_database_is_recorded_as_version_1_without_rebuild(app, db, expected, monkeypatch):
    set_version(monkeypatch, 1)
    before = await read_derived_data(app)
    assert await derived_data.rebuild_outdated_data(db)
    assert await read_derived_data(app) == before != expected
    assert [await db.read(get_state, key) for key in SNAPSHOTS] == [{"version": 1, "cursor": None}] * 3
    assert not await derived_data.rebuild_outdated_data(db)


@pytest.mark.parametrize("key", SNAPSHOTS)
async def test_version_mismatch_rebuilds_only_that_data(app, db, expected, monkeypatch, key):
    set_version(monkeypatch, 1)
    await derived_data.rebuild_outdated_data(db)
    before = await read_derived_data(app)
    set_version(monkeypatch, 99, [key])
    await derived_data.rebuild_outdated_data(db)
    assert await read_derived_data(app) == before | {key: expected[key]} != before


async def test_interrupted_rebuild_resumes_at_cursor(db, expected, monkeypatch):
    batches = []

    def fail_on_second_batch(tx, ids):
        batches.append(ids)
        if len(batches) == 2:
            raise InterruptedError

    monkeypatch.setattr(
        derived_data, "DERIVED_DATA", [derived_data.DerivedData("x", 2, "memory", fail_on_second_batch)]
    )
    with pytest.raises(InterruptedError):
        await derived_data.rebuild_outdated_data(db)
    await derived_data.rebuild_outdated_data(db)
    assert batches == [[1, 2], [3, 4], [3, 4], [5]]


async def test_background_work_rebuilds_restored_backup(app, robin_id, expected, monkeypatch):
    await app.backups.create_backup()
    (backup,) = await app.backups.list_backups()
    set_version(monkeypatch, 99)
    await app.run_pending_work()
    assert await read_derived_data(app) == expected
    await app.backups.restore_backup(backup)
    assert await read_derived_data(app) != expected
    await app.run_pending_work()
    assert await read_derived_data(app) == expected
    assert (await recall_texts(app, robin_id, "olives"))[0] == "I love olives"
