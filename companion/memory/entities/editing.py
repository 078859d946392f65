"""Entity queries and user edits."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func
from sqlmodel import col, select

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.entities import Entity
from companion.core.types.memories import EntityKind, Memory, MemoryStatus
from companion.memory.entities.names import MAX_NAME_LENGTH, load_entities_by_alias
from companion.store.tables.entities import AliasRow, EntityRow, MentionRow
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot, Transaction, is_in

MAX_DESCRIPTION_LENGTH = 5000


def list_entities(db: Snapshot, persona_id: int) -> list[Entity]:
    """List the persona's entities, omitting those that no live memory mentions unless `by_user` is set."""
    entity_query = select(EntityRow).where(EntityRow.persona_id == persona_id, ~col(EntityRow.removed))
    rows = db.exec(entity_query).all()
    ids = [row.id for row in rows]
    count_query = (
        select(MentionRow.entity_id, func.count())
        .join(MemoryRow, col(MemoryRow.id) == MentionRow.memory_id)
        .where(is_in(MentionRow.entity_id, ids + [row.maybe_same_as or 0 for row in rows]))
        .where(MemoryRow.status == MemoryStatus.LIVE)
        .group_by(col(MentionRow.entity_id))
    )
    counts = dict(db.exec(count_query).all())
    names = defaultdict(list)
    for alias in db.exec(select(AliasRow).where(is_in(AliasRow.entity_id, ids)).order_by(col(AliasRow.id))):
        names[alias.entity_id].append(alias.text)
    results = [
        row.to_value(
            Entity,
            aliases=tuple(name for name in names[row.id] if name != row.name),
            memory_count=counts.get(row.id, 0),
            maybe_same_as=row.maybe_same_as if row.maybe_same_as in counts else None,
        )
        for row in rows
        if row.by_user or row.id in counts
    ]
    return sorted(results, key=lambda entity: (-entity.memory_count, entity.name.casefold()))


def list_entity_memories(db: Snapshot, entity_id: int, limit: int, *conditions: ColumnElement[bool]) -> list[Memory]:
    query = (
        select(MemoryRow)
        .join(MentionRow, col(MentionRow.memory_id) == MemoryRow.id)
        .where(MentionRow.entity_id == entity_id, MemoryRow.status == MemoryStatus.LIVE, *conditions)
        .order_by(col(MemoryRow.said_at).desc(), col(MemoryRow.id).desc())
    )
    return [row.to_value(Memory) for row in db.exec(query.limit(limit))]


def create_entity(tx: Transaction, persona_id: int, name: str, kind: EntityKind) -> int:
    entity = tx.insert(EntityRow(persona_id=persona_id, kind=kind, name=""))
    edit_entity(tx, entity.id, name=name)
    return entity.id


def edit_entity(
    tx: Transaction,
    entity_id: int,
    *,
    name: str | None = None,
    kind: EntityKind | None = None,
    aliases: Sequence[str] | None = None,
    description: str | None = None,
) -> None:
    entity = tx.require_row(EntityRow, entity_id)
    rows = tx.exec(select(AliasRow).where(AliasRow.entity_id == entity_id)).all()
    alias_texts = [row.text for row in rows] if aliases is None else [alias for alias in aliases if alias.strip()]
    entity.name = _validate_name(entity.name if name is None else name)
    entity.kind, entity.by_user = kind or entity.kind, True
    new_names = {alias.casefold(): alias for alias in (*map(_validate_name, alias_texts), entity.name)}
    for folded_name, owner in load_entities_by_alias(tx, entity.persona_id).items():
        if folded_name in new_names and owner is not entity and not owner.removed:
            raise InputError(
                tr("“{name}” is already a name of {other}.").format(name=new_names[folded_name], other=owner.name),
                tr("Merge the two if they are the same."),
            )
    for row in rows:
        if row.text not in new_names.values():
            tx.delete(row)
    stored_names = {row.text for row in rows}
    tx.add_all(AliasRow(entity_id=entity_id, text=alias) for alias in new_names.values() if alias not in stored_names)
    if description is not None and description.strip() != entity.description:
        if len(description) > MAX_DESCRIPTION_LENGTH:
            raise InputError(tr("A description can have up to {most} characters.").format(most=MAX_DESCRIPTION_LENGTH))
        entity.description, entity.described_from = sanitize_text(description).strip(), None
        entity.described_by_user, entity.described_through = bool(entity.description), 0


def merge_entities(tx: Transaction, target_id: int, other_id: int) -> None:
    target, other = tx.require_row(EntityRow, target_id), tx.require_row(EntityRow, other_id)
    if target is other or target.persona_id != other.persona_id:
        raise InputError(tr("Choose two different entries of one persona to merge."))
    for alias in tx.exec(select(AliasRow).where(AliasRow.entity_id == other_id)):
        alias.entity_id = target_id
    if other.described_by_user:
        descriptions = [target.description] if target.described_by_user else []
        target.description, target.described_by_user = "\n".join([*descriptions, other.description]), True
        target.described_from = None
    target.by_user = True
    tx.flush()
    tx.delete(other)


def dismiss_merge_candidate(tx: Transaction, entity_id: int) -> None:
    tx.require_row(EntityRow, entity_id).maybe_same_as = None


def remove_entity(tx: Transaction, entity_id: int) -> None:
    entity = tx.require_row(EntityRow, entity_id)
    entity.removed, entity.by_user, entity.maybe_same_as = True, True, None
    entity.description, entity.described_by_user, entity.described_from = "", False, None


def find_merge_candidates(db: Snapshot, memory_ids: Sequence[int], persona_id: int) -> list[tuple[str, str]]:
    """Return name pairs of possibly identical entities, where the first is mentioned in `memory_ids`."""
    mentioned_ids = select(MentionRow.entity_id).where(is_in(MentionRow.memory_id, memory_ids))
    query = select(EntityRow).where(
        EntityRow.persona_id == persona_id, col(EntityRow.id).in_(mentioned_ids), col(EntityRow.maybe_same_as) > 0
    )
    pairs = [(row, db.require_row(EntityRow, row.maybe_same_as or 0)) for row in db.exec(query).all()]
    return [(row.name, other.name) for row, other in pairs if list_entity_memories(db, other.id, 1)]


def _validate_name(name: str) -> str:
    name = " ".join(sanitize_text(name).split())
    if not any(map(str.isalnum, name)) or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            tr("A name needs a letter, and can have up to {most} characters.").format(most=MAX_NAME_LENGTH)
        )
    return name
