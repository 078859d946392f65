"""Builds messages for exports in which the user talks to one model, and timestamps or ids may be missing."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from companion.core.clock import from_epoch_seconds
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.importing.files import InputFile
from companion.importing.readers.base import ParsedMessage, ReadContext, SkipKind
from companion.importing.readers.json_stream import normalize_name, to_text
from companion.importing.readers.timestamps import TimestampParser

ROLES = {role.value: role for role in Role} | dict.fromkeys(("human", "me"), Role.USER)
ROLES |= dict.fromkeys(("assistant", "ai", "model", "bot", "char", "gpt"), Role.PERSONA)


class Turn(NamedTuple):
    role: Role | None
    """None for a system or tool row, which is skipped."""
    text: object
    stamp: object = None
    name: object = None
    id: object = None


def parse_role(name: object) -> Role | None:
    return ROLES.get(normalize_name(to_text(name)))


def extract_content(content: object, context: ReadContext) -> str:
    """Return the text of `content`, which is a scalar or a list of typed parts as in chat completion APIs."""
    if not isinstance(content, list) or not all(isinstance(part, dict) and "type" in part for part in content):
        return to_text(content)
    texts = [part.get("text") for part in content if part["type"] in ("text", "input_text", "output_text")]
    context.add_skipped(SkipKind.NON_TEXT_PART, len(content) - len(texts))
    return "\n\n".join(to_text(text.get("value") if isinstance(text, dict) else text) for text in texts)


class TurnParser:
    def __init__(self, file: InputFile, context: ReadContext) -> None:
        self._file = file
        self._context = context
        self.time_parser = TimestampParser(context)

    def parse_turns(self, turns: Iterable[Turn], model_name: str, stamp: object = None) -> list[ParsedMessage]:
        """A turn with no timestamp takes the previous one, or else `stamp`, the first one or the file's."""
        turns = list(turns)
        stamp = stamp or next((turn.stamp for turn in turns if turn.stamp), None)
        return list(self.iter_messages(turns, model_name, stamp))

    def iter_messages(self, turns: Iterable[Turn], model_name: str, stamp: object = None) -> Iterator[ParsedMessage]:
        # Hashing all preceding text identifies a turn in a later export, whatever the file's time is.
        prefix_hash = blake2b(digest_size=8)
        for turn in turns:
            stamp = turn.stamp or stamp
            if turn.role is None:
                self._context.add_skipped(SkipKind.SYSTEM)
                continue
            text, key = extract_content(turn.text, self._context), to_text(turn.id)
            if stamp:
                time = self.time_parser.parse_timestamp(stamp)
            else:
                time = min(from_epoch_seconds(max(0, self._file.modified_at)), self._context.now)
                self._context.add_notice(tr("Messages with no time of their own were given their file's date."))
            prefix_hash.update(f"{turn.role} {turn.stamp} {text}\0".encode(errors="replace"))
            speaker = to_text(turn.name) or (tr("You") if turn.role is Role.USER else model_name)
            yield ParsedMessage(
                speaker, text, time, key or None, turn.role, identity=prefix_hash.hexdigest(), is_undated=not stamp
            )
