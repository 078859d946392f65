"""The registry of pre-commit hooks. Within a round they run in the order listed."""

from companion.core.clock import Clock
from companion.core.settings.file import SettingsFile
from companion.memory.deletion.evidence_cascade import (
    apply_evidence_cascade,
    cascade_from_bases,
    cascade_from_messages,
    restore_safety_pins,
)
from companion.memory.deletion.late_replies import sync_reply_redactions
from companion.memory.entities.descriptions import clear_stale_descriptions
from companion.memory.entities.links import sync_entity_links, sync_memory_links
from companion.memory.index.segments import sync_memory_segments, sync_message_segments, sync_source_segments
from companion.memory.policy import MemoryPolicy
from companion.memory.profile.assignment import reset_classification
from companion.memory.profile.ranking_cache import RANKING_COLUMNS, publish_ranking_change
from companion.memory.reconcile.claim_index import WATCHED_COLUMNS, sync_claim_keys
from companion.memory.tiers.budget import enforce_hot_budget
from companion.memory.topics.lines import sync_memory_lines, sync_orphaned_lines, sync_source_lines
from companion.requests.effects import RequestEffects
from companion.store.hooks import Hook
from companion.store.message_tree import repair_active_branch
from companion.store.tables.entities import AliasRow, EntityRow
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.messages import MessageRow
from companion.store.tables.sources import LineSupportRow, SourceRow
from companion.store.transaction import Transaction

_BUDGET_COLUMNS = ["status", "tier", "pin", "tokens", "persona_id"]
_MESSAGE_INDEX_COLUMNS = ["text", "hidden", "active", "delivery", "persona_id"]
_MEMORY_INDEX_COLUMNS = ["text", "title", "kind", "status", "persona_id"]
_SOURCE_INDEX_COLUMNS = ["text", "hidden", "track", "persona_id"]


def build_hooks(settings: SettingsFile, clock: Clock) -> list[Hook]:
    def get_policy() -> MemoryPolicy:
        return MemoryPolicy.from_settings(settings)

    def sync_requests(tx: Transaction, message_ids: frozenset[int]) -> None:
        RequestEffects(tx, get_policy(), clock.get_timezone()).sync_messages(message_ids)

    return [
        Hook("active_branch", MessageRow, ["active"], repair_active_branch),
        Hook("message_cascade", MessageRow, ["active"], cascade_from_messages, on_backups=True),
        Hook("evidence_cascade", EvidenceRow, ["memory_id"], apply_evidence_cascade, key="memory_id", on_backups=True),
        Hook("basis_cascade", MemoryRow, ["status"], cascade_from_bases, on_backups=True),
        Hook("reply_redactions", MessageRow, ["delivery", "hidden"], sync_reply_redactions),
        # Undo can return a memory to a hot tier that is now full.
        Hook("hot_budget", MemoryRow, _BUDGET_COLUMNS, lambda tx, _: enforce_hot_budget(tx, get_policy())),
        Hook("safety_pins", MemoryRow, ["status"], lambda tx, ids: restore_safety_pins(tx, ids, get_policy())),
        Hook("requests", MessageRow, ["active"], sync_requests),
        Hook("memory_links", MemoryRow, ["text", "persona_id"], sync_memory_links),
        Hook("alias_links", AliasRow, ["text", "entity_id"], sync_entity_links, key="entity_id"),
        Hook("entity_links", EntityRow, ["removed"], sync_entity_links),
        Hook("entity_descriptions", MemoryRow, ["text", "status"], clear_stale_descriptions),
        Hook("memory_lines", MemoryRow, ["status", "text", "persona_id"], sync_memory_lines, on_backups=True),
        Hook("source_lines", SourceRow, ["text", "hidden"], sync_source_lines, on_backups=True),
        Hook("orphaned_lines", LineSupportRow, ["basis_id", "source_id"], sync_orphaned_lines, on_backups=True),
        Hook("message_segments", MessageRow, _MESSAGE_INDEX_COLUMNS, sync_message_segments, on_backups=True),
        Hook("memory_segments", MemoryRow, _MEMORY_INDEX_COLUMNS, sync_memory_segments, on_backups=True),
        Hook("source_segments", SourceRow, _SOURCE_INDEX_COLUMNS, sync_source_segments, on_backups=True),
        Hook("claim_keys", MemoryRow, WATCHED_COLUMNS, sync_claim_keys),
        Hook("profile_sections", MemoryRow, ["text", "kind", "safety"], reset_classification),
        Hook("profile_successors", MemoryRow, ["superseded_by"], reset_classification, key="superseded_by"),
        Hook("profile_ranking", MemoryRow, RANKING_COLUMNS, publish_ranking_change),
    ]
