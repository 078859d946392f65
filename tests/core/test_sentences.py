import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.sentences import find_sentence_spans, split_sentences


@pytest.mark.parametrize(
    "delimited_text",
    [
        "Long day. |we won!! |Did you see?",
        "Dr. Rao lives on St. Mark's, e.g. near J. Smith.",
        "It costs 3.50 at example.com on 19.01.2024.",
        "So am I. |You?",
        "At 9 a.m. sharp. |Or 3 p.m. |Either works.",
        "well... maybe not… |Fine.",
        'She said "go." |I went.',
        "one\n|two\r\n\r\n|three",
        "我住在北京。|你呢？",
    ],
)
def test_split_sentences_finds_expected_boundaries(delimited_text):
    assert split_sentences(delimited_text.replace("|", "")) == [
        sentence.strip() for sentence in delimited_text.split("|")
    ]


@given(st.text(alphabet="aB .!?\n…。\"'"))
def test_sentence_spans_cover_all_non_whitespace_in_order(text):
    sentences = [text[start:end] for start, end in find_sentence_spans(text)]
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
