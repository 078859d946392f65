"""Reader for DeepSeek's data export: conversations.json."""

from collections.abc import Iterator
from typing import Any

from companion.core.types.messages import Role
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import build_reader, select_branch
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser

_ROLES = {"REQUEST": Role.USER, "RESPONSE": Role.PERSONA}


def _parse_conversation(conversation: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    nodes = {key: node for key, node in conversation["mapping"].items() if node.get("message")}
    turns = []
    for node in select_branch(nodes, "parent", conversation.get("current_node"), context):
        for fragment in node["message"]["fragments"]:
            if role := _ROLES.get(fragment["type"]):
                turns.append(Turn(role, fragment["content"], node["message"].get("inserted_at")))
            else:
                context.add_skipped(SkipKind.REASONING)
    messages = parser.parse_turns(turns, "DeepSeek", conversation.get("inserted_at"))
    key = conversation.get("id") and f"deepseek {conversation['id']}"
    yield ParsedChat(title=to_text(conversation.get("title")), messages=messages, key=key)


FORMAT = ChatFormat("DeepSeek", lambda head: has_keys(head, "mapping", "fragments"), build_reader(_parse_conversation))
