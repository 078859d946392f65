"""Compares a batch of the user's messages with earlier statements, and stores the changes that the model finds."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta

from companion.memory.consolidate.changes.candidates import CandidateSearch, ScoredStatement
from companion.memory.consolidate.changes.message_queue import find_statement_spans, load_next_batch
from companion.memory.policy import MemoryPolicy
from companion.memory.reconcile.judge import MIN_CONFIDENCE, ChangeJudge, ChangeOutcome, Judgement
from companion.memory.reconcile.statement import Statement
from companion.memory.writing.changes import JudgedChange, store_change
from companion.store.database import Database
from companion.store.tables.messages import MessageRow
from companion.store.transaction import Transaction

MAX_CANDIDATES = 6
MAX_CANDIDATES_WITHOUT_CHANGE = 2
"""For a statement that doesn't announce a change, which can still imply one."""
CLOSE_SCORE = 0.4
"""The minimum score of a candidate if the statement announces no change, or already ended another candidate."""
SCORE_MARGIN = 0.15
"""After a candidate has ended, only those that score within this margin of it are still judged."""
HIGH_CONFIDENCE = 0.96
"""Below this, a statement ends only its best match, and its other matches go to the review queue."""


@dataclass(frozen=True)
class ReconciliationJob:
    db: Database
    judge: ChangeJudge
    search: CandidateSearch
    policy: MemoryPolicy

    async def process_next_batch(self, persona_id: int | None, idle_time: timedelta) -> int | None:
        """Return the number of superseded memories, or None if no message is due or the model cannot judge."""
        messages = await self.db.read(load_next_batch, persona_id, idle_time)
        statements = [statement for message in messages for statement in message.statements]
        if not messages or (statements and not await self.judge.client.can_judge()):
            return None
        # Ask this question for the whole batch first, so that the server evaluates each prefix once.
        is_change = {statement: await self.judge.detect_change(statement.text) for statement in statements}
        superseded_count = 0
        for message in messages:
            changes = []
            for statement in message.statements:
                candidates = await self.search.find_candidates(message.persona_id, statement)
                changes += await self._judge_candidates(statement, is_change[statement], candidates)
            announces_change = any(is_change[statement] for statement in message.statements)
            superseded_count += await self.db.write(_commit_message, message.id, announces_change, changes, self.policy)
        return superseded_count

    async def _judge_candidates(
        self, later: Statement, is_change: bool, candidates: list[ScoredStatement]
    ) -> list[JudgedChange]:
        matches: list[tuple[ScoredStatement, Judgement]] = []
        min_score = -math.inf if is_change else CLOSE_SCORE
        for candidate in candidates[: MAX_CANDIDATES if is_change else MAX_CANDIDATES_WITHOUT_CHANGE]:
            if candidate.score < min_score:
                break
            judgement = await self.judge.judge_pair(candidate.statement, later.text, is_change)
            if judgement.outcome is not ChangeOutcome.UNCHANGED:
                matches.append((candidate, judgement))
            if judgement.outcome is ChangeOutcome.ENDED:
                min_score = max(min_score, CLOSE_SCORE, candidate.score - SCORE_MARGIN)
        best_confidence = max((judgement.confidence for _, judgement in matches), default=0.0)
        changes = []
        for candidate, judgement in matches:
            is_best = judgement.confidence >= min(best_confidence, HIGH_CONFIDENCE)
            if is_best or judgement.confidence >= MIN_CONFIDENCE:
                sentence = await self._select_sentence(candidate.statement, later)
                is_confident = is_best and judgement.outcome is ChangeOutcome.ENDED
                changes.append(JudgedChange(candidate.statement, sentence, is_confident))
        return changes

    async def _select_sentence(self, earlier: Statement, later: Statement) -> Statement:
        """Return the one sentence of `later` that ends `earlier`, or all of `later` if none does alone."""
        sentences = [later.text[start:end] for start, end in find_statement_spans(later.text)]
        sentence = await self.judge.find_ending_sentence(earlier.text, sentences) if len(sentences) > 1 else None
        return replace(later, text=sentence or later.text)


def _commit_message(
    tx: Transaction, message_id: int, announces_change: bool, changes: list[JudgedChange], policy: MemoryPolicy
) -> int:
    message = tx.get(MessageRow, message_id)
    if message is None or not message.active:
        return 0
    message.reconciled, message.announces_change = True, announces_change
    return sum(store_change(tx, change, policy) for change in changes)
