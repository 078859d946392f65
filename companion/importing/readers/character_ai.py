"""Reader for Character.AI chats saved by browser tools: a dump of "histories", or the "turns" of one chat."""

from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.cards.serialization import parse_card
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext, SkipKind
from companion.importing.readers.conversation_tree import build_reader
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import Turn, TurnParser


def _parse_dump(dump: Any, parser: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    definition = (dump.get("info") or {}).get("character") or {}
    if definition.get("name"):
        context.embedded_cards.append(parse_card({"greeting": ""} | definition, ""))
    if "turns" in dump:
        chats = [(sorted(map(_build_turn, dump["turns"]), key=lambda turn: str(turn.stamp or "")), None)]
    else:
        histories = dump["histories"]["histories"] if isinstance(dump["histories"], dict) else dump["histories"]
        chats = [(_list_history_turns(history, context), history.get("created")) for history in histories]
    for turns, stamp in chats:
        names = (definition.get("name"), *(turn.name for turn in turns if turn.role is Role.PERSONA))
        character = to_text(next(filter(None, names), tr("Narrator")))
        yield ParsedChat(title=character, messages=parser.parse_turns(turns, character, stamp), character=character)


def _list_history_turns(history: Any, context: ReadContext) -> list[Turn]:
    rows = [row for row in history["msgs"] if not row.get("is_alternative")]
    context.add_skipped(SkipKind.BRANCH, len(history["msgs"]) - len(rows))
    return [Turn(_get_role(row["src"]), row["text"], name=row["src"].get("name")) for row in rows]


def _build_turn(row: Any) -> Turn:
    candidates = {candidate.get("candidate_id"): candidate for candidate in row["candidates"]}
    candidate = candidates.get(row.get("primary_candidate_id")) or row["candidates"][-1]
    author = row["author"]
    return Turn(_get_role(author), candidate.get("raw_content"), row.get("create_time"), author.get("name"))


def _get_role(author: Any) -> Role:
    return Role.USER if author.get("is_human") else Role.PERSONA


def _matches_format(head: str) -> bool:
    return has_keys(head, "histories", "msgs") or has_keys(head, "turns", "candidates", "raw_content")


FORMAT = ChatFormat("Character.AI", _matches_format, build_reader(_parse_dump), role_play=True)
