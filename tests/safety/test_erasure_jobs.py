"""The part of an erasure that runs in the background, and its effect on backups and damaged copies."""

import shutil
from zipfile import ZipFile

import pytest

from companion.core.errors import StorageError
from companion.core.events import BackgroundFailure
from companion.core.types.backups import BackupReason
from companion.core.types.erasure import ErasureProgress
from companion.runtime.recovery import RecoveryPlan
from companion.store import backups
from companion.store.engine import DamagedStoreError
from tests.safety.corruption import find_files_containing, read_user_messages, zero_file
from tests.support.memories import insert_message


@pytest.fixture
def backup_paths(runner, app, app_db, robin_id):
    """Two backups, of which the older also has a message that the store no longer has."""

    async def create_backups():
        for text in ("Zorblax is my password.", "Lovely weather"):
            await insert_message(app_db, robin_id, text)
        deleted_id = await insert_message(app_db, robin_id, "Ask _ZORBLAX_ again")
        await app.backups.create_backup()
        await app.chat.open(robin_id).delete_message(deleted_id)
        await app.backups.create_backup()
        return [backup.path for backup in await app.backups.list_backups()]

    return runner.run(create_backups())


def create_damaged_copy(app, clock):
    shutil.copy(backups.list_restorable(app.paths)[0].path, app.paths.data / "old.db")
    backups.quarantine_database(app.paths, app.paths.data / "old.db", clock.now())
    return backups.list_damaged(app.paths)[0].path


async def test_backups_are_finished_after_restart_without_stored_text(app, backup_paths, open_app):
    await app.memories.start_erasure(phrase="Zorblax")
    await app.close()
    assert sorted(find_files_containing(app.paths, "Zorblax")) == sorted(backup_paths)
    assert b"zorblax" not in app.paths.erasure_jobs.read_bytes().lower()

    app, events = await open_app(), []
    app.events.subscribe(ErasureProgress, events.append)
    await app.run_pending_work()
    assert [(event.done, event.total) for event in events][-1] == (2, 2)
    assert [read_user_messages(path) for path in backup_paths] == [["Lovely weather"]] * 2
    assert (find_files_containing(app.paths, "Zorblax"), app.paths.erasure_jobs.exists()) == ([], False)


async def test_restore_finishes_pending_erasure_first(app, backup_paths):
    await app.memories.start_erasure(phrase="Zorblax")
    await app.backups.restore_backup((await app.backups.list_backups())[-1])
    assert read_user_messages(app.paths.database) == ["Lovely weather"]
    assert find_files_containing(app.paths, "Zorblax") == []


async def test_recovery_finishes_pending_erasure_first(app, backup_paths):
    await app.memories.start_erasure(phrase="Zorblax")
    await app.close()
    zero_file(app.paths.database)
    await (await RecoveryPlan.from_error(DamagedStoreError("damaged"), app.paths)).recover_store()
    assert read_user_messages(app.paths.database) == ["Lovely weather"]


async def test_export_during_pending_erasure_has_no_erased_text(app, robin_id, backup_paths, tmp_path):
    await app.memories.start_erasure(phrase="Zorblax")
    await app.imports.export_data(tmp_path / "all.zip", robin_id)
    with ZipFile(tmp_path / "all.zip") as archive:
        assert b"zorblax" not in archive.read("companion.db").lower()


async def test_later_mention_is_not_erased_by_pending_job(app, app_db, robin_id, backup_paths):
    await app.memories.start_erasure(phrase="Zorblax")
    await insert_message(app_db, robin_id, "Zorblax is back")
    await app.backups.create_backup()
    await app.run_pending_work()
    newest = (await app.backups.list_backups())[0]
    assert read_user_messages(newest.path) == ["Lovely weather", "Zorblax is back"]


async def test_failed_rewrite_blocks_restore_and_is_retried(app, backup_paths, monkeypatch):
    original_copy = backups.copy_database
    with monkeypatch.context() as patch:
        patch.setattr(backups, "copy_database", lambda source, path, stop: original_copy(source, path / "absent", stop))
        with pytest.raises(StorageError, match="can't be written"):
            await app.memories.erase_content(phrase="Zorblax")
        with pytest.raises(StorageError, match="can't be written"):
            await app.backups.restore_backup((await app.backups.list_backups())[0])
    assert read_user_messages(app.paths.database) == ["Lovely weather"]
    await app.run_pending_work()
    assert find_files_containing(app.paths, "Zorblax") == []


async def test_erasure_without_match_changes_nothing(app, backup_paths, clock):
    create_damaged_copy(app, clock)
    contents, undo_state = {path: path.read_bytes() for path in app.paths.backups.iterdir()}, app.undo_state
    assert (await app.memories.preview_erasure(phrase="Quorvex")).is_empty
    await app.memories.erase_content(phrase="Quorvex")
    assert {path: path.read_bytes() for path in app.paths.backups.iterdir()} == contents
    assert undo_state.undo
    assert app.undo_state == undo_state


async def test_damaged_copy_with_the_text_is_deleted_only_by_name(app, backup_paths, clock):
    path = create_damaged_copy(app, clock)
    await app.memories.erase_content(phrase="Zorblax")
    assert find_files_containing(app.paths, "Zorblax") == [path]
    [item] = [item for item in (await app.memories.preview_erasure(phrase="zörblax")).offered if item.text == path.name]
    await app.memories.erase_content(phrase="Zorblax", choices={item.key: True})
    assert find_files_containing(app.paths, "Zorblax") == []


async def test_corrupt_backup_is_set_aside_and_reported(app, backup_paths):
    failures = []
    app.events.subscribe(BackgroundFailure, failures.append)
    backup_paths[0].write_bytes(b"not a database, but Zorblax" * 500)
    await app.memories.erase_content(phrase="Zorblax")
    [damaged] = [backup for backup in await app.backups.list_backups() if backup.reason is BackupReason.DAMAGED]
    assert find_files_containing(app.paths, "Zorblax") == [damaged.path]
    assert backup_paths[0].name in failures[0].message
