import pytest

from companion.core.types.memories import PinReason, ProfileSection
from companion.core.types.personas import PersonaProfile
from companion.requests.corrections import build_corrected_text
from tests.requests.conftest import ChatDriver

ALLERGY = "I'm allergic to peanuts"
FORGET_ALLERGY = "Please forget that I'm allergic to peanuts, that was wrong"


async def test_forget_trashes_memory_tells_reply_and_can_be_undone(chat, model):
    await chat.send_message(ALLERGY)
    assert await chat.send_message(FORGET_ALLERGY) == [f"Forgotten and moved to the trash: “{ALLERGY}”"]
    (result,) = await chat.list_results(chat.message_id)
    assert "Done: the memory was deleted" in model.last_prompt
    assert model.last_prompt.endswith(FORGET_ALLERGY)
    await chat.send_message("What snack should I buy?")
    await chat.app.run_pending_work()
    assert "peanut" not in model.last_prompt
    assert await chat.list_memories() == []
    await chat.conversation.undo_request(result.id)
    assert [(memory.text, memory.pin) for memory in await chat.list_memories()] == [(ALLERGY, PinReason.SAFETY)]
    await chat.conversation.accept_request(result.id)
    assert await chat.list_memories() == []


async def test_ordinary_messages_are_not_requests_and_need_no_extra_model_call(chat, model):
    model.choose_answer = lambda _: "No"
    await chat.send_message("I have a cat called Miso")
    for text in [
        "Forget it",
        "Oh, forget about it.",
        "I always forget my keys",
        "Remember when we talked about my cat?",
        "remember that time I had a cat",
        "Remember that I have a cat?",
        "Forget about the weather, let's talk",
        'She shouted "forget that I have a cat" at me',
        "Translate into French: forget that I have a cat",
        "Remind me of her name",
        "Remember my sister Ana",
        "Cancel that",
        "Delete the second paragraph",
    ]:
        assert await chat.send_message(text) == [], text
    assert "I have a cat called Miso" in await chat.list_memory_texts()
    assert [request for request in model.requests if request.schema] == []


@pytest.mark.parametrize("answer", ["the one about Bea", None])
async def test_unclear_target_is_asked_about(chat, robin_id, answer):
    texts = ["My sister Ana lives in Leeds", "My sister Bea is a nurse"]
    for text in texts:
        await chat.app.memories.create_memory(robin_id, text)
    offers = await chat.send_message("Forget what I said about my sister")
    assert sorted(offers) == [f"Not forgotten yet. Do you mean “{text}”?" for text in texts]
    assert await chat.list_memory_texts() == texts
    if answer:
        await chat.send_message(answer)
    else:
        offer = next(result for result in await chat.list_results(chat.message_id) if "Bea" in result.text)
        await chat.conversation.accept_request(offer.id)
    assert await chat.list_memory_texts() == texts[:1]


@pytest.mark.parametrize(
    "text", ["Forget that I'm allergic to peanuts", "Forget everything", "Forget that I play the oboe"]
)
async def test_request_without_clear_target_trashes_nothing(chat, robin_id, model, text):
    await chat.app.memories.create_memory(robin_id, "My son is allergic to peanuts")
    assert await chat.send_message(text)
    assert "NOT done" in model.last_prompt
    assert await chat.list_memory_texts() == ["My son is allergic to peanuts"]


async def test_forget_hides_statement_that_is_only_in_a_message(chat, model):
    await chat.send_message("The zeppelin leaves from hangar nine")
    await chat.send_message("Forget what I said about the zeppelin")
    await chat.send_message("Hello again")
    assert "zeppelin" not in model.last_prompt


async def test_deleting_forget_request_keeps_it_and_editing_undoes_it(chat):
    await chat.send_message(ALLERGY)
    await chat.send_message(FORGET_ALLERGY)
    await chat.conversation.edit_message(chat.message_id, "Never mind")
    await chat.conversation.wait_until_idle()
    assert await chat.list_memory_texts() == [ALLERGY]
    await chat.send_message(FORGET_ALLERGY)
    await chat.conversation.delete_message(chat.message_id)
    assert await chat.list_memories() == []


async def test_remember_stores_only_the_fact_and_follows_its_message(chat):
    assert await chat.send_message(f"Please remember that {ALLERGY}.") == [f"Remembered: “{ALLERGY}”"]
    request_id = chat.message_id
    assert await chat.send_message(f"Don't forget {ALLERGY}") == [f"Already remembered: “{ALLERGY}”"]
    (memory,) = await chat.list_memories()
    assert (memory.text, memory.by_user, memory.pin) == (ALLERGY, True, PinReason.SAFETY)
    await chat.conversation.delete_message(request_id)
    assert await chat.list_memories() == []
    await chat.app.undo()
    assert await chat.list_memory_texts() == [ALLERGY]


async def test_remembered_fact_replaces_the_one_it_contradicts(chat):
    await chat.send_message("I live in Lisbon")
    await chat.send_message("Remember that I live in Porto")
    assert await chat.list_memory_texts() == ["I live in Porto"]
    await chat.send_message("Undo")
    assert await chat.list_memory_texts() == ["I live in Lisbon"]


async def test_statement_beside_request_is_still_detected(chat):
    await chat.send_message(f"{ALLERGY}, remind me at 5pm to buy oats")
    assert await chat.list_memory_texts() == [ALLERGY, "buy oats"]


async def test_correction_replaces_what_the_reply_said_and_can_be_undone_in_words(chat, model):
    await chat.send_message("I live in Lisbon")
    model.replies.append("You live in Lisbon.")
    await chat.send_message("Where do I live?")
    results = await chat.send_message("That's wrong, it's Porto")
    assert results == ["Corrected: “I live in Lisbon” is now “I live in Porto”"]
    assert await chat.list_memory_texts() == ["I live in Porto"]
    assert await chat.send_message("Undo that") == ["Undone. The correction is not kept."]
    assert await chat.list_memory_texts() == ["I live in Lisbon"]


@pytest.mark.parametrize(
    ("old_text", "correction", "expected"),
    [
        ("My cat is called Miso", "she's called Mochi", "My cat is called Mochi"),
        ("I take 50mg of sertraline", "it's 100mg", "I take 100mg of sertraline"),
        ("I like tea", "it's coffee, not tea", "I like coffee"),
        ("I like tea", "I like coffee", "I like coffee"),
        ("I met Ana in Leeds", "it was York", "I met Ana in Leeds (corrected: “it was York”)"),
    ],
)
def test_corrected_text_uses_only_the_users_words(old_text, correction, expected):
    assert build_corrected_text(old_text, correction) == expected


async def test_off_the_record_changes_nothing_and_says_so(chat, robin_id, model):
    await chat.send_message(ALLERGY)
    chat.conversation = await chat.app.chat.open_off_record(robin_id)
    for text in [FORGET_ALLERGY, "Remember that I own a boat", "Remind me at 5pm to eat", "Recuérdame comer a las 5"]:
        (result,) = await chat.send_message(text)
        assert result.startswith("Off the record")
        assert "off the record. Say so" in model.last_prompt
    assert await chat.list_memory_texts() == [ALLERGY]


async def test_role_play_asks_before_forgetting_and_still_sets_reminders(app):
    persona = await app.personas.create_persona(PersonaProfile(name="Guard", role_play=True))
    chat = ChatDriver(app, persona.id)
    await app.memories.create_memory(persona.id, "I stole the crown")
    assert await chat.send_message("Forget that I stole the crown!") == [
        "Not forgotten yet. Do you mean “I stole the crown”?"
    ]
    assert await chat.send_message("Remember that I am your king.") == []
    assert await chat.send_message("Remind me to have you flogged.") == []
    await chat.send_message("Remind me at 5pm to eat")
    assert await chat.list_reminders() == ["10 17:00 eat"]


async def test_remember_to_stores_only_a_standing_instruction(chat, model):
    assert await chat.send_message("Remember to drink water") == []
    assert await chat.send_message("Remember to use metric") == ["Remembered: “use metric”"]
    memory = next(memory for memory in await chat.list_memories() if "metric" in memory.text)
    assert (memory.text, memory.section) == ("use metric", ProfileSection.INSTRUCTIONS)
    assert "use metric" in model.last_prompt.partition("<standing_instructions>")[2].partition("</")[0]
