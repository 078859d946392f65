"""Fits recall hits into their token budget in the prompt."""

from collections.abc import Iterable, Sequence

from companion.core.i18n import tr
from companion.core.text import estimate_tokens
from companion.core.types.memories import Memory, MemoryKind
from companion.core.types.messages import Role
from companion.core.types.recall import RecallHit
from companion.memory.text.similarity import compute_fingerprint
from companion.runtime.turn.context import PromptContext
from companion.runtime.turn.history import truncate_middle
from companion.runtime.turn.prompt import PromptFormatter
from companion.runtime.turn.traces import InclusionReason


class RecallSection:
    """Includes each memory at most once, and adds the superseding memories of every outdated hit."""

    def __init__(self, formatter: PromptFormatter, context: PromptContext, budget: int, skill_budget: int) -> None:
        self.lines: list[str] = []
        self.updates: list[str] = []
        self.recalled_ids: list[int] = []
        """Ids of the memories that recall selected as relevant."""
        self._formatter = formatter
        self._budget = budget
        self._skill_budget = skill_budget
        self._max_entry_tokens = budget // 2
        self._hit_reasons: list[InclusionReason] = []
        self._reason_by_id = {
            memory.id: tr("Pinned, always in mind") if memory.pin else tr("Hot, so in mind")
            for memory in (*context.prefix_memories, *context.recent_memories)
        } | {memory.id: tr("Part of About you") for memory in context.profile.memories}
        self._profile_fingerprints = {compute_fingerprint(memory.text) for memory in context.profile.memories}

    @property
    def reasons(self) -> list[InclusionReason]:
        reasons = (InclusionReason(text, memory_id) for memory_id, text in self._reason_by_id.items())
        return [*self._hit_reasons, *(reason for reason in reasons if reason.memory_id not in self.recalled_ids)]

    @property
    def memory_ids(self) -> list[int]:
        """Ids of all the memories in the prompt so far."""
        return list(self._reason_by_id)

    def add_corrections(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            if memory.id not in self._reason_by_id:
                self.updates.append(self._formatter.format_memory(memory))
                self._reason_by_id[memory.id] = tr("Replaces something said earlier")

    def add_hits(self, hits: Sequence[RecallHit], live_memories: dict[int, Memory]) -> None:
        for hit in hits:
            memory = live_memories.get(hit.memory_id or 0)
            if hit.memory_id and memory is None:
                continue
            if not self._try_add_hit(hit, None if hit.kind == "message" else memory):
                continue
            self.add_corrections(hit.newer)
            if memory:
                self.recalled_ids.append(memory.id)
                self._hit_reasons.append(InclusionReason(hit.reason, memory.id))
            else:
                message_id = next(iter(hit.message_ids), None)
                self._hit_reasons.append(InclusionReason(hit.reason, None, message_id, hit.source_id))

    def _try_add_hit(self, hit: RecallHit, memory: Memory | None) -> bool:
        """Return False if `hit` does not fit the remaining token budget."""
        if memory and memory.id in self._reason_by_id:
            return True
        if hit.role is Role.USER and compute_fingerprint(hit.text) in self._profile_fingerprints:
            return True
        if memory and memory.kind is MemoryKind.SKILL and memory.tokens <= self._skill_budget:
            self._skill_budget -= memory.tokens
            line = self._formatter.format_skill(memory)
        else:
            if memory and memory.kind is not MemoryKind.TOPIC and memory.tokens <= self._max_entry_tokens:
                line = self._formatter.format_memory(memory)
            else:
                line = self._formatter.format_hit(hit, truncate_middle(hit.text, self._max_entry_tokens))
            token_count = estimate_tokens(line) + sum(update.tokens for update in hit.newer)
            if token_count > self._budget:
                return False
            self._budget -= token_count
        self.lines.append(line)
        if memory:
            self._reason_by_id[memory.id] = hit.reason
        return True
