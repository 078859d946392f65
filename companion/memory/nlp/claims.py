"""The fast path for plain English changes of home, employer, taste or habit. A model judges all others."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Literal

from companion.core.patterns import lazy_compile
from companion.memory.dates import find_period
from companion.memory.nlp.place_names import is_known_place, is_place, is_region
from companion.memory.nlp.statements import strip_opening_filler
from companion.memory.text.normalization import PETS, RELATIVES, normalize_text
from companion.memory.text.similarity import get_term_set
from companion.memory.text.terms import extract_terms


class ClaimFacet(Enum):
    """Part of a topic. Values of different facets are compatible: a town and its country, an employer and a title."""

    DEFAULT = auto()
    TOWN = auto()
    REGION = auto()
    EMPLOYER = auto()
    JOB_TITLE = auto()


@dataclass(frozen=True)
class Claim:
    topic: str
    """Only claims with the same topic can conflict."""
    value: frozenset[str] = frozenset()
    """The terms naming the home, employer or favourite. Empty for a boolean topic."""
    is_positive: bool = True
    facet: ClaimFacet = ClaimFacet.DEFAULT
    replaced_facets: tuple[ClaimFacet, ...] = ()
    """The facets whose other values this claim invalidates."""
    is_atomic: bool = True
    """Whether the statement contains only this claim, so that superseding it loses nothing else."""
    outdated_facets: tuple[ClaimFacet, ...] = ()
    """Like `replaced_facets`, but only for much older claims: two employers in one week may be two jobs."""

    def contradicts(self, other: "Claim", *, much_later: bool = False) -> bool:
        if self.topic != other.topic or not other.is_atomic:
            return False
        is_replaced = other.facet in self.replaced_facets or (much_later and other.facet in self.outdated_facets)
        if self.is_positive == other.is_positive:
            return self.is_positive and is_replaced and not (self.value <= other.value or other.value <= self.value)
        is_general_denial = not self.is_positive and is_replaced and not (self.value and other.value)
        return self.value == other.value or is_general_denial


AMENDMENT_SEPARATOR = " (later: "
"""Separates a statement from the amendment appended to it."""

_REMEMBER = lazy_compile(r"^(?:remember|do not forget|keep in mind|note)(?: that)? ")
_EMPHASIS = lazy_compile(
    r"\b(?:really|absolutely|actually|totally|just|officially|finally|still|also|currently|honestly|recently"
    r"|so much|very much|a lot|at all|after all|btw|lol|haha|though|too$)\b"
)
_LEAD_IN = lazy_compile(
    r"^(?:(?:it )?turn(?:s|ed) out|apparently|(?:the|my) (?:doctor|gp|allergist|tests?) (?:says?|said|showed))"
    r"(?: that)? "
)
_DEGREE = lazy_compile(
    r"(?<!not )(?<!not have a )\b(?:severely|severe|mildly|mild|very|highly|deathly|(?<=i )have (?:come|grown) to)\b"
)
_CHANGE = lazy_compile(r"(?<!right )\b(?:now|nowadays|these days|any ?more|any longer|instead|again$)\b")
_RECENT_CHANGE = lazy_compile(r"\b(?:no longer|(?:just|recently|finally|have) moved|stopped|quit)\b")
_ADDITIVE = lazy_compile(r"\b(?:also|too|as well)\b")
_FIRST_CLAUSE = lazy_compile(r"[,;:(—–]| - | (?=(?:because|but|so(?! much)|which|especially)\b)|(?<=\w)\.\.+")
_ONLY_COMMENT = lazy_compile(r"$|(?:especially|because|they|it|which|lol|haha|always have|not|by the way|btw|sorry)\b")
_QUALIFIED = lazy_compile(r"\b(?:only|except|unless|if|when|sometimes|yet|then|back)\b")
_VAGUE = lazy_compile(r"\b(?:it|that|this|them|those|these|you|your|him|her|one|there|here|not (?:very|too|so))\b")
_LIKES = (
    "love|like|enjoy|adore|am into|am (?:a (?:big |huge )?fan of|obsessed with|fond of)|have always (?:loved|liked)"
)
_DISLIKES = "hate|dislike|detest|loathe|can not (?:stand|bear)|have gone off|am sick of|have always hated"
_LIKING = lazy_compile(rf"i (?:(?P<likes>{_LIKES})|{_DISLIKES}) (?P<what>.+)")
_NAME = (
    r"(?P<value>(?:(?!(?:and|or|as|with|for|since|from|in|on|at|to|by|a|an|my|when|while|during|part)\b)\S+ ?){1,4})"
)
_HOME_SUFFIX = r"(?:(?:with|for|since) (?:(?!and\b)\S+ ?)+)?"
_RESIDENT = rf"(?:i|we|(?P<who>my (?:{RELATIVES})(?: (?!has)\w+)??))"
_DWELLING = r"(?:an? (?:\w+ )?(?:flat|apartment|house|cottage|studio|village) in )?"
_MOVED = rf"(?:{_RESIDENT} (?:have |has )?)?(?:moved|relocated) (?:back |from \w+ )?to (?P<the>the )?{_NAME}"
_LIVES = (
    rf"(?:{_RESIDENT} (?:lives?|(?:am|are|is) (?:living|based)|have (?:lived|been living))|my home is)"
    rf" in {_DWELLING}(?P<the>the )?{_NAME}"
)
_HOME = lazy_compile(_LIVES + _HOME_SUFFIX), lazy_compile(_MOVED + "(?:(?:from|with|for) .+)?")
_WORKS = r"i (?:work|am working|have been working) (?:as an? [\w ]+ )?(?:at|for) (?!night|home|\d)"
_NEW_JOB = (
    r"i (?:have )?(?:(?:got|started|have) (?:a|my) new job|(?:changed|switched) jobs(?: and work)?|started work\w*) at "
)
_NOUN_PHRASE = rf"(?:the |an? )?{_NAME}"


@dataclass(frozen=True)
class _ClaimPattern:
    topic: str
    pattern: str
    replacement: Literal["always", "after delay", "if changed"]
    """When a new value invalidates the other values of its facet."""
    facet: ClaimFacet = ClaimFacet.DEFAULT


_WORKS_AT = rf"{_WORKS}{_NOUN_PHRASE}(?:as an? \w+(?: \w+)?|(?:for|since) .+)?"
_WORKS_AS = r"i (?:work|am working) as an? (?P<value>\w+(?: \w+)?)(?: in .+)?"
_CLAIM_PATTERNS = [
    _ClaimPattern("job", _WORKS_AT, "after delay", ClaimFacet.EMPLOYER),
    _ClaimPattern("job", _NEW_JOB + _NOUN_PHRASE, "always", ClaimFacet.EMPLOYER),
    _ClaimPattern("job", _WORKS_AS, "after delay", ClaimFacet.JOB_TITLE),
    _ClaimPattern("name", rf"my name is {_NAME}", "if changed"),
    _ClaimPattern("age", r"i (?:am|turned|have turned) (?P<value>[1-9]\d)(?: years old)?", "always"),
    _ClaimPattern("favourite", rf"my (?:new )?favourite (?P<of>\w+(?: \w+)?) is {_NOUN_PHRASE}", "always"),
]
_COMPILED_PATTERNS = [(rule, lazy_compile(rule.pattern)) for rule in _CLAIM_PATTERNS]
_ALLERGY = lazy_compile(r"i have an? (?P<to>\w+(?: \w+)?) allergy")
_JOB_ENDED = lazy_compile(
    r"i (?:have )?(?:(?:quit|lost|left) my job|(?:got|was|been) (?:fired|laid off|made redundant)|am unemployed"
    rf"|(?:am )?retired|(?=(?:quit|left) my job|\w+ (?:fired|laid))[\w ]+ (?:at|from) {_NOUN_PHRASE})"
)
_CONSEQUENCE = lazy_compile(r"(?P<cause>.*)\bso (?=(?:now )?(?:i|we)\b)", re.IGNORECASE)
_LIFE_EVENT = lazy_compile(
    r"\b(?:moved|relocated|quit|lost|left|fired|laid|redundant|retired|job|turned|got|stopped|gave|started)\b"
)
_DENIAL = lazy_compile(
    r"\b(?:do not|does not|no longer|(?<=am )not|(?<=is )not|(?<=are )not|(?<=^i )used to(?! be)"
    r"|(?<=can )not(?! stand| bear)|(?<=have )no) "
)
_GAVE_UP = lazy_compile(
    r"^i (?:have )?(?:(?:quit|stopped|gave up|given up) (?=\w+ing\b)|(?:gave up|given up|cut out) (?=\w+$))"
)
_PRESENT_STATE = lazy_compile(
    rf"(?P<who>i|we|my (?:{RELATIVES}|{PETS})) (?!(?:\w+ed|was|were|had|went|got|did|will|would|could|might"
    r"|have \w+e[dn]|am going)\b)(?P<what>.+)"
)
_IMPLIED = lazy_compile(
    r"\b(?:every (?:day|morning|night)|daily|regularly|(?:drink|eat)(?:ing)?(?= +\w)|an?(?= \w)|the|any|to|of|do"
    r"|(?<=have )got|(?:am|is|are)(?= \w+ing\b)(?! \w*thing))\b"
)
_QUANTIFIER = lazy_compile(r"\b(?:too|so|much|many|all|some|lots)\b")
"""Ignored only in positive claims: "I don't drink much coffee" doesn't negate "I drink coffee"."""
_VERB_LEMMAS = {"am": "be", "is": "be", "are": "be", "has": "have"}
_FALSE_NEGATION = lazy_compile(r"\bnot (?:just|only|merely)\b")
_REFERENCE_DATE = datetime(2020, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=8192)
def parse_claim(statement: str) -> Claim | None:
    if AMENDMENT_SEPARATOR in statement:
        # The amended value is unknown, so use a placeholder that any later value replaces.
        claim = parse_claim(statement.partition(AMENDMENT_SEPARATOR)[0])
        return replace(claim, value=frozenset("?")) if claim and claim.value else None
    if (consequence := _CONSEQUENCE.match(statement)) and _CHANGE.search(statement, consequence.end()):
        claim = parse_claim(statement[consequence.end() :])
        is_personal_cause = re.search(r"\b(?:my|am|have)\b", normalize_text(consequence["cause"]))
        return claim and replace(claim, is_atomic=claim.is_atomic and not is_personal_cause)
    main_clause, *other_clauses = _FIRST_CLAUSE.split(strip_opening_filler(statement), maxsplit=1)
    remainder, clause = normalize_text(" ".join(other_clauses)), normalize_text(main_clause)
    period = find_period(main_clause, _REFERENCE_DATE, UTC, prefer_future=False) if _LIFE_EVENT.search(clause) else None
    if period:
        clause = normalize_text(re.sub(r"\bon $", "", main_clause[: period.span[0]]) + main_clause[period.span[1] :])
    text = _DEGREE.sub("", _EMPHASIS.sub("", _LEAD_IN.sub("", _REMEMBER.sub("", clause))))
    text, change_count = _CHANGE.subn("", text)
    is_ambiguous = _QUALIFIED.search(remainder) or _VAGUE.search(text) or _FALSE_NEGATION.search(clause)
    if is_ambiguous:
        return None
    marks_change = bool(change_count or period or _RECENT_CHANGE.search(clause) or remainder.startswith("not "))
    proper_nouns = get_term_set(" ".join(re.findall(r"\b[A-Z]\w+", main_clause)))
    claim = _parse_clause(" ".join(text.split()), marks_change and not _ADDITIVE.search(clause), proper_nouns)
    if claim and _ADDITIVE.search(clause):
        claim = replace(claim, replaced_facets=(), outdated_facets=())
    is_atomic = bool(_ONLY_COMMENT.match(remainder)) and not re.search(r"\b(?:i|my|and)\b", remainder)
    return claim and replace(claim, is_atomic=is_atomic)


def _parse_clause(text: str, is_change: bool, proper_nouns: frozenset[str]) -> Claim | None:
    if job_match := _JOB_ENDED.fullmatch(text):
        job_facets = ClaimFacet.EMPLOYER, ClaimFacet.JOB_TITLE
        return Claim("job", get_term_set(job_match["value"] or ""), False, ClaimFacet.EMPLOYER, job_facets)
    text, negation_count = _DENIAL.subn("", _GAVE_UP.sub("i do not ", text))
    if negation_count > 1:
        return None
    is_positive = not negation_count
    if preference := _LIKING.fullmatch(text):
        claim = _build_boolean_claim("like", preference["what"], is_positive == bool(preference["likes"]))
        return claim if is_positive or preference["likes"] else None
    if home := _parse_residence(text, is_positive, is_change, proper_nouns):
        return home
    for rule, pattern in _COMPILED_PATTERNS:
        match = pattern.fullmatch(text)
        if match and (value := get_term_set(match["value"])):
            topic = f"{rule.topic} {match.groupdict().get('of') or ''}".strip()
            facets = (rule.facet,)
            replaced = facets if is_positive and (is_change or rule.replacement == "always") else ()
            outdated = facets if is_positive and rule.replacement == "after delay" else ()
            return Claim(topic, value, is_positive, rule.facet, replaced, outdated_facets=outdated)
    if allergy := _ALLERGY.fullmatch(text):
        return _build_boolean_claim("i", f"am allergic to {allergy['to']}", is_positive)
    state = _PRESENT_STATE.fullmatch(text)
    # "My sister" may refer to a different sister, unless the statement marks a change.
    if state and (is_positive or is_change or state["who"] in ("i", "we")):
        return _build_boolean_claim(state["who"], state["what"], is_positive)
    return None


def _parse_residence(text: str, is_positive: bool, is_change: bool, proper_nouns: frozenset[str]) -> Claim | None:
    residence_match, move_match = (pattern.fullmatch(text) for pattern in _HOME)
    if not (match := residence_match or move_match):
        return None
    name = match["value"].strip()
    facet = ClaimFacet.REGION if is_region(name) else ClaimFacet.TOWN
    if facet is ClaimFacet.TOWN and (
        match["the"] or not (is_place(name) or (residence_match and get_term_set(name) & proper_nouns))
    ):
        return None
    # An unknown name may be a district, and "my sister" may refer to a different sister.
    is_definite = is_change or (is_known_place(name) and not match["who"])
    replaced = (facet, ClaimFacet.TOWN) if move_match and is_change else (facet,) if move_match or is_definite else ()
    topic, outdated = f"home {match['who'] or ''}".strip(), () if match["who"] else (facet,)
    if not is_positive:
        return Claim(topic, get_term_set(name), False, facet)
    return Claim(topic, get_term_set(name), True, facet, replaced, outdated_facets=outdated)


def _build_boolean_claim(subject: str, predicate: str, is_positive: bool) -> Claim | None:
    """Stop words are part of the topic: "from Texas" differs from "in Texas", and "have a baby" from "am a baby"."""
    predicate = _IMPLIED.sub("", _QUANTIFIER.sub("", predicate) if is_positive else predicate)
    stems = sorted({_VERB_LEMMAS.get(term, term) for term in extract_terms(predicate)})
    return Claim(f"{subject}: {' '.join(stems)}", is_positive=is_positive) if get_term_set(predicate) else None


_IGNORED_WORDS = lazy_compile(r"(?<= )(?:'s name|(?<!^i )(?:called|named)|an?|the|now|again)\b|^(?:as|like) i said")
_SIGN = lazy_compile(r"(?<=\w)[+#]+|(?<=\b[ABO])-(?!\w)|(?<=AB)-|[$€£¥%]")


@lru_cache(maxsize=8192)
def canonicalize_statement(statement: str) -> str:
    """Return a canonical form of `statement`, equal for "My cat is Miso" and "btw my cat's called Miso!"."""
    text = _EMPHASIS.sub("", _REMEMBER.sub("", normalize_text(strip_opening_filler(statement))))
    text = text.replace("'s called", "is").replace("'s named", "is").replace("have got", "have")
    return " ".join([*_IGNORED_WORDS.sub("", text).split(), *_SIGN.findall(statement)])
