"""Adds chat requests and repeating reminders, and records a request for each existing reminder."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("message", sa.Column("request_spans", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("reminder", sa.Column("recurrence", sa.String(), nullable=True))
    op.create_table(
        "request",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("kind", sa.String(8), nullable=False),
        sa.Column("status", sa.String(11), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=True),
        sa.Column("replaced_id", sa.Integer(), nullable=True),
        sa.Column("subject_start", sa.Integer(), nullable=False),
        sa.Column("subject_end", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=True),
        sa.Column("recurrence", sa.String(), nullable=True),
        sa.Column("previous_due_at", sa.Float(), nullable=True),
        sa.Column("previous_recurrence", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_request_message_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_request_memory_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["replaced_id"], ["memory.id"], name="fk_request_replaced_id", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_request"),
        sqlite_autoincrement=True,
    )
    for column in ("message_id", "memory_id", "replaced_id"):
        op.create_index(f"ix_request_{column}", "request", [column])
    op.execute(
        """INSERT INTO request (message_id, kind, status, memory_id, subject_start, subject_end, due_at)
           SELECT message_id, 'remind', 'done', memory_id, 0, 0, starts_at
           FROM reminder JOIN memory ON memory.id = memory_id"""
    )
    op.execute("UPDATE message SET request_spans = '[]' WHERE id IN (SELECT message_id FROM reminder)")
