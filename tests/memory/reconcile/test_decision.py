from datetime import timedelta

import pytest

from companion.core.types.memories import MemoryKind, MemoryOrigin, NewMemory
from companion.memory.reconcile.decision import ReconcileAction, reconcile_memory
from tests.support.memories import insert_memory


@pytest.mark.parametrize(
    ("text", "hint", "days", "ask_first", "action", "needs_approval"),
    [
        ("I love jazz", None, 1, False, ReconcileAction.INSERT, False),
        ("I love jazz", None, 1, True, ReconcileAction.INSERT, True),
        ("i love OLIVES!", None, 1, True, ReconcileAction.DUPLICATE, False),
        ("I love green olives", "refines", 1, False, ReconcileAction.REFINE, False),
        ("I love green olives", "refines", 1, True, ReconcileAction.SUPERSEDE, True),
        ("I hate olives", "supersedes", 1, False, ReconcileAction.SUPERSEDE, False),
        ("I hate olives", "supersedes", -1, False, ReconcileAction.INSERT_AS_HISTORY, False),
    ],
)
async def test_reconcile_memory_chooses_action_from_read_only_snapshot(
    db, persona_id, clock, text, hint, days, ask_first, action, needs_approval
):
    memory_id = await insert_memory(db, persona_id, "I love olives")
    said_at = clock.now() + timedelta(days=days)
    new = NewMemory(
        persona_id=persona_id, kind=MemoryKind.FACT, text=text, origin=MemoryOrigin.EXTRACTED, said_at=said_at
    )

    def run_reconcile(snapshot):
        decision = reconcile_memory(snapshot, new, ask_first=ask_first, **({hint: memory_id} if hint else {}))
        return decision.action, decision.target and decision.target.id, decision.needs_approval

    expected_target_id = None if action is ReconcileAction.INSERT else memory_id
    assert await db.read(run_reconcile) == (action, expected_target_id, needs_approval)
