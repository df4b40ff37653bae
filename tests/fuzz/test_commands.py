"""Commands, held to cmark-gfm, the renderer that GitHub uses."""

from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import given

from bot.policy.syntax import find_commands
from tests.support.pieces import ODD, texts

ASIDE = {"blockquote", "code", "pre", "details"}
MARKUP = texts(
    *["\n", "\n", "\n\n", " ", "    ", "a", "\\", "`", "``", "```", "~~~", "> ", "- ", "1. ", "===", "|"],
    *["|-|", "<!--", "-->", "<details>", "</details>", "<blockquote>", "</blockquote>", "<pre>", "</pre>"],
    *["<code>", "</code>", "<div>", '<a title="', '">', "<?", "?>", "![", "[", "]", '](u "', '")', "](u)"],
    *["[a]: u '", "'", "[^a]: ", "*", *ODD],
    most=6,
)


class Prose(HTMLParser):
    """The text that a reader takes for the writer's own words."""

    def __init__(self, markdown):
        super().__init__()
        self.text, self._open = "", []
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options))

    def handle_starttag(self, tag, _attributes):
        self._open += [tag] if tag in ASIDE else []

    def handle_endtag(self, tag):
        if tag in self._open:
            self._open.remove(tag)

    def handle_data(self, data):
        self.text += "" if self._open else data


@given(MARKUP, MARKUP)
def test_a_command_that_runs_is_one_that_readers_see_as_the_writers_own(before, after):
    body = f"{before}\n/merge\n{after}"
    if find_commands(body):
        assert "/merge" in Prose(body).text


@given(texts("/", "/test", "/un", "hold", " ", '"', ",", "\n", "\0", "\ud800", "`", "<!--", *ODD))
def test_any_comment_can_be_read_and_its_line_ends_change_nothing(body):
    found = find_commands(body)
    assert all("\n" not in "".join(one.args) and not (one.name and one.near_miss) for one in found)
    assert found == find_commands(body.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n"))
