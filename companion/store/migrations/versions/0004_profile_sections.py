"""Adds each memory's profile section and the source of that assignment."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("memory", sa.Column("section", sa.String(12), nullable=True))
    op.add_column("memory", sa.Column("section_source", sa.String(8), nullable=True))
