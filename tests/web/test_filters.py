from datetime import timedelta
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.text.escape import code, one_line
from bot.web.filters import age, figure, stack_ticks, words

_PIECES = ["`", "``", "<b>", "**x**", "[a](http://x.test)", " ", "&amp;", '"', "A", "/", "\n"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), min_size=1).map("".join))
def test_users_text_in_a_sentence_stays_text(text):
    page = str(words(f"Held ({code(text)}) by {code(text)}"))
    for tag in ("<code>", "</code>", "<bdi>", "</bdi>"):
        page = page.replace(tag, "")
    assert "<" not in page
    assert unescape(page) == f"Held ({one_line(text).strip()}) by {one_line(text).strip()}"


def test_our_own_links_work_and_lead_only_to_the_web():
    assert (
        words("[Sign](https://a.test/?b&c) **now**")
        == '<a href="https://a.test/?b&amp;c">Sign</a> <strong>now</strong>'
    )
    assert "<a" not in words("[Sign](javascript:alert(1))")


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(-5, "0 seconds"), (59, "59 seconds"), (60, "1 minute"), (47 * 3600, "47 hours"), (48 * 3600, "2 days")],
)
def test_an_age_is_said_in_one_unit(seconds, said):
    assert age(timedelta(seconds=seconds)) == said


def test_figures_keep_their_zeros_and_have_no_exponent():
    assert [figure(value) for value in (0, 10, 100, 0.004, 1.5, 1234567.8)] == [
        "0",
        "10",
        "100",
        "0.004",
        "1.5",
        "1,234,568",
    ]


@pytest.mark.parametrize("tallest", [1e-7, 0.089, 1, 4, 7, 39.9, 40, 41, 99999])
def test_an_axis_reaches_the_tallest_stack_in_a_few_steps(tallest):
    ticks = stack_ticks([[tallest / 2, 0], [tallest / 2, 0]])
    assert (ticks[0], ticks[-1] >= tallest, 2 <= len(ticks) <= 5) == (0, True, True)


def test_a_command_of_several_words_is_shown_as_code():
    assert words("Run `pullwright doctor --repo a/b`.") == "Run <code>pullwright doctor --repo a/b</code>."
