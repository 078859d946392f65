"""Builds the text of a corrected memory from the user's words alone."""

import regex

from companion.core.i18n import tr
from companion.core.text import compile_phrase_pattern
from companion.requests.targets import is_full_statement

_FRAGMENT = regex.compile(
    r"(?:(?:it|that|he|she|they)(?:['’]?s|['’]re| is| was| are) (?:actually |called )*)?(?P<value>.+?)"
    r"(?:,? not (?P<wrong>.+))?",
    regex.IGNORECASE | regex.DOTALL,
)
_NAME = regex.compile(r"(?<=[\w,] |^)\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+)*")
_NUMBER = regex.compile(r"\d+(?:[.,:]\d+)*")


def build_corrected_text(old_text: str, correction: str) -> str:
    """Substitute `correction` into `old_text` where exactly one part can be meant, and otherwise append it."""
    if is_full_statement(correction):
        return correction
    if fragment := _FRAGMENT.fullmatch(correction):
        value = fragment["value"]
        if fragment["wrong"]:
            matches = list(compile_phrase_pattern([fragment["wrong"]]).finditer(old_text))
        elif _NAME.fullmatch(value):
            matches = [name for name in _NAME.finditer(old_text) if name.start()]
        elif (number := _NUMBER.match(value)) and value[number.end() :].strip() in old_text:
            value, matches = number[0], list(_NUMBER.finditer(old_text))
        else:
            matches = []
        if len(matches) == 1:
            return old_text[: matches[0].start()] + value + old_text[matches[0].end() :]
    return tr("{memory} (corrected: “{correction}”)").format(memory=old_text, correction=correction)
