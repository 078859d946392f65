from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.ports import StreamRestart
from companion.providers.chat.reasoning import ReasoningFilter, is_reasoning_model

CASES = {
    "Hello there": "Hello there",
    "<think>secret</think>\n\nHello": "Hello",
    "  <thinking>secret</thinking>Hello": "Hello",
    "[THINK]secret[/THINK]Hello": "Hello",
    "<|channel>thought\nsecret<channel|>Hello": "Hello",
    "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>Hello": "Hello",
    "Hi. <think>secret</think>Again": "Hi. Again",
    "<think>secret, and never closed": "",
    "Okay, the user has a secret.</think>Hello": "Hello",
    "The user manual is here": "The user manual is here",
    "Okay": "Okay",
    '<think>secret</think>{"quote": "[THINK] </think>"}': '{"quote": "[THINK] </think>"}',
    "a < b, [THIN] and <thin": "a < b, [THIN] and <thin",
    "Write `<think>` and `</think>` so": "Write `<think>` and `</think>` so",
}


def run_filter(chunks, expect_unpaired_tag=False, cut_off=False):
    output_filter = ReasoningFilter(expect_unpaired_tag)
    return [output for chunk in chunks for output in output_filter.feed_text(chunk)] + output_filter.flush_buffer(
        cut_off
    )


@given(st.sets(st.integers(0, 95)))
def test_filter_removes_reasoning_for_any_chunking(offsets):
    for text, expected in CASES.items():
        boundaries = sorted({0, len(text), *offsets})
        assert "".join(run_filter(text[start:end] for start, end in pairwise(boundaries))) == expected


def test_ordinary_text_is_not_buffered():
    assert ReasoningFilter(False).feed_text("Hello") == ["Hello"]


def test_unexpected_closing_tag_emits_restart():
    assert run_filter(["Sam is sad. ", "</think>", "Hello"]) == ["Sam is sad. ", StreamRestart(), "Hello"]


@pytest.mark.parametrize(
    ("chunks", "cut_off", "expected"),
    [(["secret", "</think>", "Hi"], False, ["Hi"]), (["Just ", "this"], False, ["Just this"]), (["secret"], True, [])],
)
def test_text_is_buffered_when_unpaired_tag_is_expected(chunks, cut_off, expected):
    assert run_filter(chunks, expect_unpaired_tag=True, cut_off=cut_off) == expected


def test_is_reasoning_model_matches_model_names():
    assert is_reasoning_model("deepseek-r1:8b")
    assert is_reasoning_model("Qwen3-4B-Thinking-2507")
    assert not is_reasoning_model("Qwen3-4B-Instruct-2507")
