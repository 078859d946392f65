"""Lists the events and changes of the user's life in date order."""

from datetime import datetime, time, timedelta, tzinfo

from companion.core.clock import from_epoch_seconds
from companion.core.types.profile import TimelineEntry
from companion.memory.profile.assignment import IS_MAJOR
from companion.memory.profile.sections import load_memories
from companion.store.sql import execute_sql, to_json_array
from companion.store.transaction import Snapshot

MAX_ANNIVERSARIES = 5
MAX_ANNIVERSARY_YEARS = 100
MAX_ANNIVERSARY_SPAN = timedelta(days=2)
"""An event with a longer date range, such as "last summer", has no single anniversary."""

_FIRST_MESSAGE = """
    FROM evidence CROSS JOIN message ON message.id = message_id
    WHERE memory_id = memory.id AND +active ORDER BY message.time, message.id
"""
_PREDECESSOR = "FROM memory old WHERE old.superseded_by = memory.id AND +old.status = 'superseded' ORDER BY old.id DESC"
# A plan that was superseded before its date never happened.
_ENTRIES = f"""
    SELECT id, starts_at, ends_at, importance,
        coalesce(starts_at, (SELECT message.time {_FIRST_MESSAGE}), said_at) AS time
    FROM memory NOT INDEXED
    WHERE (status = 'live' OR status = 'superseded' AND superseded_by)
    AND subject = 'user' AND coalesce(persona_id, ?1) = ?1
    AND kind IN ('fact', 'event') AND section IS NOT 'instructions'
    AND (
        kind = 'event' AND (section IS NOT NULL OR coalesce(section_source, 'user') = 'user' OR {IS_MAJOR})
        OR abs(impact) >= 7
        OR id IN (SELECT superseded_by FROM memory WHERE status = 'superseded')
    )
    AND (
        status = 'live' OR starts_at IS NULL
        OR starts_at <= (SELECT new.said_at FROM memory new WHERE new.id = memory.superseded_by)
    )
"""
_SELECT_DETAILS = (
    f"SELECT (SELECT old.text {_PREDECESSOR}), (SELECT message.id {_FIRST_MESSAGE}) FROM memory WHERE id = ?"
)


def list_timeline(db: Snapshot, persona_id: int, offset: int, limit: int) -> list[TimelineEntry]:
    """Return one page of events and changes, latest first."""
    query = f"SELECT id, time FROM ({_ENTRIES}) ORDER BY time DESC, id DESC LIMIT ?2 OFFSET ?3"
    return _load_entries(db, dict(execute_sql(db, query, persona_id, limit, offset)))


def list_anniversaries(db: Snapshot, persona_id: int, zone: tzinfo) -> list[TimelineEntry]:
    """Return the most important entries that fell on today's date in `zone` in an earlier year."""
    query = f"""
        WITH entry AS MATERIALIZED ({_ENTRIES}),
            day AS MATERIALIZED (
                SELECT json_extract(value, '$[0]') AS start, json_extract(value, '$[1]') AS finish FROM json_each(?2)
            )
        SELECT id, time FROM day CROSS JOIN entry ON time >= start AND time < finish
        WHERE start > (SELECT min(time) FROM entry) - ?3 AND coalesce(ends_at - starts_at, 0) <= ?3
        ORDER BY importance DESC, time DESC LIMIT {MAX_ANNIVERSARIES}
    """
    days = to_json_array(_list_anniversary_ranges(db.now, zone))
    return _load_entries(db, dict(execute_sql(db, query, persona_id, days, MAX_ANNIVERSARY_SPAN.total_seconds())))


def _list_anniversary_ranges(now: datetime, zone: tzinfo) -> list[tuple[float, float]]:
    """Return today's date in each earlier year, as epoch seconds. 29 February is marked on the 28th if need be."""
    today = now.astimezone(zone).date()
    ends_february = (today.month, (today + timedelta(days=1)).month) == (2, 3)
    ranges = []
    for year in range(today.year - MAX_ANNIVERSARY_YEARS, today.year):
        month_start = datetime.combine(today.replace(year=year, day=1), time(), zone)
        start = month_start + timedelta(days=today.day - 1)
        end = month_start.replace(month=3) if ends_february else start + timedelta(days=1)
        ranges.append((start.timestamp(), end.timestamp()))
    return ranges


def _load_entries(db: Snapshot, times: dict[int, float]) -> list[TimelineEntry]:
    entries = []
    for memory in load_memories(db, list(times)):
        previous_text, message_id = execute_sql(db, _SELECT_DETAILS, memory.id).fetchone()
        entry_time = from_epoch_seconds(times[memory.id])
        entries.append(
            TimelineEntry(memory=memory, time=entry_time, previous_text=previous_text or "", message_id=message_id)
        )
    return entries
