"""Combines a short answer with the persona's question, without which the answer has no meaning."""

import regex

from companion.core.i18n import tr
from companion.core.patterns import lazy_compile_regex
from companion.memory.grounding.support import MAX_TEXT_LENGTH
from companion.memory.nlp.statements import extract_statements
from companion.memory.text.tokens import NEGATIONS, extract_content_words, has_negation, parse_word_set, tokenize_text

MAX_ANSWER_WORDS = 5

_CLAUSE_WORDS = parse_word_set("i my we our he she they it you your is was")
_HYPOTHETICAL_WORDS = parse_word_set("if would could might imagine suppose wish")
_OPEN_QUESTION = lazy_compile_regex(r"(?:\w+,? )?(?:where|what|which|who) do you \w+\?", regex.IGNORECASE)
_QUESTION_TERMS = extract_content_words("where what which who")
_MEANING_MODIFIERS = NEGATIONS | parse_word_set("was did had will would can could from to he she they his her their")


def build_answer_text(proposed_text: str, question: str, answer: str) -> str | None:
    """Return `proposed_text` if it only merges `question` and `answer`, else both verbatim; None if not an answer."""
    question_tokens, answer_tokens = set(tokenize_text(question)), tokenize_text(answer)
    addresses_user = question.endswith("?") and question_tokens & {"you", "your"}
    is_short = len(answer.split()) <= MAX_ANSWER_WORDS and _CLAUSE_WORDS.isdisjoint(answer_tokens) and "?" not in answer
    if not (addresses_user and is_short and extract_statements(answer)) or question_tokens & _HYPOTHETICAL_WORDS:
        return None
    answer_terms, proposed_terms = extract_content_words(answer), extract_content_words(proposed_text)
    if not answer_terms & proposed_terms:
        return None
    question_terms = extract_content_words(question) - _QUESTION_TERMS
    is_literal = _MEANING_MODIFIERS.isdisjoint([*answer_tokens, *tokenize_text(proposed_text)])
    is_merge = question_terms and len(answer_terms) == 1 and proposed_terms == question_terms | answer_terms
    if _OPEN_QUESTION.fullmatch(question) and is_merge and is_literal:
        return proposed_text
    text = tr("Asked “{question}”, answered “{answer}”").format(question=question, answer=answer)
    return text if len(text) <= MAX_TEXT_LENGTH else None


def convert_to_statement(question: str, answer: str) -> str:
    """Approximate `question` and `answer` as a first-person statement, for health classification only."""
    statement = regex.sub(r"^.*?\b(?:do you|are you|have you)\b", "I", question, flags=regex.IGNORECASE)
    return answer if has_negation(answer) or statement == question else f"{statement} {answer}"
