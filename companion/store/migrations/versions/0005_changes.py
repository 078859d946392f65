"""Adds the changes that a model judged, and marks the messages that reconciliation has processed."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("message", sa.Column("reconciled", sa.Boolean(), nullable=False, server_default="0"))
    is_unreconciled = sa.text("reconciled = 0 AND role = 'user'")
    op.create_index("ix_message_unreconciled", "message", ["session_id"], sqlite_where=is_unreconciled)
    op.create_table(
        "memory_change",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("earlier_id", sa.Integer(), nullable=False),
        sa.Column("later_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(8), nullable=False),
        sa.ForeignKeyConstraint(["earlier_id"], ["memory.id"], name="fk_memory_change_earlier_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["later_id"], ["memory.id"], name="fk_memory_change_later_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_memory_change"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_memory_change_earlier_id", "memory_change", ["earlier_id"])
    op.create_index("ix_memory_change_later_id", "memory_change", ["later_id"])
