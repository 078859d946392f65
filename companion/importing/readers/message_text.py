"""Removes the parts of a message's text that are not its speaker's own words."""

import re
from collections.abc import Iterator
from dataclasses import replace

from companion.core.patterns import lazy_compile
from companion.core.types.messages import Role
from companion.importing.readers.base import ParsedMessage, ReadContext, SkipKind, format_forwarded_name

_REASONING_TAG = r"(?:think|thinking|thought|thoughts|reasoning)"
_REASONING = lazy_compile(
    rf"<({_REASONING_TAG})>.*?(?:</\1>|\Z)|<details type=\"(?:reasoning|tool_calls)\".*?(?:</details>|\Z)"
    rf"|\[THINK\].*?(?:\[/THINK\]|\Z)|\A(?:(?!<{_REASONING_TAG}>).)*?</{_REASONING_TAG}>",
    re.DOTALL | re.IGNORECASE,
)
_DATA_URI = r"data:[\w/+.;=-]{0,100};base64,[\w+/=-]*+"
_EMBEDDED_DATA = lazy_compile(
    rf"!?\[[^\[\]]{{0,200}}\]\({_DATA_URI}\)|<\w+ [^<>]{{0,200}}?{_DATA_URI}[^<>]{{0,200}}>|{_DATA_URI}"
)
_COPIED_STAMP = (
    r"\[(?!\d{4}-\d\d-\d\d[ T])(?=[^\]\n]{0,30}\d(?:[:.]| h )\d\d)"
    r"(?=[^\]\n]{0,30}(?:\d[./-] ?\d\d?(?!\d)|[^\W\d]\.? \d{4}\b))[^\]\n]{8,45}\]"
)
_PASTED_HEADER = lazy_compile(
    rf"(?<!\S){_COPIED_STAMP} [^:：\n]{{1,80}}(?::(?=\s|$)|：)|^[^\n\[]{{1,80}}, {_COPIED_STAMP}:?$"
    r"|^\d\d?[./]\d\d?[./]\d{2,4}, \d\d?[:.]\d\d[^\n-]{0,12} - [^:\n]{1,80}:\s",
    re.MULTILINE,
)
"""The header that WhatsApp or Telegram puts before a copied message. ISO timestamps are excluded, as logs use them."""


def strip_generated_text(message: ParsedMessage) -> tuple[str, SkipKind | None]:
    """Return the text without inline files and a model's reasoning, and the kind of text that was removed."""
    text, kind = message.text, None
    if ";base64," in text:
        text, kind = _EMBEDDED_DATA.sub("", text), SkipKind.ATTACHMENT
    if message.role in (Role.PERSONA, Role.OTHER) and ("<" in text or "[THINK]" in text):
        text, count = _REASONING.subn("", text)
        kind = SkipKind.REASONING if count else kind
    return text, kind


def split_pasted_messages(context: ReadContext, message: ParsedMessage) -> Iterator[ParsedMessage]:
    """Yield `message`, with any messages that were pasted into it attributed to someone else."""
    may_have_header = ("]" in message.text or " - " in message.text) and message.role in (None, Role.USER)
    header = may_have_header and _PASTED_HEADER.search(message.text)
    if not header:
        yield message
        return
    if own_text := message.text[: header.start()].strip():
        yield replace(message, text=own_text)
    elif message.role is None:
        context.sender_names.add(message.speaker)
    identity = message.identity and f"{message.identity} pasted"
    pasted_text = message.text[header.start() :]
    yield ParsedMessage(format_forwarded_name(""), pasted_text, message.time, message.id, Role.OTHER, identity=identity)
