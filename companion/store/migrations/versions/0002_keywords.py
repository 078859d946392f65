"""The keyword index, and what follows from a segment's going."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("CREATE VIRTUAL TABLE keywords USING fts5(terms, tokenize = 'ascii', detail = none, columnsize = 0)")
    op.execute(
        """
        CREATE TRIGGER segment_dropped AFTER DELETE ON segment BEGIN
            DELETE FROM keywords WHERE rowid = old.id;
            INSERT INTO dropped (id, shelf) SELECT old.id, old.shelf WHERE old.stage > 0;
        END
        """
    )
