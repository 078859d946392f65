"""Records which messages announce a lasting change, so that an import requeues only those."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("message", sa.Column("announces_change", sa.Boolean(), nullable=False, server_default="0"))
