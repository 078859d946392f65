import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.errors import InputError
from companion.core.types.personas import LoreEntry, SecondaryKeyLogic, split_lore_keys
from companion.persona import lorebook, repository
from companion.persona.key_matcher import LoreKeyMatcher
from companion.persona.lore import select_lore


@pytest.fixture
def trigger_lore(db, persona_id):
    async def add_and_select(entries, *texts, budget=1000, **profile):
        await db.write(lorebook.add_entries, persona_id, entries)
        await db.write(repository.update_persona, persona_id, profile, False)
        return await db.read(select_lore, persona_id, texts, budget, "Sam")

    return add_and_select


@pytest.mark.parametrize(
    ("fields", "text", "should_trigger"),
    [
        ({"keys": ("old mill",)}, "By the Old Mill.", True),
        ({"keys": ("old mill",)}, "an old, bold mill", False),
        ({"keys": ("king",)}, "I like baking", False),
        ({"keys": ("king",), "whole_words": False}, "I like baking", True),
        ({"keys": ("Rose",), "case_sensitive": True}, "a rose for Rosemary", False),
        ({"keys": ("Rose",), "case_sensitive": True}, "a rose for Rose", True),
        ({"keys": ("東京",)}, "明日東京に行く", True),
        ({"keys": ("king's road",)}, "the King’s Road", True),
        ({"keys": ("cafe\u0301",)}, "the caf\u00e9", True),
        ({"keys": ("a.c",)}, "abc", False),
        ({"keys": ("/dragons?/i",)}, "DRAGON", True),
        ({"keys": ("/dragons?/",)}, "DRAGON", False),
        ({"keys": ("/(?<who>elf)[^]s/",)}, "elf\ns", True),
        ({"keys": ("/(/", "elf")}, "elf", True),
        ({"keys": ("{{user}}",)}, "ask Sam", True),
        ({"constant": True}, "", True),
        ({"constant": True, "enabled": False}, "", False),
        ({"constant": True, "chance": 0}, "", False),
        ({"keys": ("a",), "second_keys": ("b", "c")}, "a", False),
        ({"keys": ("a",), "second_keys": ("b", "c")}, "a b", True),
        ({"keys": ("a",), "second_keys": ("b", "c"), "needs": SecondaryKeyLogic.ALL}, "a b", False),
        ({"keys": ("a",), "second_keys": ("b", "c"), "needs": SecondaryKeyLogic.NOT_ALL}, "a b", True),
        ({"keys": ("a",), "second_keys": ("b", "c"), "needs": SecondaryKeyLogic.NONE}, "a b", False),
    ],
)
async def test_entry_triggers_according_to_keys_and_options(trigger_lore, fields, text, should_trigger):
    assert (
        await trigger_lore([LoreEntry(content="@@depth 4\n{{char}} knows", **fields)], text)
        == ["Robin knows"] * should_trigger
    )


async def test_entry_depth_overrides_default_scan_depth(trigger_lore):
    entries = [LoreEntry(keys=("elf",), content="near"), LoreEntry(keys=("elf",), content="far", depth=3)]
    assert await trigger_lore(entries, "elf", "one", "two") == ["far"]


async def test_priority_allocates_budget_and_order_sorts_output(trigger_lore):
    entries = [
        LoreEntry(keys=("elf",), content="dropped text here", priority=1, order=1),
        LoreEntry(keys=("elf",), content="second text here", priority=9, order=3),
        LoreEntry(keys=("elf",), content="second text here", priority=8, order=3),
        LoreEntry(keys=("elf",), content="too long " * 50, priority=7),
        LoreEntry(keys=("elf",), content="first text here", priority=5, order=2),
    ]
    assert await trigger_lore(entries, "elf", budget=7) == ["first text here", "second text here"]
    assert await trigger_lore([], "elf", lore_tokens=3) == ["second text here"]


async def test_recursive_scan_respects_entry_flags(trigger_lore):
    entries = [
        LoreEntry(keys=("elf",), content="forest{{hidden_key:river}}"),
        LoreEntry(keys=("river",), content="elf boat", starts_chain=False),
        LoreEntry(keys=("boat",), content="after a dead end"),
        LoreEntry(keys=("forest",), content="stays out of chains", joins_chain=False),
    ]
    assert await trigger_lore(entries, "elf") == ["forest"]
    assert await trigger_lore([], "elf", lore_chains=True) == ["forest", "elf boat"]


@pytest.mark.timeout(60)
async def test_pathological_patterns_do_not_block_selection(trigger_lore):
    slow_patterns = [rf"/^(a|aa)+(?:\1|{n})*$/" for n in range(2000)]
    oversized_patterns = ["/((a{999}){999}){999}/", "/a{999999999}/", "/(?R)/", "/" + "(" * 450 + ")" * 450 + "b/"]
    oversized_patterns += ["/" + "(" * 40 + "b" + end * 40 + "/" for end in (")+", "){1,}", "){1,2}")]
    entries = [LoreEntry(keys=(key,), content="never") for key in oversized_patterns + slow_patterns]
    assert await trigger_lore([*entries, LoreEntry(keys=("tea",), content="still fires")], "a" * 80 + "! tea") == [
        "still fires"
    ]


@given(st.text("ab()[]{}|*+?\\^$<=!:,19"), st.text("ab"))
def test_matcher_returns_bool_for_arbitrary_pattern(pattern, text):
    assert LoreKeyMatcher().matches_key(f"/{pattern}/i", text, False, True) in (True, False)


def test_split_keys_handles_commas_and_patterns():
    assert split_lore_keys(" elf, old mill ,, /a{1,2}/i, and/or，東京") == (
        "elf",
        "old mill",
        "/a{1,2}/i",
        "and/or",
        "東京",
    )


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (LoreEntry(keys=("a",), content=" "), "Write what"),
        (LoreEntry(content="a"), "at least one key"),
        (LoreEntry(keys=("/(/",), content="a"), "faulty"),
    ],
)
async def test_save_rejects_entry_that_cannot_trigger(db, persona_id, entry, cause):
    with pytest.raises(InputError, match=cause):
        await db.write(lorebook.save_entry, persona_id, entry, None)
