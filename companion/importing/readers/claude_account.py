"""Readers for the other files of Claude's data export: its memories and the manifest of a split export."""

from collections.abc import Iterator
from typing import Any

from companion.core.i18n import tr
from companion.importing.files import InputFile
from companion.importing.readers.base import ChatFormat, ParsedChat, ReadContext
from companion.importing.readers.conversation_tree import build_reader, read_conversations
from companion.importing.readers.json_stream import has_keys, to_text
from companion.importing.readers.turns import TurnParser


def _parse_memories(account: Any, _: TurnParser, context: ReadContext) -> Iterator[ParsedChat]:
    for name in ("conversations_memory", "project_memories", "memory_files"):
        value = account.get(name) or []
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]:
            context.add_memories("Claude", to_text(item["content"] if isinstance(item, dict) else item))
    yield from ()


def _read_manifest(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    def report_missing_parts(manifest: Any, _: TurnParser, __: ReadContext) -> Iterator[ParsedChat]:
        names = [to_text(part.get("filename") or part.get("category")) for part in manifest["data_files"]]
        missing_names = [name for name in names if {name, name.removesuffix(".zip")}.isdisjoint(context.seen_names)]
        if missing_names:
            cause = tr(
                "It is the list of a Claude export's parts. Download these from its links and import them: {names}."
            )
            context.add_problem(file.path, cause.format(names=", ".join(missing_names)))
        yield from ()

    return read_conversations(file, context, report_missing_parts)


MEMORIES_FORMAT = ChatFormat(
    "Claude",
    lambda head: has_keys(head, "conversations_memory|project_memories|memory_files"),
    build_reader(_parse_memories),
    has_chats=False,
)
MANIFEST_FORMAT = ChatFormat(
    "Claude", lambda head: has_keys(head, "data_files", "export_url"), _read_manifest, has_chats=False
)
