"""Extracts the literal, first-hand declarative statements from a message."""

import re

from companion.core.patterns import lazy_compile
from companion.core.sentences import find_sentence_spans, split_sentences

MAX_STATEMENT_LENGTH = 400


def _compile_pattern(source: str) -> re.Pattern[str]:
    return lazy_compile(source.replace("'", "['’]"), re.IGNORECASE | re.ASCII)


_FILLER = (
    r"(?:(?:oh+|ah+|um+|hm+|ugh+|well|so(?! far)|and|but|also|plus|ok(?:ay)?|yeah|yes|yep|yup|nah|hey|hi|hello|lol"
    r"|lmao|omg|wow|(?:ha)+h?|btw|fyi|tbh|anyways?|actually|honestly|please|pls|by the way|guess what|for the record"
    r"|just so you know|(?:quick |an? )?update(?=:)|(?:big|good|bad) news(?=[,:!])|fun fact|heads up|for context"
    r"|to be honest|one more thing|believe it or not|i (?:should|forgot to) (?:mention|say"
    r"|tell you)(?: that)?(?= i\b| my )|you should know(?: that)?|(?:no|now|right|sure|thanks|sorry"
    r"|same)(?=[,!]))\b[\s,!.:…—–-]*)*"
)
_OPENING = _compile_pattern(rf"[\s,;:•—–-]*{_FILLER}")
_NOT_SPEECH = lazy_compile(
    r"```.*?(?:```|\Z)|(?<![\w*])\*(?!\*)[^*\n]+ [^*\n]+\*|(?<![\w*])\*\w+s\*|(?<!\w)_[^_\n]+_(?!\w)"
    r"|^[ \t]*(?:>|#|//|\$ )[^\n]*|^\([^\n]*\)$|\[[^\[\]\n]{12,}\]"
    r"""|["“«](?=[^"”»\n]{0,300}\b(?i:i|im|my|me|we|our)\b)(?!\s)[^"”»]{1,2000}["”»]""",
    re.DOTALL | re.MULTILINE,
)
_CODE = lazy_compile(r"[{}]|\w\(\)|\w\(['\"]|\s[=+]?=\s|=>|</\w|\w_\w+\(|^\S*://\S*$")
_REQUEST_OPENING = (
    r"(?:(?:can|could|would|will) (?:you|u|we) (?:please )?|(?:i (?:want|need)|i'?d like) you to |help me |let'?s "
    r"|just )?"
)
_FICTION_OR_EDIT_REQUEST = _compile_pattern(
    rf"{_REQUEST_OPENING}(?:proof ?read|re-?write|rephrase|paraphrase|reword|summari[sz]e|spell ?check|pretend"
    r"|role-? ?play|act (?:as|like)|(?:imagine|picture)(?! that\W*$| my (?:surprise|shock))|suppos(?:e|ing)"
    r"|assum(?:e|ing)|hypothetically|repeat after|say(?: that)? (?:i|we|my)|play a game"
    r"|(?:fix|correct|check|edit|improve|polish|finish|complete|continue|shorten) (?:this|these"
    r"|the (?:following|grammar|sentence|text|story)|my (?:grammar|spelling|english|essay|text|bio))"
    r"|is this (?:correct|right|grammatical)|for the sake of argument"
    r"|in (?:this|the|our|my) (?:story|game|scene|scenario|dream|novel|roleplay)|in another life|dear \w+"
    r"|to whom it may|you(?: are|'re) (?:an?|my|the) [\w ]{1,30} and i(?: am|'?m)"
    r"|here(?:'s| is) (?:my|the|an?) (?:\w+ ){0,3}(?:draft|essay|story|poem|letter|email|text|lyrics|paragraph))\b"
)
_TRANSLATION_REQUEST = _compile_pattern(
    rf"{_REQUEST_OPENING}translate\b"
    r"|(?:in \w+,? )?(?:how (?:do|would|can) (?:you|i) say|(?:put|say|write|turn|make) (?:this|that|it)\b[^:]{0,40}:)"
)
_TRANSLATION_DELIMITER = lazy_compile(r"""[:"“”«»]|, (?=I\b)| (?:in|into|to) [A-Z]\w+\W*$""")
_CLAUSE_START = _compile_pattern(r"[,;]? (?:(?:and|but|so) )?(?=(?:i|im)\b)")
_REPORTING = _compile_pattern(
    r"\b(?:says?|said|wrote|writes|reads|goes|went|texted|tweeted|posted|replied|quote|example|sentence|lyrics|line"
    r"|prompt|this|following|message|email|text|letter|caption|translation)(?: me| back)?:(?:\s|$)"
)
_REPORTED_SPEECH = _compile_pattern(
    r"(?:\b(?:he|she|they|guy|someone|\w+ (?:ad|song|meme|sign|book)) (?:says?|said|goes|(?:was|is) like|tweeted"
    r"|wrote),|\b(?:lyrics|saying|quote|song|meme|ad|joke) (?:that )?(?:is|are|goes|go|says)|\btweeted"
    r"|\bas \w+ (?:once )?said,|\b(?:starts|begins|ends) with|\b(?:sentence|phrase|words)(?: like)?) (?:i|my|we)\b"
)
_NON_INITIAL_FIRST_PERSON = _compile_pattern(r" (?:i|my|we)\b")
_HYPOTHETICAL = _compile_pattern(
    r"(?:(?:even |what |as |only )?if (?!you (?:must|want|remember|recall|need)|i(?:'m| am) (?:being )?honest)"
    r"|unless |i wish |wish i |remind me |it'?s not (?:like|as if) |i (?:never said|didn'?t say|dreamt"
    r"|dreamed (?:that |i ))|my character|were i |i(?: would|'d) (?!(?:like|love|prefer|rather|say|been|never|always"
    r"|just)\b)|i (?:would|could)(?:'ve| have) |(?:you|u) (?:said|think|thought|told me|keep saying|claim)"
    r"|(?:i'?m|i am) not saying|right, and i)"
)
_JOKE = _compile_pattern(
    r"\b(?:j/?k|(?<!not )(?<!no )(?<!you )(?<!'re )kidding(?! me| aside)|(?:just|only|was|i'?m) joking"
    r"|(?:a|bad) joke\W*$|sike|(?:ha|lol),? not really|(?:just|i'?m) messing with|i made that up|i lied|scratch that)\b"
    r"|(?<!\S)/s\b|🙄|\byeah right\b"
)
_QUESTION_OPENING = (
    r"(?:(?:what|where|when|who|why|which|how)(?:'?s| (?:is|are|was|were|do|does|did|should|would|can|could|will"
    r"|about|am|if|much|many|long|come|kind|else))|(?:do|does|did|are|is|was|were|can|could|would|will|should|shall"
    r"|am|have(?= you| i| u)|has)(?:n'?t)? (?:you|u|i|we|it|that|there|my|he|she|they|this)"
    r"|any (?:\w+ )?(?:tips|ideas|advice|suggestions|thoughts|recs|recommendations)"
    r"|remember (?:when|what|how|where))\b"
)
_REQUESTS = (
    r"(?:write|tell|give|make(?! a note)|list|name|guess|plan|describe|draft|ask|teach|find|show|explain|recommend"
    r"|suggest|help|create|generate|check out|look at|take a look at) (?:me|us|an?|my|some|the|about|what|where"
    r"|how)\b"
)
_QUESTION = _compile_pattern(f"{_QUESTION_OPENING}|{_REQUESTS}")
_TRAILING_QUESTION = _compile_pattern(
    rf"(?:[,;:—–]| -|\.\.\.|…| so| but| and) *(?:so |but |and )?{_QUESTION_OPENING}"
    r"| so (?:is|are|does|do|can|will) .*\?|,? (?:[wh]bu)\W*$"
)
_TAG_QUESTION = _compile_pattern(r"[,—–] *(?:(?:and )?(?:you|u|yours)|you know|remember|ok(?:ay)?|[^,]{12,})\?+\W*$")
_ASIDE = _compile_pattern(
    r"(?:\b(?:because|since|given that|considering|now that|(?:did|have) i (?:ever )?(?:mention(?:ed)?"
    r"|t(?:ell|old) you)(?: that)?(?= i\b| i'| my \w+ (?:is|has))|(?:you|please) (?:remember|note) that"
    r"|did you know(?: that)?)|[,—–]) (?P<aside>(?:i|im|my|we)\b[^?,]*)"
)
_FINAL_QUESTION_MARK = lazy_compile(r"[?？][\W_]*$")


def extract_statements(text: str) -> list[str]:
    """Return verbatim substrings of `text`, excluding questions, jokes, fiction, quotations and code."""
    results: list[str] = []
    for sentence in (part for speech in _NOT_SPEECH.split(text) for part in split_sentences(speech)):
        statement = strip_opening_filler(sentence)
        if _FICTION_OR_EDIT_REQUEST.match(statement) or _TRANSLATION_REQUEST.match(statement):
            break
        if _JOKE.search(sentence):
            if is_retraction(sentence):
                del results[-1:]
            continue
        introduces_quote = ":" in statement and _REPORTING.search(statement)
        if not (
            introduces_quote
            or _HYPOTHETICAL.match(statement)
            or _is_reported_speech(statement)
            or _CODE.search(statement)
        ):
            statement = _strip_question(statement)
            clauses = _CLAUSE_START.split(statement) if len(statement) > MAX_STATEMENT_LENGTH else [statement]
            results += [clause for clause in clauses if 0 < len(clause) <= MAX_STATEMENT_LENGTH]
        if introduces_quote:
            break
    return results


def extract_statements_to_translate(text: str) -> list[str]:
    """Return the statements after a translation request in `text`, which `extract_statements` omits."""
    for start, end in find_sentence_spans(text):
        statement = strip_opening_filler(text[start:end])
        if _FICTION_OR_EDIT_REQUEST.match(statement):
            break
        if request := _TRANSLATION_REQUEST.match(statement):
            parts = _TRANSLATION_DELIMITER.split(text[end - len(statement) + request.end() :])
            return [statement for part in parts for statement in extract_statements(part)]
    return []


def is_retraction(text: str) -> bool:
    """Return whether `text` starts by marking the previous statement as a joke."""
    joke = _JOKE.search(text)
    return joke is not None and len(text[: joke.start()].split()) < 3


def strip_opening_filler(sentence: str) -> str:
    opening = _OPENING.match(sentence)
    return sentence[opening.end() :] if opening else sentence


def _is_reported_speech(sentence: str) -> bool:
    # The cheap first-person test lets most sentences skip the slower pattern.
    return bool(_NON_INITIAL_FIRST_PERSON.search(sentence) and _REPORTED_SPEECH.search(sentence))


def _strip_question(sentence: str) -> str:
    if not _QUESTION.match(sentence):
        if question := _TRAILING_QUESTION.search(sentence) or ("?" in sentence and _TAG_QUESTION.search(sentence)):
            return sentence[: question.start()].rstrip(" ,")
        if not _FINAL_QUESTION_MARK.search(sentence):
            return sentence
    aside = _ASIDE.search(sentence)
    return aside["aside"].rstrip() if aside else ""
