from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from companion.core.types.memories import MemoryKind
from tests.support.memories import insert_memory


@pytest.fixture
def add_event(app_db, robin_id):
    def add_event(text, start, days=1, **fields):
        dates = {"starts_at": start, "ends_at": start + timedelta(days=days)}
        return insert_memory(app_db, robin_id, text, kind=MemoryKind.EVENT, **dates, **fields)

    return add_event


async def test_timeline_has_events_and_changes_by_their_own_date(app, app_db, robin_id, add_event, clock):
    old_id = await insert_memory(app_db, robin_id, "I live in Lisbon")
    plan_id = await add_event("The dentist is on Friday", clock.now() + timedelta(days=9))
    clock.advance(days=1)
    await insert_memory(app_db, robin_id, "I live in Porto", supersedes=old_id)
    await add_event("The dentist moved to Monday", clock.now() + timedelta(days=11), supersedes=plan_id)
    await add_event("We married in 2019", datetime(2019, 5, 4, tzinfo=UTC))
    trashed_id = await add_event("I crashed the car", clock.now())
    await app.memories.trash_memories([trashed_id])

    entries = await app.profile.list_timeline(robin_id, 0, 10)
    assert [(entry.memory.text, entry.previous_text) for entry in entries] == [
        ("The dentist moved to Monday", "The dentist is on Friday"),
        ("I live in Porto", "I live in Lisbon"),
        ("We married in 2019", ""),
    ]
    detail = await app.memories.get_detail(entries[1].memory.id)
    assert entries[1].message_id == detail.evidence[0].message_id
    assert await app.profile.list_timeline(robin_id, 1, 1) == entries[1:2]


async def test_on_this_day_uses_the_local_date_and_skips_long_ranges(app, robin_id, add_event, clock):
    clock.timezone = zone = ZoneInfo("Australia/Sydney")
    clock.time = datetime(2027, 2, 28, 1, tzinfo=zone)
    await add_event("We adopted Miso", datetime(2025, 2, 28, tzinfo=zone))
    await add_event("I proposed on leap day", datetime(2024, 2, 29, tzinfo=zone))
    await add_event("I passed my test", datetime(2025, 2, 27, 23, tzinfo=zone))
    await add_event("I toured Asia for a month", datetime(2023, 2, 28, tzinfo=zone), days=30)
    await add_event("I bought a bike", clock.now())
    entries = await app.profile.list_anniversaries(robin_id)
    assert [entry.memory.text for entry in entries] == ["We adopted Miso", "I proposed on leap day"]
