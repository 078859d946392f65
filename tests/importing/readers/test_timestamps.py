from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.errors import InputError
from companion.core.types.imports import ReadOptions
from companion.importing.readers.base import ReadContext
from companion.importing.readers.timestamps import TimestampParser


def parse_as_utc(stamp):
    time = TimestampParser(ReadContext(UTC)).parse_timestamp(stamp)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-15T18:30:00Z",
        "2024-03-15T20:30:00+02:00",
        "2024-03-15 18:30",
        "2024-03-15 18:30:00 UTC",
        "2024-03-15 13:30:00 EST",
        "2024/3/15 18:30",
        "15/03/2024 18:30",
        "15/03/2024 19:30:00 +0100",
        "3/15/24, 6:30\u202fPM",
        "15.03.24 18.30",
        "15/3/24, 6:30 p.\xa0m.",
        "15.3.2024 klo 18.30.00",
        "١٥\u200f/٣\u200f/٢٠٢٤، ٦:٣٠ م",
        "2024/3/15 下午6:30",
        "2024. 3. 15. 오후 6:30",
        "2024年3月15日 18:30",
        "15/3/2567 18:30",
        "March 15, 2024 6:30pm",
        "15-Mar-24 18:30",
        "Fri, 15 Mar 2024 18:30:00 GMT",
        "Fri Mar 15 2024 20:30:00 GMT+0200 (Eastern European Standard Time)",
        1710527400,
        "1710527400000",
        "45366.7708333333",
        "45366,7708333333",
        "20240315183000",
    ],
)
def test_timestamp_formats_parse_to_same_instant(stamp):
    assert parse_as_utc(stamp) == datetime(2024, 3, 15, 18, 30, tzinfo=UTC)


@pytest.mark.parametrize(("stamp", "hour"), [("12:05 AM", 0), ("12:05 PM", 12), ("00:05 a. m.", 0), ("中午11:05", 11)])
def test_meridiem_handles_noon_and_midnight(stamp, hour):
    assert parse_as_utc(f"15/3/24 {stamp}").hour == hour


@pytest.mark.parametrize("stamp", ["18:30", "March 15", "2024", "31/02/2024", "soon", "", None, "15 Mar 2024 9:00 IST"])
def test_incomplete_or_invalid_timestamp_raises(stamp):
    with pytest.raises(InputError):
        parse_as_utc(stamp)


@pytest.mark.parametrize(
    ("other_stamps", "day_first", "month", "is_ambiguous"),
    [
        (["25/04/2024"], None, 2, False),
        (["04/25/2024"], None, 1, False),
        (["04/25/2024"], True, 1, False),
        ([], False, 1, True),
        ([], None, 2, True),
        (["25/04/2024", "04/25/2024"], None, 2, True),
    ],
)
def test_date_order_prefers_file_evidence_to_user_answer(other_stamps, day_first, month, is_ambiguous):
    context = ReadContext(UTC, ReadOptions(day_first=day_first))
    assert TimestampParser(context, lambda: other_stamps).parse_timestamp("01/02/2024").month == month
    assert bool(context.ambiguous_date) == is_ambiguous


@given(st.text() | st.text("0123456789/.-: ,TZ+apm", max_size=30) | st.floats() | st.integers())
def test_arbitrary_timestamp_parses_or_raises_input_error(stamp):
    try:
        year = parse_as_utc(stamp).year
    except InputError:
        return
    assert 1969 <= year <= 2200
