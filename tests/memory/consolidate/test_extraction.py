"""Tests of which extraction results are stored and which are rejected."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from companion.core.types.memories import CommitmentOutcome, MemoryKind, MemoryOrigin, MemorySubject, PinReason
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from tests.support.consolidation import (
    find_line_number,
    insert_imported_session,
    list_evidence,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
    make_extracted_item,
    script_responses,
)
from tests.support.judge import script_judge

FILLER_MESSAGES = ("la la", "di da")


async def run_consolidation(app, persona_id, model, response):
    script_responses(model, Extraction=response)
    await app.consolidation.consolidate_now(persona_id)


async def test_persona_statements_never_become_facts(app, robin_id, run_turn, model):
    model.default_reply = "You play the cello."
    for _ in range(19):
        await run_turn("Tell me something nice.")
    await run_turn("Do I play the cello?")
    quotes = ["You play the cello.", "I play the cello", "Tell me something nice.", "I am a cellist."]
    claims = [
        make_extracted_item(quote, "Plays the cello", kind=kind)
        for quote in quotes
        for kind in ("fact", "event", "promise")
    ]
    await run_consolidation(app, robin_id, model, {"memories": claims, "names": [{"name": "cello"}]})

    assert await list_live_memories(app) == []
    assert await app.entities.list_entities(robin_id) == []
    assert len((await app.consolidation.list_traces(robin_id))[-1].rejected_outputs) == 13


async def test_third_party_statements_never_become_user_facts(app, robin_id, model, clock):
    await insert_imported_session(app, robin_id, clock.now(), (Role.OTHER, "I am pregnant."), *FILLER_MESSAGES)
    await run_consolidation(
        app, robin_id, model, {"memories": [make_extracted_item("I am pregnant.")], "subjects": ["pregnant"]}
    )
    assert await list_live_memories(app) == []


async def test_partial_quote_is_verified_against_whole_sentence(app, robin_id, model, clock):
    await insert_imported_session(app, robin_id, clock.now(), "It is not true that I own a boat.", *FILLER_MESSAGES)
    await run_consolidation(app, robin_id, model, {"memories": [make_extracted_item("I own a boat", "Owns a boat")]})
    assert await list_live_texts(app) == ["It is not true that I own a boat."]


@pytest.mark.parametrize(
    ("zone", "hour"), [("UTC", 12), ("Pacific/Auckland", 0), ("America/Los_Angeles", 23), ("Asia/Kolkata", 1)]
)
async def test_relative_date_resolves_from_message_time_in_user_zone(app, robin_id, model, clock, zone, hour):
    clock.timezone = ZoneInfo(zone)
    said_at = datetime(2022, 3, 10, hour, 30, tzinfo=clock.timezone).astimezone(UTC)
    await insert_imported_session(app, robin_id, said_at, "I moved yesterday", *FILLER_MESSAGES)
    await run_consolidation(
        app, robin_id, model, {"memories": [make_extracted_item("I moved yesterday", "Moved", kind="event")]}
    )

    [event] = await list_live_memories(app)
    assert event.starts_at == datetime(2022, 3, 9, tzinfo=clock.timezone)
    assert (event.ends_at.astimezone(clock.timezone).date(), event.said_at) == (date(2022, 3, 10), said_at)


async def test_extraction_refines_detected_memory_in_place(app, robin_id, run_turn, model):
    await run_turn("I'm allergic to penicillin.")
    [detected_memory] = await list_live_memories(app)
    await run_consolidation(
        app,
        robin_id,
        model,
        {"memories": [make_extracted_item("I'm allergic to penicillin", "Allergic to penicillin")]},
    )
    [refined_memory] = await list_live_memories(app)
    assert (refined_memory.id, refined_memory.text, refined_memory.pin) == (
        detected_memory.id,
        "Allergic to penicillin",
        PinReason.SAFETY,
    )
    assert refined_memory.origin is MemoryOrigin.EXTRACTED


async def test_model_cannot_make_fact_transient_or_pin_it(app, robin_id, run_turn, model):
    await run_turn("I love olives.")
    await run_consolidation(
        app, robin_id, model, {"memories": [make_extracted_item("I love olives.", kind="moment", safety=True)]}
    )
    [fact] = await list_live_memories(app)
    assert (fact.kind, fact.expires_at, fact.pin) == (MemoryKind.FACT, None, None)


async def test_resolved_pronoun_cites_both_sentences(app, robin_id, model, clock):
    await insert_imported_session(app, robin_id, clock.now(), "Ana called today.", "She is a nurse.", "la")
    await run_consolidation(
        app, robin_id, model, {"memories": [make_extracted_item("She is a nurse.", "Ana is a nurse")]}
    )
    [fact] = await list_live_memories(app)
    assert fact.text == "Ana is a nurse"
    assert [entry.quote for entry in await list_evidence(app, fact)] == ["Ana called today.", "She is a nurse."]


@pytest.mark.parametrize(
    ("relation", "text", "days", "expected"),
    [
        ("supersedes", "Ich mag keine Oliven.", 1, ["Ich mag keine Oliven."]),
        ("supersedes", "Ich mag keine Oliven.", -1, ["Ich mag Oliven."]),
        ("supersedes", "Ich mag Jazz.", 1, ["Ich mag Oliven.", "Ich mag Jazz."]),
        ("repeats", "ich mag OLIVEN!", 1, ["Ich mag Oliven."]),
        ("repeats", "Ich mag Jazz.", 1, ["Ich mag Oliven.", "Ich mag Jazz."]),
        ("refines", "Ich mag grüne Oliven.", 1, ["Ich mag grüne Oliven."]),
        ("refines", "Ich mag Jazz.", 1, ["Ich mag Oliven.", "Ich mag Jazz."]),
    ],
)
async def test_relation_hint_applies_only_if_verified(app, robin_id, model, clock, relation, text, days, expected):
    start = clock.now() - timedelta(days=5)
    script_judge(model, {("Ich mag Oliven.", "Ich mag keine Oliven."): 1.0})
    await insert_imported_session(app, robin_id, start, "Ich mag Oliven.", *FILLER_MESSAGES)
    await run_consolidation(app, robin_id, model, {"memories": [make_extracted_item("Ich mag Oliven.")]})
    await insert_imported_session(app, robin_id, start + timedelta(days=days), text, *FILLER_MESSAGES)
    await run_consolidation(
        app,
        robin_id,
        model,
        lambda prompt: {
            "memories": [make_extracted_item(text, relation=relation, known=find_line_number(prompt, "Oliven"))]
        },
    )
    assert await list_live_texts(app) == expected


async def test_unknown_memory_number_is_ignored_and_traced(app, robin_id, model, clock):
    await insert_imported_session(app, robin_id, clock.now(), "Ich mag Oliven.", *FILLER_MESSAGES)
    await run_consolidation(
        app, robin_id, model, {"memories": [make_extracted_item("Ich mag Oliven.", relation="supersedes", known=7)]}
    )
    assert await list_live_texts(app) == ["Ich mag Oliven."]
    assert "doesn't exist" in (await app.consolidation.list_traces(robin_id))[-1].rejected_outputs[0].reason


async def test_prompt_excludes_inactive_branch_and_trashed_text(app, robin_id, run_turn, model):
    model.replies.extend(["I'll take you to Oslo.", "Fine."])
    await run_turn("I love olives. It rains a lot.")
    conversation = app.chat.open(robin_id)
    await conversation.regenerate_reply((await conversation.list_messages())[-1].id)
    await conversation.wait_until_idle()
    await run_turn("Nothing else")
    await app.memories.trash_memories([entry.id for entry in await list_live_memories(app) if "olives" in entry.text])
    claims = [make_extracted_item("I'll take you to Oslo.", kind="promise"), make_extracted_item("I love olives.")]
    await run_consolidation(app, robin_id, model, {"memories": claims, "subjects": ["olives", "Oslo"]})

    for text in (*list_request_inputs(model, "Extraction"), *await list_live_texts(app)):
        assert "Oslo" not in text
        assert "olives" not in text


async def test_role_play_memories_have_story_subject(app, model, clock):
    persona = await app.personas.create_persona(PersonaProfile(name="Seraphina", role_play=True))
    await insert_imported_session(app, persona.id, clock.now(), "I am allergic to silver.", *FILLER_MESSAGES)
    await run_consolidation(
        app, persona.id, model, {"memories": [make_extracted_item("I am allergic to silver.", safety=True)]}
    )
    [fact] = await list_live_memories(app)
    assert (fact.subject, fact.pin) == (MemorySubject.STORY, None)


async def test_mood_updates_only_from_recent_live_session(app, robin_id, run_turn, model, clock):
    mood = {"mood": "concerned", "energy": 2, "user_seemed": "tired"}
    await insert_imported_session(app, robin_id, clock.now(), "la", *FILLER_MESSAGES)
    await run_turn("one")
    await run_turn("two")
    clock.advance(hours=13)
    await run_consolidation(app, robin_id, model, mood)
    assert (await app.personas.get_persona(robin_id)).mood is None

    await run_turn("three")
    await run_turn("four")
    await run_consolidation(app, robin_id, model, mood)
    stored_mood = (await app.personas.get_persona(robin_id)).mood
    assert (stored_mood.label, stored_mood.energy, stored_mood.user_seemed) == ("concerned", 2, "tired")


async def create_promise(app, robin, say, model):
    model.replies.append("Good luck! I'll ask about the interview on Friday.")
    await say("one")
    await say("two")
    promise_item = make_extracted_item(
        "I'll ask about the interview on Friday.", "Will ask about the interview", kind="promise"
    )
    await run_consolidation(app, robin, model, {"memories": [promise_item]})
    [promise] = await list_live_memories(app, MemoryKind.PROMISE)
    return promise


@pytest.mark.parametrize(
    ("days", "reply", "outcome"),
    [
        (2, "How was the interview?", CommitmentOutcome.DONE),
        (2, "How is the weather?", CommitmentOutcome.OPEN),
        (1, "Ready for the interview?", CommitmentOutcome.OPEN),
    ],
)
async def test_promise_closes_only_when_due_and_fulfilled(app, robin_id, run_turn, model, clock, days, reply, outcome):
    promise = await create_promise(app, robin_id, run_turn, model)
    assert (promise.subject, promise.starts_at.date()) == (MemorySubject.PERSONA, date(2026, 6, 12))

    clock.advance(days=days)
    model.replies.append(reply)
    await run_turn("three")
    await run_turn("four")
    await run_consolidation(app, robin_id, model, {"closed": [{"known": 1, "quote": reply}]})
    assert (await list_live_memories(app, MemoryKind.PROMISE))[0].outcome is outcome


@pytest.mark.parametrize(
    ("role", "text", "kind"),
    [
        (Role.PERSONA, "Du spielst Cello.", "promise"),
        (Role.PERSONA, "Great work today.", "promise"),
        (Role.USER, "Tell me a long story.", "fact"),
        (Role.USER, "You are a good friend.", "fact"),
    ],
)
async def test_quote_without_promise_or_disclosure_is_rejected(app, robin_id, model, clock, role, text, kind):
    await insert_imported_session(app, robin_id, clock.now(), (role, text), *FILLER_MESSAGES)
    await run_consolidation(app, robin_id, model, {"memories": [make_extracted_item(text, kind=kind)]})
    assert await list_live_memories(app) == []
