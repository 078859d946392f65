"""A persona's live history: a tree of messages with one active branch."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import BindParameter, bindparam, func, update
from sqlmodel import Session, col, delete, select
from sqlmodel.sql.expression import SelectOfScalar

from companion.core.text import estimate_tokens, sanitize_text
from companion.core.types.messages import DeliveryStatus, Role, SessionState
from companion.store.engine import get_raw_connection
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.messages import MessageRow, SessionRow
from companion.store.transaction import Transaction, is_in

MessageQuery = SelectOfScalar[MessageRow]

MAX_SESSION_MESSAGES = 200
MAX_SESSION_TOKENS = 20_000


def select_active_branch(persona_id: int | BindParameter[int]) -> MessageQuery:
    """Return an unordered query for the messages on the active branch."""
    return select(MessageRow).where(
        MessageRow.persona_id == persona_id, col(MessageRow.position).is_not(None), MessageRow.active
    )


# Built once: they run for every message, and building them takes longer than executing them.
_LATEST_MESSAGES = (
    select_active_branch(bindparam("persona")).order_by(col(MessageRow.position).desc()).limit(bindparam("count"))
)
_LAST_POSITION = select(func.max(MessageRow.position)).where(MessageRow.persona_id == bindparam("persona"))
_OPEN_SESSION = select(SessionRow).where(
    SessionRow.state == SessionState.OPEN, SessionRow.persona_id == bindparam("persona")
)


def list_latest_messages(db: Session, persona_id: int, count: int) -> list[MessageRow]:
    """Return the last `count` messages of the active branch, oldest first."""
    return list(reversed(db.exec(_LATEST_MESSAGES, params={"persona": persona_id, "count": count}).all()))


def get_next_position(db: Session, persona_id: int) -> int:
    return (db.exec(_LAST_POSITION, params={"persona": persona_id}).one() or 0) + 1


def get_open_session(db: Session, persona_id: int) -> SessionRow | None:
    return db.exec(_OPEN_SESSION, params={"persona": persona_id}).first()


def close_session_if_due(tx: Transaction, persona_id: int, idle_timeout: timedelta) -> None:
    """Queue a full or idle session. Called only before a user message, so that a turn is never split."""
    session = get_open_session(tx, persona_id)
    is_full = session and (session.messages >= MAX_SESSION_MESSAGES or session.tokens >= MAX_SESSION_TOKENS)
    if session and (is_full or abs(tx.now - session.last_at) >= idle_timeout):
        session.state = SessionState.QUEUED


def append_message(
    tx: Transaction,
    persona_id: int,
    role: Role,
    text: str,
    delivery: DeliveryStatus = DeliveryStatus.COMPLETE,
    remark: str = "",
) -> MessageRow:
    """Append a message to the active branch, opening a session if necessary."""
    session = get_open_session(tx, persona_id) or tx.insert(
        SessionRow(persona_id=persona_id, started_at=tx.now, last_at=tx.now)
    )
    previous = list_latest_messages(tx, persona_id, 1)
    message = MessageRow(
        persona_id=persona_id,
        session_id=session.id,
        position=get_next_position(tx, persona_id),
        parent_id=previous[0].id if previous else None,
        role=role,
        text="",
        time=tx.now,
        delivery=delivery,
        remark=remark,
        noticed=role is not Role.USER,
    )
    session.messages += 1
    set_text(tx, message, text)
    return tx.insert(message)


def set_text(tx: Transaction, message: MessageRow, text: str) -> None:
    session = tx.require_row(SessionRow, message.session_id)
    old_text, message.text = message.text, sanitize_text(text)
    session.tokens += estimate_tokens(message.text) - estimate_tokens(old_text)
    session.last_at = tx.now


def deactivate_from(tx: Transaction, message: MessageRow) -> None:
    """Deactivate `message` and all later messages, so that the next appended message is its new version."""
    tx.exec(
        update(MessageRow)
        .where(col(MessageRow.persona_id) == message.persona_id, col(MessageRow.position) >= message.position)
        .where(col(MessageRow.active))
        .values(active=False)
    )


def list_versions(db: Session, message: MessageRow) -> Sequence[MessageRow]:
    siblings = select(MessageRow).where(
        MessageRow.persona_id == message.persona_id,
        MessageRow.parent_id == message.parent_id,
        col(MessageRow.position).is_not(None),
    )
    return db.exec(siblings.order_by(col(MessageRow.position))).all()


def activate_version(tx: Transaction, message: MessageRow) -> None:
    """Activate the branch that runs through `message` to its most recent descendant."""
    active_version = next((version for version in list_versions(tx, message) if version.active), None)
    if active_version:
        deactivate_from(tx, active_version)
    later_messages = select(MessageRow.id, MessageRow.parent_id).where(
        MessageRow.persona_id == message.persona_id, col(MessageRow.position) > message.position
    )
    parents: dict[int, int | None] = {message.id: None}
    for child, parent in tx.exec(later_messages.order_by(col(MessageRow.position))):
        if parent in parents:
            parents[child] = parent
    branch = [next(reversed(parents))]
    while (parent := parents[branch[-1]]) is not None:
        branch.append(parent)
    tx.exec(update(MessageRow).where(is_in(MessageRow.id, branch)).values(active=True))


def delete_messages(tx: Transaction, ids: Collection[int]) -> None:
    """Delete live or imported messages, and re-parent their children to the nearest remaining ancestor."""
    parents = dict(tx.exec(select(MessageRow.id, MessageRow.parent_id).where(is_in(MessageRow.id, ids))).all())
    orphans = select(MessageRow).where(is_in(MessageRow.parent_id, ids), ~is_in(MessageRow.id, ids))
    for orphan in tx.exec(orphans).all():
        while orphan.parent_id in parents:
            orphan.parent_id = parents[orphan.parent_id]
    tx.exec(delete(MessageRow).where(is_in(MessageRow.id, ids)))


def repair_active_branch(tx: Transaction, ids: frozenset[int]) -> None:
    """Keep the active branch a single chain when undo restores a message after newer ones were appended."""
    orphan_ids = _deactivate_orphans(tx, ids)
    start_positions = execute_sql(
        tx,
        f"""SELECT persona_id, min(position) FROM message NOT INDEXED
           WHERE id {IN_JSON} AND active AND position IS NOT NULL GROUP BY persona_id""",
        to_json_array(ids),
    ).fetchall()
    get_raw_connection(tx.connection()).executemany(
        """UPDATE message SET parent_id = line.previous
           FROM (SELECT id, lag(id) OVER (ORDER BY position) AS previous FROM message
                 WHERE persona_id = ? AND position >= ? AND active) AS line
           WHERE message.id = line.id AND line.previous IS NOT NULL AND parent_id IS NOT line.previous""",
        start_positions,
    )
    # Follow the chain here: one hook round per message could exceed MAX_ROUNDS.
    while orphan_ids:
        orphan_ids = _deactivate_orphans(tx, orphan_ids)


def _deactivate_orphans(tx: Transaction, ids: Collection[int]) -> list[int]:
    """Deactivate the messages among `ids` and their children whose parent is inactive, and return their ids."""
    statement = f"""UPDATE message SET active = 0 WHERE (id {IN_JSON} OR parent_id {IN_JSON}) AND active
        AND NOT (SELECT active FROM message AS parent WHERE parent.id = message.parent_id) RETURNING id"""
    ids_json = to_json_array(ids)
    return [row_id for (row_id,) in execute_sql(tx, statement, ids_json, ids_json)]
