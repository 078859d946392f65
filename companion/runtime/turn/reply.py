"""Generates one reply: plans the prompt, streams the response, runs detection, and stores the result."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing

from sqlmodel import select

from companion.core.errors import CompanionError, ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.ports import ChatModel, StreamEnd, StreamRestart
from companion.core.types.messages import DeliveryStatus, Role
from companion.core.types.turns import ReplyUpdated
from companion.memory.tiers import record_uses
from companion.requests.handler import RequestHandler
from companion.requests.results import list_unanswered_ids
from companion.runtime.turn.planner import PROMPT_STATE_KEY, TurnPlan, plan_turn
from companion.runtime.turn.traces import Stopwatch, save_trace
from companion.runtime.wiring.services import AppServices
from companion.store import message_tree
from companion.store.database import Database
from companion.store.state import set_state
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Snapshot, Transaction

logger = logging.getLogger(__name__)

SAVE_SECONDS = 1.0
"""The interval between saves of a streaming reply, which bounds the text lost in a crash."""
INITIAL_FILL_RATIO = 0.95
MIN_FILL_RATIO = 0.2


class ReplyGenerator:
    def __init__(
        self,
        services: AppServices,
        chat_db: Database,
        persona_id: int,
        requests: RequestHandler,
        fill_ratio: float,
        on_text: Callable[[ReplyUpdated], None],
    ) -> None:
        self.text = ""
        self.message_id: int | None = None
        self.failure = ""
        self.answered_ids: list[int] = []
        """The ids of the user messages that this reply answers."""
        self.context_fill_ratio = fill_ratio
        """The fraction of the context window that estimated tokens may fill, calibrated by the model's counts."""
        self._services = services
        self._chat_db = chat_db
        self._on_record = chat_db is services.db
        self._persona_id = persona_id
        self._requests = requests
        self._on_text = on_text
        self._stopwatch = Stopwatch()
        self._plan: TurnPlan | None = None
        self._finish = StreamEnd()
        self._detection_task: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._generate_reply())

    def stop(self) -> None:
        self._task.cancel()

    async def wait_and_store(self) -> None:
        """Wait until generation completes, fails or is cancelled, then store the reply."""
        await asyncio.wait([self._task])
        delivery, remark = (
            DeliveryStatus.COMPLETE,
            tr("This reply reached its length limit.") if self._finish.truncated else "",
        )
        if self._task.cancelled():
            delivery = DeliveryStatus.STOPPED
        elif error := self._task.exception():
            if not isinstance(error, CompanionError):
                logger.error("A turn failed", exc_info=error)
                error = CompanionError(tr("Something unexpected went wrong."), tr("Try again."))
            delivery, self.failure = DeliveryStatus.FAILED, str(error)
        self._stopwatch.record_lap("reply")
        if self.text or self.failure:
            await self._start_detection()
        await self._chat_db.write(self._save_result, delivery, self.failure or remark)

    def _start_detection(self) -> asyncio.Task[None]:
        """Start detection once. It waits for the first token, because the prompt already has the user's text."""
        self._detection_task = self._detection_task or asyncio.create_task(self._run_detection())
        return self._detection_task

    async def _run_detection(self) -> None:
        """Run detection on the session's new messages. The background detection loop retries after a failure."""
        stopwatch = Stopwatch()
        try:
            if self._on_record:
                await self._services.detector.process_messages(await self._chat_db.read(self._list_undetected_ids))
        except Exception:
            logger.exception("Disclosure detection failed during a turn")
        stopwatch.record_lap("notice")
        self._stopwatch.milliseconds |= stopwatch.milliseconds

    async def _generate_reply(self) -> None:
        models = self._services.models
        async with models.pause_background():
            self.answered_ids = await self._chat_db.read(list_unanswered_ids, self._persona_id)
            for message_id in self.answered_ids:
                await self._requests.handle_before_reply(message_id)
            model = await models.get_chat_model(record=self._on_record)
            while not await self._try_generate(model):
                self.context_fill_ratio *= 0.7

    async def _try_generate(self, model: ChatModel) -> bool:
        """Return False if the prompt overflowed the context window and a shorter one should be tried."""
        context_size = await model.get_context_size()
        self._stopwatch.record_lap("model")
        self._plan = await plan_turn(
            self._services,
            self._chat_db,
            self._persona_id,
            self._requests,
            context_size,
            self.context_fill_ratio,
            self._stopwatch,
        )
        if self._plan is None:
            return True
        self._stopwatch.record_lap("prompt")
        try:
            await self._stream_response(model, self._plan)
        except ModelError as error:
            if (
                error.error_kind is ModelErrorKind.OVERFLOW
                and not self.text
                and self.context_fill_ratio > MIN_FILL_RATIO
            ):
                return False
            raise
        if not self.text:
            raise ModelError(tr("The model gave an empty answer."), tr("Try again, or choose another model."))
        if actual_tokens := self._finish.prompt_tokens:
            self.context_fill_ratio = INITIAL_FILL_RATIO * min(1, sum(self._plan.token_counts.values()) / actual_tokens)
        return True

    async def _stream_response(self, model: ChatModel, plan: TurnPlan) -> None:
        save_at = 0.0
        async with aclosing(model.stream_reply(plan.request)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, StreamEnd):
                    self._finish = chunk
                    continue
                text = "" if isinstance(chunk, StreamRestart) else (self.text + chunk).lstrip()
                if text == self.text:
                    continue
                if not self.text:
                    self._stopwatch.record_lap("first token")
                self.text = text
                if time.monotonic() >= save_at or not text:
                    await self._chat_db.write(self._save_text)
                    save_at = time.monotonic() + SAVE_SECONDS
                assert self.message_id
                self._on_text(ReplyUpdated(self._persona_id, self.message_id, text))
                self._start_detection()

    def _list_undetected_ids(self, db: Snapshot) -> list[int]:
        session = message_tree.get_open_session(db, self._persona_id)
        query = select(MessageRow.id).where(MessageRow.session_id == (session and session.id))
        return list(db.exec(query.filter_by(noticed=False, active=True)))

    def _save_text(self, tx: Transaction) -> MessageRow | None:
        """Insert or update the reply's row. Returns None if it was deleted or erased during streaming."""
        if self.message_id is None:
            row = message_tree.append_message(tx, self._persona_id, Role.PERSONA, self.text, DeliveryStatus.STREAMING)
            self.message_id = row.id
            return row
        if existing_row := tx.get(MessageRow, self.message_id):
            message_tree.set_text(tx, existing_row, self.text.rstrip())
        return existing_row

    def _save_result(self, tx: Transaction, delivery: DeliveryStatus, remark: str) -> None:
        if not self.text and not self.failure:
            message_tree.delete_messages(tx, [self.message_id] if self.message_id else [])
            self.message_id = None
            return
        row, plan = self._save_text(tx), self._plan
        if row is None:
            return
        row.delivery, row.remark = delivery, remark
        if plan is None:
            return
        set_state(tx, PROMPT_STATE_KEY, plan.state, self._persona_id)
        save_trace(
            tx,
            row,
            plan.reasons,
            plan.request.messages,
            milliseconds=self._stopwatch.milliseconds,
            tokens=plan.token_counts,
            context=plan.context_size,
            prompt_tokens=self._finish.prompt_tokens,
            cached_tokens=self._finish.cached_tokens,
            reply_tokens=self._finish.reply_tokens,
        )
        if self._on_record and self.text and len(message_tree.list_versions(tx, row)) == 1:
            record_uses(tx, plan.recalled_ids, plan.policy)
