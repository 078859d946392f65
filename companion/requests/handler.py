"""Reads and carries out the requests in a conversation: by pattern, then by model before or after the reply."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from companion.core.clock import Clock
from companion.core.embedding import WordEmbedder
from companion.core.errors import ModelError
from companion.core.ports import StructuredClient
from companion.core.sentences import split_sentences
from companion.core.settings.file import SettingsFile
from companion.core.types.requests import (
    REMINDER_KINDS,
    RequestKind,
    RequestResult,
    RequestsHandled,
    RequestStatus,
)
from companion.memory.policy import MemoryPolicy
from companion.memory.recall.service import RecallService
from companion.memory.text.tokens import is_probably_english, tokenize_text
from companion.proactive.engines.reminders import get_reminder_row, list_pending_reminders
from companion.requests import model_reader, patterns
from companion.requests.effects import RequestEffects
from companion.requests.executor import RequestExecutor, SearchHits
from companion.requests.gate import (
    LIKELY_SCORE,
    POSSIBLE_SCORE,
    TextClass,
    list_possible_claims,
    load_gate,
    score_message,
)
from companion.requests.labelling import label_requests
from companion.requests.request import Request, RequestContext, load_request_context
from companion.requests.results import format_reminder_notes, format_result_note, load_results
from companion.requests.targets import compute_coverage
from companion.store.database import Database
from companion.store.tables.messages import MessageRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Transaction

MAX_SEARCH_HITS = 30


@dataclass(frozen=True, kw_only=True)
class RequestHandler:
    chat_db: Database
    on_record: bool
    clock: Clock
    settings: SettingsFile
    recall: RecallService
    embedder: WordEmbedder
    foreground: StructuredClient
    background: StructuredClient

    async def handle_plain(self, message_id: int) -> RequestContext | None:
        """Carry out the requests that need no model. Return the context if the message remains unread."""
        context = await self.chat_db.read(load_request_context, message_id, self.clock.get_timezone())
        if context is None:
            return None
        if context.list_previous_rows(RequestStatus.DONE) and patterns.is_undo_request(context.message.text):
            await self._write_results(context, lambda tx: self._undo_previous(tx, context))
        elif requests := await asyncio.to_thread(
            lambda: label_requests(context, patterns.parse_requests(context), self.embedder)
        ):
            await self._execute_requests(context, requests)
        else:
            return context
        return None

    async def handle_before_reply(self, message_id: int) -> None:
        """Have the model read the message only if the gate finds a request likely."""
        context = await self.handle_plain(message_id)
        if context is None:
            return
        gate = await asyncio.to_thread(score_message, context.message.text)
        is_likely = gate.score >= LIKELY_SCORE
        may_be_answer = bool(context.list_previous_rows(RequestStatus.NEEDS_TIME)) and not _is_english(context)
        if self.on_record and (is_likely or may_be_answer):
            with suppress(ModelError):
                if await self.foreground.can_judge():
                    await self._read_with_model(self.foreground, context, gate.span)
                    return
        # Detection may still store what the user asks to be remembered, and the chat then shows it.
        if is_likely and not (self.on_record and gate.kind is RequestKind.REMEMBER):
            await self._decline_requests(context, [Request(kind=gate.kind, span=gate.span)], RequestStatus.UNREAD)

    async def review_turn(self, message_ids: Sequence[int], reply_id: int, reply_text: str) -> None:
        """Read the requests that the gate missed, then correct the reply if it claims a reminder that is not set."""
        claims = await asyncio.to_thread(list_possible_claims, reply_text)
        claim = next((sentence for sentence, is_plain in claims if is_plain), "")
        with suppress(ModelError):
            for message_id in message_ids if self.on_record else ():
                await self._read_late(message_id, bool(claims))
        results = await self._load_results(message_ids)
        if any(result.kind in REMINDER_KINDS and _is_carried_out(result) for result in results):
            return
        if claims and not claim:
            claim = await self._confirm_claim([sentence for sentence, _ in claims], bool(results))
        if claim:
            await self.chat_db.write(_record_false_claim, reply_id, claim, bool(results))

    async def build_prompt_notes(self, persona_id: int, message_ids: Sequence[int], text: str) -> list[str]:
        """State what was done about `message_ids`, or list the waiting reminders if their `text` concerns any."""
        zone = self.clock.get_timezone()
        if results := await self._load_results(message_ids):
            return list(dict.fromkeys(format_result_note(result, zone) for result in results))
        gate = await asyncio.to_thread(score_message, text)
        if "reminder" in text.lower() or (gate.kind is RequestKind.REMIND and gate.score >= POSSIBLE_SCORE):
            return format_reminder_notes(await self.chat_db.read(list_pending_reminders, persona_id), zone)
        return []

    def create_effects(self, tx: Transaction) -> RequestEffects:
        return RequestEffects(tx, MemoryPolicy.from_settings(self.settings), self.clock.get_timezone())

    async def _read_late(self, message_id: int, is_claimed: bool) -> None:
        context = await self.chat_db.read(load_request_context, message_id, self.clock.get_timezone())
        if context is None:
            return
        gate = await asyncio.to_thread(score_message, context.message.text)
        # The gate's best sentence means nothing at a low score.
        span = gate.span if gate.score >= POSSIBLE_SCORE else (0, len(context.message.text))
        is_possible = is_claimed or gate.score >= POSSIBLE_SCORE or not _is_english(context)
        if not is_possible or span[1] - span[0] > model_reader.MAX_INPUT_LENGTH:
            return
        client = self.background
        if await client.can_judge() and await model_reader.is_request(client, context.message.text[slice(*span)]):
            await self._read_with_model(client, context, span)

    async def _read_with_model(self, client: StructuredClient, context: RequestContext, span: tuple[int, int]) -> None:
        requests = await model_reader.read_requests(client, context, span)
        await self._execute_requests(context, await asyncio.to_thread(label_requests, context, requests, self.embedder))

    async def _confirm_claim(self, sentences: Sequence[str], has_failed_request: bool) -> str:
        """Return the claim among `sentences`, which are in descending order of gate score, or an empty string."""
        with suppress(ModelError):
            if self.on_record and await self.background.can_judge():
                return sentences[0] if await model_reader.is_reminder_claim(self.background, sentences[0]) else ""
        is_likely = load_gate().score_text(sentences[0])[TextClass.CLAIM] >= LIKELY_SCORE
        return sentences[0] if is_likely or has_failed_request else ""

    async def _execute_requests(self, context: RequestContext, requests: Sequence[Request]) -> None:
        if not self.on_record:
            firm_requests = [request for request in requests if not request.is_tentative]
            await self._decline_requests(context, firm_requests, RequestStatus.OFF_RECORD)
            return
        hits = [await self._search_targets(context, request) for request in requests]

        def execute_all(tx: Transaction) -> None:
            executor = RequestExecutor(tx, context, MemoryPolicy.from_settings(self.settings))
            for request, request_hits in zip(requests, hits, strict=True):
                executor.execute_request(request, request_hits)

        await self._write_results(context, execute_all)

    async def _decline_requests(
        self, context: RequestContext, requests: Sequence[Request], status: RequestStatus
    ) -> None:
        def record_all(tx: Transaction) -> None:
            executor = RequestExecutor(tx, context, MemoryPolicy.from_settings(self.settings))
            for request in requests[:1]:
                executor.record_result(request, status if self.on_record else RequestStatus.OFF_RECORD)

        await self._write_results(context, record_all)

    async def _search_targets(self, context: RequestContext, request: Request) -> SearchHits:
        persona_id = context.message.persona_id
        queries = {
            RequestKind.FORGET: [request.subject],
            RequestKind.CORRECT: [request.subject, *split_sentences(context.previous_reply)[:4]],
        }.get(request.kind, [])
        memory_ids: list[int] = []
        for query in filter(None, queries):
            memory_ids += (key for key, _ in await self.recall.search_memories(persona_id, query, MAX_SEARCH_HITS))
        if request.kind is not RequestKind.FORGET or not request.subject:
            return SearchHits(memory_ids)
        hits = await self.recall.search_messages(persona_id, request.subject, MAX_SEARCH_HITS)
        return SearchHits(memory_ids, [message_id for hit in hits for message_id in hit.message_ids])

    def _undo_previous(self, tx: Transaction, context: RequestContext) -> None:
        effects, message = self.create_effects(tx), tx.require_row(MessageRow, context.message.id)
        message.request_spans = [[0, len(message.text)]]
        for previous in reversed(context.list_previous_rows(RequestStatus.DONE)):
            effects.undo_result(previous.id)
            # Moving the result under this message shows it there and gives it to the reply.
            tx.require_row(RequestRow, previous.id).message_id = message.id
            if previous.kind is RequestKind.REMIND and (reminder := get_reminder_row(tx, previous.memory_id or 0)):
                reminder.message_id = message.id

    async def _write_results(self, context: RequestContext, change: Callable[[Transaction], None]) -> None:
        """Run `change` unless the message was read, edited or deleted meanwhile, and publish its results."""

        def run_once(tx: Transaction) -> None:
            message = tx.get(MessageRow, context.message.id)
            if message and message.active and message.request_spans is None and message.text == context.message.text:
                message.request_spans = []
                change(tx)
                _publish_results(tx, message)

        await self.chat_db.write(run_once)

    async def _load_results(self, message_ids: Sequence[int]) -> list[RequestResult]:
        results = await self.chat_db.read(load_results, message_ids)
        return [result for group in results.values() for result in group]


def _publish_results(tx: Transaction, message: MessageRow) -> None:
    if results := load_results(tx, [message.id]).get(message.id):
        tx.publish(RequestsHandled(message.persona_id, tuple(results)))


def _record_false_claim(tx: Transaction, reply_id: int, claim: str, has_failed_request: bool) -> None:
    reply = tx.get(MessageRow, reply_id)
    if reply is None:
        return
    pending = list_pending_reminders(tx, reply.persona_id)
    if has_failed_request or not any(compute_coverage(reminder.text, claim) >= 0.5 for reminder in pending):
        tx.add(RequestRow(message_id=reply_id, kind=RequestKind.REMIND, status=RequestStatus.FALSE_CLAIM))
        _publish_results(tx, reply)


def _is_carried_out(result: RequestResult) -> bool:
    """Return whether `result` left a reminder in the state that the user asked for."""
    is_restored = result.status is RequestStatus.UNDONE and result.kind is not RequestKind.REMIND
    return is_restored or result.status in (RequestStatus.DONE, RequestStatus.REDUNDANT)


def _is_english(context: RequestContext) -> bool:
    """Return False if the message may be in another language. One or two plain words count as English."""
    tokens = tokenize_text(context.message.text[: model_reader.MAX_INPUT_LENGTH])
    words = [token for token in tokens if token.isalpha()]
    return all(map(str.isascii, words)) and (len(words) < 3 or is_probably_english(tokens))
