"""Reader for Open WebUI's JSON export of one chat or of all chats."""

from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.conversation_tree import build_reader, select_branch
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser, parse_role


def _parse_conversation(record: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    chat = record.get("chat") or record
    if history := chat.get("history"):
        rows = select_branch(history["messages"], "parentId", history.get("currentId"), context)
    else:
        rows = chat["messages"]
    turns = (Turn(parse_role(row["role"]), row.get("content"), row.get("timestamp"), id=row.get("id")) for row in rows)
    messages = parser.parse_turns(turns, tr("Assistant"), chat.get("timestamp") or record.get("created_at"))
    key = record.get("id") and f"open webui {record['id']}"
    yield ParsedChat(title=to_text(chat.get("title")), messages=messages, key=key or None)


FORMAT = ChatFormat(
    "Open WebUI", lambda head: has_keys(head, "history", "childrenIds|currentId"), build_reader(_parse_conversation)
)
