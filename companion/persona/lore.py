"""Selects the lore entries that a turn triggers."""

import random
import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlmodel import col

from companion.core.text import estimate_tokens
from companion.core.types.personas import SecondaryKeyLogic
from companion.persona.key_matcher import LoreKeyMatcher
from companion.persona.macros import expand_macros
from companion.persona.prompt import build_macro_context
from companion.store.tables.personas import LoreRow, PersonaRow
from companion.store.transaction import Snapshot

MAX_RECURSION_DEPTH = 3
SCANNED_CHARACTERS = 20_000
_DECORATOR = re.compile(r"^@@.*\n?", re.MULTILINE)
_COLUMNS = [col(getattr(LoreRow, name)) for name in LoreRow.model_fields if name not in ("original", "title")]


def select_lore(
    db: Snapshot, persona_id: int, recent_texts: Sequence[str], budget_tokens: int, user_name: str = ""
) -> list[str]:
    """Return the lore that `recent_texts` (oldest first) trigger. Direct matches get the budget first."""
    candidates = list(db.connection().execute(select(*_COLUMNS).filter_by(persona_id=persona_id, enabled=True)))
    if not candidates:
        return []
    persona = db.require_row(PersonaRow, persona_id)
    macro_context, matcher = build_macro_context(persona, user_name), LoreKeyMatcher()
    remaining_tokens = min(budget_tokens, persona.lore_tokens or budget_tokens)
    depths = {None: persona.lore_depth} | {entry.depth: entry.depth for entry in candidates if entry.depth is not None}
    text_by_depth = {key: "\n".join(recent_texts[-n:] if n else ())[-SCANNED_CHARACTERS:] for key, n in depths.items()}
    sort_keys: dict[str, tuple[float, int]] = {}

    def is_triggered(entry: Any) -> bool:
        def matches_key(key: str) -> bool:
            key = expand_macros(key, macro_context) if "{{" in key else key
            return matcher.matches_key(key, text_by_depth[entry.depth], entry.case_sensitive, entry.whole_words)

        if entry.constant:
            return True
        # An erasure by release 0.1.0 left empty keys, which would match any text.
        has_key = any(map(matches_key, filter(None, entry.keys)))
        return has_key and _satisfies_condition(entry.needs, list(map(matches_key, entry.second_keys)))

    for _ in range(1 + MAX_RECURSION_DEPTH * persona.lore_chains):
        matches = {entry.id: entry for entry in candidates if is_triggered(entry)}
        recursion_text = ""
        for entry in sorted(matches.values(), key=lambda entry: (not entry.constant, -entry.priority, entry.id)):
            if remaining_tokens <= 0 or random.random() * 100 >= entry.chance:
                continue
            text = expand_macros(_DECORATOR.sub("", entry.content), macro_context)
            if text and text not in sort_keys and (tokens := estimate_tokens(text)) <= remaining_tokens:
                remaining_tokens -= tokens
                sort_keys[text] = entry.order, entry.id
                recursion_text += f"\n{entry.content}" if entry.starts_chain else ""
        if not recursion_text:
            break
        text_by_depth = {depth: text + recursion_text[:SCANNED_CHARACTERS] for depth, text in text_by_depth.items()}
        candidates = [entry for entry in candidates if entry.id not in matches and entry.joins_chain]
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _satisfies_condition(condition: SecondaryKeyLogic, matches: list[bool]) -> bool:
    results = {
        SecondaryKeyLogic.ANY: any(matches),
        SecondaryKeyLogic.ALL: all(matches),
        SecondaryKeyLogic.NONE: not any(matches),
        SecondaryKeyLogic.NOT_ALL: not all(matches),
    }
    return not matches or results[condition]
