"""Removes reasoning blocks from a streamed response."""

import regex

from companion.core.ports import StreamRestart

_OPENING_TAGS = ("<think>", "<thinking>", "[THINK]", "<|channel>thought", "<|channel|>analysis")
_CLOSING_TAGS = ("</think>", "</thinking>", "[/THINK]", "<channel|>", "<|channel|>final<|message|>")
_TAG = regex.compile("|".join(map(regex.escape, _OPENING_TAGS + _CLOSING_TAGS)))
_REASONING_PREFIX = regex.compile(
    r"(?:(?:okay|ok|alright|hmm|first|so)[,.] )*"
    r"(?:the user\b|we need to (?:respond|answer|reply)|i need to (?:respond|figure)|thinking process)",
    regex.IGNORECASE,
)
_REASONING_MODEL_NAME = regex.compile(r"\b(?:r1|qwq|thinking|reasoning)\b", regex.IGNORECASE)


def is_reasoning_model(model_name: str) -> bool:
    return bool(_REASONING_MODEL_NAME.search(model_name))


class ReasoningFilter:
    """Streaming filter for reasoning tags. Some templates open the block, so only the closing tag arrives.

    If that is expected, or the first words match `_REASONING_PREFIX`, text is buffered until the tag or the end. An
    unexpected closing tag yields a `Restart`, which retracts the text already emitted.
    """

    def __init__(self, expect_unpaired_tag: bool) -> None:
        self.has_reasoning = False
        self.has_unpaired_tag = False
        self._buffering = expect_unpaired_tag
        self._in_block = False
        self._buffer = ""
        self._last_char = ""
        self._is_json = False

    @property
    def has_output(self) -> bool:
        return bool(self._last_char)

    def mark_separate_reasoning(self) -> None:
        """Stop buffering, because the server sends reasoning in a separate field."""
        self.has_reasoning = True
        self._buffering = False

    def feed_text(self, text: str) -> list[str | StreamRestart]:
        self._buffer += text
        chunks: list[str | StreamRestart] = []
        start = 0
        while (tag := self._find_next_tag(start)) and not tag.partial:
            prefix = self._buffer[: tag.start()]
            if not self._in_block and (self._last_char + prefix).endswith("`"):
                start = tag.end()
                continue
            self._buffer, start = self._buffer[tag.end() :], 0
            is_opening = tag[0] in _OPENING_TAGS
            if is_opening and not self._in_block:
                chunks += self._emit_text(prefix)
            elif not self._in_block and not self.has_reasoning:
                self.has_unpaired_tag = True
                chunks += [StreamRestart()] if self._last_char else []
                self._last_char = ""
            elif not self._in_block:
                chunks += self._emit_text(prefix)
            self._in_block, self._buffering, self.has_reasoning = is_opening, False, True
        if self._buffering or self._may_be_reasoning():
            return chunks
        end = tag.start() if tag else len(self._buffer)
        ready_text, self._buffer = self._buffer[:end], self._buffer[end:]
        return chunks if self._in_block else [*chunks, *self._emit_text(ready_text)]

    def flush_buffer(self, cut_off: bool) -> list[str]:
        if self._in_block or (cut_off and self._buffering):
            self.has_reasoning = True
            return []
        return self._emit_text(self._buffer)

    def _find_next_tag(self, start: int) -> regex.Match[str] | None:
        """Return the next tag from offset `start`. In a JSON response, tags are literal text."""
        if not (self._last_char or self._in_block or self._buffering):
            self._is_json |= self._buffer.lstrip().startswith("{")
        return None if self._is_json else _TAG.search(self._buffer, start, partial=True)

    def _may_be_reasoning(self) -> bool:
        if self._last_char or self.has_reasoning:
            return False
        match = _REASONING_PREFIX.match(self._buffer.lstrip(), partial=True)
        self._buffering = bool(match and not match.partial)
        return bool(match)

    def _emit_text(self, text: str) -> list[str]:
        text = text if self._last_char else text.lstrip()
        self._last_char = text[-1:] or self._last_char
        return [text] if text else []
