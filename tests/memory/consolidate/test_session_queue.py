"""Tests of the consolidation queue's order, timing and retries."""

import asyncio
from datetime import timedelta

import pytest

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.ports import StreamEnd
from companion.core.text import estimate_tokens
from companion.core.types.memories import MemoryKind
from companion.core.types.messages import SessionState
from companion.memory.consolidate import session_job
from tests.support.consolidation import (
    insert_imported_session,
    list_evidence,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
    make_extracted_item,
    script_responses,
)
from tests.support.polling import wait_until

OUTAGE_ERROR = ModelError("The model can't be reached.", error_kind=ModelErrorKind.UNREACHABLE)
BERLIN_EXTRACTION = {"memories": [make_extracted_item("Ich wohne in Berlin.")], "subjects": ["Berlin"]}


async def send_two_messages(say):
    await say("Ich wohne in Berlin.")
    await say("Es regnet heute.")


async def test_session_is_consolidated_after_thirty_idle_minutes(app, run_turn, model, clock):
    script_responses(model, Extraction=BERLIN_EXTRACTION)
    await send_two_messages(run_turn)
    clock.advance(minutes=29)
    await app.run_pending_work()
    assert not list_request_inputs(model, "Extraction")

    clock.advance(minutes=1)
    await app.run_pending_work()
    await app.run_pending_work()
    assert len(list_request_inputs(model, "Extraction")) == 1
    assert await list_live_texts(app, MemoryKind.FACT, MemoryKind.SUMMARY) == [
        "Ich wohne in Berlin.",
        "Talked about: Berlin",
    ]


@pytest.mark.parametrize(
    ("text", "request_count"),
    [("hi there", 0), ("I'm allergic to penicillin.", 1), ("so devastated", 1), ("bla " * 200, 1)],
)
async def test_gate_skips_only_short_session_without_disclosure(app, robin_id, run_turn, model, text, request_count):
    await run_turn(text)
    report = await app.consolidation.consolidate_now(robin_id)
    assert (len(list_request_inputs(model, "Extraction")), report.done_count, report.queued_count) == (
        request_count,
        1,
        0,
    )


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (OUTAGE_ERROR, "can't be reached"),
        (['{"memories": [{"quo', StreamEnd(truncated=True)], "cut off"),
        ("Sure!", "form"),
    ],
)
async def test_failed_session_stays_queued_with_reason_until_model_recovers(
    app, robin_id, run_turn, model, clock, failure, reason
):
    await send_two_messages(run_turn)
    model.default_structured_response = failure
    for _ in range(48):
        clock.advance(minutes=30)
        await app.run_pending_work()

    [queued_session] = await app.consolidation.list_pending_sessions()
    assert reason in queued_session.waiting_because
    assert queued_session.attempts == len(list_request_inputs(model, "Extraction")) < 30
    assert (await app.consolidation.list_traces(robin_id))[0].failed
    assert len(await app.chat.open(robin_id).list_messages()) == 4

    script_responses(model, Extraction=BERLIN_EXTRACTION)
    clock.advance(hours=24)
    await app.run_pending_work()
    assert await app.consolidation.list_pending_sessions() == []
    assert await list_live_texts(app, MemoryKind.FACT) == ["Ich wohne in Berlin."]


async def test_outage_delays_whole_queue_and_retry_clears_one_delay(app, robin_id, model, clock):
    for days in range(5):
        await insert_imported_session(app, robin_id, clock.now() - timedelta(days=days), "a b", "c d", "e f")
    model.default_structured_response = OUTAGE_ERROR
    report = await app.consolidation.consolidate_now(robin_id)
    assert (len(model.requests), report.queued_count, report.errors) == (1, 5, (str(OUTAGE_ERROR),))

    model.default_structured_response = {}
    await app.consolidation.retry_session((await app.consolidation.list_pending_sessions())[2].id)
    await app.run_pending_work()
    assert len(await app.consolidation.list_pending_sessions()) == 4


async def test_unexpected_exception_backs_off_without_blocking_queue(app, robin_id, model, clock, caplog):
    for days in (2, 1):
        await insert_imported_session(app, robin_id, clock.now() - timedelta(days=days), "a b", "c d", "e f")
    model.structured_responses.append(KeyError("a bug"))
    await app.run_pending_work()
    await app.run_pending_work()
    [queued_session] = await app.consolidation.list_pending_sessions()
    assert ("unexpected" in queued_session.waiting_because, len(list_request_inputs(model, "Extraction"))) == (True, 2)
    assert "Consolidation raised an unexpected exception" in caplog.text


async def test_changing_model_clears_retry_delay(app, robin_id, run_turn, model):
    await send_two_messages(run_turn)
    model.structured_responses.append(OUTAGE_ERROR)
    await app.consolidation.consolidate_now(robin_id)
    app.settings.update_section("chat", model="better")
    await app.run_pending_work()
    assert await app.consolidation.list_pending_sessions() == []


async def test_imported_sessions_need_consent_and_run_newest_first_after_live(app, robin_id, run_turn, model, clock):
    for days, word in [(300, "oldest"), (100, "newest"), (200, "middle")]:
        await insert_imported_session(
            app, robin_id, clock.now() - timedelta(days=days), word, "b", "c", state=SessionState.HELD
        )
    await app.run_pending_work()
    assert (model.requests, sum(chat.held_session_count for chat in await app.imports.list_chats(robin_id))) == ([], 3)

    await send_two_messages(run_turn)
    assert await app.consolidation.enqueue_imported(robin_id) == 3
    assert await app.consolidation.dequeue_imported(robin_id) == 3
    await app.consolidation.enqueue_imported(robin_id)
    await app.consolidation.consolidate_now(robin_id)
    first_words = [prompt.partition("USER: ")[2].split()[0] for prompt in list_request_inputs(model, "Extraction")]
    assert first_words == ["Ich", "newest", "middle", "oldest"]


def extract_first_sentences(prompt):
    lines = [line.removeprefix("USER: ") for line in prompt.splitlines() if line.startswith("USER: ")]
    return {"memories": [make_extracted_item(line.split(". ")[0] + ".") for line in lines]}


async def create_long_chat(app, robin, clock):
    facts = [f"Mein Schrank {number} ist blau." for number in range(12)]
    await insert_imported_session(app, robin, clock.now(), *(f"{fact} {'La la la. ' * 30}" for fact in facts))
    return facts


async def test_long_session_and_message_are_chunked_to_fit_context(app, robin_id, model, clock):
    model.context_size = 2048
    script_responses(model, Extraction=extract_first_sentences)
    facts = await create_long_chat(app, robin_id, clock)
    await insert_imported_session(
        app, robin_id, clock.now() - timedelta(days=1), "Wort " * 3000 + "\n" + "猫" * 2000 + "\nEnde gut."
    )
    await app.consolidation.consolidate_now(robin_id)

    assert set(facts) <= set(await list_live_texts(app, MemoryKind.FACT))
    assert "Ende gut." in list_request_inputs(model, "Extraction")[-1]
    for request in model.requests:
        assert sum(estimate_tokens(entry.text) for entry in request.messages) + request.max_tokens <= 2048


async def test_too_small_context_is_reported_as_waiting_reason(app, robin_id, run_turn, model):
    await send_two_messages(run_turn)
    model.context_size = 600
    app.settings.update_section("chat", model="tiny")
    await app.consolidation.consolidate_now(robin_id)
    assert "too small" in (await app.consolidation.list_pending_sessions())[0].waiting_because


@pytest.mark.parametrize("step", ["ask", "store_findings", "save_job_trace"])
@pytest.mark.parametrize("chunk_number", [1, 2])
async def test_crash_at_any_step_neither_duplicates_nor_skips_memories(
    app, open_app, robin_id, model, clock, monkeypatch, step, chunk_number
):
    class SimulatedCrash(BaseException):
        pass

    def crash_after(function):
        def call_and_crash(*args, **kwargs):
            result = function(*args, **kwargs)
            if len(list_request_inputs(model, "Extraction")) == chunk_number:
                raise SimulatedCrash
            return result

        return call_and_crash

    model.context_size = 2048
    facts = await create_long_chat(app, robin_id, clock)
    with monkeypatch.context() as patch:
        script_responses(
            model, Extraction=crash_after(extract_first_sentences) if step == "ask" else extract_first_sentences
        )
        if step != "ask":
            patch.setattr(session_job, step, crash_after(getattr(session_job, step)))
        with pytest.raises(SimulatedCrash):
            await app.consolidation.consolidate_now(robin_id)
    await app.close()

    script_responses(model, Extraction=extract_first_sentences)
    reopened_app = await open_app()
    await reopened_app.run_pending_work()
    assert await list_live_texts(reopened_app, MemoryKind.FACT) == facts
    assert {
        len(await list_evidence(reopened_app, entry))
        for entry in await list_live_memories(reopened_app, MemoryKind.FACT)
    } == {1}
    assert await reopened_app.consolidation.list_pending_sessions() == []


async def test_message_deleted_during_extraction_stores_no_memory(app, robin_id, run_turn, model):
    message = await run_turn("Ich wohne in Berlin.")
    await run_turn("Es regnet heute.")
    release = asyncio.Event()
    model.default_structured_response = [release, BERLIN_EXTRACTION]
    task = asyncio.create_task(app.consolidation.consolidate_now(robin_id))
    await wait_until(lambda: list_request_inputs(model, "Extraction"))
    await app.chat.open(robin_id).delete_message(message.id)
    release.set()
    await task
    assert await list_live_memories(app) == []


async def test_user_turn_preempts_running_extraction(app, robin_id, run_turn, model):
    await send_two_messages(run_turn)
    model.structured_responses.append(asyncio.Event())
    script_responses(model, Extraction=BERLIN_EXTRACTION)
    task = asyncio.create_task(app.consolidation.consolidate_now(robin_id))
    await wait_until(lambda: list_request_inputs(model, "Extraction"))
    await run_turn("Noch da")
    assert (await task).done_count == 1
    assert await list_live_texts(app, MemoryKind.FACT) == ["Ich wohne in Berlin."]


@pytest.mark.parametrize("kind", ["note", "moment"])
async def test_allergy_extracted_as_note_does_not_expire(app, robin_id, run_turn, model, clock, kind):
    allergy = "Ich bin allergisch gegen Nüsse."
    script_responses(model, Extraction={"memories": [make_extracted_item(allergy) | {"kind": kind}]})
    await run_turn("Es regnet heute.")
    await run_turn(allergy)
    await app.consolidation.consolidate_now(robin_id)
    clock.advance(days=5)
    await app.tiers.run_maintenance()
    assert await list_live_texts(app, MemoryKind.FACT) == [allergy]
