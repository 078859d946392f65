"""An unreadable database is never overwritten, and the health check repairs what it can."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from companion.core.errors import StorageError
from companion.core.types.backups import BackupReason, CheckStatus
from companion.runtime.recovery import RecoveryPlan
from companion.store import backups, lifecycle, schema
from companion.store.engine import DamagedStoreError
from tests.safety.corruption import empty_file, query_file, read_user_messages, truncate_file, zero_file, zero_root_page
from tests.safety.make_fixture import FIXTURE_PATH
from tests.support.command_line import run_cli
from tests.support.filler import generate_filler
from tests.support.history import append_messages

DATABASE_COMPONENT = "Chats and memories"


@pytest.fixture
def populated_paths(runner, app, run_turn, clock):
    """Paths of a closed app whose older backup ends at message "One", newer at "Two", and database at "Three"."""

    async def populate_database():
        for text in ("One", "Two"):
            await run_turn(text)
            await app.backups.create_backup()
            clock.advance(days=1)
        await run_turn("Three")
        await app.search.drain_index_queue()
        await app.close()

    runner.run(populate_database())
    return app.paths


async def get_recovery(paths, open_app):
    with pytest.raises(DamagedStoreError) as failure:
        await open_app()
    return await RecoveryPlan.from_error(failure.value, paths)


@pytest.mark.parametrize("corrupt_file", [zero_file, empty_file, truncate_file])
async def test_recovery_quarantines_corrupt_database_and_restores_newest_intact_backup(
    populated_paths, open_app, robin_id, corrupt_file
):
    newer, older = backups.list_backups(populated_paths)
    corrupt_file(populated_paths.database)
    corrupt_file(newer.path)
    corrupt_bytes = populated_paths.database.read_bytes()
    recovery = await get_recovery(populated_paths, open_app)
    assert (recovery.backup, populated_paths.database.read_bytes()) == (older, corrupt_bytes)

    await recovery.recover_store()
    app = await open_app()
    texts = [message.text for message in await app.chat.open(robin_id).list_messages()]
    assert texts[:2] == ["One", "I see."]
    assert [
        backup.path.read_bytes()
        for backup in backups.list_backups(populated_paths)
        if backup.reason is BackupReason.DAMAGED
    ] == [corrupt_bytes]


async def test_missing_database_with_backups_triggers_recovery(populated_paths, open_app):
    populated_paths.database.unlink()
    await (await get_recovery(populated_paths, open_app)).recover_store()
    assert read_user_messages(populated_paths.database) == ["One", "Two"]


async def test_recovery_without_backup_preserves_database_and_wal(app_paths, open_app):
    app_paths.database.touch()
    Path(f"{app_paths.database}-wal").write_bytes(b"the last words")
    recovery = await get_recovery(app_paths, open_app)
    assert "no whole backup" in str(recovery)
    await recovery.recover_store()
    assert await (await open_app()).personas.list_personas() == []
    assert [path.read_bytes() for path in app_paths.backups.glob("*-wal")] == [b"the last words"]


async def test_crash_during_database_creation_is_ignored_on_next_open(app_paths, open_app):
    app_paths.database.with_suffix(".new").write_bytes(b"half")
    assert await (await open_app()).personas.list_personas() == []


async def test_open_rejects_newer_schema_without_modifying_files(populated_paths, open_app):
    query_file(populated_paths.database, "UPDATE alembic_version SET version_num = '9999'")
    before = {path: path.read_bytes() for path in populated_paths.data.rglob("*.db*")}
    with pytest.raises(StorageError, match="newer version") as failure:
        await open_app()
    assert await RecoveryPlan.from_error(failure.value, populated_paths) is None
    assert {path: path.read_bytes() for path in populated_paths.data.rglob("*.db*")} == before


async def test_open_creates_backup_before_migration(app_paths, clock, events):
    shutil.copy(FIXTURE_PATH.with_name("0.1.0.db"), app_paths.database)
    user_messages = read_user_messages(app_paths.database)
    await (await lifecycle.open_store(app_paths, clock, events)).close()
    [backup] = backups.list_backups(app_paths)
    assert (backup.reason, read_user_messages(backup.path)) == (BackupReason.UPDATE, user_messages)
    revisions = [query_file(path, "SELECT * FROM alembic_version")[0][0] for path in (backup.path, app_paths.database)]
    assert revisions == ["0003", schema.REVISIONS[-1]]


async def test_health_check_passes_on_intact_data(populated_paths, open_app, run_health_check):
    assert {result.status for result in (await run_health_check(await open_app())).values()} == {CheckStatus.OK}


async def test_health_check_repairs_keywords_vector_index_and_backups(
    populated_paths, open_app, run_health_check, robin_id
):
    app = await open_app()
    await append_messages(app, robin_id, *generate_filler(300))
    await app.search.drain_index_queue()
    await app.close()
    query_file(populated_paths.database, "DELETE FROM keywords_data WHERE id > 10")
    zero_file(backups.list_backups(populated_paths)[0].path)
    for path in populated_paths.index.glob("*/*.sqlite3"):
        zero_file(path)
    app = await open_app()
    results = await run_health_check(app)
    assert [results[component].status for component in (DATABASE_COMPONENT, "Backups", "Search")] == [
        CheckStatus.REPAIRED
    ] * 3
    assert {BackupReason.REPAIR, BackupReason.DAMAGED} <= {
        backup.reason for backup in backups.list_backups(populated_paths)
    }
    assert [hit.text for hit in await app.search.search_messages(robin_id, "three")][:1] == ["Three"]
    for backup in backups.list_damaged(populated_paths):
        await app.backups.delete_damaged_copy(backup.path.name)
    assert {result.status for result in (await run_health_check(app)).values()} == {CheckStatus.OK}


async def test_damaged_database_can_be_restored_from_backup(populated_paths, open_app, run_health_check):
    newer, _ = backups.list_backups(populated_paths)
    zero_root_page(populated_paths.database, "trace")
    app = await open_app()
    await app.backups.restore_backup(newer)
    assert read_user_messages(backups.list_backups(populated_paths)[0].path) == ["One", "Two", "Three"]
    assert (await run_health_check(app))[DATABASE_COMPONENT].status is CheckStatus.OK


def test_check_command_restores_backup_only_after_confirmation(populated_paths):
    zero_file(populated_paths.database)
    memories_result, declined_result = run_cli(populated_paths, "memories"), run_cli(populated_paths, "check")
    assert (memories_result.returncode, "companion check" in memories_result.stderr) == (1, True)
    assert (
        declined_result.returncode,
        "2026-06-11" in declined_result.stderr,
        any(populated_paths.database.read_bytes()),
    ) == (1, True, False)
    confirmed_result = run_cli(populated_paths, "check", stdin="y\n")
    assert confirmed_result.returncode == 0, confirmed_result.stderr
    assert f"{DATABASE_COMPONENT}: Fine." in confirmed_result.stdout
    assert "taken from the backup of 2026-06-11" in confirmed_result.stdout
    assert "Speaker and microphone" in confirmed_result.stdout
    assert read_user_messages(populated_paths.database) == ["One", "Two"]


def test_check_command_fails_on_corrupt_model_file(app_paths, tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(1000))
    result = run_cli(app_paths, "check", COMPANION_CHAT__MODEL=str(tmp_path / "model.gguf"))
    assert (result.returncode, "Chat model: Problem. The model in model.gguf" in result.stdout) == (1, True)


async def test_corrupt_model_file_reports_error_and_preserves_message(app, robin_id, open_app, tmp_path):
    (tmp_path / "model.gguf").write_bytes(bytes(1000))
    app.settings.update_section("chat", model=str(tmp_path / "model.gguf"))
    await app.close()
    chat = (await open_app(make_model=None)).chat.open(robin_id)
    await chat.send_message("Hello")
    await chat.wait_until_idle()
    question, reply = await chat.list_messages()
    assert (question.text, "may be damaged" in reply.remark) == ("Hello", True)


async def test_malformed_settings_raise_and_preserve_file_and_draft(app, robin_id, open_app, app_paths):
    await app.chat.open(robin_id).save_draft("Half a thought")
    await app.close()
    app_paths.settings.write_text('{"user": ')
    with pytest.raises(StorageError, match=r"settings in .* can't be read"):
        await open_app()
    assert app_paths.settings.read_text() == '{"user": '
    app_paths.settings.unlink()
    assert await (await open_app()).chat.open(robin_id).get_draft() == "Half a thought"


def test_unexpected_cli_exception_is_logged_and_reported(app_paths):
    code = "import companion.cli, ui.main; companion.cli._run_memories = lambda *_: {}[0]; exit(ui.main.main())"
    environment = os.environ | {"COMPANION_HOME": str(app_paths.data)}
    result = subprocess.run([sys.executable, "-c", code, "memories"], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.startswith("Something unexpected went wrong.")) == (1, True)
    assert "KeyError" in (app_paths.logs / "companion.log").read_text()
