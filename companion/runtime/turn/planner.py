"""Selects the prompt's content within the model's context window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.ports import ChatRequest
from companion.core.text import escape_for_prompt, estimate_tokens
from companion.core.types.memories import Memory
from companion.core.types.recall import RecallRequest
from companion.memory.entities.editing import find_merge_candidates
from companion.memory.policy import MemoryPolicy
from companion.memory.supersession import list_linked_successors
from companion.requests.handler import RequestHandler
from companion.requests.results import list_forgotten_ids, list_unanswered_ids
from companion.runtime.turn.context import load_corrections, load_live_memories, load_prompt_context
from companion.runtime.turn.history import (
    HistoryMessage,
    count_message_tokens,
    get_unanswered_messages,
    load_history,
    trim_history,
    truncate_message,
)
from companion.runtime.turn.prompt import PromptFormatter
from companion.runtime.turn.recall_section import RecallSection
from companion.runtime.turn.traces import InclusionReason, Stopwatch
from companion.runtime.wiring.services import AppServices
from companion.store.database import Database
from companion.store.state import get_state
from companion.store.transaction import Snapshot

PROMPT_STATE_KEY = "prompt"
MAX_HISTORY_TOKENS = 10_000
"""Beyond this limit, history adds latency and cost, and recall is more effective."""
MAX_RECALLED_TOKENS = 2000
FOLLOW_UP_MESSAGES = 4


@dataclass(frozen=True)
class TurnPlan:
    request: ChatRequest
    context_size: int
    policy: MemoryPolicy
    token_counts: dict[str, int]
    reasons: Sequence[InclusionReason]
    recalled_ids: Sequence[int]
    """Ids of the memories that recall selected as relevant."""
    state: dict[str, Any]
    """Stored state that lets the next turn reuse the same prompt prefix."""


async def plan_turn(
    services: AppServices,
    chat_db: Database,
    persona_id: int,
    requests: RequestHandler,
    context_size: int,
    fill_ratio: float,
    stopwatch: Stopwatch,
) -> TurnPlan | None:
    """Return None if no message needs a reply. `fill_ratio` is the usable fraction of `context_size`."""
    state, messages = await chat_db.read(_load_state_and_history, persona_id)
    new_messages = get_unanswered_messages(messages)
    if not new_messages:
        return None
    settings = services.settings.current
    formatter = PromptFormatter(escape_for_prompt(settings.user.name) or "the user", services.clock.get_timezone())
    policy = MemoryPolicy.from_settings(settings, context_size)
    reply_tokens = min(settings.chat.reply_tokens, context_size // 4)
    token_budget = int((context_size - reply_tokens) * fill_ratio)
    recalled_budget = min(token_budget // 8, MAX_RECALLED_TOKENS)

    latest, old_messages = messages[-1], messages[: -len(new_messages)]
    session_state = state if state.get("session") == latest.session_id else {}
    prefix_ids, profile_ids = session_state.get("settled"), session_state.get("profile")
    context = await services.db.read(
        load_prompt_context,
        persona_id,
        settings.user.name,
        policy,
        prefix_ids,
        profile_ids,
        messages,
        token_budget,
        services.profile_rankings.current,
    )
    system = formatter.format_system(context.persona, context.profile.stable, context.prefix_memories)
    last_message_at = old_messages[-1].time if old_messages else None
    header = formatter.format_header(services.clock.now(), last_message_at, context.mood)
    sections: dict[str, Sequence[str]] = {
        **formatter.format_profile(context.profile.additions),
        "lately": [formatter.format_memory(memory) for memory in context.recent_memories],
        "lore": [escape_for_prompt(entry) for entry in context.lore],
        "requests": await requests.build_prompt_notes(persona_id, [item.id for item in new_messages], latest.text),
        "directions": [escape_for_prompt(context.closing)] if context.closing else [],
    }
    free_tokens = token_budget - count_message_tokens(system) - latest.tokens
    if context.note:
        free_tokens -= count_message_tokens(formatter.format_note(context.note))
    spare_tokens = free_tokens - count_message_tokens(formatter.format_context(header, sections))
    if spare_tokens < 0:
        raise _build_overflow_error(latest.tokens > count_message_tokens(system))
    recalled_budget = min(recalled_budget, spare_tokens // 2)
    max_tokens = min(token_budget, MAX_HISTORY_TOKENS) // 3
    truncated_messages = [truncate_message(message, max_tokens) for message in messages[:-1]]
    history = trim_history(truncated_messages, min(spare_tokens - recalled_budget, MAX_HISTORY_TOKENS))

    stopwatch.record_lap("prompt")
    request = RecallRequest(
        persona_id=persona_id,
        text="\n".join(message.text for message in new_messages),
        previous_turns=tuple(message.text for message in old_messages[-FOLLOW_UP_MESSAGES:]),
        excluded_message_ids=frozenset(message.id for message in (*history, latest)),
        limit=settings.recall.limit,
    )
    hits = await services.recall.recall_hits(request)
    stopwatch.record_lap("recall")
    memories, updates = await services.db.read(
        lambda db: (
            load_live_memories(db, persona_id, [hit.memory_id for hit in hits if hit.memory_id]),
            load_corrections(db, request.excluded_message_ids),
        )
    )
    section = RecallSection(formatter, context, recalled_budget, skill_budget=spare_tokens // 2)
    section.add_corrections(updates)
    section.add_hits(hits, memories)
    section.add_corrections(await services.db.read(list_linked_successors, persona_id, section.memory_ids))
    recalled_ids = section.recalled_ids
    name_pairs = await services.db.read(find_merge_candidates, recalled_ids, persona_id) if recalled_ids else []
    sections |= {
        "recalled": section.lines,
        "changed_since": section.updates,
        "unsure": [formatter.format_merge_question(*names) for names in name_pairs],
    }
    block = formatter.format_context(header, sections)
    history = trim_history(history, free_tokens - count_message_tokens(block))

    hot_tokens = sum(estimate_tokens(formatter.format_memory(memory)) for memory in context.prefix_memories)
    hot_tokens += _count_profile_tokens(formatter, context.profile.stable)
    recent_tokens = sum(map(estimate_tokens, sections["lately"]))
    recent_tokens += _count_profile_tokens(formatter, context.profile.additions)
    prompt = formatter.build_messages(system, [*history, latest], block, context.note)
    return TurnPlan(
        request=ChatRequest(messages=prompt, max_tokens=reply_tokens),
        context_size=context_size,
        policy=policy,
        token_counts={
            "persona": count_message_tokens(system) - hot_tokens,
            "hot": hot_tokens + recent_tokens,
            "history": sum(message.tokens for message in history),
            "recalled": count_message_tokens(block) - recent_tokens,
            "message": latest.tokens,
        },
        reasons=section.reasons,
        recalled_ids=recalled_ids,
        state={
            "session": latest.session_id,
            "settled": [memory.id for memory in context.prefix_memories],
            "profile": [memory.id for memory in context.profile.stable],
            "start": (history[0] if history else latest).position,
        },
    )


def _count_profile_tokens(formatter: PromptFormatter, memories: Sequence[Memory]) -> int:
    return sum(estimate_tokens(line) for lines in formatter.format_profile(memories).values() for line in lines)


def _load_state_and_history(db: Snapshot, persona_id: int) -> tuple[dict[str, Any], list[HistoryMessage]]:
    state = get_state(db, PROMPT_STATE_KEY, persona_id) or {}
    # A request to forget redacts itself, but its own reply must still see it.
    ignored_redactions = list_forgotten_ids(db, list_unanswered_ids(db, persona_id))
    return state, load_history(db, persona_id, state.get("start", 0), ignored_redactions)


def _build_overflow_error(is_message_too_long: bool) -> InputError:
    if is_message_too_long:
        return InputError(
            tr("Your message is saved, but it is more than this model can read at once."),
            tr("Send it in shorter parts, or choose a model with more room in Settings."),
        )
    return InputError(
        tr("The persona's description leaves this model no room for the conversation."),
        tr("Shorten the description, or choose a model with more room in Settings."),
    )
