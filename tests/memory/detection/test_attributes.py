from datetime import UTC, datetime, timedelta

import pytest

from companion.core.types.memories import MemoryKind, MemoryOrigin, NewMemory
from companion.memory.detection.attributes import infer_attributes
from companion.memory.nlp.classifier import load_classifier
from companion.memory.nlp.labelling import StatementLabeller
from tests.support.embedder import load_real_embedder

WEDNESDAY = datetime(2026, 6, 10, 12, tzinfo=UTC)


def infer_memory(text):
    [labels] = StatementLabeller(load_classifier(), load_real_embedder()).label_statements([text])
    new = NewMemory(persona_id=1, kind=MemoryKind.FACT, text=text, origin=MemoryOrigin.DETECTED, said_at=WEDNESDAY)
    return infer_attributes(new, labels, UTC)


@pytest.mark.parametrize(
    ("text", "safety"),
    [
        ("I'm allergic to penicillin", True),
        ("Allergic to sulfa drugs", True),
        ("I was diagnosed with diabetes in 2019", True),
        ("I take levothyroxine every morning", True),
        ("I don't eat nuts because I'm allergic", True),
        ("I'm coeliac so I eat gluten free", True),
        ("My sister and I have asthma", True),
        ("I'm a nurse and I have epilepsy", True),
        ("I'm not allergic to nuts but I am allergic to sesame", True),
        ("ibuprofen gives me hives", True),
        ("I have hay fever", True),
        ("I have to be careful about my nut allergy", True),
        ("I hate my nut allergy", True),
        ("I get about three migraines a month", True),
        ("I'm a teacher who is allergic to peanuts", True),
        ("I'm someone who has asthma", True),
        ("I was diagnosed with diabetes as a kid", True),
        ("I'm a nurse and allergic to latex", True),
        ("I'm not a smoker and have asthma", True),
        ("I'm allergic to herring", True),
        ("I'm allergic to nuts, I study law", True),
        ("I'm allergic to nuts but I no longer carry an epipen", True),
        ("I hate being diabetic", True),
        ("I talk a lot about my epilepsy", True),
        ("I take about 20 units of insulin", True),
        ("Peanuts could kill me", True),
        ("I react badly to penicillin", True),
        ("Ich bin allergisch gegen Erdnüsse", True),
        ("我对青霉素过敏", True),
        ("I had asthma but outgrew it", False),
        ("I no longer have asthma", False),
        ("I have a diabetic cat", False),
        ("I look after Tom who has dementia", False),
        ("I met a guy with epilepsy", False),
        ("My mum is terminally ill", False),
        ("my sister is allergic to eggs", False),
        ("I have a son with asthma", False),
        ("Ana is diabetic", False),
        ("I think Ana is diabetic", False),
        ("I'm not allergic to cats", False),
        ("I had asthma as a child", False),
        ("I'm worried I might have diabetes", False),
        ("I'm pregnant", False),
    ],
)
def test_health_fact_is_important_and_safety_only_for_user_chronic_condition(text, safety):
    memory = infer_memory(text)
    assert (memory.kind, memory.importance >= 8, memory.safety) == (MemoryKind.FACT, True, safety)


@pytest.mark.parametrize(
    "text",
    [
        "I'm allergic to Mondays",
        "I'm a Cancer",
        "I work in cancer research",
        "I ran a race for a diabetes charity",
        "I am reading about diabetes",
        "I donate to cancer causes",
        "I work at a dialysis centre",
        "I sell insulin pumps",
        "I finished my thesis on diabetes",
        "I watched a documentary on autism",
        "I'm going to Rome in April",
        "I have pots of basil on my balcony",
    ],
)
def test_medical_term_alone_is_not_health_fact(text):
    assert infer_memory(text).importance < 8


@pytest.mark.parametrize(
    ("text", "kind", "day"),
    [
        ("Interview on Tuesday", MemoryKind.EVENT, 16),
        ("I ran a marathon on Sunday", MemoryKind.EVENT, 7),
        ("I'm having cancer surgery on Friday", MemoryKind.EVENT, 12),
        ("I crashed my car", MemoryKind.EVENT, None),
        ("I sing in a choir every Tuesday", MemoryKind.FACT, None),
        ("My birthday is June 4th", MemoryKind.FACT, None),
        ("I've lived here since 2019", MemoryKind.FACT, None),
        ("I have a cold brew every morning", MemoryKind.FACT, None),
    ],
)
def test_events_have_start_date_and_facts_do_not(text, kind, day):
    memory = infer_memory(text)
    assert (memory.kind, memory.starts_at and memory.starts_at.day) == (kind, day)


@pytest.mark.parametrize(
    ("text", "transient", "lifetime"),
    [
        ("I'm on the train", True, None),
        ("At the dentist right now", True, None),
        ("I'm stuck in traffic", True, None),
        ("On my way to work", True, None),
        ("I'm waiting for the bus", True, None),
        ("I have a cold", False, None),
        ("nervous about the interview", False, None),
        ("I've had a cold since Monday", False, None),
        ("I'm staying at my brother's until Sunday", False, timedelta(days=4.5)),
        ("I'm on antibiotics for ten days", False, timedelta(days=10.5)),
    ],
)
def test_temporary_state_is_note(text, transient, lifetime):
    memory = infer_memory(text)
    assert (memory.kind, memory.transient, memory.lifetime) == (MemoryKind.NOTE, transient, lifetime)


@pytest.mark.parametrize(
    "text",
    [
        "At the moment I live in Berlin",
        "At the age of 12 I moved to Canada",
        "On the way home I found a kitten and we adopted him",
        "I'm at the University of Leeds",
        "I'm in the car business",
        "I'm waiting for a kidney transplant",
        "I'm stuck in a loveless marriage",
        "I'm on my way to becoming a nurse",
        "I'm staying single",
        "I'm at the BBC now",
        "I'm at the library now as an archivist",
        "I'm staying in Porto for good",
        "I'm having a baby this week",
        "I'm anxious around dogs",
        "I am sick when I fly",
        "I've been feeling lonely since my divorce",
        "My dad is seriously ill",
        "I am starting a new job at Google this week",
    ],
)
def test_permanent_state_is_not_note(text):
    assert infer_memory(text).kind is not MemoryKind.NOTE


@pytest.mark.parametrize(
    ("text", "impact"),
    [
        ("My dad passed away in March", -9),
        ("We had to put Bruno down this morning", -9),
        ("Miso died yesterday", -9),
        ("The divorce came through today", -8),
        ("Our baby girl arrived at dawn", 8),
        ("Tom and I got engaged", 8),
        ("I was diagnosed with cancer today", -8),
        ("I lost my dog's lead", 0),
        ("My dad's car died", 0),
        ("I like tea", 0),
    ],
)
def test_impact_reflects_negative_and_positive_events(text, impact):
    assert infer_memory(text).impact == impact
