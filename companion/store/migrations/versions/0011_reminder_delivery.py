"""Records when each reminder was last delivered."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("reminder", sa.Column("delivered_at", sa.Float(), nullable=True))
