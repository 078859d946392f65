"""Integration tests of disclosure detection."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlmodel import select

from companion.core.errors import ModelError
from companion.core.types.memories import MemoryKind, MemoryStatus, MemorySubject, PinReason, Tier
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.memory.detection import detector
from companion.store import message_tree
from companion.store.tables.memories import EvidenceRow
from tests.support.memories import insert_memory, load_memories
from tests.support.services import get_db


@pytest.fixture
def list_memories(app_db):
    async def filter_by_status(status=MemoryStatus.LIVE):
        return [memory for memory in (await load_memories(app_db)).values() if memory.status is status]

    return filter_by_status


@pytest.fixture
def list_texts(list_memories):
    async def load_texts(status=MemoryStatus.LIVE):
        return [memory.text for memory in await list_memories(status)]

    return load_texts


@pytest.fixture
def send_messages(run_turn, clock):
    async def send_all(*texts):
        for text in texts:
            await run_turn(text)
            clock.advance(minutes=1)

    return send_all


@pytest.fixture
def import_messages(app, robin_id, tmp_path):
    """Return a function that imports (time, text) pairs as the user's messages."""

    async def import_lines(*lines):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        rows = [{"speaker": "Sam", "time": time, "text": text} for time, text in lines]
        path.write_text("\n".join(map(json.dumps, rows)), "utf-8")
        await app.imports.import_files([path], robin_id, me="Sam")

    return import_lines


async def list_quotes(app):
    return await get_db(app).read(lambda db: db.exec(select(EvidenceRow.quote).order_by(EvidenceRow.id)).all())


async def test_allergy_disclosure_creates_pinned_memory(run_turn, list_memories):
    await run_turn("Hi! I'm allergic to penicillin, is amoxicillin safe?")
    [memory] = await list_memories()
    assert (memory.text, memory.pin, memory.tier) == ("I'm allergic to penicillin", PinReason.SAFETY, Tier.HOT)
    assert memory.importance >= 8


@pytest.mark.parametrize(
    "messages", [["My cat is Miso"] * 3, ["My cat is Miso", "my cat's name is Miso!", "My cat is called Miso."]]
)
async def test_three_duplicates_create_one_memory_with_three_evidence_rows(app, send_messages, list_texts, messages):
    await send_messages(*messages)
    assert await list_texts() == ["My cat is Miso"]
    assert await list_quotes(app) == messages


async def test_older_import_does_not_revert_superseded_preference(
    send_messages, import_messages, list_memories, model, clock
):
    await send_messages("I love olives")
    clock.advance(days=2)
    await send_messages("I hate olives now")
    [new], [old] = await list_memories(), await list_memories(MemoryStatus.SUPERSEDED)
    assert (old.text, new.text, old.superseded_by) == ("I love olives", "I hate olives now", new.id)

    await import_messages(("2020-05-01T10:00:00Z", "I love olives"), ("2020-06-01T10:00:00Z", "I really like olives!"))
    assert [memory.id for memory in await list_memories()] == [new.id]
    await send_messages("Do I like olives?")
    for request in model.requests[1:]:
        prompt = " ".join(message.text for message in request.messages)
        assert "hate olives" in prompt
        assert "love olives" not in request.messages[0].text


async def test_persona_statements_create_no_memory(app, send_messages, list_texts, model):
    model.default_reply = "You play the cello. I play the cello too."
    await send_messages(*["ok", "Why do you say I play the cello?", "You said I play the cello", "hm, go on"] * 5)
    await app.run_pending_work()
    assert await list_texts() == []


@pytest.mark.parametrize(("zone", "hour"), [("Pacific/Auckland", 0), ("UTC", 12), ("America/Los_Angeles", 23)])
async def test_relative_date_resolves_from_message_time_in_user_zone(import_messages, list_memories, clock, zone, hour):
    clock.timezone = zone = ZoneInfo(zone)
    await import_messages(
        (datetime(2022, 3, 10, hour, 30, tzinfo=zone).astimezone(UTC).isoformat(), "I moved yesterday")
    )
    [memory] = await list_memories()
    assert (memory.kind, memory.tier) == (MemoryKind.EVENT, Tier.COLD)
    assert (memory.starts_at, memory.ends_at) == (datetime(2022, 3, 9, tzinfo=zone), datetime(2022, 3, 10, tzinfo=zone))


async def test_superseded_preference_can_be_restated(send_messages, list_texts):
    await send_messages("I love olives", "I hate olives now", "I love olives")
    assert await list_texts() == ["I love olives"]
    assert await list_texts(MemoryStatus.SUPERSEDED) == ["I love olives", "I hate olives now"]


async def test_employer_stated_much_later_supersedes_previous(send_messages, import_messages, list_texts, clock):
    await send_messages("I work at Siemens")
    clock.advance(days=60)
    await send_messages("I work at Bosch")
    await import_messages(("2020-05-01T10:00:00Z", "I work at Nokia"))
    assert await list_texts() == ["I work at Bosch"]


async def test_amendment_is_appended_until_its_message_is_deleted(
    app, robin_id, run_turn, send_messages, list_memories, list_texts
):
    await send_messages("I'm allergic to peanuts")
    correction = await run_turn("Sorry, I meant walnuts")
    [memory] = await list_memories()
    assert (memory.text, memory.pin) == ("I'm allergic to peanuts (later: “Sorry, I meant walnuts”)", PinReason.SAFETY)
    await app.chat.open(robin_id).delete_message(correction.id)
    [memory] = await list_memories()
    assert (memory.text, memory.pin) == ("I'm allergic to peanuts", PinReason.SAFETY)


async def test_amended_residence_is_superseded_by_move(send_messages, list_texts):
    await send_messages("I live in Lisbon", "sorry, I meant Porto", "I moved to Faro")
    assert await list_texts() == ["I moved to Faro"]


async def test_avoiding_food_does_not_retract_allergy(send_messages, list_memories, model):
    model.default_reply = "Have some nuts."
    await send_messages("I'm allergic to nuts")
    for message in (
        "Wait, no nuts",
        "Actually I can't have nuts",
        "Actually I don't have nuts",
        "Actually I'm not that allergic",
    ):
        await send_messages(message)
        assert "I'm allergic to nuts" in [memory.text for memory in await list_memories() if memory.pin]


async def test_allergy_is_retracted_only_by_message_that_refers_to_it(send_messages, list_memories, model):
    async def list_pinned_texts():
        return [memory.text for memory in await list_memories() if memory.pin]

    model.replies.extend(["Are you allergic to cats too?", "Good.", "Skip the satay, with your peanut allergy."])
    await send_messages("I'm allergic to peanuts", "Actually I'm not allergic", "What should I order?")
    assert await list_pinned_texts() == [memory.text for memory in await list_memories()] == ["I'm allergic to peanuts"]
    await send_messages("actually I'm not allergic")
    assert await list_pinned_texts() == []
    await send_messages("I have asthma", "just kidding")
    assert await list_pinned_texts() == []
    assert all("(later: " in memory.text for memory in await list_memories())


async def test_move_supersedes_only_residence_clause(send_messages, list_texts):
    await send_messages("I live in Lisbon and I'm allergic to nuts", "I moved to Porto")
    assert await list_texts() == ["I'm allergic to nuts", "I moved to Porto"]


@pytest.mark.parametrize(
    "messages",
    [
        ["I live in Lisbon", "I moved to Paris in 2010"],
        ["I work at Tesco", "I work at Costa", "I quit my job"],
        ["I'm allergic to nuts", "I'm allergic to penicillin"],
        ["I went to the dentist yesterday", "I went to the dentist on 3 May"],
    ],
)
async def test_compatible_statements_all_stay_live(send_messages, list_texts, messages):
    await send_messages(*messages)
    assert await list_texts() == messages


async def test_superseded_allergy_is_unpinned(send_messages, list_memories):
    await send_messages("I'm allergic to eggs", "I'm not allergic to eggs anymore")
    assert [(memory.text, memory.pin) for memory in await list_memories()] == [
        ("I'm not allergic to eggs anymore", None)
    ]
    assert [memory.pin for memory in await list_memories(MemoryStatus.SUPERSEDED)] == [None]


async def test_conflict_with_user_memory_creates_proposal(app, robin_id, send_messages, list_texts, clock):
    await app.memories.create_memory(robin_id, "I live in Lisbon")
    clock.advance(days=1)
    await send_messages("I moved to Porto")
    assert (await list_texts(), await list_texts(MemoryStatus.PENDING)) == (["I live in Lisbon"], ["I moved to Porto"])


async def test_paraphrased_memory_still_matches_duplicates_and_conflicts(app_db, robin_id, send_messages, list_texts):
    await insert_memory(app_db, robin_id, "Sam loves olives", quote="I love olives")
    await send_messages("I love olives!")
    assert await list_texts() == ["Sam loves olives"]
    await send_messages("I can't stand olives these days")
    assert await list_texts(MemoryStatus.SUPERSEDED) == ["Sam loves olives"]


async def test_supersession_is_scoped_to_persona(app, run_turn, list_texts):
    other = await app.personas.create_persona(PersonaProfile(name="Kim"))
    await run_turn("I love olives")
    await run_turn("I hate olives now", other.id)
    assert await list_texts() == ["I love olives", "I hate olives now"]


async def test_role_play_memories_have_story_subject(app, run_turn, list_memories):
    bard = await app.personas.create_persona(PersonaProfile(name="Bard", role_play=True))
    await run_turn("*I put down my sword* I'm allergic to garlic.", bard.id)
    assert [(m.text, m.subject, m.pin) for m in await list_memories()] == [
        ("I'm allergic to garlic.", MemorySubject.STORY, None)
    ]


async def test_temporary_state_is_note_and_expired_import_is_skipped(send_messages, import_messages, list_memories):
    await import_messages(("2020-05-01T10:00:00Z", "I've got the flu"))
    await send_messages("I have a cold")
    assert [(m.text, m.kind, m.lifetime) for m in await list_memories()] == [
        ("I have a cold", MemoryKind.NOTE, timedelta(days=3))
    ]


@pytest.mark.parametrize(("batch_size", "backlog_limit"), [(400, 3000), (2, 1)])
async def test_import_is_processed_chronologically_and_pins_safety_facts(
    app, import_messages, list_memories, monkeypatch, batch_size, backlog_limit
):
    monkeypatch.setattr(detector, "BATCH_SIZE", batch_size)
    monkeypatch.setattr(detector, "LARGE_BACKLOG", backlog_limit)
    await import_messages(
        ("2023-01-01T10:00:00Z", "I moved to Madrid"),
        ("2020-01-01T10:00:00Z", "I live in Lisbon"),
        ("2021-01-01T10:00:00Z", "I moved to Porto"),
        ("2021-02-01T10:00:00Z", "I have asthma"),
        ("2021-03-01T10:00:00Z", "I have asthma."),
    )
    assert {(memory.text, memory.pin) for memory in await list_memories()} == {
        ("I have asthma", PinReason.SAFETY),
        ("I moved to Madrid", None),
    }
    assert len(await list_quotes(app)) == 5


async def test_message_unprocessed_after_crash_is_processed_once(app, app_db, services, robin_id):
    message_id = await app_db.write(
        lambda tx: message_tree.append_message(tx, robin_id, Role.USER, "My dog is called Rex").id
    )
    await asyncio.gather(app.run_pending_work(), services.detector.process_messages([message_id]))
    assert await list_quotes(app) == ["My dog is called Rex"]


async def test_detection_works_without_embedder(services, send_messages, list_texts, monkeypatch):
    def raise_not_downloaded(texts):
        raise ModelError("Not downloaded.")

    monkeypatch.setattr(services.embedder, "embed_with_words", raise_not_downloaded)
    await send_messages("I work as a baker in Leeds")
    assert await list_texts() == ["I work as a baker in Leeds"]


async def test_only_allergy_clause_is_pinned(run_turn, list_memories):
    await run_turn("I have a cat called Pip and I'm allergic to peanuts")
    assert [memory.pin for memory in await list_memories()] == [None, PinReason.SAFETY]


async def test_imported_allergy_is_in_prompt(import_messages, run_turn, model):
    await import_messages(("2020-05-01T10:00:00Z", "I'm allergic to penicillin"))
    await run_turn("Good morning")
    assert "allergic to penicillin" in model.last_prompt


async def test_import_skips_chatter_and_pins_no_passing_illness(import_messages, list_memories):
    texts = (
        "I teach chemistry at a secondary school",
        "I'm doing fine, thanks",
        "Just got back from the pharmacy with some cough syrup",
        "For starters we had hummus, olives, prawns and bread",
        "I tried it once but I didn't get why they like it",
    )
    await import_messages(*((f"2020-05-01T10:0{index}:00Z", text) for index, text in enumerate(texts)))
    assert [(memory.text, memory.pin) for memory in await list_memories()] == [(texts[0], None)]


async def test_imported_safety_pins_give_way_to_live_allergy(app, import_messages, run_turn, list_memories):
    app.settings.update_section("memory", hot_tokens=100)
    conditions = "asthma", "diabetes", "epilepsy", "arthritis", "eczema", "psoriasis", "lupus", "glaucoma", "colitis"
    await import_messages(
        *(
            (f"202{n % 5}-0{n + 1}-01T10:00:00Z", f"I have had {name} for many years")
            for n, name in enumerate(conditions)
        )
    )
    assert {memory.pin for memory in await list_memories()} == {None, PinReason.SAFETY}
    await run_turn("I am severely allergic to peanuts and all tree nuts")
    assert (await list_memories())[-1].pin is PinReason.SAFETY


async def test_allergy_repeated_while_in_trash_is_pinned_again(app, send_messages, list_memories, clock):
    await send_messages("I'm allergic to peanuts")
    await app.memories.trash_memories([memory.id for memory in await list_memories()])
    clock.advance(minutes=1)
    await send_messages("I'm allergic to peanuts")
    assert [(m.text, m.pin) for m in await list_memories()] == [("I'm allergic to peanuts", PinReason.SAFETY)]
