"""Adds each memory's salience and the indexes that the profile is read from."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

PROFILE_COLUMNS = "section status subject persona_id kind section_source salience importance impact safety by_user"


def upgrade() -> None:
    op.add_column("memory", sa.Column("salience", sa.Float(), nullable=True))
    op.execute(
        "UPDATE memory SET section = 'health', section_source = 'embedder' "
        "WHERE safety AND kind IN ('fact', 'event') AND section_source IS NULL"
    )
    is_unclassified = sa.text("salience IS NULL AND status = 'live' AND kind IN ('fact', 'event', 'note')")
    op.create_index("ix_memory_salience", "memory", ["salience"], sqlite_where=is_unclassified)
    columns = [*PROFILE_COLUMNS.split(), "said_at", "ends_at"]
    op.create_index("ix_memory_profile", "memory", columns, sqlite_where=sa.text("section IS NOT NULL"))
