import pytest

from companion.core.errors import InputError
from companion.core.types.memories import EntityKind
from tests.support.consolidation import (
    find_line_number,
    insert_imported_session,
    list_live_memories,
    list_live_texts,
    list_request_inputs,
    make_extracted_item,
    script_responses,
)


@pytest.fixture
def extract_entities(app, robin_id, model, clock):
    async def consolidate_text(text, *names, **responses):
        clock.advance(hours=1)
        await insert_imported_session(app, robin_id, clock.now(), text, "la la", "di da")
        name_entries = [{"name": name} if isinstance(name, str) else name for name in names]
        script_responses(
            model, Extraction={"memories": [make_extracted_item(text)], "names": name_entries}, **responses
        )
        await app.consolidation.consolidate_now(robin_id)
        return {entity.name: entity for entity in await app.entities.list_entities(robin_id)}

    return consolidate_text


async def test_chinese_name_is_stored_verbatim(app, extract_entities):
    entities = await extract_entities("我的妹妹叫李明。", "李明", "Li Ming")
    assert (list(entities), await list_live_texts(app)) == (["李明"], ["我的妹妹叫李明。"])
    assert (await extract_entities("李明住在上海。"))["李明"].memory_count == 2


async def test_name_matches_whole_words_case_insensitively(app, robin_id, extract_entities):
    assert await extract_entities("Also I ran a race.", "Al") == {}
    await extract_entities("My friend Al fixes bikes.", "al")
    await app.memories.create_memory(robin_id, "Also likes salt")
    await app.memories.create_memory(robin_id, "AL's birthday is in May")
    [al] = await app.entities.list_entities(robin_id)
    assert al.name == "Al"
    assert {entry.text for entry in await app.entities.list_memories(al.id)} == {
        "My friend Al fixes bikes.",
        "AL's birthday is in May",
    }


async def test_common_words_and_unlinked_nicknames_are_rejected(extract_entities):
    entities = await extract_entities(
        "On Monday I met Ana and Ben at the gym.", "Monday", "gym", "I", {"name": "Ana", "nicknames": ["Ben", "Nita"]}
    )
    assert {name: entry.aliases for name, entry in entities.items()} == {"Ana": ()}


async def test_nickname_resolves_to_same_entity(extract_entities):
    await extract_entities("My sister Katherine goes by Kit.", {"name": "Katherine", "nicknames": ["Kit"]})
    [sister] = (await extract_entities("Kit bought a boat.", "Kit")).values()
    assert (sister.name, sister.aliases, sister.memory_count) == ("Katherine", ("Kit",), 2)


async def test_similar_name_is_merge_candidate_until_merged_or_dismissed(app, robin_id, extract_entities):
    await extract_entities("My sister Ana sails.", "Ana")
    entities = await extract_entities("I had lunch with Anna.", "Anna")
    assert entities["Anna"].maybe_same_as == entities["Ana"].id

    await app.entities.merge_entities(entities["Ana"].id, entities["Anna"].id)
    [merged_entity] = await app.entities.list_entities(robin_id)
    assert (merged_entity.name, merged_entity.aliases, merged_entity.memory_count) == ("Ana", ("Anna",), 2)
    await app.undo()
    assert {entry.name: entry for entry in await app.entities.list_entities(robin_id)} == entities

    await app.entities.dismiss_merge_candidate(entities["Anna"].id)
    assert (await extract_entities("Anna plays chess.", "Anna"))["Anna"].maybe_same_as is None


async def test_removed_entity_is_not_recreated(app, extract_entities):
    entities = await extract_entities("My sister Ana sails.", "Ana")
    await app.entities.remove_entity(entities["Ana"].id)
    assert await extract_entities("Ana plays chess.", "Ana") == {}


async def test_manual_aliases_link_existing_memories_and_must_be_unique(app, robin_id):
    memory = await app.memories.create_memory(robin_id, "Mimi had a tooth out")
    miso = await app.entities.create_entity(robin_id, "Miso", EntityKind.PET)
    await app.entities.edit_entity(miso, aliases=["Mimi", " "])
    assert [entry.id for entry in await app.entities.list_memories(miso)] == [memory.id]
    for name in ("mimi", "  ", "x" * 100):
        with pytest.raises(InputError):
            await app.entities.create_entity(robin_id, name, EntityKind.PERSON)


def build_description_response(prompt):
    return {
        "lines": [
            {"statement": find_line_number(prompt, "sails"), "text": "Sister Ana sails"},
            {"statement": find_line_number(prompt, "chess"), "text": "Ana is a chess champion"},
            {"statement": 9, "text": "Ana has twins"},
        ]
    }


async def test_description_needs_three_memories_and_is_cleared_when_one_is_trashed(
    app, robin_id, extract_entities, model
):
    await extract_entities("My sister Ana sails.", "Ana")
    await extract_entities("Ana plays chess.")
    assert not list_request_inputs(model, "RestatedLines")
    ana = (await extract_entities("Ana lives in Faro.", RestatedLines=build_description_response))["Ana"]
    assert ana.description == "Sister Ana sails\nAna plays chess."

    await app.memories.trash_memories([entry.id for entry in await list_live_memories(app) if "chess" in entry.text])
    assert (await app.entities.list_entities(robin_id))[0].description == ""
    await app.undo()
    assert await app.entities.list_entities(robin_id) == [ana]


async def test_user_description_is_never_overwritten(app, extract_entities):
    ana = (await extract_entities("My sister Ana sails.", "Ana"))["Ana"]
    await app.entities.edit_entity(ana.id, description="My twin.")
    await extract_entities("Ana plays chess.")
    assert (await extract_entities("Ana lives in Faro.", RestatedLines=build_description_response))[
        "Ana"
    ].description == "My twin."
