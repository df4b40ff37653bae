import pytest

from bot.service.cla.import_dates import AmbiguousDate, read_moment

SPELLINGS = {
    "2023-03-14T15:04:00+00:00": [
        "2023-03-14T15:04:00.000Z", "2023-03-14 16:04+01:00", "2023-03-14 15:04:00 UTC", "2023/3/14 15:04",
        "3/14/2023 3:04 PM", "14/03/23 15:04", "14.03.2023, 15:04", "March 14, 2023 at 3:04pm", "1678806240",
        "Tue Mar 14 2023 16:04:00 GMT+0100 (Central European Standard Time)", "44999.627777778",
    ],
    "2023-03-04T00:00:00+00:00": ["2023-03-04", "20230304", "Mar 4,2023", "4-Mar-23", "4.3.2023", "44989"],
}  # fmt: skip


@pytest.mark.parametrize(("text", "meant"), [(one, at) for at, texts in SPELLINGS.items() for one in texts])
def test_spellings_of_one_moment_agree(text, meant):
    moment = read_moment(text, None)
    assert (moment.at.isoformat(), moment.day_only) == (meant, "T00" in meant)


@pytest.mark.parametrize(
    "text",
    ["March 2023", "Mar 4", "12", "15:04", "31/02/2023", "2023-03-14 15:04 CST", "0001-01-01T00:00+01:00"],
)
def test_no_part_of_a_date_is_made_up(text):
    with pytest.raises(ValueError):
        read_moment(text, None)


def test_day_and_month_are_never_guessed_or_swapped():
    with pytest.raises(AmbiguousDate):
        read_moment("03/04/2023", None)
    with pytest.raises(ValueError, match="month"):
        read_moment("14/03/2023 1:00", "month-first")
