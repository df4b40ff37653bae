"""Commands, held to cmark-gfm, the renderer that GitHub uses."""

from contextlib import suppress

import cmarkgfm
import nh3
from cmarkgfm.cmark import Options
from hypothesis import given

from bot.policy.commands.syntax import TooIntricate, find_commands, may_hold_commands, read_commands
from tests.support.pieces import ODD, texts

ASIDE = {"blockquote", "code", "pre", "details"}
MARKUP = texts(
    *["\n", "\n", "\n\n", " ", "    ", "a", "\\", "`", "``", "```", "~~~", "> ", "- ", "1. ", "===", "|"],
    *["|-|", "<!--", "-->", "<details>", "</details>", "<blockquote>", "</blockquote>", "<pre>", "</pre>"],
    *["<code>", "</code>", "<div>", '<a title="', '">', "<?", "?>", "![", "[", "]", '](u "', '")', "](u)"],
    *["[a]: u '", "'", "[^a]: ", "*", "<details/>", "<script>", "<table><td>", "-- >", "](data:u)", "]["],
    *["[a]: u", "[^", "<!A", "<search>", "<source>", "www.a.b", *ODD],
    most=6,
)


def prose(markdown):
    """The text that a reader takes for the writer's own words."""
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    try:
        html = cmarkgfm.github_flavored_markdown_to_html(markdown, options)
    except UnicodeDecodeError as error:  # cmark-gfm can cut a character in two, in a `[^` that spans lines
        html = error.object.decode(errors="replace")
    return nh3.clean(html, tags=set(), attributes={}, clean_content_tags=ASIDE)


@given(MARKUP, MARKUP)
def test_a_command_that_runs_is_one_that_readers_see_as_the_writers_own(before, after):
    body = f"{before}\n/merge\n{after}"
    with suppress(TooIntricate):
        assert not find_commands(body) or "/merge" in prose(body)


@given(MARKUP, MARKUP)
def test_a_hold_that_readers_see_as_a_line_of_the_writers_own_is_found(before, after):
    body = f"{before}\n/hold\n{after}"
    commands, _ = read_commands(body)
    assert may_hold_commands(body)
    assert any(command.is_stop for command in commands) or "/hold" not in prose(body).split("\n")


def read(body):
    with suppress(TooIntricate):
        return find_commands(body)
    assert "\v" in body or "\f" in body
    return ()


@given(texts("/", "/test", "/un", "hold", " ", '"', ",", "\n", "\0", "\ud800", "`", "<!--", *ODD))
def test_any_comment_can_be_read_and_its_line_ends_change_nothing(body):
    found = read(body)
    assert all("\n" not in "".join(one.args) and not (one.name and one.near_miss) for one in found)
    assert found == read(body.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n"))
