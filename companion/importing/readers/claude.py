"""Reader for Claude's data export: conversations.json."""

from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import build_reader, get_branch
from companion.importing.readers.json_stream import has_keys, normalize_name, to_text
from companion.importing.readers.timestamps import TimestampParser
from companion.importing.readers.turns import TurnParser

_SENDERS = {"human": (tr("You"), Role.USER), "assistant": ("Claude", Role.PERSONA)}


def _parse_conversation(conversation: Any, parser: TurnParser, context: ReadContext) -> list[ParsedChat]:
    messages, stamp, time_parser = [], conversation.get("created_at"), parser.time_parser
    branch = _select_branch(conversation, time_parser)
    context.add_skipped(SkipKind.BRANCH, len(conversation["chat_messages"] or ()) - len(branch))
    for message in branch:
        context.add_skipped(SkipKind.ATTACHMENT, len(message.get("attachments") or message.get("files") or ()))
        stamp = message.get("created_at") or stamp
        if (sender := normalize_name(message["sender"])) in _SENDERS:
            (speaker, role), key = _SENDERS[sender], to_text(message.get("uuid"))
            text, time = _extract_text(message, context), time_parser.parse_timestamp(stamp)
            messages.append(ParsedMessage(speaker, text, time, key or None, role, identity=key))
        else:
            context.add_skipped(SkipKind.SYSTEM)
    title, key = to_text(conversation.get("name") or conversation.get("title")), to_text(conversation.get("uuid"))
    return [ParsedChat(title=title, messages=messages, key=f"claude {key}" if key else None)]


def _select_branch(conversation: dict[str, Any], time_parser: TimestampParser) -> list[Any]:
    """Return the active branch: by default the most recent one, or all messages in older, flat exports."""
    messages = list(conversation["chat_messages"] or ())
    by_id = {message.get("uuid"): message for message in messages}
    parents = {key: message.get("parent_message_uuid") for key, message in by_id.items()}
    parent_ids = set(parents.values()) - {None}
    if parent_ids.isdisjoint(by_id):
        return messages
    leaf = conversation.get("current_leaf_message_uuid")
    if leaf not in by_id:
        leaves = [key for key in reversed(by_id) if key not in parent_ids] or list(by_id)
        parse_time = time_parser.parse_timestamp
        leaf = max(leaves, key=lambda key: parse_time(by_id[key].get("created_at") or conversation["created_at"]))
    return [by_id[key] for key in get_branch(leaf, parents)]


def _extract_text(message: dict[str, Any], context: ReadContext) -> str:
    """Join the text blocks, excluding attachments. The `text` field is a fallback, as it includes thinking."""
    blocks = message.get("content") or ()
    if isinstance(blocks, str):
        return blocks
    texts = (to_text(block.get("text")) for block in blocks if normalize_name(block["type"]) == "text")
    text = "\n\n".join(filter(None, texts))
    reasoning_count = sum(block.get("type") in ("thinking", "tool_use", "tool_result") for block in blocks)
    context.add_skipped(SkipKind.REASONING, reasoning_count)
    if text or reasoning_count:
        return text
    return to_text(message.get("text"))


FORMAT = ChatFormat("Claude", lambda head: has_keys(head, "chat_messages"), build_reader(_parse_conversation))
