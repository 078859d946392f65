"""Validation of extracted names against the user's text, and their resolution to entities."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import regex
from sqlmodel import col, select

from companion.core.patterns import lazy_compile_regex
from companion.core.text import compile_phrase_pattern
from companion.core.types.memories import EntityKind
from companion.memory.entities.links import is_name_mentioned
from companion.memory.text.tokens import extract_content_words
from companion.store.tables.entities import AliasRow, EntityRow
from companion.store.transaction import Snapshot, Transaction

MAX_NAME_LENGTH = 60
MIN_NAME_SIMILARITY = 0.8
_INTRODUCTION_PATTERN = lazy_compile_regex(
    r"\b(?:called|named|name is|name['’]s|my \w+(?: is)?,?)\s+$", regex.IGNORECASE
)
_NICKNAME_PATTERN = lazy_compile_regex(
    r"\(|\b(?:calls? \w+|a\.?k\.?a|goes by|nickname\w*|for short|known as)\b|叫|呼", regex.I
)
_DAY_NAME_PATTERN = lazy_compile_regex(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)days?|tomorrow|tonight", regex.IGNORECASE
)


@dataclass(frozen=True)
class EntityMention:
    name: str
    kind: EntityKind
    aliases: tuple[str, ...]


def find_entity_mention(
    sentences: Sequence[str], name: str, kind: EntityKind, nicknames: Sequence[str]
) -> EntityMention | None:
    """Find `name` as spelled in `sentences`, keeping only the `nicknames` that a sentence links to it."""
    matches = [(sentence, spelling) for sentence in sentences if (spelling := _find_exact_spelling(name, sentence))]
    if not matches:
        return None
    contexts = [sentence for sentence, _ in matches if _NICKNAME_PATTERN.search(sentence)]
    aliases = filter(None, (_find_exact_spelling(nickname, context) for nickname in nicknames for context in contexts))
    return EntityMention(matches[0][1], kind, tuple(dict.fromkeys(aliases)))


def load_entities_by_alias(db: Snapshot, persona_id: int) -> dict[str, EntityRow]:
    """Map each case-folded alias to the persona's entity."""
    query = select(AliasRow.text, EntityRow).join(EntityRow, col(EntityRow.id) == AliasRow.entity_id)
    return {text.casefold(): entity for text, entity in db.exec(query.where(EntityRow.persona_id == persona_id))}


def upsert_entity(tx: Transaction, persona_id: int, mention: EntityMention) -> None:
    """Store `mention` if a memory uses its name. A similar existing name is only recorded as a merge candidate."""
    by_alias = load_entities_by_alias(tx, persona_id)
    names = {name.casefold(): name for name in (*mention.aliases, mention.name)}
    entity = by_alias.get(mention.name.casefold()) or next((by_alias[name] for name in names if name in by_alias), None)
    if entity is None:
        if not is_name_mentioned(tx, persona_id, list(names.values())):
            return
        candidates = ((name, row) for name, row in by_alias.items() if row.kind is mention.kind and not row.removed)
        similar_id = next(
            (row.id for name, row in candidates if _are_names_similar(name, mention.name.casefold())), None
        )
        entity = tx.insert(
            EntityRow(persona_id=persona_id, kind=mention.kind, name=mention.name, maybe_same_as=similar_id)
        )
    if not entity.by_user:
        tx.add_all(AliasRow(entity_id=entity.id, text=name) for key, name in names.items() if key not in by_alias)


def upsert_new_entities(tx: Transaction, persona_id: int, mentions: Sequence[EntityMention]) -> None:
    """Store each name in `mentions` that no entity has, with the kind that most of its mentions have."""
    known_names = set(load_entities_by_alias(tx, persona_id)) if mentions else set()
    for mention, _ in Counter(mentions).most_common():
        if mention.name.casefold() not in known_names:
            known_names.add(mention.name.casefold())
            upsert_entity(tx, persona_id, mention)


def _find_exact_spelling(name: str, sentence: str) -> str | None:
    name = name.strip()
    is_too_long = len(name) > MAX_NAME_LENGTH or len(name.split()) > 5
    if is_too_long or not extract_content_words(name) or _DAY_NAME_PATTERN.fullmatch(name):
        return None
    for match in compile_phrase_pattern([name]).finditer(sentence):
        spelling = match.group()
        edge_words = (spelling.split()[0], spelling.split()[-1])
        is_proper_noun = all(
            regex.match(r"[\p{Lu}\p{Lo}]", word) and extract_content_words(word) for word in edge_words
        )
        if is_proper_noun or (sentence.islower() and _INTRODUCTION_PATTERN.search(sentence[: match.start()])):
            return spelling
    return None


def _are_names_similar(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    is_contained = set(shorter.split()) <= set(longer.split()) or (len(shorter) > 2 and longer.startswith(shorter))
    return is_contained or SequenceMatcher(None, first, second).ratio() >= MIN_NAME_SIMILARITY
