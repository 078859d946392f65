"""The entry point of erasure: previews a request, and applies it to the store, the logs and the settings."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Unpack

from companion.core.errors import InputError
from companion.core.events import EventBus
from companion.core.i18n import tr
from companion.core.paths import AppPaths
from companion.core.sentences import split_sentences
from companion.core.settings.file import SettingsFile
from companion.core.text import sanitize_text
from companion.core.types.browsing import ErasureCompleted
from companion.core.types.erasure import DAMAGED_COPY, SPEAKER, ErasePreview, ErasureItem, ErasureKey, ErasureTarget
from companion.core.types.memories import MAX_MEMORY_CHARACTERS, PAGE_KINDS
from companion.core.types.recall import RecallHit, RecallRequest
from companion.memory.erasure.executor import execute_erasure, has_trace_match
from companion.memory.erasure.files import erase_from_logs, find_damaged_copies
from companion.memory.erasure.fragments import MAX_FRAGMENT_LENGTH
from companion.memory.erasure.job_builder import build_job
from companion.memory.erasure.job_replay import has_keyword_remnants
from companion.memory.erasure.phrases import PhraseMatcher
from companion.memory.erasure.planner import Candidate, ErasurePlan, ErasureRequest, plan_erasure
from companion.memory.erasure.secure_erase import SecureEraser, request_compaction, truncate_wal
from companion.memory.index.keywords import merge_index_segments
from companion.memory.recall.service import RecallService
from companion.memory.suppression.tombstones import merge_tombstones
from companion.store import backups
from companion.store.database import Database
from companion.store.engine import get_raw_connection
from companion.store.sql import execute_sql
from companion.store.transaction import Transaction

USER_NAME_KEY = ErasureKey("settings", 0)


@dataclass(frozen=True)
class ErasureService:
    db: Database
    eraser: SecureEraser
    recall: RecallService
    paths: AppPaths
    settings: SettingsFile
    events: EventBus
    stop_replies: Callable[[], Awaitable[object]]
    """Stops replies in progress, which could otherwise write erased text back."""

    async def preview_erasure(self, **target: Unpack[ErasureTarget]) -> ErasePreview:
        """List what the erasure selects, followed by what it only offers."""
        phrase, choices = _validate_phrase(target), target.get("choices", {})
        request = _build_request(target, await self._find_recalled_keys(phrase) if phrase else [])
        plan = await self.db.read(plan_erasure, request)
        candidates = [*plan.candidates.values(), *self._list_settings_candidates(request)]
        for name in await asyncio.to_thread(find_damaged_copies, self.paths, [phrase] if phrase else plan.chosen_texts):
            key = ErasureKey(DAMAGED_COPY, 0, name)
            candidates.append(Candidate(key, name, False, choices.get(key, False)))
        return await asyncio.to_thread(_build_preview, plan, candidates)

    async def erase_content(self, **target: Unpack[ErasureTarget]) -> None:
        """Erase permanently, and return when the backups are done too."""
        await self.start_erasure(**target)
        await self.eraser.finish_erasures()

    async def start_erasure(self, **target: Unpack[ErasureTarget]) -> None:
        """Erase from the database and from recall, and queue the backups, which may match even if nothing else does."""
        phrase, request = _validate_phrase(target), _build_request(target, [])
        await self.stop_replies()
        async with self.eraser.commit_lock:
            undo_texts = await self.db.list_undo_texts()
            is_undoable = await asyncio.to_thread(any, map(request.phrase.has_exact_match, undo_texts))
            chosen_texts = await self.db.write(self._commit_erasure, request, is_undoable)
            if chosen_texts is not None:
                await self.db.clear_undo_history()
            await self.db.write(merge_index_segments)
            await self.db.run_outside_transaction(truncate_wal)
        await asyncio.to_thread(erase_from_logs, self.paths, [phrase, *(chosen_texts or ())])
        if any(candidate.is_selected for candidate in self._list_settings_candidates(request)):
            self.settings.update_section("user", name="")
        for key, is_selected in target.get("choices", {}).items():
            if is_selected and key.table == DAMAGED_COPY:
                await asyncio.to_thread(backups.delete_damaged_copy, self.paths, key.fragment)
        self.events.publish(ErasureCompleted())

    def _commit_erasure(self, tx: Transaction, request: ErasureRequest, is_undoable: bool) -> list[str] | None:
        """Return the plan's `chosen_texts`, or None if the database has no match."""
        plan, backup_eraser = plan_erasure(tx, request), self.eraser.backup_eraser
        job = build_job(tx, plan, request.phrase)
        # A deleted message leaves its words in the undo history, in stored prompts and in the keyword index.
        job.has_match = job.has_match or is_undoable or has_trace_match(tx, request.phrase)
        connection = get_raw_connection(tx.connection())
        if job.has_match:
            execute_erasure(tx, plan)
            merge_tombstones(connection, job.tombstones)
        if job.has_match or has_keyword_remnants(connection, request.phrase):
            request_compaction(tx)
        backup_eraser.known_words.update(
            {job.hash_text(word): word for variant in request.phrase.variants for word in variant.words}
        )
        # Stored before the commit, so that a crash can't hide the text in the database and leave it in the backups.
        backup_eraser.job_file.add_job(job)
        return plan.chosen_texts if job.has_match else None

    def _list_settings_candidates(self, request: ErasureRequest) -> list[Candidate]:
        name = self.settings.current.user.name
        if not (matches := request.phrase.find_matches(name)):
            return []
        choice = request.get_choice(USER_NAME_KEY, name)
        return [Candidate(USER_NAME_KEY, name, bool(matches.exact), bool(matches.exact) if choice is None else choice)]

    async def _find_recalled_keys(self, phrase: str) -> list[ErasureKey]:
        """Return what recall finds for `phrase` in any persona, which includes matches by meaning alone."""
        query = "SELECT id FROM persona WHERE deleted_at IS NULL"
        keys = []
        for (persona_id,) in await self.db.read(lambda db: execute_sql(db, query).fetchall()):
            request = RecallRequest(persona_id=persona_id, text=phrase, limit=self.settings.current.recall.limit)
            keys += [key for hit in await self.recall.recall_hits(request) for key in _list_hit_keys(hit)]
        return keys


def _validate_phrase(target: ErasureTarget) -> str:
    phrase = target.get("phrase")
    if phrase is None:
        return ""
    if len(phrase) > MAX_MEMORY_CHARACTERS:
        raise InputError(tr("That is too long to search for."), tr("A few words of it are enough."))
    if (phrase.isascii() and not any(map(str.isalnum, phrase))) or not PhraseMatcher.from_phrases([phrase]).variants:
        raise InputError(tr("Type the words to erase."))
    return sanitize_text(phrase)


def _build_request(target: ErasureTarget, recalled_keys: list[ErasureKey]) -> ErasureRequest:
    choices = target.get("choices", {})
    return ErasureRequest(
        phrase=PhraseMatcher.from_phrases([_validate_phrase(target)]),
        memory_ids=target.get("memory_ids", ()),
        message_ids=target.get("message_ids", ()),
        suggested_keys=[
            *recalled_keys,
            *(key for key in choices if key.table not in (DAMAGED_COPY, USER_NAME_KEY.table)),
        ],
        get_choice=lambda key, _: choices.get(key),
    )


def _list_hit_keys(hit: RecallHit) -> list[ErasureKey]:
    if hit.memory_id and hit.kind not in PAGE_KINDS:
        return [ErasureKey("memory", hit.memory_id)]
    if row_id := hit.memory_id or hit.source_id:
        sentences = [sentence for sentence in split_sentences(hit.text) if len(sentence) <= MAX_FRAGMENT_LENGTH]
        return [ErasureKey("memory" if hit.memory_id else "source", row_id, sentence) for sentence in sentences]
    return [ErasureKey("message", message_id) for message_id in hit.message_ids]


def _build_preview(plan: ErasurePlan, candidates: list[Candidate]) -> ErasePreview:
    labels = {
        DAMAGED_COPY: tr("Damaged copy, deleted whole"),
        "memory": tr("Memory"),
        "message": tr("Message"),
        SPEAKER: tr("Sender's name"),
        "source": tr("Document"),
        "entity": tr("Name"),
        "alias": tr("Name"),
        "memory_version": tr("Earlier wording"),
        "persona": tr("Persona"),
        "persona_revision": tr("Earlier persona text"),
        "persona_card": tr("Character card"),
        "lore": tr("Lore"),
        "chat": tr("Imported chat"),
        USER_NAME_KEY.table: tr("Your name"),
    }
    ranks = {table: rank for rank, table in enumerate(labels)}
    deleted_rows = {(table, row_id) for table in ("memory", "message") for row_id in plan.get_deleted_ids(table)}
    items = []
    for item in sorted(
        candidates, key=lambda item: (not item.is_default, ranks.get(item.key.table, len(ranks)), item.key.row_id)
    ):
        is_part = item.key.table == "memory" and item.key.fragment
        items.append(
            ErasureItem(
                key=item.key,
                label=tr("Part of a memory") if is_part else labels.get(item.key.table) or tr("Other text"),
                text=item.text,
                time=item.time,
                is_selected=item.is_selected,
                deletes_row=item.key[:2] in deleted_rows,
            )
        )
    return ErasePreview(tuple(items))
