"""Tests that a capable model's typical output passes verification with its meaning unchanged."""

import pytest

from companion.core.types.memories import STATEMENT_KINDS, PinReason
from companion.memory.grounding.answers import build_answer_text
from tests.support.consolidation import (
    insert_imported_session,
    list_live_memories,
    list_live_texts,
    make_extracted_item,
    script_responses,
)


async def test_user_name_as_subject_is_accepted_and_stripped(app, robin_id, model, clock):
    messages = [
        "my sister Ana is a vegetarian",
        "I adore westerns",
        "I have a brother. He teaches maths.",
        "Sam is my dog.",
    ]
    await insert_imported_session(app, robin_id, clock.now(), *messages, "I won the lottery.", "just kidding")
    items = [
        make_extracted_item(messages[0], "Sam's sister Ana is a vegetarian"),
        make_extracted_item(messages[1], "Sam adores westerns"),
        make_extracted_item("He teaches maths.", "The user's brother teaches maths"),
        make_extracted_item(messages[3]),
        make_extracted_item("I won the lottery.", "Sam won the lottery"),
    ]
    script_responses(model, Extraction={"memories": items})
    await app.consolidation.consolidate_now(robin_id)
    assert await list_live_texts(app, *STATEMENT_KINDS) == [
        "My sister Ana is a vegetarian",
        "Adores westerns",
        "My brother teaches maths",
        "Sam is my dog.",
    ]


async def test_short_answer_is_stored_until_its_message_is_deleted(app, robin_id, run_turn, model):
    model.replies.extend(["Hello! Where do you live?", "Do you have any allergies?"])
    await run_turn("hi")
    answer = await run_turn("Lisbon.")
    await run_turn("Yes, shellfish")
    items = [
        make_extracted_item("Lisbon.", "Sam lives in Lisbon"),
        make_extracted_item("Yes, shellfish", "Allergic to shellfish", safety=True),
    ]
    script_responses(model, Extraction={"memories": items})
    await app.consolidation.consolidate_now(robin_id)
    allergy = "Asked “Do you have any allergies?”, answered “Yes, shellfish”"
    pins_by_text = {memory.text: memory.pin for memory in await list_live_memories(app, *STATEMENT_KINDS)}
    assert pins_by_text == {"Lives in Lisbon": None, allergy: PinReason.SAFETY}
    await app.chat.open(robin_id).delete_message(answer.id)
    assert await list_live_texts(app, *STATEMENT_KINDS) == [allergy]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Where does your sister live?", "Lisbon."),
        ("Where did you live?", "Lisbon."),
        ("Where do you live?", "Not Lisbon."),
        ("Where do you live?", "Near Lisbon."),
    ],
)
def test_answer_is_stored_with_question_if_rewrite_changes_meaning(question, answer):
    assert build_answer_text("Lives in Lisbon", question, answer) == f"Asked “{question}”, answered “{answer}”"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Where would you live?", "Lisbon."),
        ("What is the capital of Portugal?", "Lisbon."),
        ("Where do you live?", "Lisbon?"),
        ("Do you live in Lisbon?", "Hmm, ok"),
    ],
)
def test_answer_without_user_information_is_rejected(question, answer):
    assert build_answer_text("Lives in Lisbon", question, answer) is None
