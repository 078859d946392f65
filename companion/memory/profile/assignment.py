"""Assigns each live statement a section and a salience, from the vector that the search index already holds."""

from typing import NamedTuple

from companion.core.types.memories import ProfileSection
from companion.memory.index.queue import get_index_state
from companion.memory.index.vectors import unpack_vectors
from companion.memory.profile.classifier import Prediction, predict_sections
from companion.store.database import Database
from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.transaction import Snapshot, Transaction

BATCH_SIZE = 500
IS_MAJOR = "(importance >= 7 OR abs(impact) >= 7)"

_IS_STATEMENT = "kind IN ('fact', 'event', 'note')"
_IS_REASSIGNABLE = "coalesce(section_source, 'embedder') = 'embedder'"
_PREDECESSORS = "FROM memory old WHERE old.superseded_by = memory.id AND +old.status = 'superseded'"
IMPLIED_SECTION = f"""
    CASE WHEN kind = 'note' THEN 'current' WHEN safety THEN 'health'
    ELSE (SELECT old.section {_PREDECESSORS} AND old.section NOT IN ('current', 'instructions') ORDER BY old.id DESC)
    END
"""
"""The section that follows from a memory's columns or from the memory that it replaced, or NULL."""
_UNCLASSIFIED = f"""
    FROM memory INDEXED BY ix_memory_salience
    CROSS JOIN segment ON segment.id = (SELECT min(id) FROM segment WHERE memory_id = memory.id)
    CROSS JOIN vector ON vector.id = segment.id
    WHERE salience IS NULL AND status = 'live' AND {_IS_STATEMENT} AND stage > 0
"""
_SELECT_BATCH = f"""
    SELECT meaning, memory.id, coalesce({IMPLIED_SECTION}, iif(by_user AND section != 'current', section, NULL)),
        by_user OR origin = 'extracted' OR {IS_MAJOR}, kind = 'event' AND NOT (by_user OR {IS_MAJOR}),
        import_id IS NOT NULL, (SELECT max(old.salience) {_PREDECESSORS})
    {_UNCLASSIFIED} LIMIT {BATCH_SIZE}
"""
_STORE_RESULT = f"""
    UPDATE memory SET salience = ?, section = iif({_IS_REASSIGNABLE}, ?, section),
        section_source = coalesce(section_source, 'embedder')
    WHERE id = ?
"""


class _Statement(NamedTuple):
    id: int
    fixed_section: str | None
    is_vetted: bool
    """True if the user, a model or its importance marks it as worth keeping, so that it always gets a section."""
    is_minor_event: bool
    is_imported: bool
    predecessor_salience: float | None


async def classify_memories(db: Database) -> None:
    """Classify every embedded statement that is new or has changed, `BATCH_SIZE` to a transaction."""
    while await db.read(_has_unclassified):
        await db.write(_classify_batch)


def reset_classification(tx: Transaction, ids: frozenset[int]) -> None:
    """Queue `ids` for classification, and at once assign the sections that need no vector."""
    parameter = to_json_array(ids)
    execute_sql(tx, f"UPDATE memory SET salience = NULL WHERE id {IN_JSON} AND +salience IS NOT NULL", parameter)
    execute_sql(
        tx,
        f"""UPDATE memory SET section = {IMPLIED_SECTION}, section_source = 'embedder'
        WHERE id {IN_JSON} AND {_IS_STATEMENT} AND {_IS_REASSIGNABLE} AND {IMPLIED_SECTION} != coalesce(section, '')
        """,
        parameter,
    )


def _has_unclassified(db: Snapshot) -> bool:
    return execute_sql(db, f"SELECT 1 {_UNCLASSIFIED} LIMIT 1").fetchone() is not None


def _classify_batch(tx: Transaction) -> None:
    if not (rows := execute_sql(tx, _SELECT_BATCH).fetchall()):
        return
    predictions = predict_sections(get_index_state(tx).embedder, unpack_vectors(row[0] for row in rows))
    results = []
    for row, prediction in zip(rows, predictions, strict=True):
        statement = _Statement(*row[1:])
        inherited = statement.predecessor_salience
        salience = prediction.salience if inherited is None else max(prediction.salience, inherited)
        results.append((salience, _choose_section(statement, prediction), statement.id))
    get_raw_connection(tx.connection()).executemany(_STORE_RESULT, results)


def _choose_section(statement: _Statement, prediction: Prediction) -> str | None:
    if statement.fixed_section:
        return statement.fixed_section
    if not (prediction.is_about_user or statement.is_vetted):
        return None
    if prediction.section is ProfileSection.INSTRUCTIONS and statement.is_imported:
        # It was addressed to someone other than this persona.
        return None
    is_passing = statement.is_minor_event and prediction.salience <= 0
    return ProfileSection.CURRENT if is_passing else prediction.section
