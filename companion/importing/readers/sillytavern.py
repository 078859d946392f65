"""Reader for SillyTavern and Chub chats: JSON Lines with a header, then one message per line."""

import re
from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.json_stream import has_keys, iter_json_records, to_text
from companion.importing.readers.timestamps import TimestampParser

_HUMANIZED_TIMESTAMP = re.compile(r"(\d{4}-\d\d?-\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s(?: ?\d+ms)?")
_APP_NAMES = ("SillyTavern System", "Note")


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    character = _find_character_name(file, ReadContext(context.zone))
    messages = _parse_messages(file, context, character)
    title = file.path.stem
    yield ParsedChat(title=title, messages=messages, may_overlap=True, character=character, key=f"tavern {title}")


def _find_character_name(file: InputFile, context: ReadContext) -> str:
    """Return the header's character name or, if it is "unused", that of the first character to speak."""
    for _, row in iter_json_records(file, context):
        with context.catch_record_errors(file, "", ""):
            if "mes" in row and not (_is_user(row) or _is_from_app(row) or _is_narration(row)) and row.get("name"):
                return to_text(row["name"])
            if row.get("character_name") not in (None, "", "unused"):
                return to_text(row["character_name"])
    return tr("Narrator")


def _parse_messages(file: InputFile, context: ReadContext, character: str) -> Iterator[ParsedMessage]:
    def iter_stamps() -> Iterator[object]:
        return (_get_timestamp(row) for _, row in iter_json_records(file, ReadContext(context.zone)))

    time_parser = TimestampParser(context, iter_stamps)
    # A message without a timestamp inherits the previous one, or else the first in the file.
    stamp = next(filter(None, iter_stamps()), None)
    for number, row in iter_json_records(file, context):
        with context.catch_record_errors(file, tr("line {name}"), number):
            stamp = _get_timestamp(row) or stamp
            if "mes" not in row or _is_from_app(row):
                context.add_skipped(SkipKind.NOTICE, int("mes" in row))
                continue
            context.add_skipped(SkipKind.BRANCH, len(row.get("swipes") or ()) - 1)
            context.add_skipped(SkipKind.REASONING, int(bool((row.get("extra") or {}).get("reasoning"))))
            speaker = to_text(row.get("name")) or (tr("You") if _is_user(row) else character)
            role = Role.USER if _is_user(row) else Role.PERSONA if speaker == character else Role.OTHER
            text = row["mes"]["message"] if isinstance(row["mes"], dict) else row["mes"]
            yield ParsedMessage(speaker, to_text(text), time_parser.parse_timestamp(stamp), role=role)


def _get_timestamp(row: Any) -> object:
    stamp = isinstance(row, dict) and (row.get("send_date") or row.get("create_date"))
    if match := _HUMANIZED_TIMESTAMP.fullmatch(str(stamp)):
        return "{} {:0>2}:{:0>2}:{:0>2}".format(*match.groups())
    return stamp


def _is_user(row: dict[str, Any]) -> bool:
    return str(row.get("is_user")).lower() in ("true", "1")


def _is_narration(row: dict[str, Any]) -> bool:
    return (row.get("extra") or {}).get("type") == "narrator"


def _is_from_app(row: dict[str, Any]) -> bool:
    """Return whether `row` is a system notice. `is_system` is not sufficient: hidden turns have it too."""
    typed = (row.get("extra") or {}).get("type") not in (None, "narrator")
    return bool(row.get("is_system")) and not _is_user(row) and (typed or row.get("name") in _APP_NAMES)


def _matches_format(head: str) -> bool:
    return has_keys(head, "mes", "is_user|send_date") or has_keys(head, "user_name", "character_name")


FORMAT = ChatFormat("SillyTavern", _matches_format, _read_chats, role_play=True)
