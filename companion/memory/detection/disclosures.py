"""Selects the statements in a message that disclose information about the user."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from companion.core.patterns import lazy_compile
from companion.memory.nlp.claims import parse_claim
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.nlp.labelling import StatementLabeller
from companion.memory.nlp.statements import extract_statements, extract_statements_to_translate

MIN_PASTED_LENGTH = 4000

_SECOND_STATEMENT = lazy_compile(r"(?:,? and|,? but|;|,) (?=(?:now )?(?:i|im|my)\b)", re.IGNORECASE)
_CONTINUATION = lazy_compile(
    r"(?:(?:his|her|their) names?(?:['’]s| is| are)|s?he(?:['’]s| is) (?:called|named)) ", re.IGNORECASE
)
_CHANGE_MARKER = lazy_compile(
    r"(?i)n['’]?t\b|\b(?:not|no longer|now|moved|quit|stopped|used to|up|cut out|hate|left|sold|again|single)\b"
)
_ELLIPTICAL_DENIAL = lazy_compile(r"(?i)\bnot (?:\w+ )?allergic\W*$")
"""Answers the persona's question, or is an amendment."""
_REMEMBER_REQUEST = lazy_compile(
    r"(?i)(?:remember|(?:do not|don['’]?t) forget|(?:keep|bear) in mind|note) (?:that (?!you|it\b)|i\b|my |we |our )"
)


@dataclass(frozen=True)
class Disclosure:
    text: str
    """A verbatim substring of the message."""
    labels: frozenset[StatementLabel]

    @property
    def is_confident(self) -> bool:
        """If False, it is stored only if it contradicts a memory: "I don't do that any more"."""
        return StatementLabel.KEEP in self.labels


def detect_disclosures(texts: Sequence[str], labeller: StatementLabeller) -> list[list[Disclosure]]:
    """Return the disclosures in each of `texts`. Blocking."""
    candidates = [list_candidates(text) for text in texts]
    statements = list(dict.fromkeys(statement for items in candidates for statement in items))
    disclosures = dict(zip(statements, classify_statements(statements, labeller), strict=True))
    return [
        [disclosures[text] for text, required in items.items() if is_accepted(disclosures[text], required)]
        for items in candidates
    ]


def classify_statements(statements: Sequence[str], labeller: StatementLabeller) -> list[Disclosure]:
    return [
        Disclosure(statement, labels | {StatementLabel.KEEP} if _REMEMBER_REQUEST.match(statement) else labels)
        for statement, labels in zip(statements, labeller.label_statements(statements), strict=True)
    ]


def extract_candidates(text: str) -> list[str]:
    """Return the statements in `text`, split or joined so that each can be stored and superseded independently."""
    results: list[str] = []
    for statement in extract_statements(text):
        if (" " not in statement and statement.isascii()) or _ELLIPTICAL_DENIAL.search(statement):
            continue
        if results and _CONTINUATION.match(statement) and f"{results[-1]} {statement}" in text:
            results[-1] += f" {statement}"
            continue
        parts = _SECOND_STATEMENT.split(statement)
        results += parts if len(parts) > 1 and all(map(_is_independent_claim, parts)) else [statement]
    return results


def list_candidates(text: str) -> dict[str, tuple[StatementLabel, ...]]:
    """Map each candidate to the labels of which it needs one, if it may be another person's text."""
    required = (StatementLabel.SAFETY, StatementLabel.MAJOR) if len(text) >= MIN_PASTED_LENGTH else ()
    candidates: dict[str, tuple[StatementLabel, ...]] = dict.fromkeys(
        extract_statements_to_translate(text), (StatementLabel.SAFETY,)
    )
    return candidates | dict.fromkeys(extract_candidates(text), required)


def is_accepted(disclosure: Disclosure, required_labels: tuple[StatementLabel, ...]) -> bool:
    if required_labels:
        return not disclosure.labels.isdisjoint(required_labels)
    return disclosure.is_confident or _is_possible_contradiction(disclosure.text)


def _is_independent_claim(part: str) -> bool:
    return len(part.split()) > 2 and parse_claim(part) is not None


def _is_possible_contradiction(statement: str) -> bool:
    claim = parse_claim(statement) if _CHANGE_MARKER.search(statement) else None
    return claim is not None and (bool(claim.replaced_facets) or not claim.is_positive)
