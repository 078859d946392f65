from datetime import UTC, datetime

import pytest

from companion.core.errors import ModelError
from companion.proactive.core.reminder_splitter import ReminderSplitter

DENTIST = "Remind me about the dentist tomorrow at 3"
PILLS = "Remind me every day at 20:00 to take my pills"
SPANISH = "Recuérdame mañana a las 10 pagar la luz"
CORRECTION = "Correction: no reminder was set here, whatever this reply says."


async def test_reminder_shows_exact_time_and_is_cancelled_from_chat(chat, model):
    assert await chat.send_message(DENTIST) == ["Reminder set for Thursday 11 June 2026 at 15:00: “the dentist”"]
    assert '"the dentist" is set for Thursday 11 June 2026 at 15:00' in model.last_prompt
    await chat.send_message(PILLS)
    assert await chat.send_message("Cancel the dentist reminder") == ["Reminder cancelled: “the dentist”"]
    assert await chat.list_memory_texts() == ["take my pills"]
    await chat.conversation.undo_request((await chat.list_results(chat.message_id))[0].id)
    assert await chat.list_reminders() == ["10 20:00 take my pills", "11 15:00 the dentist"]
    await chat.send_message("Which reminders do I have?")
    assert 'Waiting reminder: "take my pills"' in model.last_prompt
    await chat.send_message("Delete all my reminders")
    assert await chat.list_reminders() == []


async def test_moves_keep_what_they_do_not_name(chat):
    await chat.send_message(PILLS)
    await chat.send_message(DENTIST)
    for text, expected in [
        ("Actually, make it 4", "Thursday 11 June 2026 at 16:00: “the dentist”"),
        ("Move the dentist reminder to Friday", "Friday 12 June 2026 at 16:00: “the dentist”"),
        ("Push it back by an hour", "Friday 12 June 2026 at 17:00: “the dentist”"),
        (
            "Change my reminder to take my pills to 9",
            "Wednesday 10 June 2026 at 21:00, then every day: “take my pills”",
        ),
    ]:
        assert await chat.send_message(text) == [f"Reminder moved to {expected}"]
    await chat.send_message("undo")
    assert await chat.list_reminders() == ["10 20:00 take my pills", "12 17:00 the dentist"]


async def test_missing_time_is_asked_for(chat, model):
    (question,) = await chat.send_message("Remind me to call Mum")
    assert "When should it come?" in question
    assert "Ask when" in model.last_prompt
    assert await chat.list_memories() == []
    await chat.send_message("tomorrow at 6pm please")
    assert await chat.list_reminders() == ["11 18:00 call Mum"]


async def test_unclear_cancellation_is_asked_about(chat):
    for text in (DENTIST, PILLS, "Nice weather"):
        await chat.send_message(text)
    assert len(await chat.send_message("Cancel the reminder")) == len(await chat.list_reminders()) == 2
    await chat.send_message("the second one")
    assert await chat.list_reminders() == ["10 20:00 take my pills"]


async def test_regenerating_does_not_repeat_request(chat):
    await chat.send_message(DENTIST)
    await chat.send_message("Push it back by an hour")
    await chat.conversation.regenerate_reply(chat.message_id + 1)
    await chat.conversation.wait_until_idle()
    assert await chat.list_reminders() == ["11 16:00 the dentist"]


async def test_model_reads_other_language_before_reply(chat, model):
    model.choose_answer = lambda _: "Yes"
    model.structured_responses.append({"action": "remind", "subject": "pagar la luz", "when": "tomorrow at 10:00"})
    assert await chat.send_message(SPANISH) == ["Reminder set for Thursday 11 June 2026 at 10:00: “pagar la luz”"]
    assert '"pagar la luz" is set for' in model.last_prompt


async def test_request_that_gate_misses_is_read_after_reply(chat, model):
    model.choose_answer = lambda _: "Yes"
    model.structured_responses.append({"action": "remind", "subject": "ostaa maitoa", "when": "tomorrow at 8am"})
    await chat.send_message("Muistuta minua huomenna kello 8 ostaa maitoa")
    assert [bool(request.schema) for request in model.requests] == [False, True]
    assert await chat.list_reminders() == ["11 08:00 ostaa maitoa"]
    assert await chat.list_memory_texts() == ["ostaa maitoa"]


@pytest.mark.parametrize("is_capable", [False, True])
async def test_unread_request_is_reported_and_claim_corrected(chat, model, is_capable):
    model.choose_answer = (lambda _: "Yes") if is_capable else None
    model.default_structured_response = ModelError("Down.")
    model.replies.append("Claro, te lo recordaré mañana.")
    (result,) = await chat.send_message(SPANISH)
    assert result.startswith("No reminder was set")
    assert await chat.describe_results(chat.message_id + 1) == [CORRECTION]
    assert await chat.list_memories() == []


async def test_only_unfounded_claims_are_corrected(chat, model):
    for text, reply, expected in [
        ("My exam is on Friday", "Good luck! I'll remind you on Thursday.", [CORRECTION]),
        ("Hello", "That reminds me of a song. Shall I remind you?", []),
        (DENTIST, "I'll remind you tomorrow.", []),
        ("Thanks", "I'll remind you about the dentist.", []),
    ]:
        model.replies.append(reply)
        await chat.send_message(text)
        assert await chat.describe_results(chat.message_id + 1) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("at 5pm to call Mum and at 7 to eat", ["10 17:00 call Mum", "10 19:00 eat"]),
        ("tomorrow at 8am to call Mum and Dad, and at 3 to eat", ["11 08:00 call Mum and Dad", "11 15:00 eat"]),
        ("to call Mum at 5pm and feed the cat at 7pm", ["10 17:00 call Mum", "10 19:00 feed the cat"]),
        ("to call Mum tomorrow and to pay the rent on Friday", ["11 09:00 call Mum", "12 09:00 pay the rent"]),
        ("at 5pm to call Mum and remind me tomorrow to eat", ["10 17:00 call Mum", "11 09:00 eat"]),
        ("at 5pm to call Mum and remind me to eat", ["10 17:00 call Mum", "? eat"]),
        ("tomorrow at 2 to nap, at 4 to run and at 6 to eat", ["11 14:00 nap", "11 16:00 run", "11 18:00 eat"]),
        ("every Friday at 8am to run and at 8pm to eat", ["12 08:00 run", "12 20:00 eat"]),
        ("on Friday and on Monday at 5pm to run", ["12 17:00 run", "15 17:00 run"]),
        ("to run at 5pm on Friday and Monday", ["12 17:00 run", "15 17:00 run"]),
        ("at 5pm to call Mum and book a table for Friday", ["10 17:00 call Mum and book a table for Friday"]),
        ("to buy salt and pepper tomorrow", ["11 09:00 buy salt and pepper"]),
        ("at 5pm to call Mum and to thank her", ["10 17:00 call Mum and to thank her"]),
        ("every Monday and Friday at 8am to run", ["12 08:00 run"]),
        ("to take my pills every day at 8am and 8pm", ["11 08:00 take my pills", "10 20:00 take my pills"]),
        ("tomorrow, at 5pm, to eat", ["11 17:00 eat"]),
    ],
)
def test_sentence_is_split_into_reminders(words, expected):
    reminders = ReminderSplitter(datetime(2026, 6, 10, 12, tzinfo=UTC), UTC).parse_reminders(f"Remind me {words}")
    assert [
        f"{due} {reminder.subject}"
        for reminder in reminders
        for due in [f"{schedule.due_at:%d %H:%M}" for schedule in reminder.schedules] or ["?"]
    ] == expected


async def test_two_reminders_in_one_sentence_are_both_set(chat):
    assert len(await chat.send_message("Remind me tomorrow at 5 to call Mum and at 7 to feed the cat")) == 2
    assert await chat.list_reminders() == ["11 17:00 call Mum", "11 19:00 feed the cat"]


async def test_model_reads_further_reminders_only_from_the_message(chat, model):
    model.choose_answer = lambda _: "Yes"
    first = {"subject": "pagar la luz", "when": "tomorrow at 10:00"}
    more = [first, {"subject": "comprar pan", "when": "tomorrow at 18:00"}, {"subject": "la posta", "when": "at 11:00"}]
    model.structured_responses.append({"action": "remind", **first, "more": more})
    await chat.send_message(f"{SPANISH} y a las 18 comprar pan")
    assert await chat.list_reminders() == ["11 10:00 pagar la luz", "11 18:00 comprar pan"]
