import asyncio
import shutil
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from companion.core.errors import CompanionError, StorageError
from companion.core.types.backups import BackupReason
from companion.memory.erasure import secure_erase
from companion.runtime import backup_service
from companion.store import backups, engine
from companion.store.state import set_state
from companion.store.temp_directories import create_temp_directory
from tests.safety.corruption import find_files_containing, read_user_messages, zero_file
from tests.support.history import recall_texts
from tests.support.judge import script_judge
from tests.support.polling import wait_until


async def list_backup_reasons(app):
    return [backup.reason for backup in await app.backups.list_backups()]


async def test_automatic_backup_requires_changes_and_one_hour_interval(app, run_turn, clock, open_app, model):
    # A model that cannot judge is probed after each start, and that usage record is a change.
    script_judge(model, {})
    await run_turn("One")
    await app.run_pending_work()
    await run_turn("Two")
    clock.advance(minutes=59)
    await app.run_pending_work()
    assert [read_user_messages(entry.path) for entry in await app.backups.list_backups()] == [["One"]]
    await app.close()

    clock.advance(minutes=2)
    app = await open_app()
    await app.run_pending_work()
    assert [read_user_messages(entry.path) for entry in await app.backups.list_backups()] == [["One", "Two"], ["One"]]
    existing_backups = await app.backups.list_backups()
    await app.close()

    clock.advance(hours=2)
    app = await open_app()
    await app.run_pending_work()
    assert await app.backups.list_backups() == existing_backups


async def test_automatic_backup_skips_empty_database_and_delays_large_one(app, clock, monkeypatch):
    await app.run_pending_work()
    assert await list_backup_reasons(app) == []
    monkeypatch.setattr(backup_service, "LARGE_STORE_BYTES", 1)
    await app.personas.resolve_persona(None)
    await app.run_pending_work()
    assert await list_backup_reasons(app) == []
    clock.advance(minutes=1)
    await app.run_pending_work()
    assert await list_backup_reasons(app) == [BackupReason.AUTOMATIC]


def test_prune_backups_retains_by_day_week_and_month(app_paths, clock):
    app_paths.backups.mkdir()
    (app_paths.backups / "my own copy.db").touch()
    (app_paths.backups / f"{clock.now():%Y-%m-%d}_000000_damaged.db").touch()
    for _ in range(2 * 365):
        clock.advance(hours=12)
        (app_paths.backups / f"{clock.now():%Y-%m-%d_%H%M%S}_automatic.db").touch()
        backups.prune_backups(app_paths, clock.now())
        assert len(backups.list_restorable(app_paths)) <= 10
    retained_dates = [f"{backup.time:%m-%d}" for backup in backups.list_restorable(app_paths, clock.now())]
    assert retained_dates == ["06-10", "06-10", "06-09", "06-08", "06-07", "06-06", "05-31", "05-30", "04-30", "03-31"]

    backups.prune_backups(app_paths, clock.now() + timedelta(days=1000))
    assert (len(backups.list_restorable(app_paths)), len(backups.list_damaged(app_paths))) == (2, 1)
    assert (app_paths.backups / "my own copy.db").exists()


async def test_restore_reverts_data_and_is_reversible(app, robin_id, run_turn, clock):
    await run_turn("My parrot is called Biscuit.")
    await app.run_pending_work()
    [first_backup] = await app.backups.list_backups()
    original_bytes = first_backup.path.read_bytes()
    clock.advance(days=1)
    await run_turn("I play the bassoon.")
    await app.search.drain_index_queue()
    assert "I play the bassoon." in await recall_texts(app, robin_id, "bassoon")

    await app.backups.restore_backup(first_backup)
    assert first_backup.path.read_bytes() == original_bytes
    assert "bassoon" not in str(await recall_texts(app, robin_id, "bassoon"))
    await run_turn("I collect old maps.")
    await app.search.drain_index_queue()
    assert "maps" in (await app.search.recall_hits(robin_id, "what do I collect?"))[0].text
    assert "Biscuit" in (await app.search.recall_hits(robin_id, "what is my bird's name?"))[0].text

    assert await list_backup_reasons(app) == [BackupReason.RESTORE, BackupReason.AUTOMATIC]
    await app.backups.restore_backup((await app.backups.list_backups())[0])
    assert read_user_messages(app.paths.database) == ["My parrot is called Biscuit.", "I play the bassoon."]
    assert {path.suffix for path in app.paths.backups.iterdir()} == {".db"}


async def test_restore_cancels_reply_and_resumes_background_jobs(app, robin_id, model):
    await app.backups.create_backup()
    app.start()
    model.replies.append(["Half a", asyncio.Event()])
    chat = app.chat.open(robin_id)
    await chat.send_message("Hello")
    await wait_until(lambda: model.requests)
    await app.backups.restore_backup((await app.backups.list_backups())[-1])
    assert (chat.is_replying, await chat.list_messages()) == (False, [])
    await chat.send_message("I keep bees")
    await wait_until(lambda: app.search.recall_hits(robin_id, "Do I have insects, like honeybees?"))


async def test_restore_rejects_corrupt_backup(app, run_turn):
    await app.backups.create_backup()
    await run_turn("Still here")
    [backup] = await app.backups.list_backups()
    zero_file(backup.path)
    with pytest.raises(CompanionError, match="damaged"):
        await app.backups.restore_backup(backup)
    assert read_user_messages(app.paths.database) == ["Still here"]


async def test_automatic_backup_reserves_disk_space(app, robin_id, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=backups.RESERVED_BYTES))
    with pytest.raises(StorageError, match="too full for a backup"):
        await app.backups.create_backup_if_due()
    await app.backups.create_backup()
    assert await list_backup_reasons(app) == [BackupReason.MANUAL]


async def test_cancelled_backup_leaves_no_files(app, robin_id, monkeypatch):
    copy_started, original_copy = threading.Event(), backups.copy_database

    def copy_after_stop(source_path, path, stop):
        copy_started.set()
        stop.wait()
        original_copy(source_path, path, stop)

    monkeypatch.setattr(backups, "copy_database", copy_after_stop)
    monkeypatch.setattr(engine, "_STOP_CHECK_INTERVAL", 100)
    backup_task = asyncio.ensure_future(app.backups.create_backup())
    await wait_until(copy_started.is_set)
    backup_task.cancel()
    await asyncio.wait([backup_task])
    assert list(app.paths.backups.iterdir()) == []


async def test_erase_covers_backups_and_partial_files(app, run_turn):
    await run_turn("Zorblax is my password.")
    await app.backups.create_backup()
    [backup] = await app.backups.list_backups()
    shutil.copy(backup.path, backup.path.with_suffix(".part"))
    await app.memories.erase_content(phrase="Zorblax")
    assert find_files_containing(app.paths, "Zorblax") == []
    assert [entry.path for entry in await app.backups.list_backups()] == [backup.path]


async def test_erase_covers_temp_directory_of_interrupted_export(app, run_turn, open_app):
    await run_turn("Zorblax is my password.")
    await app.close()
    with create_temp_directory(app.paths.data) as directory:
        shutil.copy(app.paths.database, directory)
        await (await open_app()).memories.erase_content(phrase="Zorblax")
        assert find_files_containing(app.paths, "Zorblax") == []


async def test_backup_waits_for_running_erasure(app, run_turn, monkeypatch):
    await run_turn("Zorblax is my password.")
    await app.backups.create_backup()
    original_erase, backup_tasks = secure_erase.rewrite_backup, []

    async def start_concurrent_backup(*arguments):
        backup_tasks.append(asyncio.ensure_future(app.backups.create_backup()))
        await original_erase(*arguments)

    monkeypatch.setattr(secure_erase, "rewrite_backup", start_concurrent_backup)
    await app.memories.erase_content(phrase="Zorblax")
    await asyncio.gather(*backup_tasks)
    assert (len(await list_backup_reasons(app)), find_files_containing(app.paths, "Zorblax")) == (2, [])


async def test_backup_completes_interrupted_erasure_first(app, app_db, robin_id, run_turn):
    await app.chat.open(robin_id).delete_message((await run_turn("Zorblax")).id)
    await app_db.write(set_state, secure_erase.ERASE_PENDING_KEY, True)
    await app.backups.create_backup()
    assert find_files_containing(app.paths, "Zorblax") == []
