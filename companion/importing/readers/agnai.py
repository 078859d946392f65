"""Reader for Agnai's chat export."""

from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.conversation_tree import build_reader
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser


def _parse_chat(chat: Any, parser: TurnParser, _: ReadContext) -> Iterator[ParsedChat]:
    turns = list(map(_build_turn, chat["messages"]))
    character = next((to_text(turn.name) for turn in turns if turn.role is Role.PERSONA and turn.name), tr("Narrator"))
    yield ParsedChat(title=character, messages=parser.parse_turns(turns, character), character=character)


def _build_turn(row: Any) -> Turn:
    """The chat's main character has the id "imported"."""
    is_main_character = row.get("characterId") in ("imported", None)
    role = Role.USER if row.get("userId") else Role.PERSONA if is_main_character else Role.OTHER
    return Turn(role, row["msg"], row.get("createdAt"), row.get("name") or row.get("handle"), row.get("_id"))


def _matches_format(head: str) -> bool:
    return has_keys(head, "messages", "msg", "characterId|sampleChat")


FORMAT = ChatFormat("Agnai", _matches_format, build_reader(_parse_chat), role_play=True)
