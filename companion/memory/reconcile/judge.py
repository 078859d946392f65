"""Asks a model, with one-token answers, whether a later statement ends an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import regex

from companion.core.patterns import lazy_compile_regex
from companion.core.ports import ChoiceQuestion, StructuredClient
from companion.memory.reconcile.statement import Statement
from companion.memory.text.similarity import get_term_set

MIN_CHANGE_PROBABILITY = 0.1
MIN_PAIR_PROBABILITY = 0.65
MIN_UNSURE_PROBABILITY = 0.8
MIN_ENDED_PROBABILITY = 0.93
CERTAIN_PROBABILITY = 0.99
MIN_SUBJECT_PROBABILITY = 0.5
MIN_SUBJECT_PROBABILITY_IF_CERTAIN = 0.2
HIGH_SUBJECT_PROBABILITY = 0.8
MIN_CONFIDENCE = 0.8
"""The minimum product of the pair and subject probabilities, if news of a change shares no term with the candidate."""
MIN_TEMPORARY_PROBABILITY = 0.95
MIN_ALLERGY_PROBABILITY = 0.15
"""Low, because wrongly ending an allergy does far more harm than sending a change to review."""
MIN_CLAUSE_PROBABILITY = 0.5

_CLAUSE_BOUNDARY = lazy_compile_regex(r"[,;，；、]|\s(?:and|but|und|aber|y|pero|et|mais|e|и|но)\s")


def _format_pair(earlier: str, later: str, question: str = "Is the earlier out of date?") -> str:
    return f"Earlier: {' '.join(earlier.split())}\nLater: {' '.join(later.split())}\n{question}"


def _format_subject_pair(earlier: str, later: str) -> str:
    return _format_pair(earlier, later, "Same matter?")


CHANGE_QUESTION = ChoiceQuestion(
    purpose="changes",
    instructions=(
        "Answer Yes if the message is news that something in a person's life has ended, begun or changed for good. "
        "Answer No for a habit, a passing event, a wish, a joke or small talk."
    ),
    examples=(
        ("Unpacked the last box in the new bungalow.", "Yes"),
        ("No badminton until Friday, the hall is shut.", "No"),
        ("Endlich Meister!", "Yes"),
        ("I grow tomatoes.", "No"),
        ("Read a whole novel in Greek at last.", "Yes"),
        ("Llovió todo el día.", "No"),
    ),
)
PAIR_QUESTION = ChoiceQuestion(
    purpose="changes",
    instructions=(
        "A person made an earlier statement and, months afterwards, a later one. Use common sense about what the later "
        "one implies. Answer Yes if it shows that the earlier one is out of date. Answer No if the earlier one "
        "probably still holds: the later one is temporary, a wish, an addition, about someone else, or unrelated."
    ),
    examples=(
        (_format_pair("I live in a caravan.", "Unpacked the last box in the new bungalow."), "Yes"),
        (_format_pair("I play badminton.", "No badminton until Friday, the hall is shut."), "No"),
        (_format_pair("My uncle grows tomatoes.", "My uncle's funeral is on Monday."), "Yes"),
        (_format_pair("I own a kayak.", "Bought a paddleboard."), "No"),
        (_format_pair("I have no friends here.", "Spent the weekend with my mates from next door."), "Yes"),
        (_format_pair("I have a bad back.", "Closed my shop for good."), "No"),
        (_format_pair("I work 40 hours a week.", "They cut me down to 25 hours."), "Yes"),
        (_format_pair("Tengo un barco.", "Mi jefe vendió su barco."), "No"),
        (_format_pair("Ich bin Lehrling.", "Endlich Meister!"), "Yes"),
    ),
)
SUBJECT_QUESTION = ChoiceQuestion(
    purpose="changes",
    instructions=(
        "A person made two statements. Answer Yes if the later one is an update on the same matter: the same job, "
        "home, person, animal, habit or thing. Answer No if it is about a different matter."
    ),
    examples=(
        (_format_subject_pair("I live in a caravan.", "Unpacked the last box in the new bungalow."), "Yes"),
        (_format_subject_pair("I have a goldfish called Bubbles.", "Ted's funeral is on Monday."), "No"),
        (_format_subject_pair("Ich bin Lehrling.", "Endlich Meister!"), "Yes"),
        (_format_subject_pair("I live in a caravan.", "Closed my shop for good."), "No"),
        (_format_subject_pair("I'm a butcher.", "Closed my shop for good."), "Yes"),
        (_format_subject_pair("Tengo un barco.", "Vendí el piano."), "No"),
    ),
)
TEMPORARY_QUESTION = ChoiceQuestion(
    purpose="changes",
    instructions=(
        "Answer Yes if the message is about a short interruption, after which things go back to how they were. "
        "Answer No if what it tells of will last."
    ),
    examples=(
        ("No badminton until Friday, the hall is shut.", "Yes"),
        ("Closed my shop last week.", "No"),
        ("Heute fällt der Kurs aus.", "Yes"),
        ("My uncle died this morning.", "No"),
        ("Working from home for a few days.", "Yes"),
        ("Two weeks off sugar and counting.", "No"),
        ("Read a whole novel in Greek today.", "No"),
    ),
)
ALLERGY_QUESTION = ChoiceQuestion(
    purpose="changes",
    instructions="Is the sentence about an allergy or intolerance? Answer Yes or No.",
    examples=(
        ("I'm allergic to latex.", "Yes"),
        ("I take statins.", "No"),
        ("Wasp stings close my throat.", "Yes"),
        ("Had an omelette and felt fine.", "No"),
    ),
)


class ChangeOutcome(Enum):
    UNCHANGED = auto()
    UNSURE = auto()
    ENDED = auto()


@dataclass(frozen=True)
class Judgement:
    outcome: ChangeOutcome
    confidence: float = 0.0


@dataclass(frozen=True)
class ChangeJudge:
    """Check `client.can_judge` before use. Every method raises ModelError on an outage or at the daily cap."""

    client: StructuredClient

    async def detect_change(self, text: str) -> bool:
        """Return whether `text` announces a lasting change."""
        return await self._rate_yes(CHANGE_QUESTION, text) >= MIN_CHANGE_PROBABILITY

    async def rate_pair(self, earlier: str, later: str) -> float:
        """Return the probability that `later` makes `earlier` out of date."""
        return await self._rate_yes(PAIR_QUESTION, _format_pair(earlier, later))

    async def judge_pair(self, earlier: Statement, later: str, announces_change: bool) -> Judgement:
        """`announces_change` is the result of `detect_change` for `later`."""
        pair = await self.rate_pair(earlier.text, later)
        shared_count = len(get_term_set(earlier.text) & get_term_set(later))
        if pair < (MIN_PAIR_PROBABILITY if announces_change and shared_count else MIN_UNSURE_PROBABILITY):
            return Judgement(ChangeOutcome.UNCHANGED)
        # A small model tends to call anything out of date after big news, so ask whether the two are related at all.
        subject = await self._rate_yes(SUBJECT_QUESTION, _format_subject_pair(earlier.text, later))
        min_subject = MIN_SUBJECT_PROBABILITY_IF_CERTAIN if pair >= CERTAIN_PROBABILITY else MIN_SUBJECT_PROBABILITY
        if subject < min_subject or await self._rate_yes(TEMPORARY_QUESTION, later) >= MIN_TEMPORARY_PROBABILITY:
            return Judgement(ChangeOutcome.UNCHANGED)
        is_unsure = (
            not _is_confident(pair, subject, announces_change, shared_count)
            or (earlier.is_safety and pair < MIN_UNSURE_PROBABILITY)
            or await self._has_surviving_clause(earlier.text, later)
            or await self._is_protected(earlier, later, pair)
        )
        return Judgement(ChangeOutcome.UNSURE if is_unsure else ChangeOutcome.ENDED, pair * subject)

    async def find_ending_sentence(self, earlier: str, sentences: Sequence[str]) -> str | None:
        """Return the first of `sentences` that ends `earlier` without the others."""
        for sentence in sentences:
            if await self.rate_pair(earlier, sentence) >= MIN_ENDED_PROBABILITY:
                return sentence
        return None

    async def _has_surviving_clause(self, earlier: str, later: str) -> bool:
        """Return whether `earlier` also states a fact that `later` leaves true, which superseding would lose."""
        clauses = [clause.strip() for clause in _CLAUSE_BOUNDARY.split(earlier)]
        clauses = [clause for clause in clauses if _is_clause(clause)]
        for clause in clauses if len(clauses) > 1 else ():
            if await self.rate_pair(clause, later) < MIN_CLAUSE_PROBABILITY:
                return True
        return False

    async def _is_protected(self, earlier: Statement, later: str, pair_probability: float) -> bool:
        """An allergy ends only for certain, and if `later` speaks of it: a meal without a reaction is not enough."""
        if not earlier.is_safety or await self._rate_yes(ALLERGY_QUESTION, earlier.text) < MIN_ALLERGY_PROBABILITY:
            return False
        return pair_probability < CERTAIN_PROBABILITY or await self._rate_yes(ALLERGY_QUESTION, later) < 0.5

    async def _rate_yes(self, question: ChoiceQuestion, text: str) -> float:
        return (await self.client.request_probabilities(question, text))["Yes"]


def _is_confident(pair: float, subject: float, announces_change: bool, shared_count: int) -> bool:
    """Weigh the model's `pair` and `subject` probabilities against the number of terms that the statements share."""
    if subject < MIN_SUBJECT_PROBABILITY:
        return False
    if pair >= MIN_ENDED_PROBABILITY:
        # Only news of a change inflates `pair` for unrelated statements.
        return bool(shared_count) or not announces_change or pair * subject >= MIN_CONFIDENCE
    # A small model underrates a change within one matter, such as a new dose or a repaid debt.
    min_subject = HIGH_SUBJECT_PROBABILITY if shared_count > 1 else CERTAIN_PROBABILITY
    return announces_change and bool(shared_count) and subject >= min_subject


def _is_clause(text: str) -> bool:
    """Exclude fragments such as a name or the "My uncle" of "My uncle and I"."""
    is_long_enough = len(text.split()) >= 3 or len(get_term_set(text)) >= 2 or regex.search(r"\bI\b", text)
    return bool(get_term_set(text) and is_long_enough)
