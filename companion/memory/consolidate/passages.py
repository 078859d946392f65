"""`Passage`: a message or document excerpt that is given to the model for extraction."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from companion.core.sentences import split_sentences
from companion.core.text import estimate_tokens
from companion.core.types.memories import Evidence
from companion.core.types.messages import Role
from companion.memory.grounding.assertions import extract_assertions
from companion.memory.grounding.schemas import split_into_chunks


@dataclass(frozen=True, kw_only=True)
class Passage:
    role: Role
    text: str
    time: datetime
    assertions: tuple[str, ...]
    """The sentences that the author states as true, determined from the whole message."""
    message_id: int | None = None
    source_id: int | None = None
    import_id: int | None = None

    @property
    def prompt_line(self) -> str:
        return f"{self.role.value.upper()}: {self.text}"

    def to_evidence(self, quote: str) -> Evidence:
        return Evidence(quote=quote, message_id=self.message_id, source_id=self.source_id)


def build_message_passage(
    role: Role, text: str, time: datetime, message_id: int, import_id: int | None = None
) -> Passage:
    assertions = tuple(extract_assertions(text))
    return Passage(role=role, text=text, time=time, assertions=assertions, message_id=message_id, import_id=import_id)


def split_passage(passage: Passage, max_tokens: int) -> Iterator[Passage]:
    """Yield `passage` if it fits `max_tokens`, otherwise chunks of consecutive sentences that do."""
    if estimate_tokens(passage.prompt_line) <= max_tokens:
        yield passage
        return
    fragments = []
    for sentence in split_sentences(passage.text):
        fragments += [sentence] if estimate_tokens(sentence) <= max_tokens else textwrap.wrap(sentence, max_tokens // 2)
    for chunk in split_into_chunks(fragments, str, max_tokens):
        text = "\n".join(chunk)
        yield replace(passage, text=text, assertions=tuple(part for part in passage.assertions if part in text))
