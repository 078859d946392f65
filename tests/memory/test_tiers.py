import asyncio
import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from companion.core.errors import InputError
from companion.core.events import EventBus
from companion.core.settings.file import SettingsFile
from companion.core.types.memories import CommitmentOutcome, MemoryKind, MemoryOrigin, MemoryStatus, PinReason, Tier
from companion.core.types.tiers import MaintenanceReport, MoveDirection, TiersChanged
from companion.memory import editing
from companion.memory.deletion import trash
from companion.memory.maintenance import runner
from companion.memory.policy import MemoryPolicy
from companion.memory.tiers import list_hot_memories, record_uses
from companion.runtime.wiring.hooks import build_hooks
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.tables.personas import PersonaRow
from tests.support.clock import ManualClock
from tests.support.memories import DEFAULT_POLICY, insert_memory, load_memories, load_memory

SMALL_POLICY = MemoryPolicy(hot_tokens=100, ask_first=False)


def make_text(word, token_count):
    return " ".join([word] * token_count)


async def use_memory(db, memory_id, use_count, policy=DEFAULT_POLICY):
    for _ in range(use_count):
        await db.write(record_uses, [memory_id], policy)


async def run_maintenance_pass(db, clock, policy=DEFAULT_POLICY):
    return await runner.run_maintenance(db, policy, clock.now().date())


async def test_fifth_use_promotes_before_evicting(db, persona_id, events, clock):
    oldest = await insert_memory(db, persona_id, make_text("a", 40), importance=8, policy=SMALL_POLICY)
    newer = await insert_memory(db, persona_id, make_text("b", 40), importance=8, policy=SMALL_POLICY)
    warm = await insert_memory(db, persona_id, make_text("c", 40), policy=SMALL_POLICY)
    clock.advance(minutes=1)
    await use_memory(db, oldest, 1, SMALL_POLICY)
    moves = []
    events.subscribe(TiersChanged, lambda event: moves.extend(event.moves))
    await use_memory(db, warm, 4, SMALL_POLICY)
    assert moves == []
    await use_memory(db, warm, 1, SMALL_POLICY)
    assert [(m.memory_id, m.direction) for m in moves] == [
        (warm, MoveDirection.PROMOTED),
        (newer, MoveDirection.EVICTED),
    ]
    assert (await load_memory(db, warm)).uses == 0


async def test_user_pin_evicts_safety_pin_and_is_rejected_over_budget(db, persona_id):
    allergy = await insert_memory(db, persona_id, make_text("a", 40), safety=True, policy=SMALL_POLICY)
    first, second = [await insert_memory(db, persona_id, make_text(name, 70), policy=SMALL_POLICY) for name in "bc"]
    await db.write(editing.edit_memories, [first], {"pinned": True}, SMALL_POLICY)
    with pytest.raises(InputError, match="no room"):
        await db.write(editing.edit_memories, [second], {"pinned": True}, SMALL_POLICY)
    await use_memory(db, second, 5, SMALL_POLICY)
    stored = await load_memories(db)
    assert [(stored[entry].tier, stored[entry].pin) for entry in (allergy, first, second)] == [
        (Tier.WARM, None),
        (Tier.HOT, PinReason.USER),
        (Tier.WARM, None),
    ]


async def test_removed_safety_pin_is_not_reapplied(db, persona_id):
    allergy = await insert_memory(db, persona_id, "Allergic to nuts", safety=True)
    await db.write(editing.edit_memories, [allergy], {"pinned": False}, DEFAULT_POLICY)
    assert await insert_memory(db, persona_id, "Allergic to nuts", safety=True) == allergy
    assert (await load_memory(db, allergy)).pin is None


async def test_small_context_window_prioritizes_pinned_memories(db, persona_id, settings):
    allergy = await insert_memory(db, persona_id, make_text("a", 100), safety=True)
    await insert_memory(db, persona_id, make_text("b", 150), importance=9)
    assert [
        entry.id for entry in await db.read(list_hot_memories, persona_id, MemoryPolicy.from_settings(settings, 1024))
    ] == [allergy]


async def test_maintenance_demotes_one_tier_per_pass(db, persona_id, clock):
    hot = await insert_memory(db, persona_id, "Lives in Porto", importance=8)
    tiers = []
    for days in (0.99, 400, 0, 29, 1):
        clock.advance(days=days)
        await run_maintenance_pass(db, clock)
        tiers.append((await load_memory(db, hot)).tier)
    assert tiers == [Tier.HOT, Tier.WARM, Tier.WARM, Tier.WARM, Tier.COLD]


@pytest.mark.parametrize("day_steps", [[95], [19] * 5, [31, 31, 33]])
async def test_decay_depends_on_elapsed_time_not_pass_count(db, persona_id, clock, day_steps):
    for text, fields in {
        "a": {},
        "b": {"importance": 8},
        "c": {"importance": 1.2},
        "d": {"origin": MemoryOrigin.USER},
    }.items():
        await insert_memory(db, persona_id, text, **fields)
    for days in day_steps:
        clock.advance(days=days)
        await run_maintenance_pass(db, clock)
    assert [entry.importance for entry in (await load_memories(db)).values()] == [3.5, 8, 1, 5]


@pytest.mark.parametrize(
    ("fields", "lifetime"),
    [
        ({"transient": True}, timedelta(hours=1)),
        ({"transient": True, "lifetime": timedelta(hours=5)}, timedelta(hours=1)),
        ({"transient": True, "lifetime": timedelta(minutes=5)}, timedelta(minutes=5)),
        ({}, timedelta(days=3)),
        ({"lifetime": timedelta(days=10)}, timedelta(days=10)),
    ],
)
async def test_notes_expire_after_lifetime(db, persona_id, clock, fields, lifetime):
    await insert_memory(db, persona_id, "Has a cold", kind=MemoryKind.NOTE, **fields)
    clock.advance(seconds=lifetime.total_seconds() - 1)
    assert (await run_maintenance_pass(db, clock)).expired == 0
    clock.advance(seconds=1)
    assert await db.read(list_hot_memories, persona_id, DEFAULT_POLICY) == []
    assert (await run_maintenance_pass(db, clock)).expired == 1


async def test_maintenance_preserves_exempt_memories(db, persona_id, clock):
    await insert_memory(db, persona_id, "Awaits review", kind=MemoryKind.NOTE, policy=MemoryPolicy(800, ask_first=True))
    await insert_memory(db, persona_id, "Has no lifetime", kind=MemoryKind.NOTE, origin=MemoryOrigin.USER)
    await insert_memory(db, persona_id, "Newer", supersedes=await insert_memory(db, persona_id, "Older"))
    undated = await insert_memory(db, persona_id, "Retracted at no known time")
    await db.write(lambda tx: setattr(tx.get(MemoryRow, undated), "status", MemoryStatus.RETRACTED))
    clock.advance(days=4000)
    await run_maintenance_pass(db, clock)
    assert len(await load_memories(db)) == 5


async def test_promise_lapses_three_days_after_due_date(db, persona_id, clock):
    due = clock.now() + timedelta(days=60)
    promise = await insert_memory(
        db, persona_id, "Ask about the exam", kind=MemoryKind.PROMISE, starts_at=due, ends_at=due
    )
    outcomes = []
    for days in (62, 1):
        clock.advance(days=days)
        await run_maintenance_pass(db, clock)
        outcomes.append((await load_memory(db, promise)).outcome)
    assert outcomes == [CommitmentOutcome.OPEN, CommitmentOutcome.LAPSED]


async def test_persona_maintenance_skips_shared_memories(db, persona_id, clock, monkeypatch):
    monkeypatch.setattr(runner, "BATCH_SIZE", 2)
    shared = await insert_memory(db, None, "Lives in Porto", origin=MemoryOrigin.USER, evidence=())
    for name in "abcde":
        await insert_memory(db, persona_id, name)
    before = await load_memory(db, shared)
    clock.advance(days=31)
    assert (await runner.maintain_scope(db, persona_id, clock.now().date()))["demoted"] == 5
    assert await load_memory(db, shared) == before
    assert (await run_maintenance_pass(db, clock)).demoted == 1


MEMORY_INDEX = st.integers(0, 30)
STEPS = st.one_of(
    st.tuples(st.just("store"), st.sampled_from([1, 2, None]), st.integers(1, 110), st.integers(1, 10), st.booleans()),
    st.tuples(st.just("store"), st.just(1), st.integers(20, 50), st.just(8), st.booleans()),
    st.tuples(st.just("use"), MEMORY_INDEX, st.integers(1, 6)),
    st.tuples(st.just("edit"), MEMORY_INDEX, st.fixed_dictionaries({"pinned": st.booleans()})),
    st.tuples(st.just("edit"), MEMORY_INDEX, st.fixed_dictionaries({"tier": st.sampled_from(Tier)})),
    st.tuples(st.just("edit"), MEMORY_INDEX, st.fixed_dictionaries({"scope": st.sampled_from([1, 2, None])})),
    st.tuples(
        st.just("edit"),
        MEMORY_INDEX,
        st.fixed_dictionaries({"text": st.integers(1, 90).map(lambda n: make_text("z", n))}),
    ),
    st.tuples(st.sampled_from(["trash", "restore", "undo", "redo"]), MEMORY_INDEX),
    st.tuples(st.just("wait"), st.sampled_from([1, 23, 25, 24 * 29, 24 * 31, 24 * 400, -48])),
)


@settings(max_examples=30)
@given(st.lists(STEPS, min_size=12, max_size=30))
def test_tier_invariants_hold_for_random_operations(steps):
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(_run_steps(steps, Path(directory)))


async def _run_steps(steps, directory):
    clock, events, moves = ManualClock(), EventBus(), []
    events.subscribe(TiersChanged, lambda event: moves.extend(event.moves))
    stored_settings = SettingsFile(directory / "settings.json", events)
    stored_settings.update_section("memory", hot_tokens=SMALL_POLICY.hot_tokens)
    db = await Database.open(directory / "store.db", clock, events)
    try:
        await db.register_hooks(build_hooks(stored_settings, clock))
        await db.write(lambda tx: tx.add_all(PersonaRow(name=name, created_at=tx.now) for name in "AB"))
        for number, (action, *details) in enumerate(steps):
            before = await load_memories(db)
            moves.clear()
            await _apply_step(
                db, clock, list(before), f"m{chr(97 + number % 26)}{chr(97 + number // 26)}", action, details
            )
            after = await load_memories(db)
            for persona in (1, 2):
                visible = [
                    m for m in after.values() if m.status is MemoryStatus.LIVE and m.persona_id in (persona, None)
                ]
                assert sum(m.tokens for m in visible if m.tier is Tier.HOT) <= SMALL_POLICY.hot_tokens
                assert all(m.tier is Tier.HOT for m in visible if m.pin)
            assert all(m.id in after for m in before.values() if m.status is MemoryStatus.LIVE)
            if action != "use":
                assert all(after[move.memory_id].uses == 0 for move in moves)
            if action == "wait":
                assert max(Counter(move.memory_id for move in moves).values(), default=1) == 1
                assert await run_maintenance_pass(db, clock, SMALL_POLICY) == MaintenanceReport()
                assert await load_memories(db) == after
    finally:
        await db.close()


async def _apply_step(db, clock, ids, name, action, details):
    if action == "store":
        scope, tokens, importance, safety = details
        fields = {} if scope else {"origin": MemoryOrigin.USER, "evidence": ()}
        await insert_memory(
            db, scope, make_text(name, tokens), importance=importance, safety=safety, policy=SMALL_POLICY, **fields
        )
    elif action == "wait":
        clock.advance(hours=details[0])
        await run_maintenance_pass(db, clock, SMALL_POLICY)
    elif ids:
        memory_id = ids[details[0] % len(ids)]
        actions = {
            "use": lambda: use_memory(db, memory_id, details[1], SMALL_POLICY),
            "edit": lambda: db.write_undoable("Edit", editing.edit_memories, [memory_id], details[1], SMALL_POLICY),
            "trash": lambda: db.write_undoable("Trash", trash.trash_memories, [memory_id]),
            "restore": lambda: db.write_undoable("Restore", trash.restore_memories, [memory_id], SMALL_POLICY),
            "undo": db.undo,
            "redo": db.redo,
        }
        before = await load_memories(db)
        try:
            await actions[action]()
        except InputError:
            assert await load_memories(db) == before
