"""Tests of what is done with a model's answer about a memory's profile section."""

import pytest

from companion.core.types.memories import PinReason, ProfileSection
from companion.memory.consolidate.review import CATEGORY_QUESTION, SAFETY_QUESTION
from companion.memory.consolidate.section_job import SECTION_QUESTION
from tests.support.consolidation import import_statements, list_live_memories
from tests.support.memories import insert_memory, load_memory

HOME_FACT = "Ninaishi Mombasa karibu na bahari"


@pytest.fixture
def assign_sections(app, model, clock):
    """`await assign_sections(answer)` runs the background loops, and returns the texts that got `SECTION_QUESTION`."""

    async def assign_sections(answer, category="Fact"):
        answers = {
            SECTION_QUESTION.instructions: answer,
            CATEGORY_QUESTION.instructions: category,
            SAFETY_QUESTION.instructions: "Yes",
        }
        model.choose_answer = lambda request: answers.get(request.messages[0].text, "No")
        model.choice_requests.clear()
        await app.search.drain_index_queue()
        clock.advance(minutes=1)
        await app.run_pending_work()
        return [item.messages[-1].text for item in model.choice_requests if item.choices == SECTION_QUESTION.answers]

    return assign_sections


async def test_model_sections_memory_once(app_db, robin_id, assign_sections):
    memory_id = await insert_memory(app_db, robin_id, HOME_FACT)
    assert await assign_sections("Home") == [HOME_FACT]
    assert await assign_sections("Work") == []
    assert (await load_memory(app_db, memory_id)).section is ProfileSection.HOME


@pytest.mark.parametrize("answer", ["Other", "Sure!", {"Home": 0.6, "Work": 0.4}, {"Rule": 0.8, "Work": 0.2}])
async def test_unsure_answer_keeps_embedder_section(app_db, robin_id, assign_sections, answer):
    memory_id = await insert_memory(app_db, robin_id, "I work as a baker")
    assert await assign_sections(answer) == ["I work as a baker"]
    assert (await load_memory(app_db, memory_id)).section is ProfileSection.WORK


async def test_edited_or_moved_memory_is_not_sent(app, app_db, robin_id, assign_sections):
    edited_id, moved_id = [await insert_memory(app_db, robin_id, text) for text in ("I am a baker", HOME_FACT)]
    await app.memories.edit_memories([edited_id], text="I work as a baker")
    await app.memories.edit_memories([moved_id], section=ProfileSection.GOALS)
    assert await assign_sections("Home") == []


async def test_model_that_fails_probe_assigns_nothing(app, app_db, robin_id):
    memory_id = await insert_memory(app_db, robin_id, "I work as a baker")
    await app.search.drain_index_queue()
    memory = await load_memory(app_db, memory_id)
    assert await app.consolidation.assign_sections(robin_id) == ""
    assert await load_memory(app_db, memory_id) == memory


async def test_import_needs_consent_and_is_never_an_instruction(app, robin_id, tmp_path, assign_sections):
    await import_statements(app, robin_id, tmp_path, ["I work as a baker"])
    assert await assign_sections("Rule", "Rule") == []
    await app.consolidation.enqueue_imported(robin_id)
    assert await assign_sections("Rule", "Rule") == ["I work as a baker"]
    assert [memory.section for memory in await list_live_memories(app)] == [ProfileSection.WORK]


async def test_model_pins_remembered_health_fact(app, run_turn, assign_sections):
    await run_turn("Remember: nina mzio wa karanga")
    assert [memory.pin for memory in await list_live_memories(app)] == [None]
    await assign_sections("Health")
    assert [(item.pin, item.section) for item in await list_live_memories(app)] == [
        (PinReason.SAFETY, ProfileSection.HEALTH)
    ]
