"""Records which version of detection processed each user message, and whether a model has reviewed it."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("message", sa.Column("detection_version", sa.Integer(), nullable=True))
    op.add_column("message", sa.Column("reviewed", sa.Boolean(), nullable=False, server_default="0"))
    op.execute("UPDATE message SET detection_version = 1 WHERE noticed AND role = 'user'")
    is_detected = sa.text("detection_version IS NOT NULL")
    op.create_index("ix_message_detection_version", "message", ["detection_version"], sqlite_where=is_detected)
    is_unreviewed = sa.text("reviewed = 0 AND detection_version IS NOT NULL")
    op.create_index("ix_message_unreviewed", "message", ["session_id"], sqlite_where=is_unreviewed)
