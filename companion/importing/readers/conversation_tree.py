"""Shared parsing for assistant exports, in which each conversation is a tree of edits and regenerations."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.importing.files import InputFile
from companion.importing.readers.base import ParsedChat, ReadContext, SkipKind
from companion.importing.readers.json_stream import JsonCursor
from companion.importing.readers.turns import TurnParser

ConversationParser = Callable[[Any, TurnParser, ReadContext], Iterable[ParsedChat]]


def build_reader(parse_conversation: ConversationParser) -> Callable[[InputFile, ReadContext], Iterator[ParsedChat]]:
    return partial(read_conversations, parse_conversation=parse_conversation)


def read_conversations(
    file: InputFile, context: ReadContext, parse_conversation: ConversationParser
) -> Iterator[ParsedChat]:
    parser = TurnParser(file, context)
    for number, conversation in enumerate(_iter_conversations(file), 1):
        title = isinstance(conversation, dict) and (conversation.get("title") or conversation.get("name"))
        with context.catch_record_errors(file, tr("conversation “{name}”"), title or number):
            yield from parse_conversation(conversation, parser, context)


def _iter_conversations(file: InputFile) -> Iterator[Any]:
    """Yield conversations from an array, a "conversations" array or concatenated objects."""
    with file.open_text() as text:
        cursor = JsonCursor(text)
        while start := cursor.peek_character():
            if start == "[":
                yield from cursor.iter_values()
                continue
            conversation, is_wrapper = {}, False
            for key in cursor.iter_keys():
                if key == "conversations":
                    is_wrapper = True
                    yield from cursor.iter_values()
                else:
                    conversation[key] = cursor.read_value()
            if not is_wrapper:
                yield conversation


def select_branch(nodes: Mapping[Any, Any], parent_key: str, leaf: Any, context: ReadContext) -> list[Any]:
    """Return the nodes up to `leaf`, or else up to the last leaf. Nodes with no links are returned in order."""
    parents = {key: node.get(parent_key) for key, node in nodes.items()}
    parent_ids = set(parents.values())
    if parent_ids.isdisjoint(nodes):
        return list(nodes.values())
    if leaf not in nodes:
        leaf = next((key for key in reversed(list(nodes)) if key not in parent_ids), next(iter(nodes)))
    branch = get_branch(leaf, parents)
    context.add_skipped(SkipKind.BRANCH, len(nodes) - len(branch))
    return [nodes[key] for key in branch]


def get_branch(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """Return the node ids from the root to `leaf`."""
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents:
        if leaf in branch:
            raise InputError(tr("Its messages answer each other in a circle."))
        branch[leaf], leaf = None, parents[leaf]
    return list(reversed(branch))
