"""Tests of reprocessing after a refit, the model's review, and entity recognition."""

import pytest
from sqlalchemy import update

from companion.core.types.memories import EntityKind, MemoryOrigin, MemoryStatus, PinReason, ProfileSection, Tier
from companion.core.types.messages import Role
from companion.memory.consolidate.review import CATEGORY_QUESTION, SAFETY_QUESTION
from companion.store.message_tree import append_message
from companion.store.tables.messages import MessageRow
from tests.support.memories import insert_memory, load_memories, load_memory

JUNK = "I think you should just give it a week"


@pytest.fixture
def insert_outdated_memory(app_db, robin_id):
    """Return a function that stores a detected memory whose message version 1 processed."""

    async def insert(text, **fields):
        memory_id = await insert_memory(app_db, robin_id, text, origin=MemoryOrigin.DETECTED, **fields)
        await app_db.write(lambda tx: tx.exec(update(MessageRow).values(noticed=True, detection_version=1)))
        return memory_id

    return insert


@pytest.fixture
def review_messages(app, app_db, robin_id, model, run_turn):
    """Return a function that sends each key of `categories`, has the model give its value, and returns the memories."""

    async def review(categories, is_own_condition=True):
        def choose_answer(request):
            if request.messages[0].text == CATEGORY_QUESTION.instructions:
                return categories.get(request.messages[-1].text, "Fact")
            return "Yes" if request.messages[0].text == SAFETY_QUESTION.instructions and is_own_condition else "No"

        model.choose_answer = choose_answer
        for text in categories:
            await run_turn(text)
        await app.consolidation.consolidate_now(robin_id)
        return {memory.text: memory for memory in (await load_memories(app_db)).values()}

    return review


async def test_reprocessing_demotes_junk_reversibly_and_keeps_message(app, app_db, robin_id, insert_outdated_memory):
    junk_id, fact_id = await insert_outdated_memory(JUNK), await insert_outdated_memory("I work as a baker")
    await app.run_pending_work()
    assert (await load_memory(app_db, junk_id)).status is MemoryStatus.SUPERSEDED
    assert (await load_memory(app_db, fact_id)).status is MemoryStatus.LIVE
    assert any(JUNK in hit.text for hit in await app.search.search_messages(robin_id, "give it a week"))

    await app.memories.reinstate_memory(junk_id)
    await insert_outdated_memory("I keep bees")
    await app.run_pending_work()
    assert (await load_memory(app_db, junk_id)).status is MemoryStatus.LIVE


async def test_reprocessing_leaves_pinned_and_trashed_memories(app, app_db, insert_outdated_memory):
    pinned_id, trashed_id = await insert_outdated_memory(JUNK), await insert_outdated_memory("I have asthma")
    await app.memories.set_pinned([pinned_id], True)
    await app.memories.trash_memories([trashed_id])
    await app.run_pending_work()
    statuses = {memory.id: memory.status for memory in (await load_memories(app_db)).values()}
    assert statuses == {pinned_id: MemoryStatus.LIVE, trashed_id: MemoryStatus.RETRACTED}


async def test_reprocessing_pins_and_adds_missed_facts(app, app_db, robin_id, run_turn, insert_outdated_memory):
    await app_db.write(append_message, robin_id, Role.USER, "Peanuts could kill me")
    await insert_outdated_memory("I react badly to penicillin")
    await app.run_pending_work()
    assert {memory.text: memory.pin for memory in (await load_memories(app_db)).values()} == {
        "Peanuts could kill me": PinReason.SAFETY,
        "I react badly to penicillin": PinReason.SAFETY,
    }


async def test_review_demotes_chat_but_never_safety_fact(review_messages):
    memories = await review_messages({"I love jazz": "Chat", "I keep bees": "Fact", "I have asthma": "Chat"})
    assert {text: memory.status for text, memory in memories.items()} == {
        "I love jazz": MemoryStatus.SUPERSEDED,
        "I keep bees": MemoryStatus.LIVE,
        "I have asthma": MemoryStatus.LIVE,
    }


@pytest.mark.parametrize(("is_own_condition", "expected_pins"), [(True, [PinReason.SAFETY]), (False, [])])
async def test_review_stores_undetected_health_fact(review_messages, is_own_condition, expected_pins):
    memories = await review_messages({"Nina mzio wa karanga": "Health", "Asante sana rafiki": "Chat"}, is_own_condition)
    assert [memory.pin for memory in memories.values()] == expected_pins


@pytest.mark.parametrize(
    ("text", "category", "is_own_condition", "expected"),
    [
        ("I have asthma", "Health", True, (PinReason.SAFETY, Tier.HOT, MemoryStatus.LIVE)),
        ("I have asthma", "Fact", True, (PinReason.SAFETY, Tier.HOT, MemoryStatus.LIVE)),
        ("I have asthma", "Health", False, (None, Tier.WARM, MemoryStatus.LIVE)),
        ("I have asthma", "Chat", False, (None, Tier.COLD, MemoryStatus.SUPERSEDED)),
        ("I'm allergic to soy", "Health", False, (PinReason.SAFETY, Tier.HOT, MemoryStatus.LIVE)),
        ("I'm allergic to soy", "Fact", False, (None, Tier.WARM, MemoryStatus.LIVE)),
    ],
)
async def test_review_unpins_only_rejected_automatic_pin(review_messages, text, category, is_own_condition, expected):
    memory = (await review_messages({text: category}, is_own_condition))[text]
    assert (memory.pin, memory.tier, memory.status) == expected


async def test_review_never_unpins_user_pin(app, app_db, run_turn, review_messages):
    await run_turn("I have asthma")
    await app.memories.set_pinned(list(await load_memories(app_db)), True)
    assert (await review_messages({}, is_own_condition=False))["I have asthma"].pin is PinReason.USER


async def test_review_assigns_section_to_instruction(review_messages):
    text = "Jibu kwa ufupi kila wakati"
    assert (await review_messages({text: "Rule"}))[text].section is ProfileSection.INSTRUCTIONS


async def test_review_ignores_retracted_statement(review_messages):
    memories = await review_messages({"Nina mzio wa karanga": "Health", "just kidding": "Chat"})
    assert not any(memory.pin for memory in memories.values())


@pytest.mark.parametrize(
    ("rewording", "is_accepted"), [("I work as a baker in Leeds", True), ("I work as a pilot in Leeds", False)]
)
async def test_rewording_must_be_supported_by_quote(review_messages, model, rewording, is_accepted):
    text = (
        "I work as a baker in Leeds and honestly the early mornings in that little kitchen have been my whole life for "
        "eleven years."
    )
    model.default_structured_response = {"fact": rewording}
    assert list(await review_messages({text: "Fact"})) == [rewording if is_accepted else text]


async def test_model_that_fails_probe_changes_nothing(app, app_db, robin_id, run_turn):
    await run_turn("I love jazz")
    await app.consolidation.consolidate_now(robin_id)
    assert [memory.status for memory in (await load_memories(app_db)).values()] == [MemoryStatus.LIVE]


async def test_names_become_entities_without_model(app, robin_id, run_turn):
    for text in (
        "My sister Freya lives in Lisbon",
        "I have a cat called Miso",
        "I love Italian food and I'm learning Dutch in September",
        "my brother kofi works nights",
        "I work at Nokia",
    ):
        await run_turn(text)
    assert {entity.name: entity.kind for entity in await app.entities.list_entities(robin_id)} == {
        "Freya": EntityKind.PERSON,
        "kofi": EntityKind.PERSON,
        "Lisbon": EntityKind.PLACE,
        "Miso": EntityKind.PET,
        "Nokia": EntityKind.ORGANISATION,
    }
