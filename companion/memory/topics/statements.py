"""Statements that can support a page line: a memory, or a sentence or step of a source."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from companion.core.sentences import split_sentences
from companion.core.types.workspace import SourceTrack
from companion.memory.grounding.assertions import addresses_listener, extract_assertions
from companion.memory.suppression.redaction import get_visible_source_text
from companion.memory.text.similarity import compute_digest
from companion.store.tables.sources import SourceRow

_LIST_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+")
_SPEAKER_PREFIX = re.compile(r"\**(?P<name>\w[^:.!?\n*]{0,40})\**:\**\s+")
_ASSISTANT_NAMES = frozenset({"assistant", "ai", "bot", "chatgpt", "claude", "persona", "system"})


@dataclass(frozen=True, kw_only=True)
class PageStatement:
    text: str
    support: str
    """The statement's digest, stored with a page line to detect that the statement has changed."""
    basis_id: int | None = None
    source_id: int | None = None
    dated: str = ""
    """The event's date, appended to its page line because relative dates such as "yesterday" become stale."""
    verbatim: bool = False
    """True for a step, heading or command, which is copied to a skill page unchanged."""


def extract_statements(source: SourceRow) -> tuple[PageStatement, ...]:
    """Return the statements of `source` in document order."""
    return _parse_statements(source.id, source.track, get_visible_source_text(source.text, source.hidden))


@lru_cache(maxsize=2)
def _parse_statements(source_id: int, track: str | None, text: str) -> tuple[PageStatement, ...]:
    """Cached, because a long source is processed in many write transactions that can block a turn."""
    if track == SourceTrack.SKILL:
        entries = list(_parse_skill_steps(text))
    else:
        paragraphs = re.split(r"\n\s*\n", text)
        assertions = (
            _parse_chat_sentences(text)
            if track == SourceTrack.CHAT
            else (assertion for part in paragraphs for assertion in extract_assertions(part))
        )
        entries = [(sentence, False) for sentence in dict.fromkeys(assertions)]
    line_counts: Counter[str] = Counter()
    statements = []
    for line, verbatim in entries:
        line_counts[line] += 1
        support = compute_digest(f"{line_counts[line]} {line}")
        statements.append(PageStatement(text=line, support=support, source_id=source_id, verbatim=verbatim))
    return tuple(statements)


def _parse_skill_steps(text: str) -> Iterator[tuple[str, bool]]:
    in_code_block = False
    for line in map(str.rstrip, text.splitlines()):
        if line.lstrip().startswith("```"):
            in_code_block = not in_code_block
        elif in_code_block and line:
            yield f"  `` {line} ``" if "`" in line else f"  `{line}`", True
        elif _LIST_MARKER.match(line) or line.startswith("##"):
            yield line, True
        elif any(map(str.isalnum, line)):
            yield from ((sentence, False) for sentence in split_sentences(line.lstrip("# ")))


def _parse_chat_sentences(text: str) -> Iterator[str]:
    """Yield asserted sentences prefixed with the speaker's name, so that none is attributed to another speaker."""
    speaker = ""
    for line in text.splitlines():
        if line.startswith("#"):
            speaker = line.strip("# :") if line.strip("# :").casefold() in _ASSISTANT_NAMES else ""
            continue
        line = line[marker.end() :] if (marker := _LIST_MARKER.match(line)) else line
        if prefix := _SPEAKER_PREFIX.match(line):
            speaker, line = prefix["name"], line[prefix.end() :]
        if speaker.casefold() not in _ASSISTANT_NAMES:
            for sentence in extract_assertions(line):
                if not addresses_listener(sentence):
                    yield f"{speaker}: {sentence}" if speaker else sentence
