import pytest

from companion.core.ports import StreamEnd
from companion.core.types.memories import MemoryKind
from tests.support.consolidation import (
    find_line_number,
    list_live_memories,
    list_live_texts,
    route_all_to_page,
    script_responses,
)

FOOD_FACTS = ["I love olives.", "I hate liver.", "I am vegetarian."]
MORE_FOOD_FACTS = ["I love figs.", "I love dates.", "I hate kale."]


def build_lines_response(prompt):
    rewrites = {"olives": "Loves olives", "liver": "Loves liver and onions"}
    statements = prompt.partition("<statements>")[2]
    lines = [
        {"statement": find_line_number(statements, key), "text": text}
        for key, text in rewrites.items()
        if key in statements
    ]
    return {"lines": [*lines, {"statement": 40, "text": "Owns a vineyard"}]}


@pytest.fixture
def build_pages(app, robin_id, run_turn, model, clock):
    async def send_and_synthesize(messages, **responses):
        script_responses(
            model, **({"PageRoutes": route_all_to_page("Food"), "RestatedLines": build_lines_response} | responses)
        )
        for text in messages:
            await run_turn(text)
        clock.advance(hours=1)
        await app.run_pending_work()
        return await list_live_memories(app, MemoryKind.TOPIC)

    return send_and_synthesize


async def find_fact(app, word):
    return next(memory for memory in await list_live_memories(app, MemoryKind.FACT) if word in memory.text)


async def test_page_contains_only_lines_supported_by_memories(build_pages):
    [page] = await build_pages(FOOD_FACTS)
    assert (page.title, page.text) == ("Food", "- Loves olives\n- I hate liver.\n- I am vegetarian.")


@pytest.mark.parametrize("title", ["Life in Oslo", "I love liver"])
async def test_ungrounded_title_is_replaced_by_default(build_pages, title):
    [page] = await build_pages(FOOD_FACTS, PageRoutes=route_all_to_page(title))
    assert page.title == "Other things"


async def test_trashing_memory_removes_line_and_undo_restores_it(app, build_pages):
    [page] = await build_pages(FOOD_FACTS)
    await app.memories.trash_memories([(await find_fact(app, "olives")).id])
    assert await list_live_texts(app, MemoryKind.TOPIC) == ["- I hate liver.\n- I am vegetarian."]
    await app.undo()
    assert await list_live_texts(app, MemoryKind.TOPIC) == [page.text]


async def test_line_is_removed_when_memory_is_edited_superseded_or_deleted(app, robin_id, build_pages, run_turn):
    await build_pages(FOOD_FACTS)
    await app.memories.edit_memory((await find_fact(app, "liver")).id, text="I hate livers of geese.")
    await run_turn("I hate olives now.")
    assert await list_live_texts(app, MemoryKind.TOPIC) == ["- I am vegetarian."]

    conversation = app.chat.open(robin_id)
    await conversation.delete_message(
        next(message.id for message in await conversation.list_messages() if "vegetarian" in message.text)
    )
    assert await list_live_memories(app, MemoryKind.TOPIC) == []


async def test_undo_does_not_restore_superseded_line(app, build_pages, run_turn):
    await build_pages(FOOD_FACTS)
    await app.memories.trash_memories([(await find_fact(app, "liver")).id])
    await run_turn("I hate olives now.")
    await app.undo()
    assert await list_live_texts(app, MemoryKind.TOPIC) == ["- I hate liver.\n- I am vegetarian."]


async def test_truncated_response_leaves_page_unchanged_and_is_retried(build_pages):
    [before] = await build_pages(FOOD_FACTS)
    [after] = await build_pages(MORE_FOOD_FACTS, RestatedLines=['{"lines": [', StreamEnd(truncated=True)])
    assert after.text == before.text
    [page] = await build_pages([])
    assert len(page.text.splitlines()) == 6


async def test_user_edited_page_is_continued_on_new_page(app, build_pages):
    [page] = await build_pages(FOOD_FACTS)
    await app.memories.edit_memory(page.id, text="Mine now")
    edited_page, continuation = await build_pages(MORE_FOOD_FACTS)
    assert (edited_page.text, continuation.title, len(continuation.text.splitlines())) == ("Mine now", "Food (2)", 3)
