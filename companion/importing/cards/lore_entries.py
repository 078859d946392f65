"""Parses and serializes lore entries in the character card and SillyTavern world info formats."""

from typing import Any

from pydantic.alias_generators import to_snake

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.personas import LoreEntry, SecondaryKeyLogic
from companion.importing.cards.fields import CardFieldReader
from companion.persona.lorebook import normalize_entry

MAX_ENTRIES = 20_000
_SELECTIVE_LOGIC = [SecondaryKeyLogic.ANY, SecondaryKeyLogic.NOT_ALL, SecondaryKeyLogic.NONE, SecondaryKeyLogic.ALL]
_WORLD_INFO_NAMES = {
    "uid": "id",
    "key": "keys",
    "keysecondary": "secondary_keys",
    "order": "insertion_order",
    **{name: name for name in ("comment", "content", "constant", "selective", "disable")},
}
_CAMEL_CASE_KEYS = ("selectiveLogic", "useProbability")


def parse_entries(book: CardFieldReader) -> tuple[LoreEntry, ...]:
    """Parse `book`'s entries, which are an array in a card and an object in world info."""
    raw_value = book.remaining.pop("entries", None) or []
    entries = list(raw_value.values()) if isinstance(raw_value, dict) else raw_value
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(tr("Its lore is not a list of entries."))
    if len(entries) > MAX_ENTRIES:
        raise InputError(tr("It has more than {count:,} lore entries.").format(count=MAX_ENTRIES))
    if entries and not any("content" in entry for entry in entries):
        raise InputError(tr("Its entries have no “content”, so they are not lore."))
    entries = [entry if "keys" in entry or "key" not in entry else _convert_world_info(entry) for entry in entries]
    return tuple(_parse_entry(CardFieldReader(entry)) for entry in entries)


def _convert_world_info(entry: dict[str, Any]) -> dict[str, Any]:
    """Convert a world info `entry` to the layout that SillyTavern uses in cards."""
    extensions = CardFieldReader(entry).pop_object("extensions").remaining
    card: dict[str, Any] = {"extensions": extensions}
    for name, value in entry.items():
        if name in _WORLD_INFO_NAMES:
            card[_WORLD_INFO_NAMES[name]] = value
        elif name != "extensions":
            extensions[name if name in _CAMEL_CASE_KEYS else to_snake(name)] = value
    return card | {"position": "after_char" if entry.get("position") else "before_char"}


def _parse_entry(entry: CardFieldReader) -> LoreEntry:
    """Parse `entry`, ignoring `use_regex`: SillyTavern always sets it, and treats only /pattern/ keys as regexes."""
    extensions = entry.pop_object("extensions")
    content = entry.pop_text("content")
    decorators = content.splitlines()
    order = entry.pop_number("insertion_order", default=100)
    # Unused secondary keys are preserved in `original`.
    second_keys = entry.pop_keys("secondary_keys") if entry.pop_bool("selective", default=False) else ()
    enabled = entry.pop_bool("enabled", default=not entry.pop_bool("disable", default=False))
    probability = extensions.pop_number("probability", default=100)
    lore = LoreEntry(
        content=content,
        title=entry.pop_text("comment") or CardFieldReader(entry.remaining).pop_text("name"),
        keys=entry.pop_keys("keys"),
        second_keys=second_keys,
        needs=_SELECTIVE_LOGIC[(extensions.pop_count("selectiveLogic") or 0) % len(_SELECTIVE_LOGIC)],
        enabled=enabled and ("@@dont_activate" not in decorators or "@@activate" in decorators),
        constant=entry.pop_bool("constant", default=False) or "@@activate" in decorators,
        case_sensitive=extensions.pop_bool("case_sensitive", default=entry.pop_bool("case_sensitive", default=False)),
        whole_words=extensions.pop_bool("match_whole_words", default=True),
        order=order,
        priority=entry.pop_number("priority", default=order),
        chance=probability if extensions.pop_bool("useProbability", default=True) else 100,
        depth=extensions.pop_count("scan_depth"),
        starts_chain=not extensions.pop_bool("prevent_recursion", default=False),
        joins_chain=not extensions.pop_bool("exclude_recursion", default=False),
        original=entry.remaining | {"extensions": extensions.remaining},
    )
    return normalize_entry(lore)


def serialize_entry(lore: LoreEntry) -> dict[str, Any]:
    extensions = {
        "selectiveLogic": _SELECTIVE_LOGIC.index(lore.needs),
        "probability": _to_json_number(lore.chance),
        "useProbability": True,
        "case_sensitive": lore.case_sensitive,
        "match_whole_words": lore.whole_words,
        "scan_depth": lore.depth,
        "prevent_recursion": not lore.starts_chain,
        "exclude_recursion": not lore.joins_chain,
    }
    return {
        "use_regex": False,
        **lore.original,
        "comment": lore.title,
        "content": lore.content,
        "keys": lore.keys,
        "secondary_keys": lore.second_keys or lore.original.get("secondary_keys", []),
        "selective": bool(lore.second_keys),
        "enabled": lore.enabled,
        "constant": lore.constant,
        "case_sensitive": lore.case_sensitive,
        "insertion_order": _to_json_number(lore.order),
        "priority": _to_json_number(lore.priority),
        "extensions": lore.original.get("extensions", {}) | extensions,
    }


def _to_json_number(number: float) -> float:
    return int(number) if number == int(number) else number
