from datetime import timedelta

import pytest
from sqlmodel import select

from companion.core.types.memories import (
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    PinReason,
    Tier,
)
from companion.core.types.messages import Role
from companion.memory.policy import MemoryPolicy
from companion.memory.supersession import find_superseding_memories
from companion.store.tables.memories import EvidenceRow, MemoryVersionRow
from companion.store.tables.personas import PersonaRow
from tests.support.memories import insert_memory, insert_message, load_memories, load_memory


async def test_duplicate_adds_evidence_without_new_row(db, persona_id):
    ids = {
        await insert_memory(db, persona_id, text) for text in ("My cat is Miso", "my cat is Miso!", "My  cat is Miso.")
    }
    assert len(ids) == 1
    assert len(await db.read(lambda db: db.exec(select(EvidenceRow)).all())) == 3


@pytest.mark.parametrize(
    ("fields", "tier", "pin"),
    [
        ({"importance": 6.9}, Tier.WARM, None),
        ({"importance": 7}, Tier.HOT, None),
        ({"kind": MemoryKind.NOTE}, Tier.HOT, None),
        ({"safety": True}, Tier.HOT, PinReason.SAFETY),
        ({"safety": True, "subject": MemorySubject.STORY}, Tier.HOT, None),
        ({"importance": 9, "policy": MemoryPolicy(2, False)}, Tier.WARM, None),
        ({"safety": True, "policy": MemoryPolicy(6, False)}, Tier.HOT, None),
    ],
)
async def test_new_memory_gets_initial_tier_and_pin(db, persona_id, fields, tier, pin):
    stored_memory = await load_memory(db, await insert_memory(db, persona_id, "Allergic to penicillin", **fields))
    assert (stored_memory.tier, stored_memory.pin) == (tier, pin)


async def test_role_play_memories_have_story_subject(db, persona_id):
    await db.write(lambda tx: setattr(tx.get(PersonaRow, persona_id), "role_play", True))
    stored_memory = await load_memory(db, await insert_memory(db, persona_id, "Allergic to silver", safety=True))
    assert (stored_memory.subject, stored_memory.pin) == (MemorySubject.STORY, None)


async def test_memory_without_user_evidence_is_rejected(db, persona_id):
    persona_message_id = await insert_message(db, persona_id, "You play the cello", Role.PERSONA)
    user_message_id = await insert_message(db, persona_id, "Hello")
    for evidence in [
        (),
        (Evidence(quote="cello", message_id=persona_message_id),),
        (Evidence(quote="cello", message_id=user_message_id),),
    ]:
        assert await insert_memory(db, persona_id, "Plays the cello", evidence=evidence) is None
    assert await load_memories(db) == {}


async def test_only_newer_evidence_supersedes(db, persona_id, clock):
    old_time = clock.now() - timedelta(days=900)
    love_id = await insert_memory(db, persona_id, "I love olives", safety=True)
    clock.advance(days=1)
    hate_id = await insert_memory(db, persona_id, "I hate olives now", supersedes=love_id)
    assert await insert_memory(db, persona_id, "I love olives", said_at=old_time) == love_id
    await insert_memory(db, persona_id, "Olives are the best", said_at=old_time, supersedes=hate_id)

    by_id = await load_memories(db)
    assert [entry.id for entry in by_id.values() if entry.status is MemoryStatus.LIVE] == [hate_id]
    assert (by_id[love_id].superseded_by, by_id[love_id].pin) == (hate_id, None)
    successors = await db.read(find_superseding_memories, range(1, 5))
    assert {message: [m.id for m in rows] for message, rows in successors.items()} == {
        1: [hate_id],
        3: [hate_id],
        4: [hate_id],
    }


async def test_superseded_text_can_be_stored_again(db, persona_id, clock):
    love_id = await insert_memory(db, persona_id, "I love olives")
    hate_id = await insert_memory(db, persona_id, "I hate olives now", supersedes=love_id)
    clock.advance(days=400)
    restated_id = await insert_memory(db, persona_id, "I love olives", supersedes=hate_id)
    assert [entry.id for entry in (await load_memories(db)).values() if entry.status is MemoryStatus.LIVE] == [
        restated_id
    ]


async def test_refinement_keeps_row_and_saves_previous_version(db, persona_id):
    memory_id = await insert_memory(db, persona_id, "my cat's Miso", origin=MemoryOrigin.DETECTED)
    assert await insert_memory(db, persona_id, "Has a cat called Miso", refines=memory_id) == memory_id
    assert (await load_memory(db, memory_id)).text == "Has a cat called Miso"
    assert await db.read(lambda db: db.exec(select(MemoryVersionRow.text)).all()) == ["my cat's Miso"]


@pytest.mark.parametrize("relation", ["supersedes", "refines"])
@pytest.mark.parametrize("shared", [False, True])
async def test_change_to_user_or_shared_memory_creates_proposal(db, persona_id, clock, relation, shared):
    memory_id = await insert_memory(
        db, None if shared else persona_id, "Lives in Lisbon", origin=MemoryOrigin.USER, evidence=()
    )
    original = await load_memory(db, memory_id)
    clock.advance(days=1)
    proposal = await load_memory(db, await insert_memory(db, persona_id, "Lives in Porto", **{relation: memory_id}))
    assert (proposal.status, proposal.replaces) == (MemoryStatus.PENDING, memory_id)
    assert await load_memory(db, memory_id) == original
