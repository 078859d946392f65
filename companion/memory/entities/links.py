"""Hook callbacks that link each memory to the entities it mentions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing

from companion.core.text import compile_phrase_pattern, fold_case
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.entities import AliasRow, MentionRow
from companion.store.transaction import Snapshot, Transaction

_MEMORIES_SQL = "SELECT id, persona_id, text FROM memory"
_ALIASES_SQL = f"""
    SELECT entity.id, persona_id, text FROM entity JOIN {AliasRow.__tablename__} ON entity_id = entity.id
    WHERE NOT removed
"""


def sync_memory_links(tx: Transaction, memory_ids: frozenset[int]) -> None:
    entities = _load_aliases(tx)
    if not entities:
        return
    memories = execute_sql(tx, f"{_MEMORIES_SQL} WHERE id {IN_JSON}", to_json_array(memory_ids))
    _replace_links(tx, "memory_id", memory_ids, _find_links(entities, memories))


def sync_entity_links(tx: Transaction, entity_ids: frozenset[int]) -> None:
    entities = {key: names for key, names in _load_aliases(tx).items() if key[0] in entity_ids}
    memories = execute_sql(tx, _MEMORIES_SQL) if entities else ()
    _replace_links(tx, "entity_id", entity_ids, _find_links(entities, memories))


def is_name_mentioned(db: Snapshot, persona_id: int, names: Sequence[str]) -> bool:
    """Return whether a memory visible to `persona_id` mentions any of `names`. Searches the newest first."""
    db.flush()
    entities = {(0, persona_id): [fold_case(name) for name in names]}
    with closing(execute_sql(db, f"{_MEMORIES_SQL} ORDER BY id DESC")) as memories:
        return any(_find_links(entities, [memory]) for memory in memories)


def _find_links(
    entities: dict[tuple[int, int], list[str]], memories: Iterable[tuple[int, int | None, str]]
) -> set[tuple[int, int]]:
    """Return the (entity id, memory id) of each mention. `entities` maps (entity id, persona id) to folded names."""
    aliases = [(name, *key) for key, names in entities.items() for name in names]
    return {
        (entity_id, memory_id)
        for memory_id, owner_id, text in memories
        for folded_text in [fold_case(text)]
        for name, entity_id, persona_id in aliases
        if name in folded_text and owner_id in (None, persona_id) and compile_phrase_pattern([name]).search(folded_text)
    }


def _load_aliases(db: Snapshot) -> dict[tuple[int, int], list[str]]:
    names = defaultdict(list)
    for entity_id, persona_id, text in execute_sql(db, _ALIASES_SQL):
        names[entity_id, persona_id].append(fold_case(text))
    return names


def _replace_links(tx: Transaction, column: str, ids: frozenset[int], links: set[tuple[int, int]]) -> None:
    table = MentionRow.__tablename__
    rows = execute_sql(tx, f"SELECT entity_id, memory_id, id FROM {table} WHERE {column} {IN_JSON}", to_json_array(ids))
    row_ids = {(entity_id, memory_id): row_id for entity_id, memory_id, row_id in rows}
    execute_sql(
        tx, f"DELETE FROM {table} WHERE id {IN_JSON}", to_json_array(row_ids[link] for link in row_ids.keys() - links)
    )
    tx.add_all(MentionRow(entity_id=entity_id, memory_id=memory_id) for entity_id, memory_id in links - row_ids.keys())
