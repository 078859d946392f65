import asyncio
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.types.memories import MemoryKind
from companion.core.types.proactive import DecisionOutcome, TriggerKind
from companion.proactive.core.triggers import MAX_QUEUED_TRIGGERS, ProactiveTrigger, select_due_triggers
from tests.proactive.conftest import is_proactive_request
from tests.support.polling import wait_until

INTERVIEW = "I have a job interview on Friday."
AFTER_FRIDAY = datetime(2026, 6, 13, 7, tzinfo=UTC)


def list_proactive_prompts(model):
    return [request.messages[-1].text for request in model.requests if request.schema and is_proactive_request(request)]


async def list_fired_trigger_kinds(life):
    decisions = await life.app.proactive.list_decisions(life.persona_id, 1000)
    return [decision.motive for decision in reversed(decisions) if decision.verdict is DecisionOutcome.SENT]


async def get_plan_memory(life):
    (plan,) = [
        entry.memory
        for entry in await life.app.memories.list_live_memories(life.persona_id)
        if entry.memory.kind is MemoryKind.EVENT
    ]
    return plan


async def test_plan_gets_one_follow_up_after_its_date(simulation, model, clock):
    clock.time = datetime(2026, 6, 15, 12, tzinfo=UTC)
    await simulation.send_message("Interview on Tuesday, kinda nervous")
    await simulation.advance_time(hours=20)
    await simulation.send_message("So nervous about the interview")
    await simulation.advance_time(hours=46)
    assert simulation.sent_messages == [(datetime(2026, 6, 17, 7, tzinfo=UTC), "How did it go?")]
    assert "Interview on Tuesday" in list_proactive_prompts(model)[0].split("<memory>")[1]
    assert "you mentioned" in (await simulation.app.chat.open(simulation.persona_id).list_messages())[-1].remark
    await simulation.advance_time(days=4)
    assert (await list_fired_trigger_kinds(simulation)).count(TriggerKind.PLAN) == 1


@pytest.mark.parametrize("update_text", ["The interview went really well!", "They offered me the position!!"])
async def test_follow_up_is_skipped_when_outcome_was_reported(simulation, update_text):
    await simulation.send_message(INTERVIEW)
    await simulation.restart_app(days=2, hours=4)
    await simulation.send_message(update_text)
    await simulation.advance_time(hours=40)
    assert TriggerKind.PLAN not in await list_fired_trigger_kinds(simulation)
    assert DecisionOutcome.ALREADY_DISCUSSED in await simulation.list_outcomes()


@pytest.mark.parametrize(
    ("update_text", "expected_count"), [("The interview got cancelled.", 0), ("Yoga got cancelled.", 1)]
)
async def test_follow_up_is_skipped_for_cancelled_plan(simulation, update_text, expected_count):
    await simulation.send_message(INTERVIEW)
    await simulation.restart_app(hours=3)
    await simulation.send_message(update_text)
    await simulation.restart_app(days=3)
    assert (await list_fired_trigger_kinds(simulation)).count(TriggerKind.PLAN) == expected_count


async def test_inactivity_trigger_skips_detected_illness_memory(simulation, model):
    await simulation.send_message("I've been learning Portuguese for two years.")
    await simulation.restart_app(minutes=1)
    await simulation.send_message("My sister has asthma.")
    await simulation.restart_app(days=2, hours=1)
    assert "Portuguese" in list_proactive_prompts(model)[0].split("<memory>")[1]


async def test_30_inactive_days_send_two_messages_outside_quiet_hours_across_restarts(simulation, model, clock):
    clock.timezone = ZoneInfo("Asia/Tokyo")
    clock.advance(hours=4)
    await simulation.send_message("I've been learning Portuguese for two years.")
    for _ in range(15):
        await simulation.advance_time(hours=47, step=timedelta(hours=3))
        await simulation.restart_app(hours=1)
    assert len(simulation.sent_messages) == 2
    assert all(7 <= time.astimezone(clock.timezone).hour < 23 for time, _ in simulation.sent_messages)
    assert "Portuguese" in list_proactive_prompts(model)[0].split("<memory>")[1]
    outcomes = await simulation.list_outcomes()
    assert DecisionOutcome.QUIET_HOURS in outcomes
    assert len(outcomes) < 10, "consecutive identical decisions must share one row"
    await simulation.send_message("Sorry, I was away")
    assert [message.role for message in model.requests[-1].messages[-3:]] == ["user", "assistant", "user"]


async def test_inactivity_trigger_skips_manual_health_memory(simulation, model):
    await simulation.send_message("I've been learning Portuguese for two years.")
    await simulation.advance_time(minutes=5, step=timedelta(minutes=5))
    await simulation.app.memories.create_memory(simulation.persona_id, "My sister has asthma.")
    await simulation.advance_time(days=10, step=timedelta(hours=3))
    assert "Portuguese" in list_proactive_prompts(model)[0].split("<memory>")[1]


async def test_simultaneous_triggers_are_rate_limited_across_time_zone_changes(simulation, clock):
    for plan in (INTERVIEW, "My driving test is on Thursday.", "I'm seeing the dentist tomorrow."):
        await simulation.send_message(plan)
    clock.time = AFTER_FRIDAY + timedelta(hours=5)
    for zone in ("UTC", "America/New_York", "Asia/Kolkata", "Europe/London"):
        clock.timezone = ZoneInfo(zone)
        await simulation.advance_time(minutes=5, step=timedelta(minutes=1))
    assert len(simulation.sent_messages) == 1
    clock.advance(hours=-2)
    await simulation.advance_time(minutes=5, step=timedelta(minutes=1))
    assert len(simulation.sent_messages) == 1
    await simulation.advance_time(days=3)
    assert len(simulation.sent_messages) == 2
    assert DecisionOutcome.UNANSWERED in await simulation.list_outcomes()


async def test_quiet_hours_follow_daylight_saving_change(simulation, clock):
    clock.timezone, clock.time = ZoneInfo("Europe/Berlin"), datetime(2026, 3, 27, 12, tzinfo=UTC)
    await simulation.send_message("I have a job interview on Saturday.")
    await simulation.advance_time(hours=44, step=timedelta(minutes=30))
    assert [time for time, _ in simulation.sent_messages] == [datetime(2026, 3, 29, 7, tzinfo=clock.timezone)]


@pytest.mark.parametrize(
    ("text", "outcome", "expected_count"),
    [
        ("Good night!", DecisionOutcome.GOODBYE, 1),
        ("I need some space for a while", DecisionOutcome.SPACE_REQUESTED, 0),
    ],
)
async def test_goodbye_gate_expires_and_do_not_disturb_gate_persists(simulation, text, outcome, expected_count):
    await simulation.send_message("I have a dentist appointment today at 5pm.")
    await simulation.restart_app(hours=6)
    await simulation.send_message(text)
    await simulation.advance_time(hours=12)
    assert simulation.sent_messages == []
    assert outcome in await simulation.list_outcomes()
    await simulation.advance_time(hours=12)
    assert len(simulation.sent_messages) == expected_count


async def test_no_message_is_sent_while_disabled_paused_or_typing(simulation, clock):
    proactive = simulation.app.proactive
    await simulation.send_message(INTERVIEW)
    await proactive.set_enabled(simulation.persona_id, False)
    clock.time = AFTER_FRIDAY
    await simulation.advance_time(hours=1)
    assert await simulation.list_outcomes() == []
    await proactive.set_enabled(simulation.persona_id, True)
    proactive.record_typing()
    await simulation.advance_time(minutes=1)
    await proactive.pause_messages(timedelta(days=1))
    await simulation.advance_time(hours=23)
    assert (simulation.sent_messages, await simulation.list_outcomes()) == (
        [],
        [DecisionOutcome.PAUSED, DecisionOutcome.BUSY],
    )
    await simulation.advance_time(hours=2)
    assert len(simulation.sent_messages) == 1


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (ModelError("Down.", error_kind=ModelErrorKind.UNREACHABLE), DecisionOutcome.NO_MODEL),
        ({"already_told": False, "message": "Where have you been? I miss you."}, DecisionOutcome.REPLY_REJECTED),
    ],
)
async def test_failed_or_rejected_generation_is_retried_after_delay(simulation, model, clock, answer, outcome):
    await simulation.send_message(INTERVIEW)
    valid_answer, model.default_structured_response = model.default_structured_response, answer
    clock.time = AFTER_FRIDAY
    await simulation.advance_time(minutes=10, step=timedelta(minutes=1))
    assert (simulation.sent_messages, await simulation.list_outcomes(), len(list_proactive_prompts(model))) == (
        [],
        [outcome],
        1,
    )
    model.default_structured_response = valid_answer
    await simulation.advance_time(hours=1)
    assert await list_fired_trigger_kinds(simulation) == [TriggerKind.PLAN]


@pytest.mark.parametrize("removal", ["trash", "erase"])
async def test_removed_memory_creates_no_trigger(simulation, model, removal):
    await simulation.send_message(INTERVIEW)
    memories = simulation.app.memories
    await (
        memories.trash_memories([(await get_plan_memory(simulation)).id])
        if removal == "trash"
        else memories.erase_content(phrase="interview")
    )
    await simulation.advance_time(days=4, step=timedelta(hours=4))
    assert TriggerKind.PLAN not in await list_fired_trigger_kinds(simulation)
    assert not [prompt for prompt in list_proactive_prompts(model) if "interview" in prompt]


async def test_message_is_discarded_if_memory_is_trashed_during_generation(simulation, model, clock):
    await simulation.send_message(INTERVIEW)
    await simulation.advance_time(hours=2)
    resume_event = asyncio.Event()
    model.default_structured_response = lambda r: (
        [resume_event, {"already_told": False, "message": "Well?"}] if is_proactive_request(r) else {}
    )
    clock.time = AFTER_FRIDAY
    task = asyncio.create_task(simulation.app.run_pending_work())
    await wait_until(lambda: list_proactive_prompts(model))
    await simulation.app.memories.trash_memories([(await get_plan_memory(simulation)).id])
    resume_event.set()
    await task
    assert simulation.sent_messages == []


async def test_imported_past_date_creates_no_trigger(simulation, tmp_path):
    path = tmp_path / "old.jsonl"
    path.write_text(json.dumps({"speaker": "Sam", "time": "2022-03-09T10:00:00Z", "text": INTERVIEW}))
    await simulation.app.imports.import_files([path], simulation.persona_id, me="Sam")
    assert await get_plan_memory(simulation)
    await simulation.advance_time(days=1)
    assert await simulation.list_outcomes() == [DecisionOutcome.NO_TRIGGER]


async def test_high_impact_memory_gets_follow_up_next_day(simulation):
    await simulation.send_message("My dad passed away this morning.")
    await simulation.advance_time(hours=30)
    assert await list_fired_trigger_kinds(simulation) == [TriggerKind.MOMENT]


def test_trigger_queue_is_bounded_and_ordered_by_priority():
    triggers = [ProactiveTrigger(TriggerKind.SILENCE, frozenset([str(n)]), AFTER_FRIDAY, None) for n in range(1000)]
    promise = ProactiveTrigger(TriggerKind.PROMISE, frozenset(["promise"]), AFTER_FRIDAY, None)
    queue = select_due_triggers([*triggers, promise], set(), AFTER_FRIDAY)
    assert (len(queue), queue[0]) == (MAX_QUEUED_TRIGGERS, promise)
