"""Converts the characters and lorebooks of Agnai, Character.AI, RisuAI and text-generation-webui to card fields."""

from collections.abc import Mapping
from typing import Any

_AGNAI_FIELDS = {
    "description": "creator_notes",
    "sampleChat": "mes_example",
    "alternateGreetings": "alternate_greetings",
    "systemPrompt": "system_prompt",
    "postHistoryInstructions": "post_history_instructions",
    "characterBook": "character_book",
}
_AGNAI_BOOK_FIELDS = {
    "scanDepth": "scan_depth",
    "tokenBudget": "token_budget",
    "recursiveScanning": "recursive_scanning",
}
_AGNAI_ENTRY_FIELDS = {
    "entry": "content",
    "keywords": "keys",
    "weight": "insertion_order",
    "secondaryKeys": "secondary_keys",
}
_RISU_ENTRY_FIELDS = {
    "key": "keys",
    "secondkey": "secondary_keys",
    "insertorder": "insertion_order",
    "alwaysActive": "constant",
}


def convert_document(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` with card field names. A standard card is returned unchanged."""
    if "spec" in document:
        return document
    if document.get("type") == "risu" and isinstance(document.get("data"), list):
        return {"entries": [_rename_keys(entry, _RISU_ENTRY_FIELDS) for entry in document["data"]]}
    if "entries" in document:
        return _convert_agnai_book(document)
    if isinstance(document.get("character"), dict):
        document = document["character"]
    if isinstance(document.get("persona"), dict):
        return _convert_agnai_character(document)
    # Character.AI has "definition" and text-generation-webui has "context".
    if names := [name for name in ("definition", "context") if isinstance(document.get(name), str)]:
        texts = (document.get("description"), *(document[name] for name in names))
        description = "\n\n".join(str(text) for text in texts if text).replace("END_OF_DIALOG", "").strip()
        fields = {name: value for name, value in document.items() if name not in names}
        return {"personality": ""} | fields | {"description": description}
    return document


def _convert_agnai_character(character: dict[str, Any]) -> dict[str, Any]:
    card: dict[str, Any] = _rename_keys(character, _AGNAI_FIELDS)
    attributes = card.pop("persona").get("attributes")
    lines = []
    for name, value in attributes.items() if isinstance(attributes, dict) else ():
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        lines.append(text if name == "text" else f"{name}: {text}")
    if isinstance(card.get("character_book"), dict):
        card["character_book"] = _convert_agnai_book(card["character_book"])
    if isinstance(card.get("insert"), dict):
        extensions = card.get("extensions") if isinstance(card.get("extensions"), dict) else None
        card["extensions"] = (extensions or {}) | {"depth_prompt": card.pop("insert")}
    return {"personality": ""} | card | {"description": "\n".join(lines)}


def _convert_agnai_book(book: dict[str, Any]) -> dict[str, Any]:
    entries = book.get("entries")
    if not (isinstance(entries, list) and any(isinstance(entry, dict) and "entry" in entry for entry in entries)):
        return book
    converted_entries = [_rename_keys(entry, _AGNAI_ENTRY_FIELDS) for entry in entries]
    return {**_rename_keys(book, _AGNAI_BOOK_FIELDS), "entries": converted_entries}


def _rename_keys(value: Any, names: Mapping[str, str]) -> Any:
    return {names.get(key, key): item for key, item in value.items()} if isinstance(value, dict) else value
