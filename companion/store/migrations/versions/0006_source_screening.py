"""Adds each source file's volume and the reason for skipping it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("source", sa.Column("volume", sa.String(), nullable=True))
    op.add_column("source", sa.Column("skip_reason", sa.String(), nullable=True))
