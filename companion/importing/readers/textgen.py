"""Reader for text-generation-webui's chat logs, which hold [user, reply] pairs."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.conversation_tree import read_conversations
from companion.importing.readers.json_stream import strip_json_preamble
from companion.importing.readers.turns import Turn, TurnParser

_PAIR_LIST = re.compile(r'"(?:internal|data|data_visible)"\s*:\s*\[\s*\[\s*"')
_GREETING_MARKER = "<|BEGIN-VISIBLE-CHAT|>"
_FILE_TIMESTAMP = re.compile(r"(\d{8})-(\d\d)-?(\d\d)-?(\d\d)")


def _parse_log(file: InputFile, log: Any, parser: TurnParser, _: ReadContext) -> Iterator[ParsedChat]:
    metadata, turns = log.get("metadata") or {}, []
    for index, pair in enumerate(log.get("internal") or log.get("data") or log["data_visible"]):
        for role, name, text in ((Role.USER, "user", pair[0]), (Role.PERSONA, "assistant", pair[1])):
            if text and text != _GREETING_MARKER:
                turns.append(Turn(role, text, metadata.get(f"{name}_{index}", {}).get("timestamp")))
    # Character chats are in logs/chat/NAME/. Any other log is a chat with an assistant.
    directory = (file.disk_path.absolute() if file.disk_path else file.path).parent
    character = directory.name if directory.parent.name == "chat" else ""
    stamp = (match := _FILE_TIMESTAMP.search(file.path.stem)) and "".join(match.groups())
    messages = parser.parse_turns(turns, character or tr("Assistant"), stamp)
    yield ParsedChat(title=file.path.stem, messages=messages, character=character)


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    return read_conversations(file, context, partial(_parse_log, file))


def _matches_format(head: str) -> bool:
    match = strip_json_preamble(head).startswith("{") and _PAIR_LIST.search(head)
    return bool(match and (not match[0].startswith('"data"') or '"data_visible"' in head or _GREETING_MARKER in head))


FORMAT = ChatFormat("text-generation-webui", _matches_format, _read_chats)
