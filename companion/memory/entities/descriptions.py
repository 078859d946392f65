"""Model-written entity descriptions, which are cleared when a supporting memory changes."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, func
from sqlmodel import col, select

from companion.core.ports import StructuredClient
from companion.core.types.memories import Memory, MemoryKind, MemoryStatus
from companion.memory.entities.editing import list_entity_memories
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.grounding.restatement import MAX_LINES, RESTATEMENT_RULES, restate_statements
from companion.memory.grounding.schemas import TokenBudget, format_block, take_within_budget
from companion.memory.text.similarity import compute_digest
from companion.store.database import Database
from companion.store.sql import IN_JSON, query_ids
from companion.store.tables.entities import EntityRow, MentionRow
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot, Transaction, is_in

TASK = "Say who or what the name stands for, in up to 3 short lines. Choose the statements that tell most about it."
MIN_MEMORIES = 3
MAX_DESCRIPTION_LINES = 3
_DURABLE_KINDS = (MemoryKind.FACT, MemoryKind.EVENT)
_DEPENDENT_ENTITIES_SQL = f"""
    SELECT DISTINCT entity.id FROM entity, json_each(described_from) AS basis WHERE CAST(basis.key AS INT) {IN_JSON}
"""


def find_entities_to_describe(db: Snapshot, persona_id: int, limit: int) -> list[int]:
    """Return up to `limit` ids of entities with `MIN_MEMORIES` memories, one of them newer than the description."""
    query = (
        select(EntityRow, func.max(MemoryRow.id))
        .join(MentionRow, col(MentionRow.entity_id) == EntityRow.id)
        .join(MemoryRow, col(MemoryRow.id) == MentionRow.memory_id)
        .where(EntityRow.persona_id == persona_id, ~col(EntityRow.described_by_user), _build_memory_filter())
        .group_by(col(EntityRow.id))
        .having(func.count() >= MIN_MEMORIES)
    )
    return [entity.id for entity, newest_id in db.exec(query) if newest_id > entity.described_through][:limit]


async def describe_entity(db: Database, client: StructuredClient, entity_id: int) -> None:
    name, memories = await db.read(_load_entity_memories, entity_id)
    budget = TokenBudget.from_context_size(await client.get_context_size(), TASK + RESTATEMENT_RULES)
    inputs = take_within_budget(memories, lambda memory: memory.text, budget.input_tokens)
    lines = await restate_statements(
        client, "description", TASK, format_block("name", [name]), [m.text for m in inputs], budget.output_tokens
    )
    line_by_memory = {inputs[index]: line for index, line in list(lines.items())[:MAX_DESCRIPTION_LINES]}
    await db.write(_save_description, entity_id, line_by_memory)


def find_dependent_entities(db: Snapshot, memory_ids: Collection[int]) -> list[EntityRow]:
    """Return the entities whose description is derived from any of `memory_ids`."""
    return [
        db.require_row(EntityRow, entity_id) for entity_id in sorted(query_ids(db, _DEPENDENT_ENTITIES_SQL, memory_ids))
    ]


def detach_descriptions(tx: Transaction, memory_ids: Collection[int]) -> None:
    for entity in find_dependent_entities(tx, memory_ids):
        entity.described_by_user, entity.described_from = True, None


def clear_stale_descriptions(tx: Transaction, memory_ids: Collection[int]) -> None:
    for entity in find_dependent_entities(tx, memory_ids):
        if not _are_digests_current(tx, entity.described_from or {}):
            clear_description(entity)


def clear_description(entity: EntityRow) -> None:
    entity.description, entity.described_from, entity.described_through = "", None, 0


def _build_memory_filter() -> ColumnElement[bool]:
    return (col(MemoryRow.status) == MemoryStatus.LIVE) & is_in(MemoryRow.kind, _DURABLE_KINDS) & build_consent_filter()


def _load_entity_memories(db: Snapshot, entity_id: int) -> tuple[str, list[Memory]]:
    entity = db.get(EntityRow, entity_id)
    return entity.name if entity else "", list_entity_memories(db, entity_id, MAX_LINES, _build_memory_filter())


def _are_digests_current(db: Snapshot, digests: dict[str, str]) -> bool:
    query = select(MemoryRow.id, MemoryRow.text).where(is_in(MemoryRow.id, map(int, digests)), _build_memory_filter())
    return digests == {str(memory_id): compute_digest(text) for memory_id, text in db.exec(query)}


def _save_description(tx: Transaction, entity_id: int, lines: dict[Memory, str]) -> None:
    entity = tx.get(EntityRow, entity_id)
    digests = {str(memory.id): compute_digest(memory.text) for memory in lines}
    if entity is None or entity.described_by_user or not _are_digests_current(tx, digests):
        return
    entity.described_through = tx.exec(select(func.max(MemoryRow.id))).one() or 0
    if lines:
        entity.description, entity.described_from = "\n".join(lines.values()), digests
