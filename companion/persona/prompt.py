"""Builds the persona's sections of the prompt."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlmodel import select

from companion.core.text import escape_for_prompt, estimate_tokens
from companion.core.types.facts import FACTS
from companion.persona.macros import MacroContext, expand_macros
from companion.store.tables.personas import CardRow, PersonaRow
from companion.store.transaction import Snapshot

COMPANION_RULES = (
    "You are {{char}}, talking with {{user}}. Speak as yourself, in the language that they use. "
    "If you don't know or don't remember something, say so; never make up a shared past. "
    "If they sincerely ask, be honest that you are an AI. "
    "Never use guilt or pressure to keep them talking, and be glad of the other people in their life."
)
ROLE_PLAY_RULES = (
    "You are {{char}} in a story that you write together with {{user}}. Stay in character, and keep to what has "
    "happened so far. Write {{char}}'s next words and actions, never those of {{user}}. "
    "If they step out of the story, answer honestly, and never use guilt to keep them talking."
)
_EXAMPLE_START = re.compile("<start>", re.IGNORECASE)
DEFAULT_NOTE_DEPTH = 4


@dataclass(frozen=True)
class CharacterNote:
    text: str
    depth: int
    """The number of messages that follow the note in the prompt."""


def build_macro_context(row: PersonaRow, user_name: str) -> MacroContext:
    return MacroContext(row.nickname or row.name, user_name or "the user")


def format_facts(facts: Mapping[str, str]) -> str:
    keys = [fact.key for fact in FACTS if fact.key in facts]
    return "\n".join(f"{key.replace('_', ' ')}: {escape_for_prompt(facts[key])}" for key in keys)


def build_persona_prompt(db: Snapshot, persona_id: int, user_name: str, budget_tokens: int | None = None) -> str:
    """Return the stable prefix of the system message. Only examples are dropped to fit `budget_tokens`."""
    row = db.require_row(PersonaRow, persona_id)
    context = build_macro_context(row, user_name)
    rules = expand_macros(ROLE_PLAY_RULES if row.role_play else COMPANION_RULES, context)
    sections = {
        f"About {context.char}": row.identity,
        f"{context.char}'s personality": row.personality,
        f"Facts about {context.char}": format_facts(row.facts),
        f"About {context.user}": row.about_user,
        "The scene": row.scenario,
        f"How {context.char} speaks": row.style,
    }
    parts = [expand_macros(row.system_prompt, replace(context, original=rules)) or rules]
    parts += [f"{title}:\n{text}" for title, template in sections.items() if (text := expand_macros(template, context))]
    token_count = sum(map(estimate_tokens, parts))
    for example in filter(None, (expand_macros(block, context) for block in _EXAMPLE_START.split(row.examples))):
        sample = f"A sample of {context.char}'s voice, which never took place:\n{example}"
        token_count += estimate_tokens(sample)
        if budget_tokens is not None and token_count > budget_tokens:
            break
        parts.append(sample)
    return "\n\n".join(parts)


def build_closing_prompt(db: Snapshot, persona_id: int, user_name: str) -> str:
    """Return the persona's post-history instructions, which are usually empty."""
    row = db.require_row(PersonaRow, persona_id)
    return expand_macros(row.last_instructions, build_macro_context(row, user_name))


def build_character_note(db: Snapshot, persona_id: int, user_name: str) -> CharacterNote | None:
    """Return the persona's note, if any, at the depth in the "depth_prompt" extension of its card."""
    row = db.require_row(PersonaRow, persona_id)
    if not (text := expand_macros(row.character_note, build_macro_context(row, user_name))):
        return None
    original = db.exec(select(CardRow.original).filter_by(persona_id=persona_id)).first() or {}
    note = original.get("data", {}).get("extensions", {}).get("depth_prompt")
    depth = str(note.get("depth"))[:6] if isinstance(note, dict) else ""
    return CharacterNote(text, int(depth) if depth.isdecimal() else DEFAULT_NOTE_DEPTH)
