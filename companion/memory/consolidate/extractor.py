"""Runs extraction on passages, with the most similar stored memories as context, and verifies the response."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from sqlmodel import col, select

from companion.core.clock import Clock
from companion.core.i18n import tr
from companion.core.ports import StructuredClient
from companion.core.settings.file import SettingsFile
from companion.core.types.memories import COMMITMENT_KINDS, STATEMENT_KINDS, CommitmentOutcome, Memory, MemoryStatus
from companion.core.types.messages import Role
from companion.memory.consolidate.extraction import INSTRUCTIONS, format_known_memory, request_extraction
from companion.memory.consolidate.passages import Passage, split_passage
from companion.memory.consolidate.verification import ExtractionFindings, ExtractionVerifier, VerifiedMemory
from companion.memory.grounding.consent import build_consent_filter
from companion.memory.grounding.schemas import TokenBudget, split_into_chunks, take_within_budget
from companion.memory.recall.service import RecallService
from companion.memory.reconcile.judge import ChangeJudge, ChangeOutcome
from companion.memory.reconcile.statement import Statement
from companion.store.database import Database
from companion.store.tables.memories import MemoryRow
from companion.store.transaction import Snapshot, is_in

NEAREST_MEMORY_COUNT = 2
MAX_OPEN_COMMITMENTS = 5


@dataclass(frozen=True)
class MemoryExtractor:
    db: Database
    client: StructuredClient
    recall: RecallService
    clock: Clock
    settings: SettingsFile

    async def get_token_budget(self, failure_count: int = 0) -> TokenBudget:
        return TokenBudget.from_context_size(await self.client.get_context_size(), INSTRUCTIONS, failure_count)

    async def extract_findings(
        self, persona_id: int | None, passages: Sequence[Passage], budget: TokenBudget
    ) -> ExtractionFindings:
        findings = ExtractionFindings()
        max_tokens = get_passage_token_limit(budget)
        pieces = (piece for passage in passages for piece in split_passage(passage, max_tokens))
        for chunk in await asyncio.to_thread(list, split_into_chunks(pieces, lambda p: p.prompt_line, max_tokens)):
            memories = await self._find_known_memories(persona_id, chunk)
            memories = take_within_budget(memories, format_known_memory, budget.input_tokens - max_tokens)
            response = await request_extraction(self.client, budget, chunk, memories)
            zone, user_name = self.clock.get_timezone(), self.settings.current.user.name
            verifier = ExtractionVerifier(persona_id, chunk, memories, zone, user_name)
            await asyncio.to_thread(verifier.verify_response, response, findings)
        findings.memories = [await self._confirm_supersession(finding, findings) for finding in findings.memories]
        return findings

    async def _confirm_supersession(self, finding: VerifiedMemory, findings: ExtractionFindings) -> VerifiedMemory:
        """Drop the claim that `finding` supersedes a memory, unless the model confirms it when asked about the pair."""
        if finding.relation != "supersedes" or not finding.related_id:
            return finding
        earlier = await self.db.read(_load_statement, finding.related_id)
        if earlier and await self.client.can_judge():
            later_text = finding.memory.evidence[-1].quote
            judge = ChangeJudge(self.client)
            judgement = await judge.judge_pair(earlier, later_text, await judge.detect_change(later_text))
            if judgement.outcome is ChangeOutcome.ENDED:
                return finding
        reason = tr("It doesn't clearly end the memory that it was to replace. Both are kept.")
        findings.add_rejection(finding.memory.text, reason)
        return VerifiedMemory(finding.memory)

    async def _find_known_memories(self, persona_id: int | None, chunk: Sequence[Passage]) -> list[Memory]:
        if persona_id is None:
            return []
        texts = [passage.text for passage in chunk if passage.role is Role.USER and passage.assertions]
        hit_lists = [await self.recall.search_memories(persona_id, text, NEAREST_MEMORY_COUNT) for text in texts]
        ranked_ids = [hit[0] for hit in chain.from_iterable(zip_longest(*hit_lists)) if hit]
        return await self.db.read(_load_known_memories, persona_id, ranked_ids)


def get_passage_token_limit(budget: TokenBudget) -> int:
    return budget.input_tokens * 3 // 4


def _load_statement(db: Snapshot, memory_id: int) -> Statement | None:
    row = db.get(MemoryRow, memory_id)
    return Statement(text=row.text, memory_id=row.id, is_safety=row.safety) if row else None


def _load_known_memories(db: Snapshot, persona_id: int, ranked_ids: list[int]) -> list[Memory]:
    live_query = select(MemoryRow).where(MemoryRow.status == MemoryStatus.LIVE, build_consent_filter())
    open_query = live_query.where(MemoryRow.persona_id == persona_id, MemoryRow.outcome == CommitmentOutcome.OPEN)
    open_rows = db.exec(open_query.order_by(col(MemoryRow.id).desc()).limit(MAX_OPEN_COMMITMENTS)).all()
    kinds = [*STATEMENT_KINDS, *COMMITMENT_KINDS]
    nearest_rows = db.exec(live_query.where(is_in(MemoryRow.id, ranked_ids), is_in(MemoryRow.kind, kinds)))
    rows = {row.id: row for row in (*open_rows, *sorted(nearest_rows, key=lambda row: ranked_ids.index(row.id)))}
    return [row.to_value(Memory) for row in rows.values()]
