"""Reader for ChatGPT's data export: conversations.json, or conversations-000.json and so on."""

import re
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.readers.base import ChatFormat, ParsedChat, ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import build_reader, get_branch
from companion.importing.readers.json_stream import has_keys, normalize_name, to_text
from companion.importing.readers.turns import TurnParser

_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]{0,100}",\s*"([^"]{0,200})"[^\ue200\ue201]*\ue201')
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_CITATION = re.compile(r"\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[^【】†]*†[^【】]*】")


def _parse_conversation(conversation: Any, parser: TurnParser, context: ReadContext) -> list[ParsedChat]:
    if conversation.get("is_do_not_remember"):
        raise InputError(tr("It was marked in ChatGPT as not to be remembered, so it was left out."))
    nodes = conversation["mapping"]
    parents = {key: node.get("parent") for key, node in nodes.items()}
    leaf = conversation.get("current_node")
    messages, about_user = [], []
    parse_time = parser.time_parser.parse_timestamp
    path = get_branch(leaf if leaf in nodes else _find_latest_leaf(nodes), parents)
    branch = {key: nodes[key].get("message") for key in path}
    context.add_skipped(SkipKind.BRANCH, len(nodes) - len(branch))
    stamp = conversation.get("create_time") or next(filter(None, map(_get_timestamp, branch.values())), None)
    chat_key = conversation.get("conversation_id") or conversation.get("id")
    for key, message in branch.items():
        if not message:
            continue
        # A branched chat repeats messages with the same UUIDs. Other tools' ids are unique only per chat.
        identity = key if _UUID.fullmatch(key) else f"{chat_key or conversation.get('title')} {key}"
        stamp = _get_timestamp(message) or stamp
        author, content = normalize_name(message["author"]["role"]), message.get("content") or {}
        recipient = message.get("recipient") or "all"
        metadata = message.get("metadata") or {}
        if content.get("content_type") == "user_editable_context":
            text = to_text((metadata.get("user_context_message_data") or {}).get("about_user_message"))
            # Every conversation repeats this text, so it is deduplicated by content.
            about_user.append(ParsedMessage(tr("You"), text, parse_time(stamp), role=Role.USER, identity=text))
        elif author == "assistant" and recipient == "bio":
            context.add_memories("ChatGPT", _extract_text(content))
        elif (
            recipient != "all"
            or metadata.get("is_visually_hidden_from_conversation")
            or author not in ("user", "assistant")
        ):
            context.add_skipped(SkipKind.SYSTEM)
        elif not _is_speech(content):
            context.add_skipped(SkipKind.REASONING)
        elif author == "user":
            text = _extract_text(content)
            messages.append(ParsedMessage(tr("You"), text, parse_time(stamp), key, Role.USER, identity=identity))
        else:
            text = _strip_citations(_extract_text(content))
            messages.append(ParsedMessage("ChatGPT", text, parse_time(stamp), key, Role.PERSONA, identity=identity))
    chat_key = chat_key or (messages and messages[0].id)
    title = to_text(conversation.get("title"))
    return [
        ParsedChat(title=title, messages=messages, key=f"chatgpt {chat_key}", shares_identities=True),
        ParsedChat(title=tr("What you told ChatGPT about yourself"), messages=about_user, key="chatgpt about user"),
    ]


def _strip_citations(text: str) -> str:
    return text if text.isascii() else _CITATION.sub("", _ENTITY.sub(r"\1", text))


def _get_timestamp(message: dict[str, Any] | None) -> Any:
    return message and message.get("create_time")


def _find_latest_leaf(nodes: dict[str, Any]) -> str | None:
    parent_ids = {node.get("parent") for node in nodes.values()}
    leaves = [key for key in reversed(nodes) if key not in parent_ids] or list(nodes)
    return max(leaves, key=lambda key: _get_timestamp(nodes[key].get("message")) or 0, default=None)


def _is_speech(content: dict[str, Any]) -> bool:
    return normalize_name(content.get("content_type", "text")) in ("text", "multimodal_text")


def _extract_text(content: dict[str, Any]) -> str:
    if not _is_speech(content):
        return ""
    parts = (
        part.get("text") if isinstance(part, dict) and part.get("content_type") == "audio_transcription" else part
        for part in content.get("parts") or ()
    )
    return "\n".join(part for part in parts if isinstance(part, str))


FORMAT = ChatFormat(
    "ChatGPT", lambda head: has_keys(head, "mapping", "message|current_node"), build_reader(_parse_conversation)
)
