"""Tells SQLite's planner which indexes narrow a search little.

Left alone, it takes any value to pick ten rows in a million, and so would rather walk all live memories than look up
a few by id. Fixed figures, unlike ANALYZE's, give a new home and an old one the same plans.
"""

from alembic import op

revision = "0003"
down_revision = "0002"

ROWS = 1_000_000
ROWS_WITH_ONE_VALUE = {
    ("memory", "status_tier_persona_id"): "20000 2000 1000",
    ("memory", "persona_id"): "30000",
    ("message", "persona_id_position"): "30000 1",
    ("message", "persona_id_time"): "30000 1",
}
"""Of the index's first column, of its first two, and so on."""


def upgrade() -> None:
    op.execute("ANALYZE sqlite_master")
    for (table, columns), rows in ROWS_WITH_ONE_VALUE.items():
        op.execute(f"INSERT INTO sqlite_stat1 VALUES ('{table}', 'ix_{table}_{columns}', '{ROWS} {rows} noskipscan')")
    op.execute("ANALYZE sqlite_master")
