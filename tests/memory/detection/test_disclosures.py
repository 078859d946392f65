import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.memory.detection.disclosures import detect_disclosures, extract_candidates
from companion.memory.nlp.classifier import load_classifier
from companion.memory.nlp.labelling import StatementLabeller
from tests.benchmarks.noticing_accuracy import TRAINING_DATA_PATH, load_labelled_messages, predict_labels
from tests.support.embedder import load_real_embedder


def build_labeller():
    return StatementLabeller(load_classifier(), load_real_embedder())


def detect_confident_texts(text):
    return [item.text for item in detect_disclosures([text], build_labeller())[0] if item.is_confident]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Phew. Anyway, my niece was born on Monday! How are you?", ["my niece was born on Monday!"]),
        ("I keep bees, do you like honey?", ["I keep bees"]),
        ("What can I cook, since I'm allergic to soy?", ["I'm allergic to soy"]),
        ("Plan my meals. I'm diabetic.", ["I'm diabetic."]),
        ("I have a niece. Her name is 小雨.", ["I have a niece. Her name is 小雨."]),
        ("My wife and I run a bakery", ["My wife and I run a bakery"]),
        ('My favourite book is "Emma"', ['My favourite book is "Emma"']),
        ("I *really* hate liver", ["I *really* hate liver"]),
        ("Remember that the gate code is 1234", ["Remember that the gate code is 1234"]),
        ("always give me metric units", ["always give me metric units"]),
        ("I live in Bergen. I own a dragon. jk", ["I live in Bergen."]),
    ],
)
def test_disclosure_is_extracted_verbatim(message, expected):
    assert detect_confident_texts(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "She hides my socks every night",
        "I use them twice a week",
        "I've never tried it",
        "it gave me a rash once",
        "200 g plain flour",
        "Or a savings account",
        "For dry skin, consider a thicker cream.",
    ],
)
def test_context_dependent_statement_is_rejected(message):
    assert detect_confident_texts(message) == []


@pytest.mark.parametrize(
    "message",
    [
        "They offered me the job",
        "She's my sister and she lives in Oslo",
        "He broke up with me",
        "They look nice but my favourite pasta is orzo",
        "It's my third week at the bakery",
        "I like that my flat has a garden",
        "3 years sober today",
        "I made it into law school",
        "They fired me",
        "She left me",
        "30 yo nurse from Leeds",
    ],
)
def test_disclosure_with_leading_pronoun_or_number_is_accepted(message):
    assert detect_confident_texts(message) == [message]


@pytest.mark.parametrize(
    "template",
    [
        "{}?",
        "If {}, what then",
        "Imagine this. {}.",
        "My friend wrote: {}",
        'A man shouted "Hello. {}. Help."',
        "*{}*",
        "```\n{}\n```",
        "> {}",
        "{}. Just kidding!",
        "You said {}",
        "Dear Sir,\n{}.",
        "Remind me tomorrow to say that {}",
    ],
    ids=lambda template: template[:30],
)
def test_quoted_or_hypothetical_statement_is_not_disclosure(template):
    assert detect_confident_texts("I am allergic to nuts")
    assert detect_confident_texts(template.format("I am allergic to nuts")) == []


@pytest.mark.parametrize(
    "template",
    [
        "Could you translate this for me? {}",
        "Translate this menu, {}",
        'Translate "{}" into Thai',
        "Put this in Spanish: {}",
        "In French, how would I say {}",
        "How do I say {} in Thai?",
        "And so the article goes on. " * 200 + "{}",
        "so the day went on and on and on " * 200 + "and {}",
    ],
    ids=lambda template: template[:30],
)
def test_safety_fact_is_kept_from_translated_or_pasted_text(template):
    assert detect_confident_texts(template.format("I am allergic to nuts")) == ["I am allergic to nuts"]
    assert detect_confident_texts(template.format("I am a doctor in Paris")) == []


@given(
    st.lists(st.sampled_from(["I ", "my cat ", "live in Oslo", " and ", ", ", "? ", ". ", "*", '"', "\n", "İ", "so "]))
)
def test_every_candidate_is_substring_of_message(fragments):
    text = "".join(fragments)
    assert all(candidate in text for candidate in extract_candidates(text))


def test_bundled_weights_match_feature_extractor():
    results = predict_labels(load_labelled_messages(TRAINING_DATA_PATH)[::8], build_labeller())
    assert sum(bool(expected) == bool(actual) for expected, actual, _ in results) > 0.93 * len(results)
