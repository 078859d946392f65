"""Reader for RisuAI's JSON export of one chat or of all chats with a character."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from companion.core.i18n import tr
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import read_conversations
from companion.importing.readers.json_stream import strip_json_preamble, to_text
from companion.importing.readers.turns import Turn, TurnParser, parse_role

_EXPORT_TYPE = re.compile(r'\{.*?"type"\s*:\s*"risu(?:Chat|AllChats)"', re.DOTALL)
_FILE_NAME_SUFFIX = re.compile(r"_(?:all_chats|\d{4}-\d\d-\d\d|chat$).*")


def _parse_export(character: str, export: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    for chat in export["data"] if isinstance(export["data"], list) else [export["data"]]:
        context.add_skipped(SkipKind.CHAT_LORE, len(chat.get("localLore") or ()))
        turns = (Turn(parse_role(row["role"]), row.get("data"), row.get("time")) for row in chat["message"])
        title = to_text(chat.get("name")) or character
        yield ParsedChat(title=title, messages=parser.parse_turns(turns, character), character=character)


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    """Only the file name has the character's name."""
    character = _FILE_NAME_SUFFIX.sub("", file.path.stem) or tr("Narrator")
    return read_conversations(file, context, partial(_parse_export, character))


FORMAT = ChatFormat("RisuAI", lambda head: _EXPORT_TYPE.match(strip_json_preamble(head)), _read_chats, role_play=True)
