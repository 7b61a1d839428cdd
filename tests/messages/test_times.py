import pytest
from hypothesis import given
from hypothesis import strategies as st

from keystate.messages.times import format_duration, format_time, parse_duration, parse_time

INSTANT = 1_772_359_440_123


@pytest.mark.parametrize(
    "given",
    [
        "2026-03-01T10:04:00.123Z",
        "2026-03-01 10:04:00.123",
        "2026-03-01t11:04:00.123456789+01:00",
        "2026-03-01 10:04:00.123 UTC",
        1_772_359_440.123,
        "1772359440.123",
        INSTANT,
        INSTANT * 1000 + 999,
        INSTANT * 1_000_000 + 999_999,
    ],
)
def test_every_form_of_a_time_gives_the_same_instant(given):
    assert parse_time(given) == INSTANT


@pytest.mark.parametrize("given", ["", "soon", -1, True, None, float("nan"), 10**400, "1" * 100_000, "0001-01-01"])
def test_what_is_not_a_time_is_told_how_to_be_one(given):
    with pytest.raises(ValueError, match="Write it like 2026"):
        parse_time(given)


def test_a_date_that_could_start_with_the_day_or_the_month_is_named_as_ambiguous():
    with pytest.raises(ValueError, match="ambiguous"):
        parse_time("03/04/2026 10:00")


@pytest.mark.parametrize(("given", "length"), [("250ms", 250), ("1h30m", 5_400_000), (1.5, 1500), ("90", 90_000)])
def test_durations(given, length):
    assert parse_duration(given) == length


@pytest.mark.parametrize("given", ["", "5 minutes", "-1s", -1, True, float("nan"), 10**400, "1" * 100_000 + "x"])
def test_what_is_not_a_duration_is_told_how_to_be_one(given):
    with pytest.raises(ValueError, match="Write it like 250ms"):
        parse_duration(given)


@given(st.integers(0, 3 * 10**12))
def test_what_is_written_reads_back(number):
    assert parse_time(format_time(number)) == parse_duration(format_duration(number)) == number
