"""The tokenizers for search, grounding and claim parsing, and the word classes that grounding compares.

Stored keyword terms and claim keys (see maintenance/derived_data.py) and noticing.json depend on their output.
"""

import re
import unicodedata

import regex

from companion.core.text import UNSPACED_SCRIPTS

# Korean uses spaces, but attaches particles to its words.
BIGRAM_SCRIPTS = rf"{UNSPACED_SCRIPTS}\p{{Hangul}}ー"
_SEARCH_TOKEN = regex.compile(
    rf"[{BIGRAM_SCRIPTS}]+|[[\p{{L}}\p{{N}}]--[{BIGRAM_SCRIPTS}]][[\p{{L}}\p{{N}}\p{{M}}]--[{BIGRAM_SCRIPTS}]]*"
    r"|\p{Emoji_Presentation}",
    regex.VERSION1,
)
_SEPARATORS_TO_SPACES = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_CLITIC = re.compile(r"['’`](?<=\w.)(?:(?:s|m|d|re|ve|ll)\b|(?<=n.)(?=t\b))")
_INVISIBLE_AND_APOSTROPHES = str.maketrans("\u00b4\u02bc", "''", "\u00ad\u200b\u200d\u2060\ufeff")
_HEBREW_AND_ARABIC_MARKS = [code for code in range(0x591, 0x671) if unicodedata.category(chr(code)) == "Mn"]
_TATWEEL = 0x640
_ACCENT_FOLDING = dict.fromkeys(
    [*range(0x300, 0x370), *range(0xFE00, 0xFE10), *_HEBREW_AND_ARABIC_MARKS, _TATWEEL]
) | str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_INFORMAL_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")
_SHORTHAND = {
    "im": "i am", "ive": "i have", "lets": "let us", "gonna": "going to", "wanna": "want to", "gotta": "got to",
    "u": "you", "ur": "your", "youre": "you are", "r": "are", "luv": "love", "favorite": "favourite",
    "fav": "favourite", "fave": "favourite", "color": "colour", "tmrw": "tomorrow", "idk": "i do not know", "w": "with",
    "bc": "because", "cuz": "because", "pls": "please",
}  # fmt: skip
_SHORTHAND |= {f"{word}s": f"{word} is" for word in ("that", "what", "he", "she", "there")}
_AUXILIARY_VERBS = "do", "does", "did", "is", "are", "was", "were", "have", "has", "had", "would", "could", "should"
_CONTRACTIONS = {
    **dict.fromkeys(["can't", "cant", "cannot"], "can not"),
    **dict.fromkeys(["won't", "wont"], "will not"),
    "ain't": "am not",
    "let's": "let us",
    **{f"{verb}nt": f"{verb} not" for verb in _AUXILIARY_VERBS},
    **{f"{word}'s": f"{word} is" for word in ("that", "what", "who", "he", "she", "it", "there", "here", "name")},
}
_CONTRACTION_SUFFIXES = {"m": "am", "ve": "have", "ll": "will", "re": "are", "d": "would", "s": "'s", "t": "not"}

_TOKEN = regex.compile(
    rf"[{UNSPACED_SCRIPTS}]|'s\b|[\w--[{UNSPACED_SCRIPTS}]]+|[,;.!?—–。，；！？]|(?<=\s)-(?=\s)|[%$€£¥+]",
    regex.VERSION1,
)
PUNCTUATION = frozenset(",;.!?—–。，；！？-")
_WORD = regex.compile(r"\w+(?:'\w+)?")
_CANONICAL_VERBS = {"am": "is", "are": "is", "were": "was", "has": "have", "does": "do", "goes": "go"}


def parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


NEGATIONS = parse_word_set(
    "not no never none nobody nothing neither nor without nicht kein keine keinen keiner nie niemals pas jamais aucun "
    "nunca ningún não nao non mai niet geen nooit inte ikke ej ei nie değil yok не нет ні никогда לא لا لم لن ليس नहीं "
    "不 没 沒 未 无 無 안 못 không tidak bukan"
)
FILLERS = parse_word_set(
    "really just very so actually finally officially also oh well yeah yes ok okay hey hi hello btw honestly now still "
    "totally absolutely anyway too and but then recently currently um hmm haha lol please thanks thank"
)
_FUNCTION_WORDS = parse_word_set(
    "a an the i me my mine myself we us our you your he him his she her they them their it its user 's is was be been "
    "being do did have had will would can could of in on at to for with from by as about that this these those or "
    "there here some any more than named called"
)
_ENGLISH_MARKERS = parse_word_set("i my we our the she they his you is was have it this with and")


def fold_for_search(text: str) -> str:
    """Remove case, accents, width and invisible characters from `text`. Recall and erasure both match on the result."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.translate(_INVISIBLE_AND_APOSTROPHES))
    return unicodedata.normalize("NFC", decomposed.casefold().translate(_ACCENT_FOLDING))


def tokenize_for_search(text: str) -> list[str]:
    """Return lowercase tokens without accents. A run of Chinese or Japanese characters is one token."""
    folded = fold_for_search(text)
    if "'" in folded or "’" in folded or "`" in folded:
        folded = _CLITIC.sub("", folded)
    if folded.isascii():
        return folded.encode().translate(_SEPARATORS_TO_SPACES).decode().split()
    return _SEARCH_TOKEN.findall(folded)


def tokenize_informal(text: str) -> list[str]:
    """Return the lowercase words of `text`, with each contraction or shorthand replaced by its expansion."""
    words = _INFORMAL_WORD.findall(text.lower().replace("’", "'"))
    return [_SHORTHAND.get(word) or _expand_contraction(word) for word in words]


def tokenize_text(text: str) -> list[str]:
    """Return lowercase word and punctuation tokens, with English contractions expanded and verb forms unified."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    expanded = _WORD.sub(lambda word: "my" if word[0] == "user's" else _expand_contraction(word[0]), folded)
    return [_CANONICAL_VERBS.get(word, word) for word in _TOKEN.findall(expanded)]


def _expand_contraction(word: str) -> str:
    if "'" not in word or word in _CONTRACTIONS:
        return _CONTRACTIONS.get(word, word)
    stem, _, suffix = word.partition("'")
    stem = stem.removesuffix("n") if suffix == "t" else stem
    return f"{stem} {_CONTRACTION_SUFFIXES[suffix]}" if suffix in _CONTRACTION_SUFFIXES else word


def is_probably_english(tokens: list[str]) -> bool:
    """The word "he" is also Spanish, so it counts only if the next token has an English verb suffix."""
    has_english_verb = tokens[:1] == ["he"] and "".join(tokens[1:2]).endswith(("s", "ed"))
    return has_english_verb or not _ENGLISH_MARKERS.isdisjoint(tokens)


def strip_plural(word: str) -> str:
    """Map "try" and "tries", or "olive" and "olives", to one stem. Tense suffixes carry meaning and are kept."""
    return regex.sub(r"(?<=\w{2})(?:ies|ie|y|es|e|(?<!s)s)$", "", word) if word.isascii() and len(word) > 2 else word


def extract_content_words(text: str) -> frozenset[str]:
    """Return the singular forms of the tokens in `text` that are not stop words."""
    stop_words = _FUNCTION_WORDS | FILLERS | NEGATIONS | PUNCTUATION
    return frozenset(strip_plural(word) for word in tokenize_text(text) if word not in stop_words)


def has_negation(text: str) -> bool:
    return not NEGATIONS.isdisjoint(tokenize_text(text))
