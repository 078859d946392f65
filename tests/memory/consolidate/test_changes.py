"""Tests of what reconciliation does with a model's judgement. The judgement itself is measured by a benchmark."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import update

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import StreamEnd
from companion.core.types.browsing import MemoryFilter
from companion.core.types.memories import MemoryOrigin, MemoryStatus, PinReason
from companion.core.types.messages import SessionState
from companion.core.types.personas import PersonaProfile
from companion.core.types.recall import RecallRequest
from companion.memory.reconcile.judge import SUBJECT_QUESTION
from companion.providers.usage import record_usage
from companion.store.tables.memories import MemoryRow
from tests.support.consolidation import (
    import_statements,
    insert_imported_session,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
)
from tests.support.judge import script_judge
from tests.support.memories import insert_memory, insert_message
from tests.support.polling import wait_until

EARLIER, LATER = "I'm a bus driver for the council.", "Handed in my badge and keys."


@pytest.fixture
def tell_change(app, robin_id, run_turn, model, clock):
    """`await tell_change()` says both statements a month apart, reconciles them and returns the later message."""

    async def tell_change(earlier=EARLIER, later=LATER, probability=0.99, other_pairs=(), no_answers=()):
        script_judge(model, {(earlier, later): probability, **dict(other_pairs)}, no_answers)
        await run_turn(earlier)
        clock.advance(days=30)
        message = await run_turn(later)
        await app.consolidation.consolidate_now(robin_id)
        return message

    return tell_change


async def list_review_queue(app, persona_id):
    page = await app.memories.get_page(persona_id, MemoryFilter(status=MemoryStatus.PENDING))
    return [(item.memory.text, item.would_replace) for item in page]


def join_background_inputs(model):
    requests = [*model.choice_requests, *(request for request in model.requests if request.schema)]
    return "\n".join(request.messages[-1].text for request in requests)


async def list_newer_texts(services, persona_id, text):
    hits = await services.recall.recall_hits(RecallRequest(persona_id=persona_id, text=text, limit=5))
    return [[memory.text for memory in hit.newer] for hit in hits if hit.text == text]


async def test_change_supersedes_in_idle_time(app, services, robin_id, run_turn, model, clock):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await run_turn(EARLIER)
    message = await run_turn(LATER)
    await app.run_pending_work()
    assert not model.choice_requests
    clock.advance(minutes=1)
    await app.run_pending_work()
    assert await list_live_texts(app) == [LATER]
    assert await list_newer_texts(services, robin_id, EARLIER) == [[LATER]]
    (linked,) = (await app.chat.get_message(message.id)).linked_memories
    assert [memory.text for memory in linked.replaced] == [EARLIER]
    model.choice_requests.clear()
    await app.run_pending_work()
    assert not model.choice_requests


async def test_model_that_fails_probe_changes_nothing(app, robin_id, run_turn):
    await run_turn(EARLIER)
    await run_turn(LATER)
    report = await app.consolidation.consolidate_now(robin_id)
    assert (report.errors, report.superseded_count) == ((), 0)
    assert EARLIER in await list_live_texts(app)


async def test_pair_about_different_matters_changes_nothing(app, robin_id, tell_change):
    await tell_change(no_answers=[SUBJECT_QUESTION])
    assert EARLIER in await list_live_texts(app)
    assert await list_review_queue(app, robin_id) == []


async def test_temporary_interruption_changes_nothing(app, tell_change):
    await tell_change(later="No shifts on the buses this week.")
    assert EARLIER in await list_live_texts(app)


@pytest.mark.parametrize(("later", "is_live"), [("Paid off the loan.", False), ("Paid it all off.", True)])
async def test_shared_term_lowers_required_probability(app, tell_change, later, is_live):
    await tell_change("I have a student loan.", later, 0.7)
    assert ("I have a student loan." in await list_live_texts(app)) == is_live


@pytest.mark.parametrize("days", [-100, 9000])
async def test_undetected_imported_statement_is_ended(app, robin_id, run_turn, model, clock, days):
    script_judge(model, {("我在上海当老师。", "我上个月辞职了。"): 0.99})
    time = clock.now() + timedelta(days=days)
    await insert_imported_session(app, robin_id, time, "我在上海当老师。", state=SessionState.HELD)
    await run_turn("我上个月辞职了。")
    assert (await app.consolidation.consolidate_now(robin_id)).superseded_count == 1
    assert await list_live_texts(app) == ["我上个月辞职了。"]


@pytest.mark.parametrize(
    ("days", "state", "expected_count"),
    [
        (-5, SessionState.QUEUED, 1),
        (-5, SessionState.HELD, 0),
        (-20, SessionState.QUEUED, 0),
        (9000, SessionState.QUEUED, 0),
    ],
)
async def test_import_ends_statement_only_if_later_and_consented(
    app, robin_id, model, clock, days, state, expected_count
):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await insert_imported_session(app, robin_id, clock.now() - timedelta(days=10), EARLIER)
    await insert_imported_session(app, robin_id, clock.now() + timedelta(days=days), LATER, state=state)
    assert (await app.consolidation.consolidate_now(robin_id)).superseded_count == expected_count


async def test_hosted_model_never_reads_import_without_consent(app, robin_id, run_turn, model, tmp_path):
    later = "Handed in my bus driver badge."
    app.settings.update_section("background", provider="anthropic", model="hosted")
    script_judge(model, {(EARLIER, later): 0.99})
    await import_statements(app, robin_id, tmp_path, [EARLIER, "Council bus, innit."])
    assert EARLIER in await list_live_texts(app)
    for text in (later, "I love olives."):
        await run_turn(text)
    await app.consolidation.consolidate_now(robin_id)
    assert list_request_inputs(model, "Extraction")
    assert "council" not in join_background_inputs(model).lower()

    await app.consolidation.enqueue_imported(robin_id)
    await app.consolidation.consolidate_now(robin_id)
    assert EARLIER not in await list_live_texts(app)


async def test_memory_that_local_model_made_from_import_needs_consent(app, robin_id, run_turn, model, clock):
    script_judge(model, {(EARLIER, LATER): 0.85})
    await insert_imported_session(app, robin_id, clock.now() - timedelta(days=9), EARLIER, state=SessionState.HELD)
    await run_turn(LATER)
    await app.consolidation.consolidate_now(robin_id)
    assert EARLIER in await list_live_texts(app)
    app.settings.update_section("background", provider="anthropic", model="hosted")
    model.choice_requests.clear()
    model.requests.clear()
    await run_turn("I drive a lorry now.")
    await app.run_pending_work()
    await app.consolidation.consolidate_now(robin_id)
    assert "council" not in join_background_inputs(model)


async def test_switch_to_hosted_model_restarts_batch(app, robin_id, run_turn, model, clock):
    await insert_imported_session(app, robin_id, clock.now() - timedelta(days=9), EARLIER, state=SessionState.HELD)
    await run_turn(LATER)
    has_switched = asyncio.Event()
    model.choose_answer = lambda _: [has_switched, "Yes"]
    task = asyncio.create_task(app.consolidation.consolidate_now(robin_id))
    await wait_until(lambda: model.choice_requests)
    app.settings.update_section("background", provider="anthropic", model="hosted")
    has_switched.set()
    assert (await task).errors == ()
    assert "council" not in join_background_inputs(model)


async def test_import_is_compared_with_change_that_was_already_reconciled(app, robin_id, run_turn, model, tmp_path):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await run_turn(LATER)
    await app.consolidation.consolidate_now(robin_id)
    await import_statements(app, robin_id, tmp_path, [EARLIER])
    assert (await app.consolidation.consolidate_now(robin_id)).superseded_count == 1
    assert await list_live_texts(app) == [LATER]


async def test_role_play_ends_story_fact_but_not_real_one(app, app_db, model):
    persona = await app.personas.create_persona(PersonaProfile(name="Guard", role_play=True))
    shared, story = "I drive a bus.", "I'm a guard at the palace."
    script_judge(model, {(shared, LATER): 0.99, (story, LATER): 0.99})
    await insert_memory(app_db, None, shared, origin=MemoryOrigin.USER, evidence=())
    await insert_memory(app_db, persona.id, story)
    await insert_message(app_db, persona.id, LATER)
    await app.consolidation.consolidate_now(persona.id)
    assert await list_live_texts(app) == [shared, LATER]
    assert not any(shared in request.messages[-1].text for request in model.choice_requests)


@pytest.mark.parametrize("removal", ["delete", "trash", "erase memory", "erase phrase"])
async def test_removing_later_statement_restores_earlier(app, services, robin_id, tell_change, removal):
    message = await tell_change()
    (later,) = await list_live_memories(app)
    if removal == "delete":
        await app.chat.open(robin_id).delete_message(message.id)
    elif removal == "trash":
        await app.memories.trash_memories([later.id])
    elif removal == "erase memory":
        await app.memories.erase_content(memory_ids=[later.id])
    else:
        await app.memories.erase_content(phrase="badge")
    assert await list_live_texts(app) == [EARLIER]
    assert await list_newer_texts(services, robin_id, EARLIER) == [[]]


async def test_undone_change_is_not_applied_or_proposed_again(app, robin_id, run_turn, tell_change, clock):
    message = await tell_change()
    (linked,) = (await app.chat.get_message(message.id)).linked_memories
    await app.memories.undo_change(linked.replaced[0].memory_id)
    clock.advance(days=1)
    await run_turn(LATER)
    await app.consolidation.consolidate_now(robin_id)
    assert await list_live_texts(app) == [EARLIER, LATER]
    assert await list_review_queue(app, robin_id) == []


@pytest.mark.parametrize(
    ("decision", "expected"), [("approve_memories", [LATER]), ("reject_memories", [EARLIER, LATER])]
)
async def test_unsure_change_is_linked_until_reviewed(app, robin_id, run_turn, model, tell_change, decision, expected):
    message = await tell_change(probability=0.85)
    assert await list_review_queue(app, robin_id) == [(LATER, EARLIER)]
    assert await list_newer_texts(app.services, robin_id, EARLIER) == [[LATER]]
    await run_turn("Am I a bus driver?")
    assert LATER in model.last_prompt.partition("<changed_since>")[2]
    (linked,) = (await app.chat.get_message(message.id)).linked_memories
    await getattr(app.memories, decision)([linked.memory_id])
    assert await list_live_texts(app) == expected
    assert await list_review_queue(app, robin_id) == []


async def test_memory_written_by_user_ends_only_after_review(app, robin_id, run_turn, model, clock):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await app.memories.create_memory(robin_id, EARLIER, pinned=True)
    clock.advance(days=1)
    await run_turn(LATER)
    await app.consolidation.consolidate_now(robin_id)
    assert await list_review_queue(app, robin_id) == [(LATER, EARLIER)]
    await app.memories.approve_memories([(await list_live_memories(app))[-1].id])
    assert [(memory.text, memory.pin) for memory in await list_live_memories(app)] == [(LATER, PinReason.USER)]


@pytest.mark.parametrize(
    ("later", "probability", "is_live"),
    [("Ate a plate of prawns.", 1.0, True), ("Got an allergy test.", 0.97, True), ("Outgrew the allergy!", 1.0, False)],
)
async def test_allergy_ends_only_on_explicit_statement(app, tell_change, later, probability, is_live):
    await tell_change("I'm allergic to shellfish.", later, probability)
    assert ("I'm allergic to shellfish." in await list_live_texts(app)) is is_live


@pytest.mark.parametrize(
    ("later", "probability"),
    [("From today the insulin is down by four.", 0.99), ("The clinic lowered my insulin to 6 units.", 0.85)],
)
async def test_changed_dose_replaces_pinned_dose(app, tell_change, later, probability):
    await tell_change("I take 10 units of insulin at night.", later, probability)
    assert [memory.text for memory in await list_live_memories(app) if memory.pin] == [later]


async def test_sentence_with_second_fact_is_kept(app, robin_id, tell_change):
    earlier = "Ich fahre Bus und ich wohne in Kiel."
    await tell_change(earlier, other_pairs={("Ich fahre Bus", LATER): 0.99})
    assert await list_review_queue(app, robin_id) == [(LATER, earlier)]


async def test_only_ending_sentence_becomes_successor(app, tell_change):
    await tell_change(later=f"Rain again outside. {LATER}", other_pairs={(EARLIER, LATER): 0.99})
    assert await list_live_texts(app) == [LATER]


async def test_demoted_statement_can_be_ended(app, app_db, robin_id, run_turn, model):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await run_turn(EARLIER)
    await app_db.write(lambda tx: tx.exec(update(MemoryRow).values(status=MemoryStatus.SUPERSEDED)))
    await run_turn(LATER)
    await app.consolidation.consolidate_now(robin_id)
    assert await list_newer_texts(app.services, robin_id, EARLIER) == [[LATER]]


async def test_retracted_statement_ends_nothing(app, robin_id, run_turn, model):
    script_judge(model, {(EARLIER, LATER): 0.99})
    for text in (EARLIER, LATER, "Just kidding"):
        await run_turn(text)
    assert (await app.consolidation.consolidate_now(robin_id)).superseded_count == 0


async def test_outage_is_reported_and_work_resumes(app, robin_id, run_turn, model):
    model.choose_answer = lambda _: ModelError("No answer.", error_kind=ModelErrorKind.UNREACHABLE)
    await run_turn(EARLIER)
    await run_turn(LATER)
    assert (await app.consolidation.consolidate_now(robin_id)).errors == ("No answer.",)
    script_judge(model, {(EARLIER, LATER): 0.99})
    assert "Updated 1 memory." in (await app.consolidation.consolidate_now(robin_id)).summary


async def test_backlog_leaves_half_of_daily_cap_for_recent_messages(app, services, robin_id, run_turn, model, clock):
    script_judge(model, {(EARLIER, LATER): 0.99})
    await run_turn(EARLIER)
    clock.advance(days=30)
    caps = app.settings.current.background
    usage = StreamEnd(prompt_tokens=caps.daily_tokens // 2)
    await services.db.write(record_usage, services.models.today, "changes", True, usage, caps)
    await run_turn(LATER)
    clock.advance(minutes=1)
    await app.run_pending_work()
    assert await list_live_texts(app) == [LATER]
    assert EARLIER not in [request.messages[-1].text for request in model.choice_requests]
    clock.advance(days=1)
    await app.run_pending_work()
    assert EARLIER in [request.messages[-1].text for request in model.choice_requests]
