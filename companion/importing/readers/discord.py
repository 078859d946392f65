"""DiscordChatExporter's JSON, whole or in parts."""

from collections.abc import Iterable, Iterator
from typing import Any

from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import File
from companion.importing.readers.accounts import forwarded
from companion.importing.readers.base import Chat, Format, Reading, Said
from companion.importing.readers.json_stream import JsonCursor, has_keys, name_key, words
from companion.importing.readers.timestamps import Times

_SPOKEN = ("default", "reply", "0", "19")
"""The other types hold prose that the exporter made up, such as "Started a call"."""


def _read(file: File, reading: Reading) -> Iterator[Chat]:
    with file.text() as text:
        cursor = JsonCursor(text)
        about: dict[str, Any] = {"guild": {}, "channel": {}}
        for key in cursor.keys():  # noqa: SIM118
            if key in about and isinstance(value := cursor.value(), dict):
                about[key] = value
            elif key == "messages":
                guild, channel = about["guild"], about["channel"]
                title = str(channel.get("name") or file.path.stem)
                if str(guild.get("id", 0)) != "0":
                    title = f"{guild.get('name')} #{title}"
                name = f"discord {channel['id']}" if channel.get("id") else None
                yield Chat(title=title, messages=_messages(file, reading, cursor.values()), key=name)


def _messages(file: File, reading: Reading, rows: Iterable[Any]) -> Iterator[Said]:
    times, accounts = Times(reading), reading.accounts["Discord"]
    for number, row in enumerate(rows, 1):
        with reading.record(file, tr("message {name}"), number):
            if name_key(words(row.get("type", "Default"))) not in _SPOKEN:
                continue
            author, key, time = row["author"], words(row.get("id")), times.parse(row.get("timestamp"))
            handle = words(author.get("name"))
            speaker = accounts.name(words(author.get("id")), words(author.get("nickname")) or handle)
            identity = key and f"{key} {time.timestamp():.0f}" if time.tzinfo else key
            role = Role.OTHER if author.get("isBot") is True else None
            yield Said(speaker, words(row.get("content")), time, key or None, role, handle, identity)
            if passed_on := row.get("forwardedMessage"):
                text = words(passed_on.get("content"))
                yield Said(forwarded(""), text, time, key or None, Role.OTHER, identity=key and f"{key} forwarded")


FORMAT = Format("Discord", lambda head: head.startswith("{") and has_keys(head, "guild", "channel"), _read)
