from companion.core.errors import ModelError
from companion.core.types.memories import CommitmentOutcome, MemoryKind, MemorySubject
from tests.support.consolidation import (
    find_line_number,
    list_evidence,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
    make_extracted_item,
    script_responses,
)


async def run_session(app, robin, say, model, clock, text, impact=0, **responses):
    extraction = {"memories": [make_extracted_item(text, impact=impact)], "subjects": [text]}
    script_responses(model, Extraction=extraction, **responses)
    await say(text)
    await say("la la")
    clock.advance(hours=1)
    await app.consolidation.consolidate_now(robin)


def make_thought_responder(about, reading, memory=None):
    return lambda prompt: {
        "thoughts": [{"about": about, "reading": reading, "memories": [find_line_number(prompt, memory or about)]}]
    }


async def test_high_impact_memory_triggers_reflection_after_summarized_sessions(app, robin_id, run_turn, model, clock):
    for text in ("I love olives.", "I play chess.", "I live in Porto."):
        await run_session(app, robin_id, run_turn, model, clock, text)
    assert (
        len(await list_live_memories(app, MemoryKind.SUMMARY)),
        len(list_request_inputs(model, "UserReflection")),
    ) == (
        3,
        1,
    )

    high_impact_text = "The biopsy came back positive."
    await run_session(
        app,
        robin_id,
        run_turn,
        model,
        clock,
        high_impact_text,
        -9,
        UserReflection=make_thought_responder("the biopsy", "weighs", "biopsy"),
    )
    [stored_thought] = await list_live_memories(app, MemoryKind.THOUGHT)
    assert stored_thought.text == "“The biopsy” seems to weigh on them."
    [basis] = [entry for entry in await list_live_memories(app) if entry.text == high_impact_text]
    assert [entry.basis_id for entry in await list_evidence(app, stored_thought)] == [basis.id]


async def test_extraction_sets_impact_of_detected_memory(app, robin_id, run_turn, model, clock):
    await run_session(app, robin_id, run_turn, model, clock, "I live in Porto.", 9)
    assert [entry.impact for entry in await list_live_memories(app, MemoryKind.FACT)] == [9]


async def test_reflection_runs_at_most_three_times_per_day(app, robin_id, run_turn, model, clock):
    for number in range(4):
        await run_session(app, robin_id, run_turn, model, clock, f"Haus {number} ist abgebrannt.", -9)
    assert len(list_request_inputs(model, "UserReflection")) == 3
    clock.advance(hours=24)
    await app.run_pending_work()
    await app.run_pending_work()
    assert len(list_request_inputs(model, "UserReflection")) == 4


async def test_thought_requires_phrase_and_precondition_in_cited_memories(app, robin_id, run_turn, model, clock):
    thoughts = [
        {"about": "the cello", "reading": "matters", "memories": [1]},
        {"about": "olives", "reading": "weighs", "memories": [1, 9]},
    ]
    await run_session(app, robin_id, run_turn, model, clock, "I love olives.", UserReflection={"thoughts": thoughts})
    assert list_request_inputs(model, "UserReflection")
    assert await list_live_memories(app, MemoryKind.THOUGHT) == []


async def test_failed_reflection_is_traced_and_retried(app, robin_id, run_turn, model, clock):
    await run_session(app, robin_id, run_turn, model, clock, "I love olives.", UserReflection=ModelError("No."))
    await app.run_pending_work()
    assert len(list_request_inputs(model, "UserReflection")) == 1
    assert "No." in [entry.outcome for entry in await app.consolidation.list_traces(robin_id)]
    clock.advance(minutes=2)
    await app.run_pending_work()
    assert len(list_request_inputs(model, "UserReflection")) == 2


async def test_idle_synthesis_requires_idle_session_interval_and_new_memories(app, robin_id, run_turn, model, clock):
    await run_turn("I love olives.")
    await app.run_pending_work()
    assert not list_request_inputs(model, "SelfReflection")

    script_responses(model, SelfReflection=make_thought_responder("olives", "curious"))
    await app.consolidation.consolidate_now(robin_id)
    [self_thought] = await list_live_memories(app, MemoryKind.THOUGHT)
    assert (self_thought.subject, self_thought.text) == (
        MemorySubject.PERSONA,
        "I find that I want to know more about “olives”.",
    )

    await run_turn("I live in Porto.")
    await app.consolidation.consolidate_now(robin_id)
    assert len(list_request_inputs(model, "SelfReflection")) == 1
    for _ in range(3):
        clock.advance(minutes=30)
        await app.run_pending_work()
    assert len(list_request_inputs(model, "SelfReflection")) == 2


async def test_expectation_is_created_for_future_event_and_closed_by_user_report(app, robin_id, run_turn, model, clock):
    def build_expectations(prompt):
        return {
            "expectations": [
                {"about": about, "memories": [find_line_number(prompt, about)]} for about in ("interview", "olives")
            ]
        }

    await run_turn("I love olives.")
    await run_session(
        app, robin_id, run_turn, model, clock, "I have a job interview tomorrow.", SelfReflection=build_expectations
    )
    assert await list_live_texts(app, MemoryKind.EXPECTATION) == ["Hear how “interview” went."]

    clock.advance(days=1)
    await run_turn("The interview went well")
    await run_turn("la la")
    script_responses(model, Extraction={"closed": [{"known": 1, "quote": "The interview went well"}]})
    await app.consolidation.consolidate_now(robin_id)
    assert (await list_live_memories(app, MemoryKind.EXPECTATION))[0].outcome is CommitmentOutcome.DONE


async def test_imported_chat_is_not_sent_to_model_without_consent(app, robin_id, model, clock, tmp_path):
    messages = ["I love olives.", "I live in Porto.", "My cat is Miso.", "My father died today."]
    line = '{{"speaker": "Sam", "time": "2026-06-09T10:00:00Z", "text": "{}"}}\n'
    (tmp_path / "old.jsonl").write_text("".join(map(line.format, messages)))
    await app.imports.import_files([tmp_path / "old.jsonl"], robin_id, me="Sam")
    assert len(await list_live_memories(app)) >= 3

    clock.advance(days=1)
    await app.run_pending_work()
    await app.consolidation.consolidate_now(robin_id)
    assert model.requests == []
