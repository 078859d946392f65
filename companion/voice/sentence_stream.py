"""Splits a streaming message into speakable sentences, without markup, code or stage directions."""

import asyncio
import textwrap
from collections import deque

import regex

from companion.core.patterns import lazy_compile_regex
from companion.core.sentences import find_sentence_spans

MAX_CHUNK_CHARACTERS = 300

_UNSPOKEN = lazy_compile_regex(
    r"""(?P<fence>`{3,}|~{3,})(?s:.*?)(?:(?P=fence)|\Z)
      | <(?P<thought>think|thinking|reasoning)>(?s:.*?)(?:</(?P=thought)>|\Z)
      | (?P<ticks>`{1,2})[^`\n]+(?P=ticks)
      | (?:!\[[^\[\]\n]*+)?\]\((?:[^()\n]++|\([^()\n]*+\))*+\)
      | </?[a-z][^<>\n]*+>
      | \b(?:https?://|www\.|mailto:)\S*[^\s.,!?)*]
      | ^[ \t>]*+(?:[-+*•]|\d{1,3}[.)]|\#{1,6})[ \t](?:\[[ x]\])?
      | ^[ \t]*+>+
      | (?<!\S)(?:[:;]-?[()DP]|<3)(?!\w)
      | [\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}][\ufe0f\u200d]*
      | \*{2,} | _{2,} | ~~""",
    regex.VERBOSE | regex.MULTILINE | regex.IGNORECASE,
)
_ITALIC = lazy_compile_regex(r"(?<!\w)(?P<mark>[*_])(?P<words>[^\s*_][^*_\n]*+)(?:(?P=mark)|$)", regex.MULTILINE)
_UNCLOSED_MARKUP = lazy_compile_regex(r"`[^`\n]*+\Z|\]\([^()\n]*+\Z")
_GESTURE = lazy_compile_regex(
    r"(?:\w+ly )?(?:smil|laugh|grin|sigh|nod|wink|hug|chuckl|giggl|shrug|blush|paus|lean|wav|smirk|gasp|frown)e?s\b",
    regex.IGNORECASE,
)
_MID_SENTENCE = lazy_compile_regex(r"(?<=[\w,] +)")
_CONTINUATION = lazy_compile_regex(r",? \p{Ll}")
_MARKUP_CHARACTERS = lazy_compile_regex(r"(?<!\d ?)\*|\*(?! ?\d)|[_`\[\]|\\\ufe0f\u20e3]")
_FIRST_CLAUSE = lazy_compile_regex(
    r"(.{12,}?(?:[,;:](?= )|[—，]|(?= (?:and|but|because|so|which|when|while|if|that) ))) *(.{16,})"
)


class SentenceStream:
    """Async iterator over the sentences of a growing text. It waits for more text until `mark_complete`."""

    def __init__(self) -> None:
        self._text = ""
        self._is_complete = False
        self._updated_event = asyncio.Event()
        self._offset = 0
        self._has_output = False
        self._queue: deque[str] = deque()

    def update_text(self, text: str) -> None:
        """Replace the buffered text with `text`, the entire message so far."""
        self._text = text
        self._updated_event.set()

    def mark_complete(self) -> None:
        self._is_complete = True
        self._updated_event.set()

    def __aiter__(self) -> "SentenceStream":
        return self

    async def __anext__(self) -> str:
        while not self._queue:
            if self._is_complete and self._offset >= len(self._text):
                raise StopAsyncIteration
            await self._updated_event.wait()
            self._updated_event.clear()
            chunks, length = await asyncio.to_thread(self._split_chunks, self._text[self._offset :], self._is_complete)
            # A chunk is fully synthesized before playback, so a short first chunk reduces latency.
            if chunks and not self._has_output and (clauses := _FIRST_CLAUSE.fullmatch(chunks[0])):
                chunks[:1] = clauses.groups()
            self._queue.extend(chunks)
            self._has_output |= bool(chunks)
            self._offset += length
        return self._queue.popleft()

    def _split_chunks(self, text: str, is_complete: bool) -> tuple[list[str], int]:
        """Return the chunks of the complete sentences in `text`, and the number of characters consumed."""
        masked_text = _mask_unspoken(text, is_complete)
        # A sentence is complete if another could start after it. After "etc." and "…", letter case decides.
        spans = find_sentence_spans(masked_text) if is_complete else find_sentence_spans(masked_text + "a")[:-1]
        sentences = [_clean_sentence(masked_text[start:end]) for start, end in spans]
        chunks = [chunk for sentence in sentences for chunk in textwrap.wrap(sentence, MAX_CHUNK_CHARACTERS)]
        length = len(text) if is_complete else max((end for _, end in spans), default=0)
        return [chunk for chunk in chunks if regex.search(r"[\p{L}\p{N}]", chunk)], length


def _mask_unspoken(text: str, is_complete: bool) -> str:
    """Replace the unspoken parts of `text` with spaces, preserving character offsets."""

    def mask_italic(match: regex.Match[str]) -> str:
        is_ambiguous = not is_complete and not match.string[match.end() :].strip(" ,")
        return _mask_match(match) if is_ambiguous or _is_stage_direction(match) else match[0]

    text = _UNSPOKEN.sub(_mask_match, text)
    if not is_complete and (unclosed_match := _UNCLOSED_MARKUP.search(text)):
        text = text[: unclosed_match.start()]
    return _ITALIC.sub(mask_italic, text)


def _is_stage_direction(match: regex.Match[str]) -> bool:
    """Return whether `match` is an action ("*looks up* Hello") rather than emphasis ("I do *not* mind")."""
    in_sentence = _MID_SENTENCE.match(match.string, match.start()) or _CONTINUATION.match(match.string, match.end())
    return not in_sentence or bool(_GESTURE.match(match["words"]))


def _mask_match(match: regex.Match[str]) -> str:
    return " " * len(match[0])


def _clean_sentence(sentence: str) -> str:
    return regex.sub(r" (?=[.,!?;:](?!\w))", "", " ".join(_MARKUP_CHARACTERS.sub(" ", sentence).split()))
