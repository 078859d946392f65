from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.persona.macros import MacroContext, expand_macros

MACRO_CONTEXT = MacroContext("Kit", "Sam")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{Char}} <BOT> <char> {{ user }} <USER>", "Kit Kit Kit Sam Sam"),
        ("a{{// note}}{{comment: note}}{{hidden_key:note}}b", "ab"),
        ("{{reverse:{{user}}}}", "maS"),
        (r"{{random:a\,b}} {{pick::c,d}}", "a,b c,d"),
        ("{{roll:1}} {{roll:d1}} {{roll:3d1+2}}", "1 1 5"),
        ("a\n\n{{trim}}\nb{{newline}}c", "ab\nc"),
        ("{{unheard_of::1}} {{roll:0}} {{", "{{unheard_of::1}} {{roll:0}} {{"),
    ],
)
def test_macros_expand_to_expected_text(text, expected):
    assert expand_macros(text, MACRO_CONTEXT) == expected


def test_expansion_is_deterministic_without_current_time():
    assert len({expand_macros("{{random:a,b,c}} {{roll:999}} {{time}}", MACRO_CONTEXT) for _ in range(20)}) == 1


def test_time_macros_use_context_time():
    context = MacroContext("Kit", "Sam", datetime(2026, 6, 10, 9, 5, tzinfo=UTC))
    assert expand_macros("{{weekday}}, {{date}}, {{time}}", context) == "Wednesday, 10 June 2026, 09:05"


@given(st.lists(st.sampled_from(["{{", "}}", "char", "random", "roll", "reverse", ":", ",", "9", "d", "\\"])))
def test_expansion_size_is_bounded(parts):
    assert len(expand_macros("".join(parts), MacroContext("{{char}}" * 10, "Sam"))) <= 80 * len(parts)
