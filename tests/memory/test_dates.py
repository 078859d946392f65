from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.memory.dates import find_period, is_past_tense

LISBON, KAMCHATKA, LOS_ANGELES = map(ZoneInfo, ["Europe/Lisbon", "Asia/Kamchatka", "America/Los_Angeles"])
WEDNESDAY = datetime(2026, 6, 10, 12, 30)  # noqa: DTZ001


def parse_local_time(text, zone):
    return datetime.fromisoformat(text if text[4:5] == "-" else f"2026-{text}").replace(tzinfo=zone)


@pytest.mark.parametrize("zone", [LISBON, KAMCHATKA, LOS_ANGELES])
@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("I moved yesterday", "06-09", "06-10"),
        ("the day before yesterday", "06-08", "06-09"),
        ("the day after tomorrow", "06-12", "06-13"),
        ("last Tuesday", "06-09", "06-10"),
        ("last Wednesday", "06-03", "06-04"),
        ("next Monday", "06-15", "06-16"),
        ("Friday next week", "06-19", "06-20"),
        ("I saw her on Friday", "06-05", "06-06"),
        ("I'm seeing her on Friday", "06-12", "06-13"),
        ("got a job interview on Tuesday", "06-16", "06-17"),
        ("Interview on Tuesday", "06-16", "06-17"),
        ("I was ill, but the exam is on Tuesday", "06-16", "06-17"),
        ("I'm worried about Friday", "06-12", "06-13"),
        ("I've booked a table for Friday", "06-12", "06-13"),
        ("see you on sat", "06-13", "06-14"),
        ("I'll be away from Monday to Thursday", "06-15", "06-19"),
        ("I'll be away from Tuesday until Friday", "06-16", "06-20"),
        ("last weekend", "06-06", "06-08"),
        ("this weekend", "06-13", "06-15"),
        ("last week", "06-01", "06-08"),
        ("the week before last", "05-25", "06-01"),
        ("next month", "07-01", "08-01"),
        ("last year", "2025-01-01", "01-01"),
        ("Dad died in March", "03-01", "04-01"),
        ("I'm flying in March", "2027-03-01", "2027-04-01"),
        ("what happened in may", "05-01", "06-01"),
        ("in March", "03-01", "04-01"),
        ("last June", "2025-06-01", "2025-07-01"),
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("October last year", "2025-10-01", "2025-11-01"),
        ("the first week of June", "06-01", "06-08"),
        ("the last week of August 2023", "2023-08-25", "2023-09-01"),
        ("the second week of May", "05-08", "05-15"),
        ("at the end of April", "04-21", "05-01"),
        ("last summer", "2025-06-01", "2025-09-01"),
        ("two summers ago", "2024-06-01", "2024-09-01"),
        ("in the summer of 2021", "2021-06-01", "2021-09-01"),
        ("last winter", "2025-12-01", "03-01"),
        ("three days ago", "06-07", "06-08"),
        ("a few days ago", "06-05", "06-09"),
        ("2 months ago", "04-01", "05-01"),
        ("in the last 3 days", "06-07", "06-11"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("19.01.2024", "2024-01-19", "2024-01-20"),
        ("1/19/24", "2024-01-19", "2024-01-20"),
        ("2024-01-19", "2024-01-19", "2024-01-20"),
        ("我在2024年1月19日搬家", "2024-01-19", "2024-01-20"),
        ("8 May 2023", "2023-05-08", "2023-05-09"),
        ("on 8 May, 2023?", "2023-05-08", "2023-05-09"),
        ("May 8th, 2023", "2023-05-08", "2023-05-09"),
        ("it was the 29th of February", "2024-02-29", "2024-03-01"),
        ("surgery is on the 9th", "07-09", "07-10"),
        ("last Christmas", "2025-12-25", "2025-12-26"),
        ("last night", "06-09 18:00", "06-10 06:00"),
        ("this morning", "06-10 06:00", "06-10 12:00"),
        ("tomorrow evening", "06-11 18:00", "06-12"),
    ],
)
def test_find_period_parses_date_expressions(text, start, end, zone):
    period = find_period(text, WEDNESDAY.replace(tzinfo=zone).astimezone(UTC), zone)
    assert (period.start, period.end) == (parse_local_time(start, zone), parse_local_time(end, zone))
    assert period.start.tzinfo is UTC


@pytest.mark.parametrize(
    ("annotated_text", "expected"),
    [
        ("call Ana [tomorrow at 9] please", "06-11 09:00"),
        ("[Friday at 9]", "06-12 09:00"),
        ("[at 3 on Friday] to pay", "06-12 15:00"),
        ("[tomorrow evening at 7:30]", "06-11 19:30"),
        ("[tomorrow at 6 in the morning]", "06-11 06:00"),
        ("[tomorrow afternoon at 2]", "06-11 14:00"),
        ("[tonight at 9] to lock up", "06-10 21:00"),
        ("[tonight at 1]", "06-11 01:00"),
        ("[at 9]", "06-10 21:00"),
        ("[at 9am]", "06-11 09:00"),
        ("[at 12am]", "06-11 00:00"),
        ("[at 17:45]", "06-10 17:45"),
        ("[tomorrow at noon]", "06-11 12:00"),
        ("[at half past four]", "06-10 16:30"),
        ("[June 20 at 8pm]", "06-20 20:00"),
        ("[in 2 hours] to stretch", "06-10 14:30"),
        ("[in half an hour]", "06-10 13:00"),
        ("[in an hour and a half]", "06-10 14:00"),
        ("[in 45 mins]", "06-10 13:15"),
        ("[in 2 days at 10]", "06-12 10:00"),
    ],
)
def test_find_period_returns_time_of_day_and_span(annotated_text, expected):
    text = annotated_text.replace("[", "").replace("]", "")
    period = find_period(text, WEDNESDAY.replace(tzinfo=LISBON), LISBON, prefer_future=True)
    assert (period.start, period.end - period.start) == (parse_local_time(expected, LISBON), timedelta(minutes=1))
    assert period.span == (annotated_text.index("["), annotated_text.index("]") - 1)


@pytest.mark.parametrize(
    "text",
    [
        "may I ask something",
        "we march on",
        "I sat down in the sun",
        "this may hurt",
        "those 2 may work",
        "a letter from Jan",
        "a present from April's mother",
        "April is my sister",
        "I got it from June",
        "the last sun ray",
        "on the 3rd floor",
        "I read it in two days",
        "I moved out at 19",
        "I started piano at 7",
        "look at 3 examples",
        "in 2000 words",
        "version 1.2.2024.5",
        "31 February 2024",
        "the score was 2:10",
        "good morning, good night",
        "I fall asleep fast",
        "the last week of school",
        "9999 years ago",
        "",
    ],
)
def test_find_period_returns_none_for_non_dates(text):
    assert find_period(text, WEDNESDAY.replace(tzinfo=UTC), UTC) is None


def test_dst_changes_day_length_but_not_hour_length():
    before_dst = datetime(2026, 3, 28, 23, 30, tzinfo=LISBON)
    day = find_period("tomorrow", before_dst, LISBON)
    assert day.end - day.start == timedelta(hours=23)
    assert find_period("tomorrow at 9", before_dst, LISBON).start == datetime(2026, 3, 29, 8, tzinfo=UTC)
    assert find_period("in 2 hours", before_dst, LISBON).start == datetime(2026, 3, 29, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(("zone", "month"), [(LISBON, 4), (LOS_ANGELES, 3), (ZoneInfo("America/Sao_Paulo"), 4)])
def test_time_zone_determines_day_month_order(zone, month):
    assert find_period("03/04/2024", WEDNESDAY.replace(tzinfo=UTC), zone).start.astimezone(zone).month == month


def test_find_period_returns_correct_span_in_long_text():
    text = "İ had 3 things to say. " * 40 + "We met on 8 May 2023, I think."
    assert text[slice(*find_period(text, WEDNESDAY.replace(tzinfo=UTC), UTC).span)] == "8 May 2023"


def test_is_past_tense_classifies_sentences():
    assert is_past_tense("the interview went great")
    assert is_past_tense("I got the job")
    assert not is_past_tense("nervous about the interview")
    assert not is_past_tense("I'm so worried about the interview")


DATE_TOKENS = (
    "in at on last next this the of ago 0 9 31 2024 9999 1.5 half an few may feb sat friday week days hours night"
)


@given(
    st.lists(st.lists(st.sampled_from(DATE_TOKENS.split()), max_size=6).map(" ".join), min_size=20, max_size=20),
    st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from([True, False, None]),
)
def test_find_period_returns_valid_range_or_none(texts, now, prefer_future):
    for text in texts:
        if period := find_period(text, now, KAMCHATKA, prefer_future=prefer_future):
            assert period.start < period.end
            assert text[slice(*period.span)].strip()


@pytest.mark.parametrize(
    ("zone_name", "text", "expected"),
    [
        ("Australia/Sydney", "last summer", ("2025-12", "2026-03")),
        ("Australia/Canberra", "last summer", ("2025-12", "2026-03")),
        ("America/Santiago", "next spring", ("2026-09", "2026-12")),
        ("Africa/Johannesburg", "two winters ago", ("2024-06", "2024-09")),
        ("Europe/Lisbon", "last summer", ("2025-06", "2025-09")),
        ("UTC", "last summer", ("2025-06", "2025-09")),
    ],
)
def test_seasons_follow_hemisphere(zone_name, text, expected):
    zone = ZoneInfo(zone_name)
    period = find_period(text, datetime(2026, 6, 10, tzinfo=zone), zone)
    assert tuple(f"{bound.astimezone(zone):%Y-%m}" for bound in (period.start, period.end)) == expected
