import pytest
from sqlmodel import select

from companion.core.events import RowsChanged
from companion.core.types.messages import Role
from companion.runtime.wiring.hooks import build_hooks
from companion.store import message_tree
from companion.store.hooks import MAX_ROUNDS, Hook, HookCycleError
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow


def update_persona(tx, persona_id, **values):
    tx.require_row(PersonaRow, persona_id).sqlmodel_update(values)


def make_counter_hook(limit):
    """Return a hook that increments `lore_depth`, and so triggers itself, until it reaches `limit`."""

    def increment_depth(tx, ids):
        row = tx.require_row(PersonaRow, *ids)
        row.lore_depth = min(row.lore_depth + 1, limit)

    return Hook("counter", PersonaRow, ["lore_depth"], increment_depth)


async def test_hook_runs_only_for_its_columns_and_on_undo(db, persona_id):
    names = []
    hook = Hook("names", PersonaRow, ["name"], lambda tx, ids: names.append(tx.require_row(PersonaRow, *ids).name))
    await db.register_hooks([hook])
    await db.write(update_persona, persona_id, mood="glad")
    await db.write_undoable("Rename", update_persona, persona_id, name="Kit")
    await db.undo()
    assert names == ["Kit", "Robin"]


async def test_hooks_run_in_registration_order(db, persona_id):
    calls, names = [], [str(index) for index in range(12, 0, -1)]
    await db.register_hooks([Hook(n, PersonaRow, ["name"], lambda *_, name=n: calls.append(name)) for n in names])
    await db.write(update_persona, persona_id, name="Kit")
    assert calls == names


async def test_cascade_of_max_rounds_commits(db, persona_id):
    await db.register_hooks([make_counter_hook(MAX_ROUNDS)])
    await db.write(update_persona, persona_id, lore_depth=1)
    assert (await db.read(lambda snapshot: snapshot.require_row(PersonaRow, persona_id))).lore_depth == MAX_ROUNDS


async def test_cascade_past_max_rounds_rolls_back_and_names_firing_hooks(db, events, persona_id):
    received_events = []
    events.subscribe(RowsChanged, received_events.append)
    await db.register_hooks([Hook("idle", PersonaRow, ["name"], lambda *_: None), make_counter_hook(MAX_ROUNDS + 1)])
    with pytest.raises(HookCycleError, match=rf"after {MAX_ROUNDS} rounds: counter$"):
        await db.write_undoable("Edit", update_persona, persona_id, name="Kit", lore_depth=1)
    assert (received_events, db.undo_state.undo) == ([], None)
    await db.write(update_persona, persona_id, mood="glad")
    row = await db.read(lambda snapshot: snapshot.require_row(PersonaRow, persona_id))
    assert (row.name, row.lore_depth, row.mood) == ("Robin", 2, "glad")


async def test_branch_longer_than_max_rounds_is_deactivated(db, persona_id, settings, clock):
    def append_messages(tx):
        return [message_tree.append_message(tx, persona_id, Role.USER, "Hi").id for _ in range(MAX_ROUNDS + 5)]

    await db.register_hooks(build_hooks(settings, clock))
    ids = await db.write(append_messages)
    await db.write(lambda tx: tx.require_row(MessageRow, ids[1]).sqlmodel_update({"active": False}))
    assert (
        await db.read(lambda snapshot: snapshot.exec(select(MessageRow.id).where(MessageRow.active)).all()) == ids[:1]
    )


def test_registry_has_unique_names_and_existing_columns(settings, clock):
    hooks = build_hooks(settings, clock)
    assert len({hook.name for hook in hooks}) == len(hooks)
    assert [hook.name for hook in hooks if not {hook.key, *hook.columns} <= set(hook.table.model_fields)] == []
