"""Stores new imported messages and assigns them to chats and sessions."""

from collections import Counter, deque
from collections.abc import Sequence
from sqlite3 import Connection

from companion.core.i18n import tr
from companion.core.text import sanitize_text, truncate_text
from companion.core.types.imports import ImportJob
from companion.core.types.messages import DeliveryStatus, Role, SessionState
from companion.core.types.personas import MAX_NAME_CHARACTERS, PersonaProfile
from companion.importing.batches import ChatChunk, ImportedMessage, SessionBounds, normalize_text
from companion.importing.role_mapping import RoleMapper
from companion.memory.suppression.tombstones import TITLE_SCOPE, TombstoneSet
from companion.persona import repository
from companion.store.engine import get_raw_connection
from companion.store.sql import insert_rows, to_json_array
from companion.store.tables.imports import ImportRow
from companion.store.transaction import Transaction

_MIN_SHARED_MESSAGES = 3
_MAX_TITLE_CHARACTERS = 200
_MAX_PREVIOUS_TEXTS = 50

# Raw SQL, because building an ORM object costs several times as much as inserting the row.
_FIND_FINGERPRINTS = """
    SELECT fingerprint.value, chat.id, fingerprint.message_id FROM json_each(?) AS asked
    CROSS JOIN fingerprint ON fingerprint.value = asked.value CROSS JOIN chat ON chat.id = fingerprint.chat_id
    WHERE chat.persona_id = ?
"""
_FIND_TEXTS_AT_TIMES = """
    SELECT asked.key, role, text FROM json_each(?) AS asked CROSS JOIN message
    WHERE persona_id = ? AND time BETWEEN asked.value - 0.001 AND asked.value + 0.001 AND import_id IS NOT ?
"""
_FIND_CHAT_BY_KEY = "SELECT id FROM chat WHERE persona_id = ? AND key = ?"
_ADD_CHAT = "INSERT INTO chat (persona_id, title, service, key) VALUES (?, ?, ?, ?)"
_FINGERPRINTS = "fingerprint (chat_id, import_id, value, message_id)"
_FIND_FIRST_IMPORT = "SELECT import_id FROM fingerprint WHERE chat_id = ? ORDER BY id LIMIT 1"
_LAST_MESSAGE_ID = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'message'"
_MESSAGES = """
    message (id, persona_id, chat_id, import_id, session_id, imported_id, role, speaker, text, time, noticed, active,
        delivery, remark)
"""
_ADD_SESSION = """
    INSERT INTO session (persona_id, chat_id, state, started_at, last_at, messages, tokens, consolidated_through,
        attempts, waiting_because) VALUES (?, ?, 'held', 0, 0, 0, 0, 0, 0, '')
"""
_LAST_SESSION = """
    SELECT id, state, started_at, last_at, messages, tokens FROM session WHERE chat_id = ? ORDER BY id DESC LIMIT 1
"""
_UPDATE_SESSION = """
    UPDATE session SET started_at = :started_at, last_at = :last_at, messages = :messages, tokens = :tokens
    WHERE id = :id
"""


class ChatWriter:
    """Stores the batches of one import, in order and one per transaction."""

    def __init__(self, job: ImportJob, tombstones: TombstoneSet) -> None:
        self.added_count = self.duplicate_count = self.erased_count = 0
        self.chat_ids: set[int] = set()
        self.counts_by_persona: Counter[int] = Counter()
        self.new_persona_names: list[str] = []
        self._import_id = job.import_id
        self._target_id = job.persona_id
        self._role_mappers = {summary.service: RoleMapper(summary, job.answers) for summary in job.preview.services}
        self._context = job.context
        self._tombstones = tombstones
        self._persona_id = 0
        self._chat_id: int | None = None
        self._last_message_id = 0
        self._message_rows: list[tuple[object, ...]] = []
        """Inserted at the end of the batch, because each statement has a fixed cost that short chats would repeat."""
        self._shared_message_ids: dict[int, int] = {}
        """By fingerprint, the current chat's messages that only other chats refer to so far."""
        self._previous_texts: deque[str] = deque(maxlen=_MAX_PREVIOUS_TEXTS)
        """The chat's last message that is not erased, followed by the erased ones since."""

    def resolve_persona_id(self, tx: Transaction) -> int:
        """Return the target persona's id, creating the starter persona if the store has none."""
        return self._target_id or repository.resolve_persona(tx, None, self._context.user_name, self._context.zone).id

    def store_batch(self, tx: Transaction, batch: Sequence[ChatChunk]) -> None:
        tx.require_row(ImportRow, self._import_id)
        db = get_raw_connection(tx.connection())
        (self._last_message_id,), self._message_rows = db.execute(_LAST_MESSAGE_ID).fetchone(), []
        for chunk in batch:
            if chunk.is_first:
                character = chunk.chat.character
                self._persona_id = self._resolve_character(tx, character) if character else self.resolve_persona_id(tx)
            messages = self._filter_new_messages(db, chunk)
            if messages:
                self._chat_id = self._chat_id or self._add_chat(db, chunk)
            if self._chat_id and self._shared_message_ids:
                self._link_shared_messages(db, self._chat_id)
            if self._chat_id and messages:
                self._add_messages(db, self._chat_id, chunk, messages)
        insert_rows(db, _MESSAGES, self._message_rows)

    def _filter_new_messages(self, db: Connection, chunk: ChatChunk) -> list[ImportedMessage]:
        parameters = str([message.fingerprint for message in chunk.messages])
        matches = db.execute(_FIND_FINGERPRINTS, (parameters, self._persona_id)).fetchall()
        if chunk.is_first:
            self._chat_id = self._find_existing_chat(db, chunk, Counter(chat_id for _, chat_id, _ in matches))
            self._shared_message_ids.clear()
        own_values = {value for value, chat_id, _ in matches if chat_id == self._chat_id}
        if chunk.chat.may_branch:
            shared = ((value, message_id) for value, _, message_id in matches if message_id and value not in own_values)
            self._shared_message_ids.update(shared)
        match_any_chat = chunk.chat.may_overlap or chunk.chat.shares_identities
        existing = {value for value, _, _ in matches} if match_any_chat else own_values
        messages = [message for message in chunk.messages if message.fingerprint not in existing]
        if chunk.chat.may_overlap:
            messages = self._filter_exported_copies(db, messages)
        self.duplicate_count += len(chunk.messages) - len(messages)
        erased_fingerprints = self._find_erased_fingerprints(chunk)
        new_messages = [message for message in messages if message.fingerprint not in erased_fingerprints]
        self.erased_count += len(messages) - len(new_messages)
        return new_messages

    def _link_shared_messages(self, db: Connection, chat_id: int) -> None:
        """The links belong to the import that created the chat, because an import that adds no message is deleted."""
        (import_id,) = db.execute(_FIND_FIRST_IMPORT, [chat_id]).fetchone() or (self._import_id,)
        rows = [(chat_id, import_id, *link) for link in self._shared_message_ids.items()]
        insert_rows(db, _FINGERPRINTS, rows)
        self._shared_message_ids.clear()

    def _find_erased_fingerprints(self, chunk: ChatChunk) -> set[int]:
        if chunk.is_first:
            self._previous_texts.clear()
            self._previous_texts.append(self._build_title(chunk))
        fingerprints = set()
        for message in chunk.messages:
            if self._tombstones.is_erased(message.text, message.time) or (
                message.is_undated and self._tombstones.is_erased_after(message.text, self._previous_texts)
            ):
                fingerprints.add(message.fingerprint)
            else:
                self._previous_texts.clear()
            self._previous_texts.append(message.text)
        return fingerprints

    def _build_title(self, chunk: ChatChunk) -> str:
        title = truncate_text(normalize_text(chunk.chat.title), _MAX_TITLE_CHARACTERS)
        return self._tombstones.remove_erased_sentences(title, TITLE_SCOPE).strip() or tr("Untitled")

    def _resolve_character(self, tx: Transaction, name: str) -> int:
        """Find or create the role-play persona `name`, so that fiction is never stored as user facts."""
        name = truncate_text(sanitize_text(name), MAX_NAME_CHARACTERS)
        import_row = tx.require_row(ImportRow, self._import_id)
        rows = tx.exec(repository.select_personas().filter_by(role_play=True)).all()
        key = name.casefold()
        if matching_ids := [row.id for row in rows if key in (row.name.casefold(), row.nickname.casefold())]:
            candidates = (*import_row.made_personas, self._target_id)
            return next((row_id for row_id in candidates if row_id in matching_ids), None) or matching_ids[0]
        # If another persona has `name`, the new one gets a numbered name and `name` as its nickname.
        unique_name = repository.make_unique_name(tx, name)
        profile = PersonaProfile(name=unique_name, nickname="" if unique_name == name else name, role_play=True)
        persona = repository.create_persona(tx, profile, self._context.user_name, self._context.zone, greet=False)
        import_row.made_personas = [*import_row.made_personas, persona.id]
        self.new_persona_names.append(persona.name)
        return persona.id

    def _filter_exported_copies(self, db: Connection, messages: list[ImportedMessage]) -> list[ImportedMessage]:
        """Drop each message with the time, role and text of one that was stored before this import."""
        times = list({message.time for message in messages if message.role})
        rows = db.execute(_FIND_TEXTS_AT_TIMES, (to_json_array(times), self._persona_id, self._import_id))
        stored = {(times[index], role, normalize_text(text)) for index, role, text in rows}
        return [item for item in messages if (item.time, item.role, item.text) not in stored] if stored else messages

    def _find_existing_chat(self, db: Connection, chunk: ChatChunk, shared_counts: Counter[int]) -> int | None:
        if chunk.chat.key:
            cursor = db.execute(_FIND_CHAT_BY_KEY, (self._persona_id, _get_chat_key(chunk)))
            return next((chat_id for (chat_id,) in cursor.fetchall()), None)
        for chat_id, count in shared_counts.most_common(1):
            (size,) = db.execute("SELECT count(*) FROM fingerprint WHERE chat_id = ?", [chat_id]).fetchone()
            if count >= min(_MIN_SHARED_MESSAGES, size):
                return chat_id
        return None

    def _add_chat(self, db: Connection, chunk: ChatChunk) -> int:
        return _insert_row(
            db, _ADD_CHAT, self._persona_id, self._build_title(chunk), chunk.service, _get_chat_key(chunk)
        )

    def _add_messages(self, db: Connection, chat_id: int, chunk: ChatChunk, messages: list[ImportedMessage]) -> None:
        role_mapper, owner_ids = self._role_mappers[chunk.service], (self._persona_id, chat_id, self._import_id)
        # sqlite3 binds exact `str` and `int` values without its slow adapter lookup.
        roles = {key: str(role_mapper.get_role(*key)) for key in {(item.speaker, item.role) for item in messages}}
        speakers = {speaker: self._tombstones.replace_erased_name(speaker) for speaker, _ in roles}
        user_role, delivery = str(Role.USER), str(DeliveryStatus.COMPLETE)
        fingerprints, may_branch = [], chunk.chat.may_branch
        for message, session_id in zip(messages, self._assign_sessions(db, chat_id, messages), strict=True):
            message_id = self._last_message_id = self._last_message_id + 1
            role = roles[message.speaker, message.role]
            content = (message.imported_id, role, speakers[message.speaker], message.text, message.time)
            status = (int(role != user_role), 1, delivery, "")
            self._message_rows.append((message_id, *owner_ids, session_id, *content, *status))
            fingerprints.append((chat_id, self._import_id, message.fingerprint, message_id if may_branch else None))
        insert_rows(db, _FINGERPRINTS, fingerprints)
        self.added_count += len(messages)
        self.chat_ids.add(chat_id)
        self.counts_by_persona[self._persona_id] += len(messages)

    def _assign_sessions(self, db: Connection, chat_id: int, messages: list[ImportedMessage]) -> list[int]:
        """Return a session id per message, extending the chat's last session if its state is `HELD`."""
        bounds_by_id, session_ids = {}, []
        session_id, state, *columns = db.execute(_LAST_SESSION, [chat_id]).fetchone() or (0, None)
        if state == SessionState.HELD:
            bounds_by_id[session_id] = SessionBounds(*columns)
        for message in messages:
            if not (bounds_by_id and bounds_by_id[session_id].can_accept(message.time, self._context.idle_seconds)):
                session_id = _insert_row(db, _ADD_SESSION, self._persona_id, chat_id)
                bounds_by_id[session_id] = SessionBounds(message.time, message.time)
            bounds_by_id[session_id].add_message(message.time, message.token_count)
            session_ids.append(session_id)
        db.executemany(_UPDATE_SESSION, [vars(bounds) | {"id": row_id} for row_id, bounds in bounds_by_id.items()])
        return session_ids


def _insert_row(db: Connection, statement: str, *values: object) -> int:
    row_id = db.execute(statement, values).lastrowid
    assert row_id
    return row_id


def _get_chat_key(chunk: ChatChunk) -> str | None:
    return chunk.chat.key and sanitize_text(chunk.chat.key)
