"""Links each fingerprint of an imported chat that can have branches to its message."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("fingerprint", sa.Column("message_id", sa.Integer(), nullable=True))
    # Messages and fingerprints were inserted in the same order, so they pair up in a chat with no deleted message.
    op.execute(
        """WITH intact AS MATERIALIZED (
               SELECT id FROM chat WHERE service IN ('ChatGPT', 'SillyTavern')
               AND (SELECT count(*) FROM message WHERE chat_id = chat.id)
                   = (SELECT count(*) FROM fingerprint WHERE chat_id = chat.id)
           ), numbered AS (
               SELECT id AS fingerprint_id, NULL AS message_id, row_number() OVER (ORDER BY chat_id, id) AS number
               FROM fingerprint WHERE chat_id IN intact
               UNION ALL
               SELECT NULL, id, row_number() OVER (ORDER BY chat_id, id) FROM message WHERE chat_id IN intact
           )
           UPDATE fingerprint SET message_id = pair.message_id
           FROM (SELECT max(fingerprint_id) AS id, max(message_id) AS message_id FROM numbered GROUP BY number) AS pair
           WHERE fingerprint.id = pair.id"""
    )
    op.create_index(
        "ix_fingerprint_message_id", "fingerprint", ["message_id"], sqlite_where=sa.text("message_id IS NOT NULL")
    )
