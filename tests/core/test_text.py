import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.text import compile_phrase_pattern, escape_for_prompt, estimate_tokens, sanitize_text
from companion.store.tables.messages import apply_redactions


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Al", "Also here", False),
        ("Al", "with AL, too", True),
        ("Zoë", "ZOË came", True),
        ("小明", "我和小明去了", True),
        ("Miso", "我的猫叫Miso啊", True),
        ("don't go", "Don’t\n go", True),
        ("a.c", "abc", False),
        ("C++", "I like C++.", True),
        (" ", "anything at all", False),
    ],
)
def test_phrase_pattern_matches_whole_words_only(phrase, text, expected):
    assert bool(compile_phrase_pattern([phrase]).search(text)) is expected


@given(st.text())
def test_escape_for_prompt_returns_one_line_without_tags(text):
    escaped_text = escape_for_prompt(text)
    assert len(escaped_text.splitlines()) <= 1
    assert not set(escaped_text) & set("<>")


@given(st.text(st.characters()))
def test_sanitized_text_is_encodable_with_bounded_token_estimate(text):
    assert b"\0" not in sanitize_text(text).encode()
    assert 0 <= estimate_tokens(sanitize_text(text)) <= 2 * len(text)


def test_apply_redactions_removes_overlapping_spans():
    assert apply_redactions("Hello. I love olives. Bye.", [[7, 20, 1], [9, 21, 2]]) == "Hello. Bye."
    assert apply_redactions("I love olives!", [[0, 13, 1]]) == ""
