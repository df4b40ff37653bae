import re

import pytest

from bot.model.notices import Notice
from bot.text import notices


@pytest.mark.parametrize(
    "text",
    [
        "<!channel> <@U123> <users/all> @here",
        "<https://evil.test|click> [click](http://evil.test)",
        "` *bold* www.evil.test mailto:a@evil.test\n/cmd",
        "&lt;!everyone&gt; \u202e\ud800",
    ],
)
def test_users_text_makes_no_mention_link_or_markup_in_a_chat(text):
    quoted = notices.chat_quote(text, 200)
    assert quoted[0] == quoted[-1] == "`"
    assert not re.search(r"[<>@&`\n\u202e\ud800]|://|\w[.:][a-z]", quoted[1:-1])


def test_a_flood_of_long_notices_is_one_short_message_that_counts_the_rest():
    flood = [Notice("leak", n % 4 > 0, 1, "b" * 500, "s" * 900, "d" * 9000, repo="a/b") for n in range(1000)]
    text = notices.message(flood, notices.chat_quote, None)
    assert len(text) < 4000
    assert text.endswith("And 998 more: 749 failures, 249 recovered.")
