from datetime import timedelta

import pytest

from companion.core.errors import InputError
from companion.core.types.browsing import MemoryFilter
from companion.core.types.memories import (
    CommitmentOutcome,
    EntityKind,
    Evidence,
    MemoryKind,
    MemoryOrigin,
    MemoryStatus,
    MemorySubject,
    NewMemory,
    PinReason,
    Tier,
)
from companion.core.types.messages import Role
from companion.memory.policy import MemoryPolicy
from companion.memory.writing.writer import store_memories
from companion.store.tables.entities import AliasRow, EntityRow
from companion.store.tables.imports import ImportRow
from tests.support.memories import DEFAULT_POLICY, insert_memory, insert_message, load_memories, load_memory


@pytest.fixture
def db(app_db):
    return app_db


async def list_texts(app, robin, *paging, **criteria):
    return [item.memory.text for item in await app.memories.get_page(robin, MemoryFilter(**criteria), *paging)]


async def test_listing_applies_filters_and_pagination(app, db, robin_id, clock):
    start_time = clock.now()
    await insert_memory(db, robin_id, "Likes tea")
    clock.advance(days=1)
    await insert_memory(db, robin_id, "Flew to Rome", kind=MemoryKind.EVENT, starts_at=start_time - timedelta(days=90))
    clock.advance(days=1)
    await app.memories.create_memory(robin_id, "Is left-handed", scope=None)
    await app.memories.trash_memories(
        [await insert_memory(db, robin_id, "Paid 100% of it"), await insert_memory(db, robin_id, "Owns 100 hats")]
    )

    def insert_entity(tx):
        entity = tx.insert(EntityRow(persona_id=robin_id, kind=EntityKind.PLACE, name="Rome"))
        return tx.insert(AliasRow(entity_id=entity.id, text="Rome")).entity_id

    assert await list_texts(app, robin_id) == ["Is left-handed", "Flew to Rome", "Likes tea"]
    assert await list_texts(app, robin_id, 1, 1) == ["Flew to Rome"]
    assert await list_texts(app, robin_id, kinds={MemoryKind.EVENT}) == ["Flew to Rome"]
    assert (
        await list_texts(app, robin_id, tiers={Tier.HOT})
        == await list_texts(app, robin_id, shared=True)
        == ["Is left-handed"]
    )
    assert await list_texts(app, robin_id, shared=False) == ["Flew to Rome", "Likes tea"]
    assert await list_texts(app, robin_id, until=start_time) == ["Flew to Rome"]
    assert await list_texts(app, robin_id, since=start_time, until=start_time + timedelta(days=1)) == ["Likes tea"]
    assert await list_texts(app, robin_id, entity_id=await db.write(insert_entity)) == ["Flew to Rome"]
    assert await list_texts(app, robin_id, text="rome") == ["Flew to Rome"]
    assert await list_texts(app, robin_id, text="rome", kinds={MemoryKind.FACT}) == []
    assert await list_texts(app, robin_id, text="100%", status=MemoryStatus.RETRACTED) == ["Paid 100% of it"]
    counts = await app.memories.get_counts(robin_id)
    assert (counts[MemoryStatus.LIVE], counts[MemoryStatus.RETRACTED]) == (3, 2)


async def test_detail_lists_history_and_reinstate_restores_predecessor(app, db, robin_id, clock):
    lisbon = await insert_memory(db, robin_id, "Lives in Lisbon")
    clock.advance(days=300)
    move_time = clock.now()
    porto = await insert_memory(db, robin_id, "Lives in Oporto", quote="We got the keys in Porto", supersedes=lisbon)
    clock.advance(days=1)
    await app.memories.edit_memory(porto, text="Lives in Porto")

    detail = await app.memories.get_detail(porto)
    assert [(item.quote, item.role, item.time) for item in detail.evidence] == [
        ("We got the keys in Porto", Role.USER, move_time)
    ]
    assert [(item.text, item.until, item.memory_id) for item in detail.history] == [
        ("Lives in Porto", None, porto),
        ("Lives in Oporto", clock.now(), porto),
        ("Lives in Lisbon", move_time, lisbon),
    ]
    await app.memories.reinstate_memory(lisbon)
    assert await list_texts(app, robin_id) == ["Lives in Lisbon"]
    assert (await app.memories.get_detail(porto)).replaced_by.id == lisbon


@pytest.mark.parametrize(
    "change",
    [
        {"text": "Likes coffee"},
        {"kind": MemoryKind.PROMISE},
        {"importance": 2},
        {"tier": Tier.COLD},
        {"pinned": True},
        {"scope": None},
        {"kind": MemoryKind.NOTE, "lifetime": timedelta(days=2)},
    ],
)
async def test_each_edit_is_one_undo_step(app, db, robin_id, clock, change):
    tea = await insert_memory(db, robin_id, "Likes tea")
    snapshot = await load_memories(db)
    clock.advance(days=9)
    edited_memory = await app.memories.edit_memory(tea, **change)
    assert edited_memory != snapshot[tea]
    assert edited_memory.by_user == ("tier" not in change)
    assert edited_memory.expires_at == (clock.now() + change["lifetime"] if "lifetime" in change else None)
    await app.undo()
    assert await load_memories(db) == snapshot


@pytest.mark.parametrize(
    "change", [{"text": " "}, {"text": "x" * 50_001}, {"importance": float("nan")}, {"scope": None}, {"scope": 99}]
)
async def test_invalid_edit_raises_input_error(app, db, robin_id, change):
    story = await insert_memory(db, robin_id, "Is a dragon", subject=MemorySubject.STORY)
    with pytest.raises(InputError):
        await app.memories.edit_memory(story, **change)


async def test_note_with_zero_lifetime_expires_on_next_maintenance(app, robin_id):
    note = await app.memories.create_memory(robin_id, "On the train", kind=MemoryKind.NOTE)
    await app.memories.edit_memory(note.id, lifetime=timedelta(0))
    assert (await app.tiers.run_maintenance(robin_id)).summary == "Notes that ran out: 1."


async def test_completing_promise_sets_outcome_and_demotes_it(app, db, robin_id):
    promise = await insert_memory(db, robin_id, "Ask about the exam", kind=MemoryKind.PROMISE, importance=8)
    await app.memories.set_done([promise])
    completed_memory = await load_memory(db, promise)
    assert (completed_memory.outcome, completed_memory.tier) == (CommitmentOutcome.DONE, Tier.WARM)


async def test_approve_and_reject_empty_review_queue(app, db, robin_id):
    review_policy = MemoryPolicy(800, ask_first=True)
    allergy = await insert_memory(db, robin_id, "Allergic to nuts", safety=True, policy=review_policy)
    tea = await insert_memory(db, robin_id, "Likes tea", policy=review_policy)
    assert await list_texts(app, robin_id) == []
    await app.memories.approve_memories([allergy])
    await app.memories.reject_memories([tea])
    assert (await load_memory(db, allergy)).pin is PinReason.SAFETY
    assert await insert_memory(db, robin_id, "Likes tea", policy=review_policy) is None
    assert await list_texts(app, robin_id, status=MemoryStatus.PENDING) == []


async def test_approved_proposal_inherits_scope_and_pin(app, db, robin_id, clock):
    user_memory = await app.memories.create_memory(robin_id, "Lives in Lisbon", scope=None, pinned=True)
    clock.advance(days=1)
    proposal = await insert_memory(db, robin_id, "Lives in Porto", supersedes=user_memory.id)
    (item,) = await app.memories.get_page(robin_id, MemoryFilter(status=MemoryStatus.PENDING))
    assert item.would_replace == "Lives in Lisbon"
    await app.memories.approve_memories([proposal])
    (current,) = await app.memories.list_live_memories(robin_id)
    assert (current.memory.id, current.memory.persona_id, current.memory.pin) == (proposal, None, PinReason.USER)
    assert current.quotes == ("Lives in Porto",)


async def test_tier_statistics_report_history_moves_and_counts(app, db, robin_id, clock):
    hot_id = await insert_memory(db, robin_id, "Lives in Porto", importance=8)
    await app.memories.create_memory(robin_id, "Is left-handed", scope=None, pinned=True)
    assert [item.demotes_at for item in await app.tiers.list_tier_entries(robin_id, Tier.HOT)] == [
        None,
        clock.now() + timedelta(days=1),
    ]
    await app.run_pending_work()
    clock.advance(days=3)
    await app.run_pending_work()
    await app.tiers.move_memories([hot_id], Tier.COLD)

    assert [(day.hot, day.warm, day.cold) for day in await app.tiers.list_daily_counts(robin_id)] == [(2, 0, 0)] * 3 + [
        (1, 0, 1)
    ]
    assert [item.move.reason for item in await app.tiers.list_recent_moves(robin_id, 2)] == [
        "Moved by you",
        "Unused for a day",
    ]
    overview = await app.tiers.get_overview(robin_id)
    assert (overview.counts[Tier.COLD], overview.hot_tokens, overview.budget) == (1, 4, 800)


async def test_bulk_write_deduplicates_and_assigns_tiers(app, db, robin_id, clock):
    await app.memories.trash_memories([await insert_memory(db, robin_id, "Likes jazz")])
    import_id = await db.write(lambda tx: tx.insert(ImportRow(persona_id=robin_id, name="old", started_at=tx.now)).id)
    samples = [("Likes tea", 90, 5), ("Likes tea!", 80, 5), ("Likes jazz", 9, 5), ("Rows", 2, 5), ("Has asthma", 1, 8)]
    new_memories = [
        NewMemory(
            persona_id=robin_id,
            kind=MemoryKind.FACT,
            text=text,
            origin=MemoryOrigin.DETECTED,
            said_at=clock.now() - timedelta(days=age),
            evidence=(Evidence(quote=text, message_id=await insert_message(db, robin_id, text)),),
            safety=importance == 8,
            import_id=import_id,
        )
        for text, age, importance in samples
    ]
    tea, duplicate, jazz, *_ = await db.write(store_memories, new_memories, DEFAULT_POLICY)
    assert (duplicate, jazz) == (tea, None)
    assert await db.write(store_memories, new_memories[:2], DEFAULT_POLICY) == [tea, tea]
    assert (await load_memory(db, tea)).said_at == new_memories[1].said_at
    assert [
        (item.memory.tier, item.memory.pin, item.quotes) for item in await app.memories.list_live_memories(robin_id)
    ] == [
        (Tier.COLD, None, ("Likes tea", "Likes tea!")),
        (Tier.WARM, None, ("Rows",)),
        (Tier.HOT, PinReason.SAFETY, ("Has asthma",)),
    ]
