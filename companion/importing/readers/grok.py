"""Reader for Grok's account export: prod-grok-backend.json."""

import re
from collections.abc import Iterator
from typing import Any

from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import build_reader, select_branch
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser, parse_role

_RENDER_TAG = re.compile(r"<grok:render\b.*?(?:</grok:render>|\Z)", re.DOTALL)


def _parse_conversation(record: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    conversation = record["conversation"]
    responses = [item.get("response", item) for item in record["responses"]]
    nodes = {response.get("_id") or index: response for index, response in enumerate(responses)}
    branch = select_branch(nodes, "parent_response_id", conversation.get("leaf_response_id"), context)
    context.add_skipped(SkipKind.REASONING, sum(bool(response.get("thinking_trace")) for response in branch))
    messages = parser.parse_turns(map(_build_turn, branch), "Grok", _get_timestamp(conversation))
    key = conversation.get("id") and f"grok {conversation['id']}"
    yield ParsedChat(title=to_text(conversation.get("title")), messages=messages, key=key)


def _build_turn(response: Any) -> Turn:
    # Some exports have the model's name as the sender.
    role = parse_role(response["sender"]) or parse_role("assistant")
    text = _RENDER_TAG.sub("", to_text(response.get("message")))
    return Turn(role, text, _get_timestamp(response), id=response.get("_id"))


def _get_timestamp(record: Any) -> object:
    """Unwrap MongoDB's extended JSON, such as {"$date": {"$numberLong": "…"}}."""
    stamp = record.get("create_time")
    while isinstance(stamp, dict):
        stamp = next(iter(stamp.values()), None)
    return stamp


FORMAT = ChatFormat(
    "Grok", lambda head: has_keys(head, "conversation", "responses", "sender"), build_reader(_parse_conversation)
)
