"""Response schema helpers, token budgets and prompt input formatting for structured model requests."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr
from companion.core.text import escape_for_prompt, estimate_tokens

T = TypeVar("T")
MAX_OUTPUT_TOKENS = 2048
MAX_INPUT_TOKENS = 3000
"""A small model's recall drops as its input grows, regardless of its context size."""
MIN_INPUT_TOKENS = 200
TEMPLATE_TOKENS = 64

ItemNumber = Annotated[int, Field(json_schema_extra={"minimum": 1, "maximum": 99})]
ShortPhrase = Annotated[str, Field(json_schema_extra={"maxLength": 50})]


def _require_all_fields(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    schema["additionalProperties"] = False
    for field in schema["properties"].values():
        field.pop("default", None)


class ResponseSchema(BaseModel):
    """The JSON schema requires and bounds every field. Parsing enforces neither, since some servers ignore them."""

    model_config = ConfigDict(json_schema_extra=_require_all_fields)


def define_list(max_items: int) -> Any:
    return Field(default_factory=list, json_schema_extra={"maxItems": max_items})


def define_string(max_length: int) -> Any:
    return Field(default="", json_schema_extra={"maxLength": max_length})


def define_integer(minimum: int, maximum: int, default: int) -> Any:
    return Field(default=default, json_schema_extra={"minimum": minimum, "maximum": maximum})


@dataclass(frozen=True)
class TokenBudget:
    """Input and output token limits for one model request."""

    input_tokens: int
    output_tokens: int

    @classmethod
    def from_context_size(cls, context_size: int, instructions: str, failure_count: int = 0) -> Self:
        """The input limit halves with `failure_count` (at most twice), so that a truncated response fits on retry."""
        output_tokens = min(MAX_OUTPUT_TOKENS, context_size // 3)
        free_tokens = (context_size - output_tokens - estimate_tokens(instructions) - TEMPLATE_TOKENS) * 4 // 5
        if free_tokens < MIN_INPUT_TOKENS:
            message = tr("The model's context of {tokens} tokens is too small for thinking back.")
            raise ModelError(message.format(tokens=context_size), tr("Give it 2,048 or more."), ModelErrorKind.OVERFLOW)
        return cls(max(MIN_INPUT_TOKENS, min(free_tokens, MAX_INPUT_TOKENS) >> min(failure_count, 2)), output_tokens)


def split_into_chunks(
    items: Iterable[T], render: Callable[[T], str], max_tokens: int, max_items: int = 1000
) -> Iterator[list[T]]:
    """Yield consecutive chunks of `items` that fit `max_tokens`. An oversized item gets its own chunk."""
    chunk: list[T] = []
    used_tokens = 0
    for item in items:
        item_tokens = estimate_tokens(render(item)) + 4
        if chunk and (used_tokens + item_tokens > max_tokens or len(chunk) == max_items):
            yield chunk
            chunk, used_tokens = [], 0
        chunk.append(item)
        used_tokens += item_tokens
    if chunk:
        yield chunk


def take_within_budget(items: Iterable[T], render: Callable[[T], str], max_tokens: int) -> list[T]:
    """Return the leading `items` that fit `max_tokens`, skipping any single oversized item."""
    small_items = (item for item in items if estimate_tokens(render(item)) < max_tokens)
    return next(split_into_chunks(small_items, render, max_tokens), [])


def format_block(tag: str, lines: Iterable[str]) -> str:
    return "\n".join([f"<{tag}>", *map(escape_for_prompt, lines), f"</{tag}>"])


def format_numbered_block(tag: str, lines: Iterable[str]) -> str:
    return format_block(tag, (f"{number}. {line}" for number, line in enumerate(lines, 1)))


def get_by_number(items: list[T], number: int) -> T | None:
    return items[number - 1] if 1 <= number <= len(items) else None
