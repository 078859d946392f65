import asyncio

import pytest

from companion.core.types.messages import MAX_MESSAGE_CHARACTERS
from companion.voice.sentence_stream import MAX_CHUNK_CHARACTERS, SentenceStream

CASES = [
    ("Hello there. How are you?", ["Hello there.", "How are you?"]),
    ("Dr. Lee paid 3.50 for it. Fine.", ["Dr. Lee paid 3.50 for it.", "Fine."]),
    ("# Plan\n- **Buy** milk\n2. Call _Mum_ today\n> Be kind", ["Plan", "Buy milk", "Call Mum today", "Be kind"]),
    ("Try this:\n```py\nprint('Hi. There.')\n```\nDone.", ["Try this:", "Done."]),
    ("Run `ls. -l` now.", ["Run now."]),
    ("See [the map](https://a.example/b_c) or www.example.com. Go.", ["See the map or.", "Go."]),
    ("![A cat](https://a.example/c.png) Cute.", ["Cute."]),
    ("Lovely 🎉👩‍👩‍👧 day :) ❤️", ["Lovely day"]),
    ("*She looks up. A pause.* Hello. *waves*", ["Hello."]),
    ("Oh *laughs softly* that was good.", ["Oh that was good."]),
    ("I do *not* mind. *That* is all.", ["I do not mind.", "That is all."]),
    ("I love *cats*.", ["I love cats."]),
    ('"Hi," *she says, turning.* "Sit."', ['"Hi," "Sit."']),
    ("<think>They seem sad. Be kind.</think>Hello.", ["Hello."]),
    ("Well. *leans in and", ["Well."]),
    ("So 2 * 3 is 6.", ["So 2 * 3 is 6."]),
    ("你好。今天好吗？", ["你好。", "今天好吗？"]),
    ("*nods* 🙂\n---", []),
    (
        "That sounds like a lovely plan, and I hope it goes well. If it rains all day long, you can stay in and read.",
        [
            "That sounds like a lovely plan,",
            "and I hope it goes well.",
            "If it rains all day long, you can stay in and read.",
        ],
    ),
]


async def collect_sentences(texts):
    stream = SentenceStream()

    async def write_texts():
        for text in texts:
            stream.update_text(text)
            # Wait for the consumer, so that it processes every prefix of the text.
            while stream._updated_event.is_set():
                await asyncio.sleep(0)
        stream.mark_complete()

    write_task = asyncio.create_task(write_texts())
    sentences = [sentence async for sentence in stream]
    await write_task
    return sentences


@pytest.mark.parametrize(("text", "expected"), CASES)
async def test_markup_is_removed_from_whole_and_streamed_text(text, expected):
    assert await collect_sentences([text]) == expected
    assert await collect_sentences(text[: end + 1] for end in range(len(text))) == expected


async def test_sentence_is_yielded_before_next_is_complete():
    stream = SentenceStream()
    stream.update_text("Good morning. I")
    assert await anext(stream) == "Good morning."


@pytest.mark.parametrize("markup", ["](", "![", "<a", "*a ", "`a", "> "])
async def test_maximum_length_unclosed_markup_is_processed(markup):
    assert (await collect_sentences([(markup * MAX_MESSAGE_CHARACTERS)[:MAX_MESSAGE_CHARACTERS] + "\nThe end."]))[
        -1
    ] == "The end."


async def test_unpunctuated_text_is_split_into_chunks():
    chunks = await collect_sentences(["word " * 1000])
    assert max(map(len, chunks)) <= MAX_CHUNK_CHARACTERS
    assert " ".join(chunks).split() == ["word"] * 1000
