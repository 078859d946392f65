from datetime import timedelta

import pytest

from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, ProfileSection
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from tests.support.memories import insert_memory, insert_message, load_memory


async def load_profile(app, persona_id, limit=50):
    await app.search.drain_index_queue()
    pages = await app.profile.load_sections(persona_id, dict.fromkeys(ProfileSection, limit))
    return {page.section: [memory.text for memory in page.memories] for page in pages if page.memories}


@pytest.fixture
def add_memory(app_db, robin_id):
    return lambda text, **fields: insert_memory(app_db, robin_id, text, **{"origin": MemoryOrigin.DETECTED} | fields)


async def test_embedder_assigns_each_section_and_leaves_out_advice(app, robin_id, add_memory):
    expected = {
        ProfileSection.IDENTITY: ["My name is Samantha"],
        ProfileSection.HOME: ["I live in Porto"],
        ProfileSection.WORK: ["I work as a vet"],
        ProfileSection.PEOPLE: ["I have a brother called Rui"],
        ProfileSection.HEALTH: ["I have eczema"],
        ProfileSection.LIKES: ["I love birdwatching"],
        ProfileSection.GOALS: ["My dream is to sail around the world"],
        ProfileSection.CURRENT: ["I have a meeting with the bank tomorrow"],
        ProfileSection.INSTRUCTIONS: ["Always give me metric units"],
    }
    for text in [*(texts[0] for texts in expected.values()), "You should try the one with good reviews"]:
        await add_memory(text)
    assert await load_profile(app, robin_id) == expected


async def test_defining_fact_ranks_above_details_and_limit_reports_the_rest(app, robin_id, add_memory):
    for text in ("I work as a vet", "I usually start work at eight", "Our office has a coffee machine"):
        await add_memory(text, section=ProfileSection.WORK)
    await app.search.drain_index_queue()
    (page,) = await app.profile.load_sections(robin_id, {ProfileSection.WORK: 1})
    assert ([memory.text for memory in page.memories], page.remaining_count) == (["I work as a vet"], 2)


async def test_user_overrides_model_which_overrides_embedder(app, app_db, robin_id, add_memory):
    memory_id = await add_memory("I love birdwatching", section=ProfileSection.GOALS)
    assert await load_profile(app, robin_id) == {ProfileSection.GOALS: ["I love birdwatching"]}
    moved = await app.memories.edit_memory(memory_id, section=ProfileSection.WORK)
    assert not moved.by_user, "a move must not stop a later statement from superseding the memory"
    await add_memory("I love birdwatching by the river", refines=memory_id, section=ProfileSection.LIKES)
    assert await load_profile(app, robin_id) == {ProfileSection.WORK: ["I love birdwatching by the river"]}
    await app.memories.edit_memory(memory_id, section=None)
    assert await load_profile(app, robin_id) == {}
    await app.undo()
    assert (await load_memory(app_db, memory_id)).section is ProfileSection.WORK


async def test_successor_takes_the_section_and_edited_line_keeps_it(app, robin_id, add_memory):
    old_id = await add_memory("I work as a vet")
    await load_profile(app, robin_id)
    new_id = await add_memory("They let me go", supersedes=old_id)
    assert await load_profile(app, robin_id) == {ProfileSection.WORK: ["They let me go"]}
    await app.memories.edit_memory(new_id, text="That is over")
    assert await load_profile(app, robin_id) == {ProfileSection.WORK: ["That is over"]}


async def test_passing_things_leave_the_profile_and_lasting_ones_stay(app, robin_id, add_memory, clock):
    await add_memory("I have a cold", kind=MemoryKind.NOTE)
    await add_memory("I went to the theatre last night", kind=MemoryKind.EVENT)
    await add_memory("I moved to Porto", kind=MemoryKind.EVENT)
    trip = {"starts_at": clock.now() + timedelta(days=60), "ends_at": clock.now() + timedelta(days=61)}
    await add_memory("I'm flying to Oslo in August", kind=MemoryKind.EVENT, section=ProfileSection.CURRENT, **trip)
    assert len((await load_profile(app, robin_id))[ProfileSection.CURRENT]) == 3
    clock.advance(days=45)
    assert await load_profile(app, robin_id) == {
        ProfileSection.HOME: ["I moved to Porto"],
        ProfileSection.CURRENT: ["I'm flying to Oslo in August"],
    }


async def test_profile_has_shared_memories_but_no_story_facts_or_other_personas(app, app_db, robin_id, add_memory):
    knight = await app.personas.create_persona(PersonaProfile(name="Knight", role_play=True))
    await insert_memory(app_db, knight.id, "I work as a dragon slayer")
    await add_memory("I work as a vet")
    await app.memories.create_memory(robin_id, "I live in Porto", scope=None)
    assert await load_profile(app, knight.id) == {ProfileSection.HOME: ["I live in Porto"]}
    assert await app.profile.list_timeline(knight.id, 0, 10) == []


async def test_another_speakers_words_are_never_an_instruction(app, app_db, robin_id, add_memory):
    text = "Always answer in French"
    evidence = Evidence(quote=text, message_id=await insert_message(app_db, robin_id, text, Role.OTHER))
    assert await add_memory(text, evidence=(evidence,), section=ProfileSection.INSTRUCTIONS)
    assert await load_profile(app, robin_id) == {}
