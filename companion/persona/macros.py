"""Expands the {{macros}} of character cards."""

import random
import re
from dataclasses import dataclass
from datetime import datetime

_MAX_NESTING = 4
_LEGACY_MACRO = re.compile(r"<(?:(bot|char)|user)>", re.IGNORECASE)
_INNERMOST = re.compile(r"\{\{([^{}]*)\}\}")
_CALL = re.compile(r"\s*(//|\w*)\s*(?:::?)?(.*)", re.DOTALL)
_DICE = re.compile(r"(?:(\d{1,2})?d)?([1-9]\d{0,5})([+-]\d{1,6})?", re.IGNORECASE)
_MACRO_NAME = re.compile(r"\{\{\s*[#/]?(\w{1,40})")
_TRIM = re.compile(r"\{\{trim\}\}", re.IGNORECASE)


@dataclass(frozen=True)
class MacroContext:
    char: str
    user: str
    now: datetime | None = None
    """None makes expansion deterministic, so that servers can reuse their prompt cache."""
    original: str = ""


def expand_macros(text: str, context: MacroContext) -> str:
    """Expand the macros in `text`, leaving unknown ones unchanged."""
    rng = random.Random(text if context.now is None else None)
    text = _LEGACY_MACRO.sub(lambda match: "{{char}}" if match[1] else "{{user}}", text)
    for _ in range(_MAX_NESTING):
        text = _INNERMOST.sub(lambda macro: _evaluate_macro(macro, context, rng), text)
    return "".join(part.strip("\n") for part in _TRIM.split(text)).strip()


def list_unknown_macros(text: str) -> list[str]:
    """Return the names of the macros in `text` that `expand_macros` leaves unchanged."""
    if "{{" not in text:
        return []
    return [name.lower() for name in _MACRO_NAME.findall(expand_macros(text, MacroContext("", "")))]


def _evaluate_macro(macro: re.Match[str], context: MacroContext, rng: random.Random) -> str:
    call = _CALL.fullmatch(macro[1])
    assert call
    argument, now = call[2], context.now
    match call[1].lower():
        case "char":
            return _escape_braces(context.char)
        case "user":
            return _escape_braces(context.user)
        case "original":
            return context.original
        case "//" | "comment" | "hidden_key" | "noop":
            return ""
        case "newline":
            return "\n"
        case "reverse":
            return argument[::-1]
        case "random" | "pick":
            choices = argument.split("::") if "::" in macro[1] else re.split(r"(?<!\\),", argument)
            return rng.choice(choices).replace("\\,", ",").strip()
        case "roll" if roll := _DICE.fullmatch(argument.strip()):
            return str(sum(rng.randint(1, int(roll[2])) for _ in range(int(roll[1] or 1))) + int(roll[3] or 0))
        case "time" | "isotime":
            return f"{now:%H:%M}" if now else "the present time"
        case "date":
            return f"{now.day} {now:%B %Y}" if now else "today"
        case "isodate":
            return f"{now:%Y-%m-%d}" if now else "today"
        case "weekday":
            return f"{now:%A}" if now else "today"
        case "idle_duration":
            return "a while"
    return macro[0]


def _escape_braces(name: str) -> str:
    """Replace braces in `name`, because macros in a name would grow exponentially with each pass."""
    return name.replace("{", "(").replace("}", ")")
