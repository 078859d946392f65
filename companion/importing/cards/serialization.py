"""Converts between character card JSON (V1 to V3) and `CharacterCard` or `Lorebook` values."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import truncate_text
from companion.core.types.personas import MAX_NAME_CHARACTERS, CharacterCard, Lorebook, PersonaProfile
from companion.importing.cards.dialects import convert_document
from companion.importing.cards.fields import CardFieldReader
from companion.importing.cards.lore_entries import parse_entries, serialize_entry
from companion.importing.cards.png import build_card_png
from companion.importing.export.output import open_output
from companion.persona.prompt import DEFAULT_NOTE_DEPTH, format_facts
from companion.persona.validation import filter_valid_facts, validate_profile

MAX_GREETINGS = 1000
EMBEDDED_URI_PREFIXES = "embeded://", "embedded://", "__asset:"
"""URI prefixes of assets stored in the card file. The first is the specification's spelling."""
_TEXT_FIELD_ALIASES = {
    "name": ("name", "char_name"),
    "nickname": ("nickname",),
    "identity": ("description", "char_persona"),
    "personality": ("personality",),
    "scenario": ("scenario", "world_scenario"),
    "greeting": ("first_mes", "char_greeting", "first_message", "greeting"),
    "examples": ("mes_example", "example_dialogue"),
    "notes": ("creator_notes", "creatorcomment"),
    "system_prompt": ("system_prompt",),
    "last_instructions": ("post_history_instructions",),
}
_V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
_CARD_ONLY_KEYS = {
    "first_mes",
    "mes_example",
    "char_persona",
    "char_greeting",
    "first_message",
    "character_book",
    "spec",
    "entries",
}
_EXTENSION_KEY = "companion"
_MIN_MILLISECOND_TIMESTAMP = 10**11


def is_card(keys: Collection[str]) -> bool:
    """Return whether a JSON object with `keys` is a character card or a lorebook."""
    has_character_fields = "name" in keys and not {
        "personality",
        "scenario",
        "greeting",
        "definition",
        "sampleChat",
    }.isdisjoint(keys)
    return has_character_fields or not _CARD_ONLY_KEYS.isdisjoint(keys)


def parse_card(document: Any, fallback_name: str) -> CharacterCard | Lorebook:
    if not isinstance(document, dict):
        raise _build_no_card_error()
    document = convert_document(document)
    root = CardFieldReader(document)
    is_nested = isinstance(document.get("data"), dict)
    data = root.pop_object("data") if is_nested else root
    if "entries" in data.remaining:
        return Lorebook(name=data.pop_text("name") or fallback_name, entries=parse_entries(data))
    if not is_card(data.remaining.keys() - {"spec"}) and not str(document.get("spec")).startswith("chara_card"):
        raise _build_no_card_error()
    texts: dict[str, Any] = {}
    for field, names in _TEXT_FIELD_ALIASES.items():
        # Top-level V1 fields in a V2 or V3 card are copies or an upgrade notice, so `data` takes precedence.
        root_value = root.pop_text(*names)
        texts[field] = root_value if all(name not in data.remaining for name in names) else data.pop_text(*names)
    texts["nickname"] = truncate_text(texts["nickname"], MAX_NAME_CHARACTERS)
    texts["name"] = truncate_text(texts["name"].strip() or texts["nickname"] or fallback_name, MAX_NAME_CHARACTERS)
    greetings = data.pop_texts("alternate_greetings")
    if len(greetings) > MAX_GREETINGS:
        raise InputError(tr("It has more than {count:,} greetings.").format(count=MAX_GREETINGS))
    book, extensions = data.pop_object("character_book"), data.pop_object("extensions")
    depth = book.pop_count("scan_depth")
    # SillyTavern scans recursively by default, and cards are written for that.
    has_lore = bool(book.remaining.get("entries") or extensions.remaining.get("world"))
    profile = PersonaProfile(
        **texts | _parse_extension(extensions.pop_object(_EXTENSION_KEY), texts["identity"]),
        other_greetings=greetings,
        character_note=_extract_note(extensions),
        lore_depth=PersonaProfile.lore_depth if depth is None else depth,
        lore_tokens=book.pop_count("token_budget") or None,
        lore_chains=book.pop_bool("recursive_scanning", default=has_lore),
    )
    lore = parse_entries(book)
    root.pop_texts("spec", "spec_version")
    unknown_fields = data.remaining | {"extensions": extensions.remaining, "character_book": book.remaining}
    original = (root.remaining if is_nested else {}) | {"data": unknown_fields}
    return CharacterCard(profile=validate_profile(profile), lore=lore, original=original)


def serialize_card(card: CharacterCard, version: int) -> dict[str, Any]:
    """Return `card` as a JSON object of spec `version`, omitting `about_user` because cards are shared."""
    profile, unknown_fields = card.profile, card.original.get("data", {})
    extension = {name: getattr(profile, name) for name in ("tagline", "style", "facts", "role_play")}
    data = {"tags": [], "creator": "", "character_version": "", "group_only_greetings": []} | unknown_fields
    data |= {names[0]: getattr(profile, field) for field, names in _TEXT_FIELD_ALIASES.items()}
    data |= {
        "description": profile.identity + _format_appendix(profile.style, dict(profile.facts)),
        "alternate_greetings": profile.other_greetings,
        "extensions": unknown_fields.get("extensions", {}) | {_EXTENSION_KEY: extension},
    }
    if profile.character_note:
        note = data["extensions"].get("depth_prompt")
        note = note if isinstance(note, dict) else {"depth": DEFAULT_NOTE_DEPTH}
        data["extensions"]["depth_prompt"] = note | {"prompt": profile.character_note}
    book = data.pop("character_book", {})
    if book or card.lore:
        budget = {"token_budget": profile.lore_tokens} if profile.lore_tokens else {}
        data["character_book"] = {"extensions": {}, **book, **budget} | {
            "scan_depth": profile.lore_depth,
            "recursive_scanning": profile.lore_chains,
            "entries": [serialize_entry(entry) for entry in card.lore],
        }
    if isinstance(data.get("assets"), list):
        data["assets"] = [asset for asset in data["assets"] if not _is_embedded_asset(asset)]
    for name in ("creation_date", "modification_date"):
        if isinstance(data.get(name), int) and data[name] >= _MIN_MILLISECOND_TIMESTAMP:
            data[name] //= 1000
    spec = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": data}
    return {**card.original, **{name: data[name] for name in _V1_FIELDS}, **spec}


def write_card(card: CharacterCard, path: Path) -> None:
    """Write `card` to `path` as JSON or PNG. A PNG holds both V3 and, for older apps, V2."""
    match path.suffix.lower():
        case ".json":
            content = _encode_json(card, 3)
        case ".png":
            cards = {"chara": _encode_json(card, 2), "ccv3": _encode_json(card, 3)}
            content = build_card_png(card.profile.avatar, cards)
        case _:
            raise InputError(tr("A card is saved as a .png or a .json file."))
    with open_output(path) as output:
        output.write(content)


def _encode_json(card: CharacterCard, version: int) -> bytes:
    return json.dumps(serialize_card(card, version), ensure_ascii=False, indent=2).encode()


def _extract_note(extensions: CardFieldReader) -> str:
    """Take the text out of the "depth_prompt" extension, and leave its other fields with the card."""
    note = extensions.remaining.get("depth_prompt")
    if not (isinstance(note, dict) and isinstance(note.get("prompt"), str)):
        return ""
    extensions.remaining["depth_prompt"] = note | {"prompt": ""}
    return CardFieldReader(note).pop_text("prompt")


def _parse_extension(extension: CardFieldReader, description: str) -> dict[str, Any]:
    style = extension.pop_text("style")
    fact_fields = extension.pop_object("facts")
    facts = filter_valid_facts({key: fact_fields.pop_text(key) for key in list(fact_fields.remaining)})
    fields = {"tagline": extension.pop_text("tagline"), "role_play": extension.pop_bool("role_play", default=True)}
    appendix = _format_appendix(style, facts)
    if not description.endswith(appendix):
        # Another app edited `description`, so it takes precedence over the extension.
        return fields
    return fields | {"identity": description.removesuffix(appendix), "style": style, "facts": facts}


def _format_appendix(style: str, facts: dict[str, str]) -> str:
    """Format `style` and `facts` as a description suffix, because other apps ignore our extension."""
    sections = {"Facts": format_facts(facts), "How {{char}} speaks": style}
    return "".join(f"\n\n{title}:\n{text}" for title, text in sections.items() if text)


def _is_embedded_asset(asset: Any) -> bool:
    """Return whether `asset` is an embedded file. These are not stored, so an export must not reference them."""
    return isinstance(asset, dict) and str(asset.get("uri")).startswith(EMBEDDED_URI_PREFIXES)


def _build_no_card_error() -> InputError:
    return InputError(tr("There is no character card or lorebook in it."))
