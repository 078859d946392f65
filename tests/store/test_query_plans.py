import pytest

from companion.store.sql import execute_sql


@pytest.mark.parametrize(
    ("query", "expected_index"),
    [
        (
            "SELECT text FROM evidence JOIN memory ON memory.id = memory_id "
            "WHERE message_id IN (1, 2, 3, 4, 5, 6, 7, 8, 9) AND status = 'live'",
            "ix_evidence_message_id",
        ),
        (
            "SELECT text FROM message WHERE persona_id = 1 AND parent_id = 2 AND position NOT NULL ORDER BY position",
            "ix_message_parent_id",
        ),
        ("SELECT text FROM memory WHERE status = 'live' AND tier = 'hot'", "ix_memory_status_tier_persona_id"),
        ("SELECT text FROM message WHERE persona_id = 1 ORDER BY position", "ix_message_persona_id_position"),
    ],
)
async def test_query_plan_starts_with_most_selective_index(db, query, expected_index):
    assert expected_index in await db.read(
        lambda snapshot: execute_sql(snapshot, f"EXPLAIN QUERY PLAN {query}").fetchone()[3]
    )
