"""Finds the sentences that an author states as true. Extends `nlp.statements` with rules for other languages."""

from collections import deque
from collections.abc import Iterable, Iterator

import regex

from companion.core.patterns import lazy_compile_regex
from companion.core.sentences import find_sentence_spans
from companion.core.text import UNSPACED_SCRIPTS
from companion.memory.nlp.statements import extract_statements
from companion.memory.text.tokens import extract_content_words, has_negation, is_probably_english, tokenize_text

_QUESTION_MARKER = lazy_compile_regex(r"[?？؟¿]|[吗嗎呢か까][。.]?$|^\W*i\s+wonder\b", regex.IGNORECASE)
_HYPOTHETICAL_MARKER = lazy_compile_regex(
    r"""\b(?:if|wish|wenn|falls\s+ich|wäre|hätte|angenommen|si|ojalá|imagina|supongamos|imaginons|se\s+(?:io|eu)
        |als\s+ik|stel\s+dat|если|бы|якби|jeśli|gdyby\w*|eğer|keşke|لو|إذا|अगर|만약|jika|kalau|nếu)\b
      | 如果|假如|要是|假设|假設|もし|ถ้า|开玩笑|冗談|[「„]""",
    regex.VERBOSE | regex.IGNORECASE,
)
_UNSPACED_SCRIPT = lazy_compile_regex(f"[{UNSPACED_SCRIPTS}]")
_SECOND_PERSON_OPENING = lazy_compile_regex(
    r"^\W*(?:you|your|thanks?|good (?:morning|night|evening)|let['’]?s|tell|give|write|show|explain|help|describe)\b",
    regex.IGNORECASE,
)
_COMMITMENT_MARKER = lazy_compile_regex(
    r"""\b(?:(?:i|we)(?:['’]ll|\ will|\ shall|\ promise|(?:['’]m|\ am)\ going\ to)
        |ich\ werde|werde\ ich|verspreche|promett?o|voy\ a|\w{3,}[aei]ré|je\ (?:te\ |vous\ )?(?:vais|promets|\w+rai)
        |vou|\w{3,}rò|ik\ zal|обещаю|obiecuję)\b
      | 我[会會]|我保[证證]|我答[应應]|約束|약속""",
    regex.VERBOSE | regex.IGNORECASE,
)


def extract_assertions(text: str) -> Iterator[str]:
    """Yield the declarative parts of `text` verbatim, skipping questions, hypotheticals, jokes and quotations."""
    pending_statements = deque(_attach_offsets(extract_statements(text), text))
    for start, end in find_sentence_spans(text):
        sentence, parts = text[start:end], []
        while pending_statements and pending_statements[0][0] < end:
            parts.append(pending_statements.popleft()[1])
        if not is_probably_english(tokenize_text(sentence)):
            parts = [sentence] if parts or (" " not in sentence and _UNSPACED_SCRIPT.search(sentence)) else []
        for part in parts:
            # Removing an aside in asterisks can drop a negation from the middle of a sentence.
            same_polarity = len(parts) == 1 or has_negation(part) == has_negation(sentence)
            is_declarative = not (_QUESTION_MARKER.search(part) or _HYPOTHETICAL_MARKER.search(part))
            if same_polarity and is_declarative and _has_content(part):
                yield part


def addresses_listener(sentence: str) -> bool:
    return bool(_SECOND_PERSON_OPENING.search(sentence))


def is_commitment(sentence: str) -> bool:
    return bool(_COMMITMENT_MARKER.search(sentence))


def _attach_offsets(parts: Iterable[str], text: str) -> Iterator[tuple[int, str]]:
    offset = 0
    for part in parts:
        start = text.index(part, offset)
        offset = start + len(part)
        yield start, part


def _has_content(sentence: str) -> bool:
    tokens = [word for word in tokenize_text(sentence) if regex.match(r"\w", word)]
    has_min_length = len(tokens) >= (4 if _UNSPACED_SCRIPT.search(sentence) else 2)
    min_term_count = 1 if {"i", "my", "we", "he", "she", "they"} & set(tokens) else 2
    return has_min_length and len(extract_content_words(sentence)) >= min_term_count
