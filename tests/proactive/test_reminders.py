import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.request_wording import describe_schedule
from companion.proactive.core.recurrence import get_next_occurrence
from companion.proactive.core.reminder_parser import parse_reminder_request
from tests.safety.make_fixture import FIXTURE_PATH

CALL_MUM = "Remind me on Friday at 9 to call Mum"
FRIDAY_AT_NINE = datetime(2026, 6, 12, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected_due"),
    [
        (CALL_MUM, "06-12 09:00"),
        ("Can you remind me to call Mum tomorrow at 6pm?", "06-11 18:00"),
        ("Long day. On Friday, remind me to pay the rent", "06-12 09:00"),
        ("remind me in 20 minutes to take the bread out", "06-10 12:20"),
        ("Remind me at 5pm to book a table for Saturday", "06-10 17:00"),
        ("please set a reminder for tomorrow: bins", "06-11 09:00"),
        ("Remind me what I said on Friday", None),
        ("Remind me again Kit what you study?", None),
        ("You remind me of my aunt on Sundays", None),
        ("Don't remind me about Monday", None),
        ("Remind me to be kind", None),
        ("Remind me about last Friday", None),
    ],
)
def test_reminder_requests_are_parsed_in_user_time_zone(text, expected_due):
    zone = ZoneInfo("America/Los_Angeles")
    request = parse_reminder_request(text, datetime(2026, 6, 10, 12, tzinfo=zone), zone)
    assert [f"{item.due_at.astimezone(zone):%m-%d %H:%M}" for item in (request.schedules if request else [])] == (
        [expected_due] if expected_due else []
    )


async def test_reminder_bypasses_gates_and_needs_no_model(simulation, model, clock):
    model.default_reply = model.default_structured_response = ModelError("Down.", error_kind=ModelErrorKind.UNREACHABLE)
    simulation.app.settings.update_section("speaking_first", quiet_from="08:00", quiet_until="12:00")
    simulation.app.settings.update_section("memory", ask_first=True)
    await simulation.app.proactive.set_enabled(simulation.persona_id, False)
    await simulation.app.proactive.pause_messages(timedelta(days=7))
    await simulation.send_message(CALL_MUM)
    await simulation.send_message("Now leave me alone")
    (reminder,) = await simulation.app.proactive.list_reminders(simulation.persona_id)
    assert (reminder.text, reminder.due) == ("call Mum", FRIDAY_AT_NINE)
    await simulation.advance_time(days=3)
    assert simulation.sent_messages == [(FRIDAY_AT_NINE, "Reminder: call Mum")]
    assert await simulation.app.proactive.list_reminders(simulation.persona_id) == []


async def test_missed_reminder_is_sent_once_and_marked_late(simulation):
    await simulation.app.proactive.set_enabled(simulation.persona_id, False)
    await simulation.send_message(CALL_MUM)
    await simulation.restart_app(days=20)
    await simulation.restart_app(hours=1)
    assert len(simulation.sent_messages) == 1
    assert "late" in (await simulation.app.chat.open(simulation.persona_id).list_messages())[-1].remark


async def test_reminder_tracks_edit_deletion_undo_and_trash(simulation):
    chat = simulation.app.chat.open(simulation.persona_id)

    async def list_due_hours():
        return [reminder.due.hour for reminder in await simulation.app.proactive.list_reminders(simulation.persona_id)]

    request_message = await simulation.send_message(CALL_MUM)
    await chat.edit_message(request_message.id, "Remind me on Friday at 11 to call Mum")
    await chat.wait_until_idle()
    assert await list_due_hours() == [11]
    await chat.select_version(request_message.id)
    assert await list_due_hours() == [9]
    await chat.delete_message(request_message.id)
    assert await list_due_hours() == []
    await simulation.app.undo()
    (reminder,) = await simulation.app.proactive.list_reminders(simulation.persona_id)
    await simulation.app.memories.trash_memories([reminder.memory_id])
    await simulation.advance_time(hours=46)
    assert simulation.sent_messages == []


@pytest.mark.parametrize(
    ("words", "expected_subject", "expected_schedule"),
    [
        ("about the dentist tomorrow at 3", "the dentist", "Thursday 11 June 2026 at 15:00"),
        ("tomorrow to call Mum at 5pm", "call Mum", "Thursday 11 June 2026 at 17:00"),
        ("tomorrow morning to run, please", "run", "Thursday 11 June 2026 at 09:00"),
        ("in 2 weeks to run", "run", "Wednesday 24 June 2026 at 09:00"),
        ("on the 3rd of July to run", "run", "Friday 3 July 2026 at 09:00"),
        ("tomorrow to say I run every day", "say I run every day", "Thursday 11 June 2026 at 09:00"),
        ("every day at 13:45 to take my pills", "take my pills", "Wednesday 10 June 2026 at 13:45, then every day"),
        ("at 8 to take my pills every day", "take my pills", "Thursday 11 June 2026 at 08:00, then every day"),
        ("to stretch every evening at 8", "stretch", "Wednesday 10 June 2026 at 20:00, then every day"),
        ("on weekdays at 7:30 to run", "run", "Thursday 11 June 2026 at 07:30, then every weekday"),
        ("every Monday to Friday at 8 to run", "run", "Thursday 11 June 2026 at 08:00, then every weekday"),
        ("to run on Mondays and Fridays", "run", "Friday 12 June 2026 at 09:00, then every week on Monday, Friday"),
        ("every other Monday to run", "run", "Monday 15 June 2026 at 09:00, then every 2 weeks on Monday"),
        ("weekly to run", "run", "Wednesday 17 June 2026 at 09:00, then every week on Wednesday"),
        ("on the 1st of every month to pay", "pay", "Wednesday 1 July 2026 at 09:00, then every month on day 1"),
        ("monthly on the 31st to pay", "pay", "Tuesday 30 June 2026 at 09:00, then every month on day 31"),
        (
            "on the last Friday of every month to pay",
            "pay",
            "Friday 26 June 2026 at 09:00, then every month on the last Friday",
        ),
        ("every year on 3 March to call Ana", "call Ana", "Wednesday 3 March 2027 at 09:00, then every year"),
        ("every 2 hours to drink", "drink", "Wednesday 10 June 2026 at 14:00, then every 2 hours"),
        ("daily at 8am for 5 days to run", "run", "Thursday 11 June 2026 at 08:00, then every day until 15 June 2026"),
        (
            "every day at 8am and 8pm to eat",
            "eat",
            "Thursday 11 June 2026 at 08:00, then every day; Wednesday 10 June 2026 at 20:00, then every day",
        ),
        ("to send the weekly report on Friday", "send the weekly report", "Friday 12 June 2026 at 09:00"),
        ("not to eat cake tomorrow", "not to eat cake", "Thursday 11 June 2026 at 09:00"),
        ("to run every Tuesday night", "run", "Tuesday 16 June 2026 at 20:00, then every week on Tuesday"),
        ("to pay on the 1st of each month", "pay", "Wednesday 1 July 2026 at 09:00, then every month on day 1"),
        ("twice a day to eat", "eat", ""),
        ("every full moon at 9 to howl", "howl", ""),
        ("today at 9am to run", "run", ""),
        ("to call Mum", "call Mum", ""),
    ],
)
def test_subject_and_schedule_are_parsed(words, expected_subject, expected_schedule):
    request = parse_reminder_request(f"Remind me {words}", datetime(2026, 6, 10, 12, tzinfo=UTC), UTC)
    schedule = "; ".join(describe_schedule(item.due_at, item.recurrence, UTC) for item in request.schedules)
    assert (request.subject, schedule) == (expected_subject, expected_schedule)


@pytest.mark.parametrize(
    ("words", "start", "expected"),
    [
        ("every day at 13:45", (2026, 3, 28), ["03-28 13:45 +0100", "03-29 13:45 +0200", "03-30 13:45 +0200"]),
        ("every day at 2:30am", (2026, 3, 28), ["03-28 02:30 +0100", "03-29 03:30 +0200", "03-30 02:30 +0200"]),
        ("every day at 2:30am", (2026, 10, 24), ["10-24 02:30 +0200", "10-25 02:30 +0200", "10-26 02:30 +0100"]),
        ("monthly on the 31st", (2027, 1, 5), ["01-31 09:00 +0100", "02-28 09:00 +0100", "03-31 09:00 +0200"]),
        ("every year on 29 February", (2027, 6, 1), ["02-29 09:00 +0100", "02-28 09:00 +0100", "02-28 09:00 +0100"]),
    ],
)
def test_occurrences_follow_local_time_and_month_length(words, start, expected):
    zone = ZoneInfo("Europe/Berlin")
    (schedule,) = parse_reminder_request(f"Remind me {words} to eat", datetime(*start, tzinfo=zone), zone).schedules
    times = [schedule.due_at]
    for _ in expected[1:]:
        times.append(get_next_occurrence(schedule.recurrence, times[-1], zone))
    assert [f"{time.astimezone(zone):%m-%d %H:%M %z}" for time in times] == expected


async def test_repeating_reminder_survives_snooze_and_downtime(simulation):
    await simulation.app.proactive.set_enabled(simulation.persona_id, False)
    await simulation.send_message("Remind me every day at 13:00 to take my pills")
    await simulation.advance_time(hours=1)
    await simulation.send_message("Snooze for an hour")
    await simulation.advance_time(hours=1)
    await simulation.restart_app(days=5)
    await simulation.restart_app(hours=23)
    assert [f"{time:%d %H:%M}" for time, _ in simulation.sent_messages] == [
        "10 13:00",
        "10 14:00",
        "15 14:00",
        "16 13:00",
    ]
    assert {text for _, text in simulation.sent_messages} == {"Reminder: take my pills"}


async def test_reminder_from_first_release_is_shown_and_delivered(app_paths, open_app, clock):
    shutil.copy(FIXTURE_PATH.with_name("0.1.0.db"), app_paths.database)
    app = await open_app()
    persona = await app.personas.resolve_persona("Robin")
    (reminder,) = await app.proactive.list_reminders(persona.id)
    clock.time = reminder.due
    await app.run_pending_work()
    messages = await app.chat.open(persona.id).list_messages()
    assert [result.due_at for message in messages for result in message.request_results] == [reminder.due]
    assert "Reminder: water the ferns" in [message.text for message in messages]
