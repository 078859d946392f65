from hypothesis import given
from hypothesis import strategies as st

from companion.memory.index.chunking import MAX_CHUNK_BYTES, split_memory, split_text


@given(st.lists(st.sampled_from(["word ", "Sentence. ", "\n\n", "漢字", "😀", "x" * 300, "。"]), max_size=600))
def test_split_text_respects_size_limit_and_preserves_content(parts):
    text = "".join(parts)
    chunks = split_text(text)
    assert all(0 < len(chunk.encode()) <= MAX_CHUNK_BYTES for chunk in chunks)
    output = iter("".join(chunks))
    assert all(character in output for character in "".join(text.split()))


def test_split_memory_returns_chunk_per_topic_line():
    assert split_memory("topic", "Pets", "# Pets\n\n- Miso is a cat\n---\n## Dogs\n1. Biscuit barks") == [
        "Miso is a cat",
        "Biscuit barks",
    ]


def test_split_memory_returns_one_chunk_for_skill():
    assert split_memory("skill", "Tea", "# Tea\nHow to brew it.\n\n1. Boil water") == ["Tea: How to brew it."]
