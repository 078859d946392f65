"""The conversation with one persona: user actions on messages, and reply scheduling."""

import asyncio
import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import timedelta
from typing import get_args

from sqlmodel import col, update

from companion.core.errors import CompanionError, InputError
from companion.core.events import EventBus, RowsChanged
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.messages import MAX_MESSAGE_CHARACTERS, DeliveryStatus, Message, Role
from companion.core.types.turns import ReplyUpdated, TurnEnded, TurnStarted, TurnTrace
from companion.memory.deletion.trash import clear_trace_text
from companion.requests.handler import RequestHandler
from companion.runtime.turn import traces, transcript
from companion.runtime.turn.reply import INITIAL_FILL_RATIO, ReplyGenerator
from companion.runtime.wiring.services import AppServices
from companion.store import message_tree
from companion.store.database import Database
from companion.store.engine import get_raw_connection
from companion.store.state import get_state, set_state
from companion.store.tables.messages import MessageRow
from companion.store.tables.personas import PersonaRow
from companion.store.transaction import Transaction

logger = logging.getLogger(__name__)

ConversationEvent = TurnStarted | ReplyUpdated | TurnEnded | RowsChanged
DRAFT_STATE_KEY = "draft"
OFF_RECORD_FIRST_ID = 2**40
"""The start of off-the-record message ids, which keeps them distinct from the ids of stored messages."""


class Conversation:
    """Messages are stored in `chat_db`: the main store or, off the record, an in-memory database."""

    def __init__(self, services: AppServices, persona_id: int, chat_db: Database, events: EventBus) -> None:
        self.persona_id = persona_id
        self.on_record = chat_db is services.db
        self._services = services
        self._chat_db = chat_db
        self._events = events
        self._fill_ratio = INITIAL_FILL_RATIO
        self._reply: ReplyGenerator | None = None
        self._reply_task: asyncio.Task[None] | None = None
        self._reply_requested = False
        self._review_tasks: set[asyncio.Task[None]] = set()
        self._requests = RequestHandler(
            chat_db=chat_db,
            on_record=self.on_record,
            clock=services.clock,
            settings=services.settings,
            recall=services.recall,
            embedder=services.embedder,
            foreground=services.models.foreground,
            background=services.models.background,
        )

    @property
    def is_replying(self) -> bool:
        return self._reply_task is not None

    def subscribe(self, listener: Callable[[ConversationEvent], object]) -> Callable[[], object]:
        def forward_event(event: ConversationEvent) -> None:
            if isinstance(event, RowsChanged) or event.persona_id == self.persona_id:
                listener(event)

        unsubscribers = [self._events.subscribe(kind, forward_event) for kind in get_args(ConversationEvent)]
        return lambda: [unsubscribe() for unsubscribe in unsubscribers]

    async def send_message(self, text: str) -> Message:
        """Store `text` and request a reply. A reply that has produced no text yet is restarted to cover it too."""
        _validate_text(text)
        if self._reply and not self._reply.text:
            self._reply.stop()
        idle_timeout = timedelta(minutes=self._services.settings.current.consolidation.idle_minutes)
        row = await self._chat_db.write(_append_user_message, self.persona_id, text, idle_timeout)
        await self._answer_message(row.id)
        return row.to_value(Message)

    async def request_reply(self) -> None:
        """Schedule a reply to the latest user messages, after any reply in progress."""
        self._reply_requested = True
        self._reply_task = self._reply_task or asyncio.create_task(self._process_reply_requests())

    async def stop(self) -> None:
        self._reply_requested = False
        if self._reply:
            self._reply.stop()
        await self.wait_until_idle()

    async def stop_all_work(self) -> None:
        """Stop the reply, and also the reviews of earlier turns."""
        await self.stop()
        for task in self._review_tasks:
            task.cancel()
        await self.wait_for_reviews()

    async def wait_until_idle(self) -> None:
        while self._reply_task:
            await asyncio.shield(self._reply_task)

    async def wait_for_reviews(self) -> None:
        """Wait until the finished turns have been checked for missed requests and false claims."""
        while self._review_tasks:
            await asyncio.wait(self._review_tasks)

    async def undo_request(self, request_id: int) -> None:
        await self._chat_db.write(lambda tx: self._requests.create_effects(tx).undo_result(request_id))

    async def accept_request(self, request_id: int) -> None:
        """Carry out a request result that was offered as a choice, or undone."""
        await self._chat_db.write(lambda tx: self._requests.create_effects(tx).accept_result(request_id))

    async def regenerate_reply(self, message_id: int) -> None:
        await self.stop()
        await self._chat_db.write(_deactivate_reply, message_id)
        await self.request_reply()

    async def edit_message(self, message_id: int, text: str) -> None:
        _validate_text(text)
        await self.stop()

        def replace_message(tx: Transaction) -> int:
            self._requests.create_effects(tx).undo_message(message_id)
            return _add_edited_version(tx, message_id, text).id

        await self._answer_message(await self._chat_db.write(replace_message))

    async def select_version(self, message_id: int) -> None:
        await self.stop()
        await self._chat_db.write(lambda tx: message_tree.activate_version(tx, tx.require_row(MessageRow, message_id)))

    async def delete_message(self, message_id: int) -> None:
        if self._reply and self._reply.message_id == message_id:
            await self.stop()
        await self._chat_db.write_undoable(tr("Delete message"), _delete_and_clear_traces, message_id)

    async def list_messages(
        self, *, before: int | None = None, after: int | None = None, limit: int = 50
    ) -> list[Message]:
        return self._apply_streaming_text(
            await self._chat_db.read(transcript.load_history_page, self.persona_id, before, after, limit)
        )

    async def get_messages(self, ids: Collection[int]) -> list[Message]:
        return self._apply_streaming_text(
            await self._chat_db.read(transcript.load_active_messages, ids, self.persona_id)
        )

    async def get_trace(self, message_id: int) -> TurnTrace | None:
        rows = await self._chat_db.read(traces.list_trace_rows, self.persona_id, 1, message_id)
        return next(iter(await self._services.db.read(traces.resolve_traces, rows)), None)

    async def get_draft(self) -> str:
        return await self._chat_db.read(get_state, DRAFT_STATE_KEY, self.persona_id) or ""

    async def save_draft(self, text: str) -> None:
        await self._chat_db.write(set_state, DRAFT_STATE_KEY, sanitize_text(text), self.persona_id)

    async def close(self) -> None:
        await self.stop_all_work()
        if not self.on_record:
            await self._chat_db.close()

    async def _answer_message(self, message_id: int) -> None:
        """Carry out plain requests first, so that they hold even if the reply is stopped or fails."""
        try:
            await self._requests.handle_plain(message_id)
        finally:
            await self.request_reply()

    async def _review_turn(self, reply: ReplyGenerator, reply_id: int) -> None:
        try:
            await self._requests.review_turn(reply.answered_ids, reply_id, reply.text)
        except Exception:
            logger.exception("Reviewing the turn of message %d failed", reply_id)

    async def _process_reply_requests(self) -> None:
        self._events.publish(TurnStarted(self.persona_id))
        end_event = TurnEnded(self.persona_id, None)
        try:
            while self._reply_requested:
                self._reply_requested = False
                end_event = await self._generate_reply()
                if self._reply_requested and end_event.message_id:
                    self._events.publish(end_event)
                    self._events.publish(TurnStarted(self.persona_id))
                    end_event = TurnEnded(self.persona_id, None)
        finally:
            self._reply_task = self._reply = None
            self._events.publish(end_event)

    async def _generate_reply(self) -> TurnEnded:
        reply = self._reply = ReplyGenerator(
            self._services, self._chat_db, self.persona_id, self._requests, self._fill_ratio, self._events.publish
        )
        try:
            await reply.wait_and_store()
        except CompanionError as error:
            return TurnEnded(self.persona_id, reply.message_id, str(error))
        if not reply.failure:
            self._fill_ratio = reply.context_fill_ratio
        if reply.text and reply.message_id:
            self._review_tasks.add(task := asyncio.create_task(self._review_turn(reply, reply.message_id)))
            task.add_done_callback(self._review_tasks.discard)
        return TurnEnded(self.persona_id, reply.message_id, reply.failure)

    def _apply_streaming_text(self, messages: list[Message]) -> list[Message]:
        """Substitute the in-memory text of a streaming reply, because its stored text lags behind."""
        reply = self._reply
        return [
            replace(message, text=reply.text)
            if reply and message.id == reply.message_id and message.delivery is DeliveryStatus.STREAMING
            else message
            for message in messages
        ]


async def open_off_record(services: AppServices, persona_id: int) -> Conversation:
    events = EventBus()
    chat_db = await Database.open(None, services.clock, events)
    await chat_db.write(_init_off_record_store, persona_id)
    return Conversation(services, persona_id, chat_db, events)


def fail_interrupted_replies(tx: Transaction) -> None:
    """Mark replies that were still streaming when the previous process exited as failed."""
    statement = update(MessageRow).where(col(MessageRow.delivery) == DeliveryStatus.STREAMING)
    remark = tr("Companion closed before this reply was finished.")
    tx.exec(statement.values(delivery=DeliveryStatus.FAILED, remark=remark))


def _init_off_record_store(tx: Transaction, persona_id: int) -> None:
    tx.add(PersonaRow(id=persona_id, name="", created_at=tx.now))
    connection = get_raw_connection(tx.connection())
    connection.execute("DELETE FROM sqlite_sequence WHERE name = 'message'")
    connection.execute("INSERT INTO sqlite_sequence VALUES ('message', ?)", [OFF_RECORD_FIRST_ID])


def _validate_text(text: str) -> None:
    if not text.strip():
        raise InputError(tr("There is nothing to send."))
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(
            tr("A message can have up to {limit:,} characters.").format(limit=MAX_MESSAGE_CHARACTERS),
            tr("Import a longer text as a document."),
        )


def _append_user_message(tx: Transaction, persona_id: int, text: str, idle_timeout: timedelta) -> MessageRow:
    message_tree.close_session_if_due(tx, persona_id, idle_timeout)
    for last in message_tree.list_latest_messages(tx, persona_id, 1):
        if last.delivery is DeliveryStatus.FAILED and not last.text:
            _remove_message(tx, last)
    return message_tree.append_message(tx, persona_id, Role.USER, text.strip())


def _add_edited_version(tx: Transaction, message_id: int, text: str) -> MessageRow:
    message = tx.require_row(MessageRow, message_id)
    message_tree.deactivate_from(tx, message)
    return message_tree.append_message(tx, message.persona_id, Role.USER, text.strip())


def _deactivate_reply(tx: Transaction, message_id: int) -> None:
    reply = tx.require_row(MessageRow, message_id)
    question = tx.get(MessageRow, reply.parent_id) if reply.parent_id else None
    if question is None or question.role is not Role.USER:
        raise InputError(tr("This message doesn't answer one of yours, so there is nothing to answer again."))
    message_tree.deactivate_from(tx, reply)
    if not reply.text:
        message_tree.delete_messages(tx, [reply.id])


def _delete_and_clear_traces(tx: Transaction, message_id: int) -> None:
    clear_trace_text(tx)
    _remove_message(tx, tx.require_row(MessageRow, message_id))


def _remove_message(tx: Transaction, message: MessageRow) -> None:
    """Delete `message`. If it was last, activate another version, which would otherwise be unreachable."""
    other_versions = [version for version in message_tree.list_versions(tx, message) if version is not message]
    was_last = message_tree.list_latest_messages(tx, message.persona_id, 1) == [message]
    message_tree.delete_messages(tx, [message.id])
    if was_last and other_versions:
        message_tree.activate_version(tx, other_versions[-1])
