"""Reads cards and lorebooks from JSON, PNG and CHARX files. URIs in them are never fetched."""

import base64
import json
import logging
import re
import zipfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import from_json

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text
from companion.core.types.personas import CharacterCard, Lorebook
from companion.importing.cards import png
from companion.importing.cards.serialization import EMBEDDED_URI_PREFIXES, is_card, parse_card
from companion.importing.files import (
    GIGABYTE,
    ArchiveBudget,
    InputFile,
    build_size_error,
    list_members,
    translate_read_errors,
)
from companion.importing.readers.json_stream import has_keys, list_top_level_keys
from companion.persona.avatar import create_avatar

log = logging.getLogger(__name__)

MAX_CARD_BYTES = 2 * GIGABYTE
MAX_JSON_BYTES = 32 << 20
MAX_IMAGE_BYTES = 128 << 20
_CHARX_SIGNATURES = b"PK", b"\xff\xd8"
YAML_SUFFIXES = frozenset({".yaml", ".yml"})
_YAML_KEY = re.compile(r"^(\w+):", re.MULTILINE)
_MAX_YAML_BYTES = 1 << 20


def is_card_file(file: InputFile, head: str) -> bool:
    """Return whether the text `file`, which starts with `head`, is a character or a lorebook."""
    if _is_yaml(file):
        keys = set(_YAML_KEY.findall(head))
        return ("greeting" in keys and is_card(keys)) or ("character_config" in keys and "persona_prompt:" in head)
    top_level_keys = list_top_level_keys(head)
    is_wrapped_character = "character" in top_level_keys and has_keys(head, "name", "greeting|definition")
    return is_card(top_level_keys) or is_wrapped_character or has_keys(head, "type", "data", "insertorder")


def read_card_from_path(path: Path) -> CharacterCard | Lorebook:
    try:
        with translate_read_errors():
            return read_card(InputFile.from_path(path))
    except InputError as error:
        message = tr("{file} can't be imported. {cause}").format(file=path.name, cause=error.message)
        raise InputError(message, error.advice) from error


def read_card(file: InputFile) -> CharacterCard | Lorebook:
    """Parse `file` (blocking). If its image is unreadable, the card is returned without an avatar."""
    if file.size > MAX_CARD_BYTES:
        raise build_size_error(MAX_CARD_BYTES)
    with translate_read_errors():
        head = file.read_head(len(png.SIGNATURE))
        if head == png.SIGNATURE:
            return _attach_avatar(parse_card(_read_png_json(file), file.path.stem), file)
        if head.startswith(_CHARX_SIGNATURES):
            return _read_charx(file)
        card = parse_card(_read_yaml(file) if _is_yaml(file) else _read_json(file), file.path.stem)
        return _attach_avatar(card, _resolve_data_uri(_get_icon_uri(card)))


def _read_png_json(file: InputFile) -> Any:
    with file.open() as data:
        chunks = png.read_text_chunks(data, 3 * MAX_JSON_BYTES)
    payload = chunks.get("ccv3") or chunks.get("chara")
    if payload is None:
        if "name" not in chunks:
            raise _build_plain_image_error()
        return {keyword: text.decode(errors="replace") for keyword, text in chunks.items()}
    if payload.startswith(b"rcc||"):
        raise InputError(tr("It is in RisuAI's own locked form."), tr("Export it from RisuAI as a V2 or V3 card."))
    try:
        return _parse_json((payload if payload.startswith(b"{") else _decode_base64(payload)).decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(tr("The card in the picture is damaged."), tr("Download it again.")) from error


def _read_json(file: InputFile) -> Any:
    if file.size > MAX_JSON_BYTES:
        raise build_size_error(MAX_JSON_BYTES)
    with file.open_text() as text:
        return _parse_json(text.read())


def _is_yaml(file: InputFile) -> bool:
    return file.path.suffix.lower() in YAML_SUFFIXES


def _read_yaml(file: InputFile) -> Any:
    """Return the top-level text fields. Containers are dropped, because aliases can expand them exponentially."""
    import yaml

    if file.size > _MAX_YAML_BYTES:
        raise build_size_error(_MAX_YAML_BYTES)
    try:
        with file.open_text() as text:
            document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(tr("It isn't valid YAML.")) from error
    if isinstance(document, dict) and isinstance(config := document.get("character_config"), dict):
        # Open-LLM-VTuber's other settings, which include API keys, are never read.
        name = config.get("character_name") or config.get("conf_name")
        document = {"name": name, "context": config.get("persona_prompt")}
    fields = document.items() if isinstance(document, dict) else ()
    return {name: sanitize_text(value) for name, value in fields if isinstance(value, str)}


def _read_charx(file: InputFile) -> CharacterCard | Lorebook:
    has_image_prefix = file.read_head(2) != b"PK"
    with file.open() as data:
        if has_image_prefix and not zipfile.is_zipfile(data):
            raise _build_plain_image_error()
        with zipfile.ZipFile(data) as archive:
            members = list_members(archive, PurePosixPath(), ArchiveBudget(file.size))
            files_by_path = {str(member.path): member for member in members}
            if "card.json" not in files_by_path:
                raise InputError(tr("There is no card.json in the archive."))
            card = parse_card(_read_json(files_by_path["card.json"]), file.path.stem)
            uri = _get_icon_uri(card)
            is_embedded = uri.startswith(EMBEDDED_URI_PREFIXES)
            icon = files_by_path.get(uri.partition("://")[2]) if is_embedded else _resolve_data_uri(uri)
            return _attach_avatar(card, icon or (file if has_image_prefix else None))


def _parse_json(text: str) -> Any:
    try:
        # `json` accepts the lone surrogates and raw newlines found in cards; `from_json` limits the nesting depth.
        document = json.loads(text, strict=False, parse_constant=lambda _: None)
        return from_json(sanitize_text(json.dumps(document, ensure_ascii=False, allow_nan=False)))
    except json.JSONDecodeError as error:
        raise InputError(
            tr("It isn't valid JSON: see line {line}, column {column}.").format(line=error.lineno, column=error.colno)
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(tr("Its JSON is nested too deeply, or holds too large a number.")) from error


def _get_icon_uri(card: CharacterCard | Lorebook) -> str:
    assets = card.original["data"].get("assets") if isinstance(card, CharacterCard) else None
    asset_list = assets if isinstance(assets, list) else []
    icons = [asset for asset in asset_list if isinstance(asset, dict) and asset.get("type") == "icon"]
    return str(min(icons, key=lambda icon: icon.get("name") != "main").get("uri")) if icons else ""


def _resolve_data_uri(uri: str) -> InputFile | None:
    if not uri.startswith("data:"):
        return None
    return InputFile(PurePosixPath(), len(uri), lambda: BytesIO(_decode_base64(uri.partition(",")[2].encode())))


def _decode_base64(text: bytes) -> bytes:
    return base64.urlsafe_b64decode(text + b"==")


def _attach_avatar(card: CharacterCard | Lorebook, image_file: InputFile | None) -> CharacterCard | Lorebook:
    if isinstance(card, Lorebook) or image_file is None:
        return card
    try:
        with image_file.open() as data:
            avatar = create_avatar(BytesIO(data.read(MAX_IMAGE_BYTES)))
    except (InputError, ValueError):
        log.warning("Failed to decode the card image; importing the card without an avatar")
        return card
    return replace(card, profile=replace(card.profile, avatar=avatar))


def _build_plain_image_error() -> InputError:
    return InputError(
        tr("It is a picture with no character card in it."),
        tr("Many sites and chat apps strip the card out, so download the original file."),
    )
