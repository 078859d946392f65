"""A wrong wall clock destroys nothing, and a date in the future never outranks the present."""

import json
from datetime import timedelta

import pytest

from companion.core.trusted_clock import TrustedClock
from companion.core.types.backups import BackupReason
from companion.core.types.tiers import MaintenanceReport
from companion.memory.suppression.tombstones import add_tombstones
from companion.store import backups
from tests.safety.corruption import query_file, read_user_messages

TEN_YEARS = 3650


async def list_memory_texts(app, persona_id):
    return [entry.memory.text for entry in await app.memories.list_live_memories(persona_id)]


async def trash_new_memory(app, persona_id):
    memory = await app.memories.create_memory(persona_id, "Collects stamps")
    await app.memories.trash_memories([memory.id])


async def import_statement(app, persona_id, path, text, time):
    path.write_text(json.dumps({"role": "user", "speaker": "Sam", "text": text, "time": time}) + "\n")
    await app.imports.import_files([path], persona_id)
    await app.run_pending_work()


@pytest.mark.parametrize("with_restart", [False, True])
async def test_forward_jump_changes_nothing_irreversibly(app, open_app, robin_id, run_turn, clock, with_restart):
    for text in ("I live in Lisbon.", "I work as a nurse.", "Three", "Four"):
        clock.advance(days=8)
        await run_turn(text)
        await app.tiers.run_maintenance()
        await app.backups.create_backup_if_due()
    await trash_new_memory(app, robin_id)
    await run_turn("Five")
    original_backups, original_rows = (
        await app.backups.list_backups(),
        query_file(app.paths.database, "SELECT * FROM memory"),
    )

    clock.jump(days=TEN_YEARS)
    if with_restart:
        await app.close()
        clock.reboot(minutes=1)
        app = await open_app()
    assert await app.tiers.run_maintenance() == MaintenanceReport()
    await app.backups.create_backup_if_due()
    assert (await app.backups.list_backups())[1:] == original_backups
    assert query_file(app.paths.database, "SELECT * FROM memory") == original_rows

    clock.jump(days=-TEN_YEARS)
    await app.chat.open(robin_id).send_message("Six")
    await app.backups.create_backup_if_due()
    assert read_user_messages((await app.backups.list_backups())[0].path)[-1] == "Six"


async def test_uptime_confirms_forward_jump(app, robin_id, clock):
    await trash_new_memory(app, robin_id)
    clock.reboot(days=40)
    purged_counts = []
    for _ in range(3):
        purged_counts.append((await app.tiers.run_maintenance()).purged)
        clock.advance(hours=12)
    assert purged_counts == [0, 0, 1]


def test_trusted_time_catches_up_on_rarely_used_computer(clock, tmp_path):
    trusted_clock = TrustedClock(clock, tmp_path / "clock.json", clock.now())
    for _ in range(30):
        clock.reboot(days=7)
        trusted_clock = TrustedClock(clock, tmp_path / "clock.json", clock.now())
        clock.advance(hours=6)
        trusted_clock.read_time()
    assert timedelta(0) <= clock.now() - trusted_clock.read_time() < timedelta(days=60)


@pytest.mark.parametrize("content", ["", "[]", '{"wall_time": "noon"}', '{"uptime": 1}'])
def test_unreadable_clock_state_falls_back_to_initial_time(clock, tmp_path, content):
    (tmp_path / "clock.json").write_text(content)
    initial_time = clock.now()
    clock.jump(days=TEN_YEARS)
    assert TrustedClock(clock, tmp_path / "clock.json", initial_time).read_time() == initial_time


@pytest.mark.parametrize("jump_days", [-365, TEN_YEARS])
@pytest.mark.parametrize("wrong_days", [0, 3])
async def test_trash_made_under_wrong_clock_lasts_its_normal_lifetime(app, robin_id, clock, jump_days, wrong_days):
    clock.jump(days=jump_days)
    await app.tiers.run_maintenance()
    clock.advance(days=wrong_days)
    await trash_new_memory(app, robin_id)
    await app.tiers.run_maintenance()
    clock.jump(days=-jump_days)
    purged_counts = []
    for days in (0, 2, 26, 6):
        clock.advance(days=days)
        purged_counts.append((await app.tiers.run_maintenance()).purged)
    assert purged_counts == [0, 0, 0, 1]


async def test_backups_continue_hourly_while_clock_is_behind(app, run_turn, clock):
    for text in ("One", "Two", "Three"):
        clock.advance(days=1)
        await run_turn(text)
        await app.backups.create_backup_if_due()
    original_backups = await app.backups.list_backups()
    clock.jump(days=-365)
    for text in ("Four", "Five", "Six"):
        await run_turn(text)
        await app.backups.create_backup_if_due()
        clock.advance(minutes=31)
    newest, previous, *older = await app.backups.list_backups()
    assert ([read_user_messages(backup.path)[-1] for backup in (newest, previous)], older) == (
        ["Six", "Four"],
        original_backups,
    )


def test_backups_without_sequence_number_follow_numbered_ones(app_paths, clock):
    names = ["2025-01-01_000000_asked_10", "2036-01-01_000000_automatic_9", "2026-06-02_000000_update"]
    names += ["2026-06-01_000000_automatic", "2036-06-01_000000_automatic"]
    app_paths.backups.mkdir()
    for name in names:
        (app_paths.backups / f"{name}.db").touch()
    assert [backup.path.stem for backup in backups.list_backups(app_paths, clock.now())] == names


def test_backup_dated_in_future_expires_by_age_of_later_backups(app_paths, clock):
    app_paths.backups.mkdir()
    misdated_path = app_paths.backups / "2036-01-01_000000_automatic_1.db"
    misdated_path.touch()
    for day in range(100):
        assert misdated_path.exists() or day > 60
        (app_paths.backups / f"{clock.now():%Y-%m-%d_%H%M%S}_{BackupReason.AUTOMATIC}_{day + 2}.db").touch()
        backups.prune_backups(app_paths, clock.now())
        clock.advance(days=1)
    assert not misdated_path.exists()


@pytest.mark.parametrize(("jump_days", "text"), [(-1, "I live in Porto."), (-365, "I moved to Porto last week.")])
async def test_later_message_supersedes_although_clock_went_back(app, robin_id, run_turn, clock, jump_days, text):
    await run_turn("I live in Lisbon.")
    await app.run_pending_work()
    clock.jump(days=jump_days)
    await run_turn(text)
    await app.run_pending_work()
    assert await list_memory_texts(app, robin_id) == [text]


@pytest.mark.parametrize("is_imported_first", [False, True])
async def test_import_dated_in_future_never_outranks_present(app, robin_id, run_turn, tmp_path, is_imported_first):
    arguments = app, robin_id, tmp_path / "chat.jsonl", "I live in Lisbon.", "2062-01-01T12:00:00Z"
    if is_imported_first:
        await import_statement(*arguments)
        assert await list_memory_texts(app, robin_id) == ["I live in Lisbon."]
    await run_turn("I live in Porto.")
    await app.run_pending_work()
    if not is_imported_first:
        await import_statement(*arguments)
    assert await list_memory_texts(app, robin_id) == ["I live in Porto."]


async def test_ten_minutes_a_week_purge_trash_and_prune_backups(app, robin_id, clock):
    await trash_new_memory(app, robin_id)
    await app.backups.create_backup()
    [first_backup] = await app.backups.list_backups()
    purge_weeks = []
    for week in range(1, 18):
        clock.reboot(days=7)
        clock.advance(minutes=10)
        purge_weeks += [week] * (await app.tiers.run_maintenance()).purged
        await app.backups.create_backup()
    assert (purge_weeks, first_backup.path.exists()) == ([6], False)


def test_absences_never_confirm_a_jump(clock, tmp_path):
    start = clock.now()
    trusted_clock = TrustedClock(clock, tmp_path / "clock.json", start)
    for days in (TEN_YEARS, TEN_YEARS, 7, 7):
        clock.reboot(days=days)
        trusted_clock.read_time()
    assert trusted_clock.read_time() == start + timedelta(days=14)


async def test_reminders_delivered_by_a_wrong_clock_are_rearmed(app, robin_id, run_turn, clock):
    async def list_reminder_messages():
        await app.proactive.loops[0].run_once()
        return [item.text for item in await app.chat.open(robin_id).list_messages() if "Reminder:" in item.text]

    await run_turn("Remind me on Friday at 9 to call Mum")
    await run_turn("Remind me every day at 8 to feed Miso")
    await app.chat.open(robin_id).wait_for_reviews()
    expected_reminders = await app.proactive.list_reminders(robin_id)
    clock.jump(days=TEN_YEARS)
    assert len(await list_reminder_messages()) == len(expected_reminders) == 2
    clock.jump(days=1)
    assert len(await list_reminder_messages()) == 3
    clock.jump(days=-TEN_YEARS - 1)
    assert len(await list_reminder_messages()) == 3
    assert await app.proactive.list_reminders(robin_id) == expected_reminders
    clock.advance(days=2)
    assert (await list_reminder_messages())[3:] == ["Reminder: feed Miso", "Reminder: call Mum"]
    for days in (-365, 365):
        clock.jump(days=days)
        assert len(await list_reminder_messages()) == 5


@pytest.mark.parametrize("jump_days", [-365, TEN_YEARS])
async def test_persona_undo_window_follows_uptime(app, robin_id, clock, jump_days):
    await app.personas.delete_persona(robin_id)
    clock.jump(days=jump_days)
    persona_counts = []
    for _ in range(2):
        await app.personas.loops[0].run_once()
        persona_counts.append(len(query_file(app.paths.database, "SELECT id FROM persona")))
        clock.advance(minutes=10)
    assert persona_counts == [1, 0]


async def test_tombstone_from_the_future_blocks_no_new_statement(app, app_db, robin_id, run_turn, clock):
    clock.jump(days=TEN_YEARS)
    await app_db.write(add_tombstones, ["I live in Porto."], erased=False)
    clock.jump(days=-TEN_YEARS)
    await run_turn("I live in Porto.")
    await app.run_pending_work()
    assert await list_memory_texts(app, robin_id) == ["I live in Porto."]
    assert query_file(app.paths.database, "SELECT time FROM tombstone") == [(clock.now().timestamp(),)]
