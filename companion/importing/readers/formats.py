"""Detects a chat file's format from its content."""

import re

from companion.core.i18n import tr
from companion.core.types.imports import ContentKind
from companion.importing.files import InputFile
from companion.importing.readers import (
    agnai,
    character_ai,
    chatgpt,
    claude,
    claude_account,
    deepseek,
    discord,
    gemini,
    grok,
    librechat,
    meta,
    open_webui,
    replika,
    risuai,
    role_content,
    sillytavern,
    telegram,
    telegram_html,
    textgen,
    transcript,
    whatsapp,
)
from companion.importing.readers.base import ChatFormat

CHAT_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt"})
TEXT_SUFFIXES = frozenset({"", ".txt", ".text", ".md", ".markdown"})
MIN_COVERAGE = 0.9
FORMATS = (
    deepseek.FORMAT,
    chatgpt.FORMAT,
    claude.FORMAT,
    claude_account.MEMORIES_FORMAT,
    claude_account.MANIFEST_FORMAT,
    grok.FORMAT,
    open_webui.FORMAT,
    librechat.FORMAT,
    gemini.FORMAT,
    discord.FORMAT,
    telegram.FORMAT,
    telegram_html.FORMAT,
    meta.FORMAT,
    character_ai.FORMAT,
    risuai.FORMAT,
    agnai.FORMAT,
    textgen.FORMAT,
    sillytavern.FORMAT,
    replika.JSON_FORMAT,
    replika.TABLE_FORMAT,
    whatsapp.FORMAT,
    transcript.JSON_FORMAT,
    role_content.FORMAT,
    transcript.TABLE_FORMAT,
)
"""In detection order: the least specific formats are last."""

_MARKDOWN_SUFFIXES = (".md", ".markdown")
_MARKUP_SUFFIXES = (".html", ".yaml", ".yml")
_UNSUPPORTED_HTML = {
    "Gemini": re.compile(r"(?:Gemini|Bard)[^/]*/[^/]*$|^MyActivity"),
    tr("Messenger or Instagram"): re.compile(r"(?:^|/)message_\d+\.html$"),
}


def detect_chat_format(head: str) -> ChatFormat | None:
    return next((chat_format for chat_format in FORMATS if chat_format.matches(head)), None)


def is_document_like(chat_format: ChatFormat, file: InputFile, head: str, read_as: str | None) -> bool:
    """Return whether `file` matches the plain text `chat_format`, but is to be read as a document."""
    if chat_format.measure_coverage is None:
        return False
    if file.path.suffix.lower() in _MARKUP_SUFFIXES:
        return True
    if read_as:
        return read_as != ContentKind.CHAT
    if chat_format is whatsapp.FORMAT and file.path.suffix.lower() in _MARKDOWN_SUFFIXES:
        return True
    is_named_as_chat = file.path.suffix.lower() not in TEXT_SUFFIXES or re.search("WhatsApp|^_chat$", file.path.stem)
    return not is_named_as_chat and chat_format.measure_coverage(head) < MIN_COVERAGE


def describe_unsupported_html(file: InputFile) -> str | None:
    """Return the cause if `file` is the HTML variant of an export that is only read as JSON."""
    for service, pattern in _UNSUPPORTED_HTML.items():
        if file.path.suffix.lower() == ".html" and pattern.search(str(file.path)):
            cause = tr("It is the HTML form of an export from {service}. Export it again and choose JSON.")
            return cause.format(service=service)
    return None
