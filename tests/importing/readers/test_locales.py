from datetime import datetime, time, timedelta

import pytest
from babel import Locale, dates

from tests.importing.samples import parse_files, write_file

LOCALES = (
    "af am ar az bg bn ca cs da de el en_GB en_IN en_US es es_MX et eu fa fi fil fr fr_CA gu he hi hr hu id it ja kk"
    " kn ko lt lv mk ml mr ms nb ne nl pa pl pt pt_PT ro ru sk sl sq sr sv sw ta te th tr uk ur uz vi zh zh_Hant"
)
TIMES = [datetime(2024, 3, 13) + timedelta(days=hour // 4, hours=hour, minutes=5) for hour in range(24)]  # noqa: DTZ001


def format_stamp(value, locale, skeleton):
    clock = dates.format_time(
        time(value.hour, value.minute), locale.datetime_skeletons[skeleton].pattern, locale=locale
    )
    pattern = locale.datetime_formats["short"].replace("'", "")
    return pattern.format(clock, dates.format_date(value, "short", locale))


@pytest.mark.parametrize("skeleton", ["Hm", "hm", "Bhm"])
def test_short_formats_of_cldr_round_trip(tmp_path, skeleton):
    failures = {}
    for name in LOCALES.split():
        lines = [f"{format_stamp(value, Locale.parse(name), skeleton)} - Ana: hi\n" for value in TIMES]
        result = parse_files(write_file(tmp_path / "chat.txt", "".join(lines)))
        if result.times != list(map(str, TIMES)) or result.ambiguous_date:
            failures[name] = lines[13], result.problems[:100], set(result.times) - set(map(str, TIMES))
    assert failures == {}


@pytest.mark.parametrize(
    ("stamps", "first_day", "is_ambiguous"),
    [
        (["24. 3. 15. 오후 6:02"], "2024-03-15", False),
        (["२४/३/१५, ६:०२ अपराह्न"], "2024-03-15", False),
        (["24/3/30, 18:02"], "2024-03-30", False),
        (["24/3/15, 18:02", "24/3/16, 18:02"], "2015-03-24", True),
        (["15/03/23, 18:02", "15/03/24, 18:02"], "2023-03-15", True),
        (["15/3/24, 18:02", "16/3/24, 18:02"], "2024-03-15", False),
        (["15/3/67 18:02"], "2024-03-15", False),
    ],
)
def test_two_digit_year_position_is_inferred_or_asked(tmp_path, stamps, first_day, is_ambiguous):
    path = write_file(tmp_path / "chat.txt", "".join(f"{stamp} - Ana: hi\n" for stamp in stamps))
    result = parse_files(path)
    assert (result.times[0][:10], result.context.may_be_year_first) == (first_day, is_ambiguous)
    if is_ambiguous:
        assert parse_files(path, year_first=True).times[0][:4] == f"20{stamps[0][:2]}"


@pytest.mark.parametrize("stamp", ["15.03.24, 7:12 qqzz", "45.13.24, 19:12", "15_03_24, 19:12"])
def test_unreadable_header_is_reported_and_not_joined(tmp_path, stamp):
    content = f"15.03.24, 18:00 - Ana: first\n{stamp} - Bo: I am vegan\nreally\n16.03.24, 18:00 - Ana: last\n"
    result = parse_files(write_file(tmp_path / "chat.txt", content))
    assert result.texts == ["first", "last"]
    assert "line 2" in result.problems


def test_localized_month_names_are_read_in_tables(tmp_path):
    content = "speaker;time;text\nAna;15. März 2024, 18:30;a\nAna;16 de marzo de 2024 18:30;b\n"
    assert parse_files(write_file(tmp_path / "a.csv", content)).times == ["2024-03-15 18:30:00", "2024-03-16 18:30:00"]
