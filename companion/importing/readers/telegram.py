"""Reader for Telegram Desktop's JSON export of one chat or of a whole account."""

from collections.abc import Iterable, Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers.base import (
    ChatFormat,
    ParsedChat,
    ParsedMessage,
    ReadContext,
    SkipKind,
    format_forwarded_name,
)
from companion.importing.readers.html_text import format_quote
from companion.importing.readers.json_stream import JsonCursor, has_keys, normalize_name, to_text
from companion.importing.readers.timestamps import TimestampParser


class _TelegramParser:
    def __init__(self, file: InputFile, context: ReadContext) -> None:
        self._file = file
        self._context = context
        self._time_parser = TimestampParser(context)
        self._accounts = context.accounts["Telegram"]
        self._owner_id = ""

    def iter_chats(self, cursor: JsonCursor, is_root: bool = True) -> Iterator[ParsedChat]:
        metadata: dict[str, Any] = {}
        buffered_rows: list[Any] = []
        for key in cursor.iter_keys():
            if key == "messages" and "id" in metadata and "type" in metadata:
                yield self._build_chat(metadata, cursor.iter_values())
            elif key == "messages":
                buffered_rows = list(cursor.iter_values())
            elif key in ("chats", "left_chats") and is_root:
                for _ in (name for name in cursor.iter_keys() if name == "list"):
                    for _ in cursor.iter_items():
                        yield from self.iter_chats(cursor, is_root=False)
            elif key == "personal_information" and isinstance(owner := cursor.read_value(), dict):
                self._owner_id = _parse_account_id(owner.get("user_id"))
            elif key in ("name", "id", "type"):
                metadata[key] = cursor.read_value()
        if buffered_rows:
            yield self._build_chat(metadata, buffered_rows)

    def _build_chat(self, metadata: dict[str, Any], rows: Iterable[Any]) -> ParsedChat:
        title = str(metadata.get("name") or (tr("Saved Messages") if metadata.get("type") == "saved_messages" else ""))
        key = f"telegram {_parse_account_id(metadata['id'])}" if metadata.get("id") else None
        return ParsedChat(title=title, messages=self._parse_messages(metadata, rows), key=key)

    def _parse_messages(self, metadata: dict[str, Any], rows: Iterable[Any]) -> Iterator[ParsedMessage]:
        for number, row in enumerate(rows, 1):
            with self._context.catch_record_errors(self._file, tr("message {name}"), number):
                if normalize_name(row.get("type", "message")) != "message":
                    self._context.add_skipped(SkipKind.NOTICE)
                    continue
                account, key = _parse_account_id(row.get("from_id")), to_text(row.get("id"))
                time = self._time_parser.parse_timestamp(row.get("date_unixtime") or row.get("date"))
                if "forwarded_from" in row:
                    speaker, role = format_forwarded_name(to_text(row["forwarded_from"])), Role.OTHER
                    yield ParsedMessage(speaker, _extract_text(row), time, key or None, role, identity=key)
                else:
                    speaker = self._accounts.get_name(account, to_text(row.get("from")))
                    text = _extract_text(row)
                    yield ParsedMessage(speaker, text, time, key or None, self._infer_role(metadata, row), identity=key)

    def _infer_role(self, metadata: dict[str, Any], row: dict[str, Any]) -> Role | None:
        """Infer the sender's role. A private chat's id and name are those of the other participant."""
        account = _parse_account_id(row.get("from_id"))
        if account and self._owner_id:
            return Role.USER if account == self._owner_id else Role.OTHER
        if account and metadata.get("id") and metadata.get("type") in ("personal_chat", "bot_chat"):
            # Older exports use different id spaces for accounts and chats, so compare by name.
            if not isinstance(row["from_id"], str):
                return Role.OTHER if row.get("from") == metadata.get("name") else None
            return Role.OTHER if account == _parse_account_id(metadata["id"]) else Role.USER
        return Role.USER if metadata.get("type") == "saved_messages" else None


def _parse_account_id(value: object) -> str:
    return to_text(value if isinstance(value, str | int | float) else None).removeprefix("user")


def _extract_text(row: dict[str, Any]) -> str:
    text = row.get("text")
    if not text and "rich_message" in row:
        return _format_rich_text(row["rich_message"])
    if not isinstance(text, list):
        return to_text(text)
    return "".join(part if isinstance(part, str) else _format_entity(part) for part in text)


def _format_entity(entity: dict[str, Any]) -> str:
    text = to_text(entity.get("text"))
    return format_quote(text) if entity.get("type") == "blockquote" else text


def _format_rich_text(node: Any, separator: str = "") -> str:
    """Flatten a rich message: a tree in which "text" holds inline nodes, and any other container holds blocks."""
    if isinstance(node, list):
        return separator.join(filter(None, (_format_rich_text(child, separator and " ") for child in node)))
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    parts = (
        _format_rich_text(child, "" if key == "text" else "\n")
        for key, child in node.items()
        if key in ("text", "title", "caption") or isinstance(child, dict | list)
    )
    text = "\n".join(filter(None, parts))
    return format_quote(text) if "quote" in str(node.get("type")) else text


def _read_chats(file: InputFile, context: ReadContext) -> Iterator[ParsedChat]:
    with file.open_text() as text:
        yield from _TelegramParser(file, context).iter_chats(JsonCursor(text))


def _matches_format(head: str) -> bool:
    is_single_chat = has_keys(head, "messages", "date_unixtime|from_id|actor_id|text_entities")
    is_account = has_keys(head, "chats|personal_information|frequent_contacts", "list")
    return head.startswith("{") and (is_single_chat or is_account)


FORMAT = ChatFormat("Telegram", _matches_format, _read_chats)
