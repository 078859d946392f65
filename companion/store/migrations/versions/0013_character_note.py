"""Moves the text of a card's note to its persona, where it can be edited."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"
_NOTE_PATH = "'$.data.extensions.depth_prompt.prompt'"


def upgrade() -> None:
    op.add_column("persona", sa.Column("character_note", sa.String(), nullable=False, server_default=""))
    has_note = f"json_type(original, {_NOTE_PATH}) = 'text'"
    op.execute(
        f"""UPDATE persona SET character_note = json_extract(original, {_NOTE_PATH})
            FROM persona_card WHERE persona_id = persona.id AND {has_note}"""
    )
    op.execute(f"UPDATE persona_card SET original = json_set(original, {_NOTE_PATH}, '') WHERE {has_note}")
