"""Filters an extraction response down to what the passages support."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import pairwise

import regex

from companion.core.i18n import tr
from companion.core.sentences import find_sentence_spans, split_sentences
from companion.core.text import compile_phrase_pattern
from companion.core.types.consolidation import RejectedOutput
from companion.core.types.memories import (
    CommitmentOutcome,
    EntityKind,
    Memory,
    MemoryKind,
    MemoryOrigin,
    MemorySubject,
    NewMemory,
)
from companion.core.types.messages import Role
from companion.core.types.personas import Mood
from companion.memory.consolidate.extraction import ClosedCommitment, ExtractedMemory, Extraction
from companion.memory.consolidate.passages import Passage
from companion.memory.dates import find_period
from companion.memory.entities.names import EntityMention, find_entity_mention
from companion.memory.grounding.answers import build_answer_text, convert_to_statement
from companion.memory.grounding.assertions import addresses_listener, is_commitment
from companion.memory.grounding.schemas import get_by_number
from companion.memory.grounding.support import choose_supported_text, find_phrase, is_supported
from companion.memory.nlp.classifier import StatementLabel
from companion.memory.nlp.labelling import is_about_health, label_lexically
from companion.memory.nlp.statements import is_retraction
from companion.memory.text.tokens import extract_content_words, has_negation

MAX_ANTECEDENT_DISTANCE = 3
"""Maximum number of sentences between a pronoun and its antecedent."""
_Quotes = list[tuple[Passage, str]]


@dataclass(frozen=True)
class VerifiedMemory:
    memory: NewMemory
    """The last entry of `memory.evidence` is the sentence that states it."""
    relation: str = "new"
    related_id: int | None = None
    """The id of the memory that the model says it repeats, refines or supersedes."""


@dataclass
class ExtractionFindings:
    memories: list[VerifiedMemory] = field(default_factory=list)
    closed_ids: list[int] = field(default_factory=list)
    names: list[EntityMention] = field(default_factory=list)
    subjects: dict[str, tuple[Passage, str]] = field(default_factory=dict)
    """Maps each subject phrase to the passage and sentence that contain it."""
    mood: Mood | None = None
    dropped: list[RejectedOutput] = field(default_factory=list)
    input_ids: set[int] = field(default_factory=set)

    def add_rejection(self, text: str, reason: str) -> None:
        self.dropped.append(RejectedOutput(text, reason))


class _UnsupportedClaimError(Exception):
    pass


@dataclass(frozen=True)
class ExtractionVerifier:
    persona_id: int | None
    passages: Sequence[Passage]
    known_memories: list[Memory]
    zone: tzinfo
    user_name: str = ""

    def verify_response(self, response: Extraction, findings: ExtractionFindings) -> None:
        findings.input_ids.update(entry.id for entry in self.known_memories)
        for item in {entry.model_dump_json(): entry for entry in response.memories}.values():
            try:
                findings.memories.append(self._verify_memory(item, findings))
            except _UnsupportedClaimError as error:
                findings.add_rejection(item.text, str(error))
        for closing in response.closed:
            try:
                findings.closed_ids.append(self._verify_closing(closing))
            except _UnsupportedClaimError as error:
                findings.add_rejection(closing.quote, str(error))
        user_sentences = self._list_sentences(Role.USER)
        texts = [sentence for _, sentence in user_sentences]
        for name in response.names:
            if mention := find_entity_mention(texts, name.name, EntityKind(name.kind), name.nicknames):
                findings.names.append(mention)
            else:
                findings.add_rejection(name.name, tr("You didn't use that as a name."))
        for subject in response.subjects:
            matches = ((phrase, entry) for entry in user_sentences if (phrase := find_phrase(subject, entry[1])))
            if first_match := next(matches, None):
                findings.subjects.setdefault(*first_match)
            else:
                findings.add_rejection(subject, tr("Those words were not said."))
        if (response.mood, response.user_seemed) != ("neutral", "unclear"):
            user_mood = "" if response.user_seemed == "unclear" else response.user_seemed
            findings.mood = Mood(label=response.mood, energy=min(5, max(1, response.energy)), user_seemed=user_mood)

    def _list_sentences(self, role: Role) -> _Quotes:
        return [(p, sentence) for p in self.passages if p.role is role for sentence in split_sentences(p.text)]

    def _verify_memory(self, item: ExtractedMemory, findings: ExtractionFindings) -> VerifiedMemory:
        kind = MemoryKind.NOTE if item.kind == "moment" else MemoryKind(item.kind)
        is_promise = kind is MemoryKind.PROMISE
        if not is_promise:
            item = item.model_copy(update={"text": self._strip_user_name(item.text)})
        short_answer = None if is_promise else self._match_short_answer(item)
        role = Role.PERSONA if is_promise else Role.USER
        text, basis = short_answer or self._choose_text(item.text, *self._find_assertions(item.quote, role))
        if text.split() != item.text.split():
            findings.add_rejection(item.text, tr("It says more or less than was said, so the exact words were kept."))
        related_memory = get_by_number(self.known_memories, item.known) if item.relation != "new" else None
        if item.relation != "new" and related_memory is None:
            findings.add_rejection(item.text, tr("It points to a memory that doesn't exist, so it was kept as new."))
        passage, sentence = basis[-1]
        statement = convert_to_statement(basis[0][1], sentence) if short_answer else sentence
        if kind is MemoryKind.NOTE and _is_safety_fact(statement, model_flag=True):
            # Notes expire, so a safety fact must not be stored as one.
            kind = MemoryKind.FACT
        period = find_period(sentence, passage.time, self.zone, prefer_future=is_promise or None)
        event_period = period if kind in (MemoryKind.EVENT, MemoryKind.PROMISE) else None
        transient = kind is MemoryKind.NOTE and item.kind == "moment"
        note_period = period if kind is MemoryKind.NOTE and not transient else None
        lifetime = note_period.end - passage.time if note_period and note_period.end > passage.time else None
        memory = NewMemory(
            persona_id=self.persona_id,
            kind=kind,
            text=text,
            origin=MemoryOrigin.EXTRACTED,
            said_at=passage.time,
            evidence=tuple(source.to_evidence(quote) for source, quote in basis),
            joint=len({source.message_id for source, _ in basis}) > 1,
            subject=MemorySubject.PERSONA if is_promise else MemorySubject.USER,
            importance=item.importance,
            impact=item.impact,
            safety=kind is MemoryKind.FACT and _is_safety_fact(statement, item.safety),
            starts_at=event_period.start if event_period else None,
            ends_at=event_period.end if event_period else None,
            transient=transient,
            lifetime=lifetime,
            import_id=passage.import_id,
        )
        return VerifiedMemory(memory, item.relation, related_memory.id if related_memory else None)

    def _match_short_answer(self, item: ExtractedMemory) -> tuple[str, _Quotes] | None:
        """Return the text and evidence for `item` if it quotes a short answer to the persona's question."""
        quote_terms = extract_content_words(item.quote)
        for previous_passage, passage in reversed(list(pairwise(self.passages))):
            is_quoted = passage.role is Role.USER and quote_terms == extract_content_words(passage.text)
            if is_quoted and previous_passage.role is Role.PERSONA and not self._is_retracted(passage):
                question = "".join(split_sentences(previous_passage.text)[-1:])
                if text := build_answer_text(item.text, question, passage.text):
                    return text, [(previous_passage, question), (passage, passage.text)]
        return None

    def _strip_user_name(self, text: str) -> str:
        """Remove the user's name, which can change, from the subject of `text`: "Sam's sister" becomes "My sister"."""
        match = compile_phrase_pattern(["the user", self.user_name, *self.user_name.split()[:1]]).match(text)
        remainder = text[match.end() :] if match else ""
        if remainder.startswith(("'s ", "’s ")):
            return "My" + remainder[2:]
        return remainder[1].upper() + remainder[2:] if regex.match(r" (?!and\b)\p{Ll}", remainder) else text

    def _is_retracted(self, passage: Passage) -> bool:
        pairs = pairwise(other for other in self.passages if other.role is passage.role)
        return any(current is passage and is_retraction(next_passage.text) for current, next_passage in pairs)

    def _find_assertions(self, quote: str, role: Role) -> tuple[Passage, list[str]]:
        """Return the whole asserted sentences that contain `quote`, since a fragment can invert their meaning."""
        reason = tr("Those words were not said.")
        for passage, quoted_sentences in self._locate_quote(quote):
            assertions = passage.assertions[:-1] if self._is_retracted(passage) else passage.assertions
            parts = [part for part in assertions if any(part in sentence for sentence in quoted_sentences)]
            if passage.role is not role:
                reason = tr("Someone else said those words.")
            elif matches := [part for part in parts if _is_valid_source(part, role)]:
                return passage, matches
            else:
                reason = tr("That was not stated as a fact or a promise.")
        raise _UnsupportedClaimError(reason)

    def _locate_quote(self, quote: str) -> Iterator[tuple[Passage, list[str]]]:
        stripped_quote = regex.sub(r"^(?:USER|PERSONA|OTHER):|^\W+|\W+$", "", quote.replace("‹", "<").replace("›", ">"))
        pattern = compile_phrase_pattern([stripped_quote] if extract_content_words(stripped_quote) else [])
        for passage in reversed(self.passages):
            for match in pattern.finditer(passage.text):
                spans = find_sentence_spans(passage.text)
                yield passage, [passage.text[a:b] for a, b in spans if a < match.end() and match.start() < b]

    def _choose_text(self, proposed_text: str, passage: Passage, assertions: list[str]) -> tuple[str, _Quotes]:
        """Return the text to store and the minimal list of sentences that supports it."""
        history = self._list_sentences(passage.role)
        for sentence in assertions:
            index = next(i for i, (source, entry) in enumerate(history) if source is passage and sentence in entry)
            candidates = reversed(history[max(0, index - MAX_ANTECEDENT_DISTANCE) : index])
            for antecedents in [[], *([entry] for entry in candidates)]:
                context = [quote for _, quote in antecedents]
                if is_supported(proposed_text, [*context, sentence], start_index=len(context)):
                    return " ".join(proposed_text.split()), [*antecedents, (passage, sentence)]
        text = choose_supported_text(proposed_text, assertions)
        if text is None:
            raise _UnsupportedClaimError(tr("The words that it quotes don't say that."))
        return text, [(passage, entry) for entry in ([text] if text in assertions else assertions)]

    def _verify_closing(self, closing: ClosedCommitment) -> int:
        commitment = get_by_number(self.known_memories, closing.known)
        if commitment is None or commitment.outcome is not CommitmentOutcome.OPEN:
            raise _UnsupportedClaimError(tr("It points to no open promise."))
        terms = extract_content_words(commitment.text)
        allowed_roles = (Role.USER, Role.PERSONA) if commitment.kind is MemoryKind.PROMISE else (Role.USER,)
        for passage, quoted_sentences in self._locate_quote(closing.quote):
            is_due = passage.time > commitment.said_at and passage.time >= (commitment.starts_at or commitment.said_at)
            has_proof = any(extract_content_words(s) & terms and not is_commitment(s) for s in quoted_sentences)
            if is_due and passage.role in allowed_roles and has_proof:
                return commitment.id
        raise _UnsupportedClaimError(tr("The words that it quotes don't say that."))


def _is_safety_fact(sentence: str, model_flag: bool) -> bool:
    """A weak model sets `model_flag` at random, so it needs a health topic. The review asks capable models again."""
    labels = label_lexically(sentence)
    return StatementLabel.SAFETY in labels or (model_flag and is_about_health(sentence) and not has_negation(sentence))


def _is_valid_source(sentence: str, role: Role) -> bool:
    return is_commitment(sentence) if role is Role.PERSONA else not addresses_listener(sentence)
