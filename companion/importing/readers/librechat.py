"""Reader for LibreChat's JSON export of a conversation, flat or recursive."""

from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.conversation_tree import build_reader, select_branch
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser


def _parse_conversation(conversation: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    nodes, pending = {}, list(reversed(conversation.get("messagesTree") or conversation["messages"]))
    while pending:
        node = pending.pop()
        nodes[node["messageId"]] = node
        pending += reversed(node.get("children") or ())
    turns = map(_build_turn, select_branch(nodes, "parentMessageId", None, context))
    key = conversation.get("conversationId") and f"librechat {conversation['conversationId']}"
    messages = parser.parse_turns(turns, tr("Assistant"))
    yield ParsedChat(title=to_text(conversation.get("title")), messages=messages, key=key)


def _build_turn(node: Any) -> Turn:
    role = Role.USER if node["isCreatedByUser"] else Role.PERSONA
    return Turn(role, node.get("content") or node.get("text"), node.get("createdAt"), id=node["messageId"])


FORMAT = ChatFormat(
    "LibreChat", lambda head: has_keys(head, "messageId", "isCreatedByUser"), build_reader(_parse_conversation)
)
