"""The tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "dropped",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("shelf", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_dropped"),
    )
    op.create_table(
        "persona",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("tagline", sa.String(), nullable=False),
        sa.Column("identity", sa.String(), nullable=False),
        sa.Column("about_user", sa.String(), nullable=False),
        sa.Column("style", sa.String(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.Column("greeting", sa.String(), nullable=False),
        sa.Column("other_greetings", sa.JSON(), nullable=False),
        sa.Column("role_play", sa.Boolean(), nullable=False),
        sa.Column("nickname", sa.String(), nullable=False),
        sa.Column("personality", sa.String(), nullable=False),
        sa.Column("scenario", sa.String(), nullable=False),
        sa.Column("examples", sa.String(), nullable=False),
        sa.Column("system_prompt", sa.String(), nullable=False),
        sa.Column("last_instructions", sa.String(), nullable=False),
        sa.Column("notes", sa.String(), nullable=False),
        sa.Column("lore_depth", sa.Integer(), nullable=False),
        sa.Column("lore_tokens", sa.Integer(), nullable=True),
        sa.Column("lore_chains", sa.Boolean(), nullable=False),
        sa.Column("mood", sa.String(), nullable=False),
        sa.Column("mood_energy", sa.Integer(), nullable=False),
        sa.Column("mood_user_seemed", sa.String(), nullable=False),
        sa.Column("mood_at", sa.Float(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("deleted_at", sa.Float(), nullable=True),
        sa.Column("purging", sa.Boolean(), nullable=False),
        sa.Column("avatar", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_persona"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tombstone",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("erased", sa.Boolean(), nullable=False),
        sa.Column("time", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tombstone"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tombstone_fingerprint", "tombstone", ["fingerprint"])
    op.create_table(
        "usage",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("purpose", sa.String(), nullable=False),
        sa.Column("background", sa.Boolean(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("prompt_tokens", sa.Integer(), nullable=False),
        sa.Column("cached_tokens", sa.Integer(), nullable=False),
        sa.Column("reply_tokens", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_usage"),
        sa.UniqueConstraint("day", "purpose", "background", name="uq_usage_day_purpose_background"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "vector_index",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("embedder", sa.String(), nullable=False),
        sa.Column("folder", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_vector_index"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "chat",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("service", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_chat_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_chat"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_chat_persona_id_key", "chat", ["persona_id", "key"])
    op.create_table(
        "entity",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("described_by_user", sa.Boolean(), nullable=False),
        sa.Column("described_from", sa.JSON(), nullable=True),
        sa.Column("described_through", sa.Integer(), nullable=False),
        sa.Column("maybe_same_as", sa.Integer(), nullable=True),
        sa.Column("by_user", sa.Boolean(), nullable=False),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["maybe_same_as"], ["entity.id"], name="fk_entity_maybe_same_as", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_entity_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_entity"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_entity_maybe_same_as", "entity", ["maybe_same_as"])
    op.create_index("ix_entity_persona_id", "entity", ["persona_id"])
    op.create_table(
        "import_run",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=True),
        sa.Column("made_personas", sa.JSON(), nullable=False),
        sa.Column("made_lore", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.Float(), nullable=False),
        sa.Column("finished_at", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_import_run_persona_id", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_import_run"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_import_run_persona_id", "import_run", ["persona_id"])
    op.create_table(
        "lore",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("keys", sa.JSON(), nullable=False),
        sa.Column("second_keys", sa.JSON(), nullable=False),
        sa.Column("needs", sa.String(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("constant", sa.Boolean(), nullable=False),
        sa.Column("case_sensitive", sa.Boolean(), nullable=False),
        sa.Column("whole_words", sa.Boolean(), nullable=False),
        sa.Column("order", sa.Float(), nullable=False),
        sa.Column("priority", sa.Float(), nullable=False),
        sa.Column("chance", sa.Float(), nullable=False),
        sa.Column("depth", sa.Integer(), nullable=True),
        sa.Column("starts_chain", sa.Boolean(), nullable=False),
        sa.Column("joins_chain", sa.Boolean(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
        sa.Column("original", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_lore_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_lore"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_lore_persona_id", "lore", ["persona_id"])
    op.create_table(
        "persona_card",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("original", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_persona_card_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_persona_card"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_persona_card_persona_id", "persona_card", ["persona_id"])
    op.create_table(
        "persona_revision",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("field", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("replaced_at", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(
            ["persona_id"], ["persona.id"], name="fk_persona_revision_persona_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_persona_revision"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_persona_revision_persona_id", "persona_revision", ["persona_id"])
    op.create_table(
        "state",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_state_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_state"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_state_key", "state", ["key"])
    op.create_index("ix_state_persona_id", "state", ["persona_id"])
    op.create_table(
        "tier_count",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("hot", sa.Integer(), nullable=False),
        sa.Column("warm", sa.Integer(), nullable=False),
        sa.Column("cold", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_tier_count_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_tier_count"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tier_count_persona_id", "tier_count", ["persona_id"])
    op.create_table(
        "alias",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["entity_id"], ["entity.id"], name="fk_alias_entity_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_alias"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_alias_entity_id", "alias", ["entity_id"])
    op.create_table(
        "fingerprint",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("chat_id", sa.Integer(), nullable=False),
        sa.Column("import_id", sa.Integer(), nullable=False),
        sa.Column("value", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chat.id"], name="fk_fingerprint_chat_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["import_id"], ["import_run.id"], name="fk_fingerprint_import_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_fingerprint"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_fingerprint_chat_id", "fingerprint", ["chat_id"])
    op.create_index("ix_fingerprint_import_id", "fingerprint", ["import_id"])
    op.create_index("ix_fingerprint_value", "fingerprint", ["value"])
    op.create_table(
        "folder",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("import_id", sa.Integer(), nullable=True),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("watched", sa.Boolean(), nullable=False),
        sa.Column("device", sa.String(), nullable=False),
        sa.Column("problem", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["import_id"], ["import_run.id"], name="fk_folder_import_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_folder_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_folder"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_folder_import_id", "folder", ["import_id"])
    op.create_index("ix_folder_persona_id", "folder", ["persona_id"])
    op.create_table(
        "memory",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("import_id", sa.Integer(), nullable=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("by_user", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("superseded_by", sa.Integer(), nullable=True),
        sa.Column("replaces", sa.Integer(), nullable=True),
        sa.Column("safety", sa.Boolean(), nullable=False),
        sa.Column("tier", sa.String(), nullable=False),
        sa.Column("pin", sa.String(), nullable=True),
        sa.Column("importance", sa.Float(), nullable=False),
        sa.Column("impact", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("starts_at", sa.Float(), nullable=True),
        sa.Column("ends_at", sa.Float(), nullable=True),
        sa.Column("transient", sa.Boolean(), nullable=False),
        sa.Column("lifetime", sa.Float(), nullable=True),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("uses", sa.Integer(), nullable=False),
        sa.Column("said_at", sa.Float(), nullable=False),
        sa.Column("changed_at", sa.Float(), nullable=False),
        sa.Column("moved_at", sa.Float(), nullable=False),
        sa.Column("used_at", sa.Float(), nullable=True),
        sa.Column("decayed_at", sa.Float(), nullable=True),
        sa.Column("retracted_at", sa.Float(), nullable=True),
        sa.Column("retracted_with", sa.Integer(), nullable=True),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("resumes", sa.String(), nullable=True),
        sa.Column("messages", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["import_id"], ["import_run.id"], name="fk_memory_import_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_memory_persona_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["replaces"], ["memory.id"], name="fk_memory_replaces", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["retracted_with"], ["memory.id"], name="fk_memory_retracted_with", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["superseded_by"], ["memory.id"], name="fk_memory_superseded_by", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_memory"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_memory_fingerprint", "memory", ["fingerprint"])
    op.create_index("ix_memory_import_id", "memory", ["import_id"])
    op.create_index("ix_memory_persona_id", "memory", ["persona_id"])
    op.create_index("ix_memory_replaces", "memory", ["replaces"])
    op.create_index("ix_memory_retracted_with", "memory", ["retracted_with"])
    op.create_index("ix_memory_starts_at", "memory", ["starts_at"], sqlite_where=sa.text("starts_at IS NOT NULL"))
    op.create_index("ix_memory_status_tier_persona_id", "memory", ["status", "tier", "persona_id"])
    op.create_index("ix_memory_superseded_by", "memory", ["superseded_by"])
    op.create_table(
        "session",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("chat_id", sa.Integer(), nullable=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("started_at", sa.Float(), nullable=False),
        sa.Column("last_at", sa.Float(), nullable=False),
        sa.Column("messages", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("consolidated_through", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Float(), nullable=True),
        sa.Column("waiting_because", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chat.id"], name="fk_session_chat_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_session_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_session"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_session_chat_id", "session", ["chat_id"])
    op.create_index("ix_session_persona_id", "session", ["persona_id"])
    op.create_index("ix_session_state_last_at", "session", ["state", "last_at"])
    op.create_table(
        "claim",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_claim_memory_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_claim"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_claim_key", "claim", ["key"])
    op.create_index("ix_claim_memory_id", "claim", ["memory_id"])
    op.create_table(
        "memory_version",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("since", sa.Float(), nullable=False),
        sa.Column("until", sa.Float(), nullable=False),
        sa.Column("corrected", sa.Boolean(), nullable=False),
        sa.Column("prompted_by", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_memory_version_memory_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_memory_version"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_memory_version_corrected", "memory_version", ["corrected"])
    op.create_index("ix_memory_version_memory_id", "memory_version", ["memory_id"])
    op.create_table(
        "mention",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("entity_id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["entity_id"], ["entity.id"], name="fk_mention_entity_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_mention_memory_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_mention"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_mention_entity_id", "mention", ["entity_id"])
    op.create_index("ix_mention_memory_id", "mention", ["memory_id"])
    op.create_table(
        "message",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("session_id", sa.Integer(), nullable=False),
        sa.Column("chat_id", sa.Integer(), nullable=True),
        sa.Column("import_id", sa.Integer(), nullable=True),
        sa.Column("imported_id", sa.String(), nullable=True),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("parent_id", sa.Integer(), nullable=True),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("speaker", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("time", sa.Float(), nullable=False),
        sa.Column("delivery", sa.String(), nullable=False),
        sa.Column("remark", sa.String(), nullable=False),
        sa.Column("hidden", sa.JSON(), nullable=True),
        sa.Column("noticed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chat.id"], name="fk_message_chat_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["import_id"], ["import_run.id"], name="fk_message_import_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["parent_id"], ["message.id"], name="fk_message_parent_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_message_persona_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["session_id"], ["session.id"], name="fk_message_session_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_message"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_message_chat_id", "message", ["chat_id"])
    op.create_index("ix_message_delivery", "message", ["delivery"], sqlite_where=sa.text("delivery = 'streaming'"))
    op.create_index("ix_message_import_id", "message", ["import_id"])
    op.create_index("ix_message_noticed", "message", ["noticed"], sqlite_where=sa.text("noticed = 0"))
    op.create_index("ix_message_parent_id", "message", ["parent_id"])
    op.create_index("ix_message_persona_id_position", "message", ["persona_id", "position"])
    op.create_index("ix_message_persona_id_time", "message", ["persona_id", "time"])
    op.create_index("ix_message_session_id", "message", ["session_id"])
    op.create_table(
        "source",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=True),
        sa.Column("folder_id", sa.Integer(), nullable=True),
        sa.Column("import_id", sa.Integer(), nullable=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("track", sa.String(), nullable=True),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("hidden", sa.JSON(), nullable=True),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("stamp", sa.String(), nullable=False),
        sa.Column("problem", sa.String(), nullable=False),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.Column("waiting_because", sa.String(), nullable=False),
        sa.Column("changed_at", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["folder_id"], ["folder.id"], name="fk_source_folder_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["import_id"], ["import_run.id"], name="fk_source_import_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_source_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_source"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_source_folder_id", "source", ["folder_id"])
    op.create_index("ix_source_import_id", "source", ["import_id"])
    op.create_index("ix_source_persona_id", "source", ["persona_id"])
    op.create_table(
        "tier_move",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.Column("before", sa.String(), nullable=True),
        sa.Column("after", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("time", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_tier_move_memory_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_tier_move"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tier_move_memory_id", "tier_move", ["memory_id"])
    op.create_table(
        "decision",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=False),
        sa.Column("motive", sa.String(), nullable=True),
        sa.Column("reason_key", sa.String(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=True),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("first_at", sa.Float(), nullable=False),
        sa.Column("last_at", sa.Float(), nullable=False),
        sa.Column("repeats", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_decision_memory_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_decision_message_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_decision_persona_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_decision"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_decision_memory_id", "decision", ["memory_id"])
    op.create_index("ix_decision_message_id", "decision", ["message_id"])
    op.create_index("ix_decision_persona_id", "decision", ["persona_id"])
    op.create_index("ix_decision_verdict", "decision", ["verdict"])
    op.create_table(
        "evidence",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("source_id", sa.Integer(), nullable=True),
        sa.Column("basis_id", sa.Integer(), nullable=True),
        sa.Column("quote", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["basis_id"], ["memory.id"], name="fk_evidence_basis_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_evidence_memory_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_evidence_message_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["source_id"], ["source.id"], name="fk_evidence_source_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_evidence"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_evidence_basis_id", "evidence", ["basis_id"])
    op.create_index("ix_evidence_memory_id", "evidence", ["memory_id"])
    op.create_index("ix_evidence_message_id", "evidence", ["message_id"])
    op.create_index("ix_evidence_source_id", "evidence", ["source_id"])
    op.create_table(
        "line",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("page_id", sa.Integer(), nullable=True),
        sa.Column("line", sa.String(), nullable=False),
        sa.Column("basis_id", sa.Integer(), nullable=True),
        sa.Column("source_id", sa.Integer(), nullable=True),
        sa.Column("support", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["basis_id"], ["memory.id"], name="fk_line_basis_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["page_id"], ["memory.id"], name="fk_line_page_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["source_id"], ["source.id"], name="fk_line_source_id", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_line"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_line_basis_id", "line", ["basis_id"])
    op.create_index("ix_line_page_id", "line", ["page_id"])
    op.create_index("ix_line_source_id", "line", ["source_id"])
    op.create_table(
        "reminder",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("memory_id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("raised_for", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_reminder_memory_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_reminder_message_id", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_reminder"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reminder_memory_id", "reminder", ["memory_id"])
    op.create_index("ix_reminder_message_id", "reminder", ["message_id"])
    op.create_table(
        "segment",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("scope", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("memory_id", sa.Integer(), nullable=True),
        sa.Column("source_id", sa.Integer(), nullable=True),
        sa.Column("shelf", sa.Integer(), nullable=False),
        sa.Column("track", sa.String(), nullable=True),
        sa.Column("stage", sa.Integer(), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("traits", sa.Integer(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["memory_id"], ["memory.id"], name="fk_segment_memory_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_segment_message_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["source_id"], ["source.id"], name="fk_segment_source_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_segment"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_segment_memory_id", "segment", ["memory_id"], sqlite_where=sa.text("memory_id IS NOT NULL"))
    op.create_index("ix_segment_message_id", "segment", ["message_id"], sqlite_where=sa.text("message_id IS NOT NULL"))
    op.create_index("ix_segment_source_id", "segment", ["source_id"], sqlite_where=sa.text("source_id IS NOT NULL"))
    op.create_index("ix_segment_stage", "segment", ["stage"], sqlite_where=sa.text("stage < 2"))
    op.create_table(
        "trace",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("persona_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=True),
        sa.Column("session_id", sa.Integer(), nullable=True),
        sa.Column("time", sa.Float(), nullable=False),
        sa.Column("figures", sa.JSON(), nullable=False),
        sa.Column("words", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["message_id"], ["message.id"], name="fk_trace_message_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["persona.id"], name="fk_trace_persona_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["session_id"], ["session.id"], name="fk_trace_session_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_trace"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_trace_message_id", "trace", ["message_id"])
    op.create_index("ix_trace_persona_id_kind", "trace", ["persona_id", "kind"])
    op.create_index("ix_trace_session_id", "trace", ["session_id"])
    op.create_table(
        "vector",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("meaning", sa.LargeBinary(), nullable=False),
        sa.Column("words", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["segment.id"], name="fk_vector_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_vector"),
    )
