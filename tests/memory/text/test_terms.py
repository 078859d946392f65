import pytest

from companion.memory.text.terms import extract_content_terms, extract_terms


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("CAFÉ", "cafe"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("ΟΔΌΣ", "οδος"),
        ("ｶﾀｶﾅ", "カタカナ"),
        ("running", "ran"),
        ("Miso’s", "miso"),
        ("Miso's café", "Miso's cafe"),
        ("don't", "dont"),
    ],
)
def test_spelling_variants_produce_same_terms(first, second):
    assert extract_terms(first) == extract_terms(second) != []


def test_voiced_kana_are_not_folded_like_accents():
    assert extract_terms("がき") != extract_terms("かき")


def test_content_terms_exclude_stop_words():
    assert extract_content_terms("What is it that you were doing with my cats?") == ["cat"]
