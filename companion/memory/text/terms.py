"""Keyword terms: stemmed search tokens. Changing them requires new versions in maintenance/derived_data.py."""

from functools import lru_cache
from itertools import chain

import regex
import Stemmer

from companion.memory.text.tokens import BIGRAM_SCRIPTS, tokenize_for_search

is_bigram_script = regex.compile(f"[{BIGRAM_SCRIPTS}]").match
_LONE_LETTER = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]").fullmatch
_CACHE_SIZE = 50_000

_IRREGULAR_FORMS = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, child
children, choose chose chosen, come came, dig dug, draw drew drawn, drink drank, drive drove driven, eat ate eaten,
fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown, foot feet, forget forgot forgotten,
get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held, keep
kept, know knew known, learn learnt, lend lent, lose lost, make made, man men, meet met, pay paid, ride rode ridden,
run ran, say said, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke
spoken, spend spent, steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought, throw
threw thrown, tooth teeth, wake woke, wear wore worn, win won, woman women, write wrote written
"""
_IRREGULAR = {form: base for base, *forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms}
_STOP_WORD_TEXT = """
a about above after again all also am an and any are arent as at be because been before being below
between both but by can cant could couldnt did didnt do does doesnt doing dont down during each
either else ever few for from had hadnt has hasnt have havent having he her here hers herself him
himself his how i if im in into is isnt it its itself ive just many may me might more most much must
my myself no nor not now of off on once only or other our ours ourselves out over own s same shall
she should shouldnt so some such t than that thats the their theirs them themselves then there these
they this those through to too u under until up ur us very was wasnt we were werent what whats when
where whether which while who whom whose why will with wont would wouldnt yet you your youre yours
yourself 的 了 是 我 你 他 她 它 们 吗 呢 吧 啊 在 有 和 也 都 就 不 这 那 个 一 什 么 什么 我的 你的 我们 私 何
"""
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())


def extract_terms(text: str) -> list[str]:
    return list(chain.from_iterable(map(get_word_terms, tokenize_for_search(text))))


def extract_content_terms(text: str) -> list[str]:
    """Return the terms of `text`, excluding stop words."""
    return [term for word in tokenize_for_search(text) for term in get_word_content_terms(word)]


def is_stop_word(word: str) -> bool:
    return word in _STOP_WORDS


def list_irregular_forms(word: str) -> list[str]:
    """Return the forms of `word` that share its term but not its spelling, such as "went" for "go"."""
    terms = get_word_terms(word)
    return [form for form in (*_IRREGULAR, *_IRREGULAR.values()) if get_word_terms(form) == terms]


def _compute_word_terms(word: str) -> tuple[str, ...]:
    """Return the stem of `word` or, for scripts without spaces, its character unigrams and bigrams."""
    if is_bigram_script(word):
        return (*word, *(word[start : start + 2] for start in range(len(word) - 1)))
    # Stemmer instances are not thread-safe.
    return (Stemmer.Stemmer("english", 0).stemWord(_IRREGULAR.get(word, word)),)


class _TermCache(dict[str, tuple[str, ...]]):
    """A hit is faster than in `lru_cache`, which relinks a list node each time."""

    def __missing__(self, word: str) -> tuple[str, ...]:
        if len(self) >= _CACHE_SIZE:
            self.clear()
        terms = self[word] = _compute_word_terms(word)
        return terms


get_word_terms = _TermCache().__getitem__


@lru_cache(_CACHE_SIZE)
def get_word_content_terms(word: str) -> tuple[str, ...]:
    if is_bigram_script(word):
        return tuple(term for term in get_word_terms(word) if term not in _STOP_WORDS and not _LONE_LETTER(term))
    return () if word in _STOP_WORDS else get_word_terms(word)
