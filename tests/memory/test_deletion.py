"""Deletion tests that run through the whole app, to check what reaches the prompt."""

import asyncio
from datetime import timedelta

import pytest
from sqlmodel import select

from companion.core.types.browsing import MemoryFilter
from companion.core.types.memories import Evidence, MemoryKind, MemoryOrigin, MemoryStatus
from companion.core.types.messages import Role
from companion.core.types.personas import PersonaProfile
from companion.core.types.proactive import DecisionOutcome
from companion.store.tables.messages import MessageRow
from companion.store.tables.proactive import DecisionRow
from companion.store.tables.sources import SourceRow
from tests.support.consolidation import make_extracted_item, script_responses
from tests.support.memories import insert_memory, insert_message, list_redacted_texts, load_memories, load_memory
from tests.support.polling import wait_until


@pytest.fixture
def db(app_db):
    return app_db


async def list_live_texts(db):
    return [entry.text for entry in (await load_memories(db)).values() if entry.status is MemoryStatus.LIVE]


async def get_recalled_text(app, robin, text):
    return " ".join(hit.text for hit in await app.search.recall_hits(robin, text)).lower()


async def seed_lupus_history(db, robin):
    message_id = await insert_message(db, robin, "Rainy day here. I was diagnosed with lupus. Anyway, lunch time.")
    reply = await insert_message(db, robin, "Lupus is hard. What is for lunch?", Role.PERSONA)
    quote = Evidence(quote="diagnosed with lupus", message_id=message_id)
    fact = await insert_memory(db, robin, "Has lupus", evidence=(quote,), importance=9)
    evidence = (Evidence(message_id=message_id), Evidence(message_id=reply))
    await insert_memory(
        db, robin, "Sam spoke of an illness, then of lunch", kind=MemoryKind.SUMMARY, evidence=evidence, importance=8
    )
    await insert_memory(
        db, robin, "Sam is brave about it", kind=MemoryKind.THOUGHT, evidence=(Evidence(basis_id=fact),), importance=8
    )
    await insert_message(db, robin, "Soup")
    await insert_message(db, robin, "Good choice. And how is the lupus today?", Role.PERSONA)
    return fact, quote


async def test_trash_excludes_fact_from_all_reads_and_undo_restores_it(app, db, robin_id, run_turn, model):
    fact, quote = await seed_lupus_history(db, robin_id)
    before = await load_memories(db), await list_redacted_texts(db)
    assert [entry.kind for entry in (await app.memories.find_dependants([fact])).memories] == [
        MemoryKind.SUMMARY,
        MemoryKind.THOUGHT,
    ]

    await app.memories.trash_memories([fact])
    assert await list_live_texts(db) == []
    assert await list_redacted_texts(db) == [
        "Rainy day here. Anyway, lunch time.",
        "What is for lunch?",
        "Soup",
        "Good choice.",
    ]
    assert "lupus" not in await get_recalled_text(app, robin_id, "lupus")
    await app.undo()
    assert (await load_memories(db), await list_redacted_texts(db)) == before

    await app.redo()
    assert await insert_memory(db, robin_id, "Sam lives with a chronic illness", evidence=(quote,)) is None
    await run_turn("What do you know of my health?")
    assert not any(word in model.last_prompt.lower() for word in ("lupus", "illness", "brave"))


async def test_reply_completed_after_trash_is_redacted(app, db, robin_id, model):
    model.replies.append(["Noted. ", gate := asyncio.Event(), "No penicillin for you."])
    chat = app.chat.open(robin_id)
    await chat.send_message("I am allergic to penicillin.")
    (detected,) = await wait_until(lambda: app.memories.list_live_memories(robin_id))
    await app.memories.trash_memories([detected.memory.id])
    gate.set()
    await chat.wait_until_idle()
    assert await list_redacted_texts(db) == ["", ""]
    assert "penicillin" not in repr(await app.chat.list_traces(robin_id))
    await app.undo()
    assert await list_redacted_texts(db) == ["I am allergic to penicillin.", "Noted. No penicillin for you."]


async def test_trash_covers_traces_paraphrases_and_proactive_messages(app, db, robin_id, run_turn, model, clock):
    await run_turn("My brother Declan is in prison.")
    await run_turn("I keep bees.")
    script_responses(model, Extraction={"memories": [make_extracted_item("Declan is a convict")]})
    await app.consolidation.consolidate_now(robin_id)
    fact = (await app.memories.list_live_memories(robin_id))[0].memory.id
    message_id = await insert_message(db, robin_id, "How are you holding up, with him locked away?", Role.PERSONA)
    fields = {"persona_id": robin_id, "verdict": DecisionOutcome.SENT, "memory_id": fact, "message_id": message_id}
    await db.write(lambda tx: tx.add(DecisionRow(**fields, first_at=tx.now, last_at=tx.now)))

    async def dump_traces():
        return repr([await app.chat.list_traces(robin_id), await app.consolidation.list_traces(robin_id)])

    assert "in prison" in await dump_traces()
    assert "convict" in await dump_traces()
    await app.memories.trash_memories([fact])
    assert "Declan" not in await dump_traces()
    clock.advance(minutes=1)
    await run_turn("Declan, my brother, is in prison")
    assert "locked away" not in model.last_prompt
    assert await list_live_texts(db) == ["I keep bees."]


async def test_thought_is_withdrawn_while_basis_is_superseded(app, db, robin_id):
    old = await insert_memory(db, robin_id, "Loves olives")
    await insert_memory(
        db, robin_id, "Olives make them happy", kind=MemoryKind.THOUGHT, evidence=(Evidence(basis_id=old),)
    )
    await insert_memory(db, robin_id, "Hates olives", supersedes=old)
    assert await list_live_texts(db) == ["Hates olives"]
    await app.memories.reinstate_memory(old)
    assert await list_live_texts(db) == ["Loves olives", "Olives make them happy"]


async def test_restore_reinstates_dependants_and_redacted_text(app, db, robin_id):
    fact, _ = await seed_lupus_history(db, robin_id)
    before = await load_memories(db), await list_redacted_texts(db)
    await app.memories.trash_memories([fact])
    assert len(await app.memories.get_page(robin_id, MemoryFilter(status=MemoryStatus.RETRACTED))) == 3
    await app.memories.restore_memories([fact])
    assert (await load_memories(db), await list_redacted_texts(db)) == before


async def test_purge_preserves_kept_dependants_and_redactions(app, db, robin_id, clock):
    start_time = clock.now()
    fact, _ = await seed_lupus_history(db, robin_id)
    await app.memories.trash_memories([fact], keep_dependants=True)
    clock.advance(days=30)
    assert (await app.tiers.run_maintenance()).purged == 0
    clock.advance(seconds=1)
    assert (await app.tiers.run_maintenance()).purged == 1
    assert len(await list_live_texts(db)) == 2
    assert "lupus" not in " ".join(await list_redacted_texts(db)).lower()
    assert await insert_memory(db, robin_id, "Has lupus", said_at=start_time - timedelta(days=9)) is None
    clock.advance(days=1)
    assert await insert_memory(db, robin_id, "Has lupus") is not None


async def test_trash_preserves_other_facts_sharing_a_term(app, db, robin_id):
    age = await insert_memory(db, robin_id, "My cat Miso is nine")
    await insert_memory(db, robin_id, "Miso hates the vet")
    await insert_message(db, robin_id, "Hello again")
    await insert_message(db, robin_id, "How is Miso?", Role.PERSONA)
    await app.memories.trash_memories([age])
    assert await list_live_texts(db) == ["Miso hates the vet"]
    assert await list_redacted_texts(db) == ["", "Miso hates the vet", "Hello again", "How is Miso?"]


async def test_trashing_successor_does_not_expose_predecessor(app, db, robin_id):
    love = await insert_memory(db, robin_id, "I love olives")
    await app.memories.trash_memories([await insert_memory(db, robin_id, "I hate olives now", supersedes=love)])
    assert await app.search.recall_hits(robin_id, "olives") == []


async def test_trash_redacts_fact_in_source_document(app, db, robin_id):
    text = "I keep bees. My salary is 52,000 euros."
    source = await db.write(
        lambda tx: tx.insert(SourceRow(persona_id=robin_id, name="me", text=text, changed_at=tx.now)).id
    )
    evidence = (Evidence(quote="My salary is 52,000 euros", source_id=source),)
    await app.memories.trash_memories([await insert_memory(db, robin_id, "Earns 52,000 a year", evidence=evidence)])
    assert "52,000" not in await get_recalled_text(app, robin_id, "salary")
    assert await insert_memory(db, robin_id, "Is well paid", evidence=evidence) is None
    assert [hit.text for hit in await app.search.recall_hits(robin_id, "bees")] == ["I keep bees."]


async def test_correction_reaches_prompt_and_blocks_reextraction(app, db, robin_id, run_turn, model, clock):
    evidence = Evidence(quote="My sister is Ana", message_id=await insert_message(db, robin_id, "My sister is Ana"))
    sister = await insert_memory(db, robin_id, "Sister is called Ana", evidence=(evidence,), importance=8)
    await insert_memory(db, robin_id, "Sam spoke of Ana", kind=MemoryKind.SUMMARY, evidence=(evidence,), importance=8)
    await app.memories.edit_memory(sister, text="Sister is called Anna")

    clock.advance(hours=1)
    assert await insert_memory(db, robin_id, "Sister is called Ana", evidence=(evidence,), supersedes=sister) is None
    assert await insert_memory(db, robin_id, "Ana is Sam's sibling", evidence=(evidence,), refines=sister) is None
    clock.advance(days=400)
    await app.tiers.run_maintenance()
    assert await list_live_texts(db) == ["Sister is called Anna"]
    await run_turn("What is my sister called?")
    assert "Sister is called Anna" in model.last_prompt
    assert "called Ana" not in model.last_prompt
    assert "spoke of Ana" not in model.last_prompt


async def test_prompt_pairs_outdated_statement_with_replacement(db, robin_id, run_turn, model, clock):
    love = await insert_memory(db, robin_id, "I love olives")
    clock.advance(days=3)
    await insert_memory(db, robin_id, "Hates olives", quote="Those briny things disgust me these days", supersedes=love)
    await run_turn("Shall we talk about the weather?")
    assert "I love olives" in model.last_prompt
    assert "Hates olives" in model.last_prompt


async def test_evidence_cascade_follows_active_reply_version(app, db, robin_id, run_turn, model):
    model.replies.extend(["I will tell you about Oslo.", "Hello there."])
    greeting = await run_turn("Hello")
    chat = app.chat.open(robin_id)
    reply = (await chat.list_messages())[-1]
    evidence = Evidence(quote="tell you about Oslo", message_id=reply.id)
    promise = await insert_memory(
        db, robin_id, "Tell Sam about Oslo", kind=MemoryKind.PROMISE, evidence=(evidence,), importance=8
    )
    await insert_memory(
        db, robin_id, "Oslo came up", kind=MemoryKind.SUMMARY, evidence=(Evidence(message_id=greeting.id), evidence)
    )
    await insert_memory(
        db, robin_id, "I dream of Oslo", kind=MemoryKind.THOUGHT, evidence=(Evidence(basis_id=promise),)
    )

    await chat.regenerate_reply(reply.id)
    await chat.wait_until_idle()
    await run_turn("Which city did you mention?")
    assert "Oslo" not in model.last_prompt
    assert await list_live_texts(db) == []
    assert not any((await app.memories.get_counts(robin_id)).values())

    await chat.select_version(reply.id)
    assert len(await list_live_texts(db)) == 3
    await chat.delete_message(reply.id)
    assert await load_memories(db) == {}
    await app.undo()
    assert len(await list_live_texts(db)) == 3


async def test_message_deletion_removes_only_unsupported_memories(app, db, robin_id):
    await insert_memory(db, robin_id, "My cat is Miso")
    await insert_memory(db, robin_id, "My cat is Miso")
    await app.memories.set_pinned([await insert_memory(db, robin_id, "I play the oboe")], True)
    await app.chat.open(robin_id).delete_message(1)
    await app.chat.open(robin_id).delete_message(3)
    assert await list_live_texts(db) == ["My cat is Miso", "I play the oboe"]


@pytest.mark.parametrize("relation", ["supersedes", "refines"])
async def test_deleting_later_message_restores_previous_memory(app, db, robin_id, relation):
    first = await insert_memory(db, robin_id, "My sister lives in Lisbon")
    await insert_memory(db, robin_id, "My sister lives in Oslo", **{relation: first})
    await app.chat.open(robin_id).delete_message(2)
    assert await list_live_texts(db) == ["My sister lives in Lisbon"]
    await app.undo()
    assert await list_live_texts(db) == ["My sister lives in Oslo"]


async def test_deleting_middle_of_supersession_chain_relinks_it(app, db, robin_id):
    first = await insert_memory(db, robin_id, "Lives in Lisbon")
    second = await insert_memory(db, robin_id, "Lives in Porto", supersedes=first)
    third = await insert_memory(db, robin_id, "Lives in Faro", supersedes=second)
    await app.chat.open(robin_id).delete_message(2)
    assert await list_live_texts(db) == ["Lives in Faro"]
    assert (await load_memory(db, first)).superseded_by == third


async def test_excluded_message_stays_in_chat_but_not_in_prompt(app, db, robin_id, run_turn, model):
    await insert_memory(db, robin_id, "Owes Teo money", quote="I owe Teo money. It is embarrassing.")
    await app.memories.forget_message(1)
    await run_turn("What were we saying?")
    assert not any(word in model.last_prompt for word in ("Teo", "embarrassing"))
    assert "Teo" in await db.read(lambda db: db.exec(select(MessageRow.text)).first())


async def test_persona_accesses_only_own_and_shared_memories(app, db, robin_id, run_turn, model):
    kit = (await app.personas.create_persona(PersonaProfile(name="Kit"))).id
    secret = await insert_memory(db, kit, "My locker code is 4417", importance=9)
    await app.memories.create_memory(kit, "My locker is blue", scope=None)
    await run_turn("What about my locker?")
    assert "blue" in model.last_prompt
    assert "4417" not in model.last_prompt
    assert [entry.memory.text for entry in await app.memories.list_live_memories(robin_id)] == ["My locker is blue"]

    await insert_memory(db, robin_id, "My locker code is 9000", supersedes=secret, origin=MemoryOrigin.DETECTED)
    assert (await load_memory(db, secret)).status is MemoryStatus.LIVE
    assert (
        await insert_memory(db, robin_id, "A thought", kind=MemoryKind.THOUGHT, evidence=(Evidence(basis_id=secret),))
        is None
    )
