import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.sentences import split_sentences
from companion.memory.grounding.assertions import extract_assertions
from companion.memory.grounding.support import choose_supported_text, find_phrase, is_supported


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        ("I love olives.", "Loves olives"),
        ("I'm allergic to penicillin, which is annoying.", "Allergic to penicillin"),
        ("I'm allergic to penicillin.", "The user is allergic to penicillin."),
        ("I finally moved to Porto yesterday!", "Moved to Porto"),
        ("We got the keys, so I officially live in Porto now!", "Lives in Porto"),
        ("I don't really eat meat", "Doesn't eat meat"),
        ("My sister Ana is a nurse.", "The user's sister Ana is a nurse"),
        ("I have a sister, Ana. She is a nurse.", "Ana is a nurse"),
        ("I study law and I have two cats", "Has two cats"),
        ("I used to smoke.", "Used to smoke"),
        ("Ana: I am a nurse.", "Ana is a nurse"),
        ("Ich wohne in Berlin.", "ich wohne in Berlin"),
        ("我的妹妹叫李明。", "我的妹妹叫李明"),
    ],
)
def test_faithful_rewrite_is_supported(source, rewrite):
    assert is_supported(rewrite, split_sentences(source))


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        ("I love olives.", "Loves olives and capers"),
        ("I love olives.", "Doesn't love olives"),
        ("I don't eat meat.", "Eats meat"),
        ("I have two cats.", "Has three cats"),
        ("I earn 3000 a month.", "Earns 30000 a month"),
        ("My sister is Ana.", "Sister is Anna"),
        ("My sister Ana is a nurse.", "Is a nurse"),
        ("She is a nurse.", "The user is a nurse"),
        ("My sister is a nurse and loves jazz.", "Loves jazz"),
        ("My sister lives in Oslo. I am a nurse.", "Sister is a nurse"),
        ("I love tea and hate coffee.", "Loves coffee"),
        ("Ana loves Ben.", "Ben loves Ana"),
        ("I moved from Oslo to Paris.", "Moved to Oslo"),
        ("I was a nurse.", "Is a nurse"),
        ("I lived in Oslo.", "Lives in Oslo"),
        ("I want to be a doctor.", "Is a doctor"),
        ("I have a doctor.", "Is a doctor"),
        ("I have a cancer screening.", "Has cancer"),
        ("I am a nurse's son.", "Is a nurse"),
        ("I eat meat, but only at Christmas.", "Eats meat"),
        ("Ana said, I am pregnant.", "Is pregnant"),
        ("Ana: Oh, I am a nurse.", "Is a nurse"),
        ("My doctor, Ana, is ill.", "The user is ill"),
        ("Ich rauche nicht.", "Ich rauche"),
        ("Meine Schwester ist Ärztin.", "ist Ärztin"),
        ("Zeytin sevmiyorum.", "Zeytin seviyorum"),
        ("En pidä oliiveista.", "pidä oliiveista"),
        ("我不喜欢橄榄。", "我喜欢橄榄"),
        ("我的妹妹叫李明。", "我的妹妹叫 Li Ming"),
        ("猫が好きではありません。", "猫が好き"),
        ("I love olives.", ""),
    ],
)
def test_rewrite_that_changes_meaning_is_unsupported(source, rewrite):
    assert not is_supported(rewrite, split_sentences(source))


def test_choose_supported_text_falls_back_to_evidence_or_none():
    assert choose_supported_text("Enjoys eating olives", ["I love olives."]) == "I love olives."
    assert choose_supported_text("Plays the cello", ["I love olives."]) is None


@pytest.mark.parametrize(
    "text",
    [
        "Do I play the cello?",
        "do i play the cello",
        "If I had a dog I would call it Rex.",
        "I would move to Oslo if I got the job.",
        "I won the lottery. Just kidding!",
        'My boss wrote: "I am leaving in May."',
        "*I draw my sword and attack*",
        "Pretend we are pirates. I have a wooden leg.",
        "I am *not at all* a nurse at the clinic.",
        "Wenn ich reich wäre, hätte ich ein Boot.",
        "¿Tengo un perro grande",
        "如果我有钱，我会买房子。",
        "你知道我喜欢猫吗",
        "ok sure",
    ],
)
def test_non_literal_text_has_no_assertions(text):
    assert list(extract_assertions(text)) == []


def test_assertions_are_extracted_in_any_script():
    text = "I have a cat. Do you? 我对花生过敏。 Ich wohne in Berlin."
    assert list(extract_assertions(text)) == ["I have a cat.", "我对花生过敏。", "Ich wohne in Berlin."]


def test_find_phrase_returns_original_spelling():
    assert find_phrase("my night SHIFTS", "I hate my night shifts.") == "night shifts"
    assert find_phrase("Al", "Also I ran.") is None
    assert find_phrase("the", "I ran the race.") is None


TOKEN_LISTS = st.lists(
    st.sampled_from(["I", "my", "not", "love", "cats", "Ana", "she", "is", ",", "and", "猫", "3", "."])
)


@given(TOKEN_LISTS, TOKEN_LISTS, st.integers(0, 20))
def test_rewrite_with_added_word_is_never_supported(source, rewrite, index):
    rewrite.insert(index, "cello")
    assert not is_supported(" ".join(rewrite), split_sentences(" ".join(source)))


@given(st.text(), st.text())
def test_grounding_accepts_arbitrary_text(source, rewrite):
    assert all(part in source for part in extract_assertions(source))
    assert choose_supported_text(rewrite, split_sentences(source)) in (
        None,
        " ".join(rewrite.split()),
        *split_sentences(source),
    )
