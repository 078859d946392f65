import asyncio

import pytest

from companion.core.errors import InputError, ModelError, ModelErrorKind
from companion.core.ports import StreamEnd, StreamRestart
from companion.core.types.messages import MAX_MESSAGE_CHARACTERS, DeliveryStatus, Role
from companion.core.types.turns import ReplyUpdated, TurnEnded, TurnStarted
from companion.store import message_tree
from tests.support.polling import wait_until

UNREACHABLE_ERROR = ModelError("The model is not running.", "Start it.", ModelErrorKind.UNREACHABLE)


@pytest.fixture
def chat(app, robin_id):
    return app.chat.open(robin_id)


@pytest.fixture
def chat_events(chat):
    events = []
    chat.subscribe(events.append)
    return events


async def list_message_texts(chat):
    return [message.text for message in await chat.list_messages()]


def list_streamed_texts(events):
    return [event.text for event in events if isinstance(event, ReplyUpdated)]


async def test_reply_streams_and_persists_across_restart(app, open_app, robin_id, model, run_turn, chat_events):
    model.replies.append("Hello, Sam.")
    await run_turn("Hello")
    assert list_streamed_texts(chat_events) == ["Hello,", "Hello, Sam."]
    assert [type(event) for event in chat_events if isinstance(event, TurnStarted | TurnEnded)] == [
        TurnStarted,
        TurnEnded,
    ]
    await app.close()
    assert await list_message_texts((await open_app()).chat.open(robin_id)) == ["Hello", "Hello, Sam."]


async def test_message_burst_gets_one_reply(chat, model):
    model.replies.append(asyncio.Event())
    await chat.send_message("one")
    await wait_until(lambda: model.requests)
    await asyncio.gather(chat.send_message("two"), chat.send_message("three"))
    await chat.wait_until_idle()
    assert await list_message_texts(chat) == ["one", "two", "three", "I see."]
    assert model.requests[-1].messages[-1].text.endswith("one\n\ntwo\n\nthree")


async def test_messages_sent_during_reply_get_one_subsequent_reply(chat, model, chat_events):
    resume_event = asyncio.Event()
    model.replies.append(["Let me", resume_event, " think."])
    await chat.send_message("one")
    await wait_until(lambda: list_streamed_texts(chat_events))
    await chat.send_message("two")
    await chat.send_message("three")
    resume_event.set()
    await chat.wait_until_idle()
    assert await list_message_texts(chat) == ["one", "Let me think.", "two", "three", "I see."]
    assert len(model.requests) == 2


async def test_stop_keeps_partial_reply(chat, model, chat_events):
    model.replies.append(["So far so", asyncio.Event(), " good"])
    await chat.send_message("Go")
    await wait_until(lambda: "So far so" in list_streamed_texts(chat_events))
    assert await list_message_texts(chat) == ["Go", "So far so"]
    await chat.stop()
    reply = (await chat.list_messages())[-1]
    assert (reply.text, reply.delivery, chat.is_replying) == ("So far so", DeliveryStatus.STOPPED, False)


async def test_failed_reply_keeps_partial_text_and_can_be_regenerated(chat, model, run_turn):
    model.replies.append(["Half a", UNREACHABLE_ERROR])
    await run_turn("Go")
    failed_reply = (await chat.list_messages())[-1]
    assert (failed_reply.text, failed_reply.delivery) == ("Half a", DeliveryStatus.FAILED)
    assert failed_reply.remark == "The model is not running. Start it."
    await chat.regenerate_reply(failed_reply.id)
    await chat.wait_until_idle()
    retried_reply = (await chat.list_messages())[-1]
    assert (retried_reply.text, retried_reply.version_ids) == ("I see.", (failed_reply.id, retried_reply.id))


async def test_message_sent_during_outage_is_answered_with_next_message(chat, model, run_turn):
    model.replies.append(UNREACHABLE_ERROR)
    await run_turn("one")
    await run_turn("two")
    assert await list_message_texts(chat) == ["one", "two", "I see."]
    assert model.last_prompt.endswith("one\n\ntwo")


async def test_empty_or_truncated_reply_sets_remark(chat, model, run_turn):
    model.replies.extend([" ", ["And then", StreamEnd(truncated=True)]])
    await run_turn("one")
    assert "empty answer" in (await chat.list_messages())[-1].remark
    await run_turn("two")
    assert "length limit" in (await chat.list_messages())[-1].remark


async def test_stream_restart_discards_reasoning_text(app, robin_id, chat, model, run_turn):
    model.replies.append(["Zanzibar, perhaps.", StreamRestart(), "Hello."])
    await run_turn("Hi")
    assert await list_message_texts(chat) == ["Hi", "Hello."]
    assert await app.search.search_messages(robin_id, "Zanzibar") == []


async def test_replaced_reply_is_excluded_from_prompts_until_reselected(app, robin_id, chat, model, run_turn):
    model.replies.extend(["Try Oslo.", "Try Rome."])
    await run_turn("Where should I travel?")
    oslo = (await chat.list_messages())[-1]
    await chat.regenerate_reply(oslo.id)
    await chat.wait_until_idle()
    await run_turn("Which city did you say I should try?")
    assert all("Oslo" not in message.text for request in model.requests for message in request.messages)
    assert not [hit for hit in await app.search.recall_hits(robin_id, "Should I try Oslo?") if "Oslo" in hit.text]
    rome_branch = await chat.list_messages()
    await chat.select_version(oslo.id)
    assert await list_message_texts(chat) == ["Where should I travel?", "Try Oslo."]
    await chat.select_version(rome_branch[1].id)
    assert await chat.list_messages() == rome_branch


async def test_edit_creates_version_and_new_reply(chat, model, run_turn):
    first = await run_turn("I like tee")
    await run_turn("And you?")
    await chat.edit_message(first.id, "I like tea")
    await chat.wait_until_idle()
    edited_message, reply = await chat.list_messages()
    assert (edited_message.text, edited_message.version_ids, reply.role) == (
        "I like tea",
        (first.id, edited_message.id),
        Role.PERSONA,
    )
    assert "tee" not in model.last_prompt.split("</context>")[-1]


async def test_delete_clears_stored_prompts_and_undo_restores_position(app, chat, model, run_turn):
    model.replies.append("Zanzibar!")
    await run_turn("one")
    deleted_message = (await chat.list_messages())[-1]
    await run_turn("two")
    answer = (await chat.list_messages())[-1]
    await chat.delete_message(deleted_message.id)
    assert (await chat.get_trace(answer.id)).prompt == ()
    await run_turn("three")
    assert "Zanzibar" not in model.last_prompt
    await app.undo()
    assert await list_message_texts(chat) == ["one", "Zanzibar!", "two", "I see.", "three", "I see."]


async def test_undoing_last_message_deletion_creates_no_extra_versions(app, chat, run_turn):
    await run_turn("one")
    await chat.delete_message((await chat.list_messages())[-1].id)
    await run_turn("two")
    await app.undo()
    assert [(m.text, m.version_ids) for m in await chat.list_messages()] == [
        (t, ()) for t in ("one", "I see.", "two", "I see.")
    ]


async def test_pagination_supports_before_and_after(chat, run_turn):
    messages = [await run_turn(f"number {n}") for n in range(4)]
    assert [m.text for m in await chat.list_messages(before=messages[2].id, limit=2)] == ["number 1", "I see."]
    assert [m.text for m in await chat.list_messages(after=messages[2].id, limit=2)] == ["I see.", "number 3"]


async def test_reply_interrupted_by_crash_is_marked_failed_at_startup(app, app_db, open_app, robin_id):
    await app_db.write(message_tree.append_message, robin_id, Role.PERSONA, "I was say", DeliveryStatus.STREAMING)
    await app.close()
    (reply,) = await (await open_app()).chat.open(robin_id).list_messages()
    assert (reply.text, reply.delivery) == ("I was say", DeliveryStatus.FAILED)


@pytest.mark.parametrize("text", ["  \n", "x" * (MAX_MESSAGE_CHARACTERS + 1)], ids=["blank", "huge"])
async def test_send_rejects_blank_or_oversized_text(chat, text):
    with pytest.raises(InputError):
        await chat.send_message(text)
    assert await chat.list_messages() == []


async def test_off_record_chat_recalls_memories_without_writing_to_disk(app, app_paths, robin_id, model, run_turn):
    await run_turn("The spare key is under the blue flowerpot")
    await app.run_pending_work()

    def read_db_files():
        return {path: path.read_bytes() for path in app_paths.data.glob("companion.db*") if "shm" not in path.name}

    original_files = read_db_files()
    private_chat = await app.chat.open_off_record(robin_id)
    await private_chat.save_draft("Zanzibar")
    await private_chat.send_message("I live in Zanzibar. Where is the spare key?")
    await private_chat.wait_until_idle()
    reply = (await private_chat.list_messages())[-1]
    assert reply.text == "I see."
    assert "blue flowerpot" in model.last_prompt
    assert any("blue flowerpot" in entry.text for entry in (await private_chat.get_trace(reply.id)).context_items)
    await private_chat.close()
    assert read_db_files() == original_files
