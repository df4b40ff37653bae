import pytest

from bot.config.commands import COMMANDS
from bot.policy.commands import HANDLERS
from bot.policy.syntax import Command, TooIntricate, find_commands


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("/test", [("test", ())]),
        ("Looks good.\r\n/LGTM\r\n/test  a_b_c  *x*\r\n", [("lgtm", ()), ("test", ("a_b_c", "*x*"))]),
        ('/label "good first issue" bug', [("label", ("good first issue", "bug"))]),
        ("/test a <!-- why -->", [("test", ("a",))]),
        ("```\nx\n```\n/test", [("test", ())]),
        ("> quoted\n\n/test", [("test", ())]),
        ("<!-- template -->\n/test", [("test", ())]),
        ("a stray ` tick\n/test", [("test", ())]),
        ("`<!--` opens a comment\n/test", [("test", ())]),
        ("please /test", []),
        (" /test", []),
        ("    /test", []),
        ("/usr/bin/test", []),
        ("/hold, wait for the release", [("hold", ("wait", "for", "the", "release"))]),
        ("<blockquote>\n\n/test\n\n</blockquote>\n\n/why", [("why", ())]),
        ("<details>\n\n/test\n\n</details>", []),
        ("a < b, see [this]\n/test", [("test", ())]),
        ("a<details>\n/test", []),
        ("a<blockquote>\n\n/test", []),
        ('a <a title="\n/test\n">b</a>', []),
        ('[a](u "\n/test\n")', []),
        ("![\n/test\n](u)", []),
        ("[^a]: b\n/test", []),
        ("[^a]: b\n\n\tc\n/test", []),
        ("\ufeff<?\n/test", []),
        ("```\n/test\n```", []),
        ("~~~\n/test", []),
        ("> /test", []),
        ("> quoted\n/test", []),
        ("- item\n/test", []),
        ("/test\n===", []),
        ("| a |\n|---|\n/test", []),
        ("<!--\n\n/test\n\n-->", []),
        ("text <!--\n/test\n-->", []),
        ("text <!--\n-->/test", []),
        ("<div>\n<!--\n\n/test\n\n-->\n</div>", []),
        ("<pre>\n\n/test\n\n</pre>", []),
        ("`code\n/test\nspan`", []),
        ("a\u2028/test", []),
        ("/te\u017ft", []),
    ],
)
def test_only_a_line_of_a_top_level_paragraph_is_a_command(body, found):
    assert [(command.typed, command.args) for command in find_commands(body)] == found


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tset", "test"),
        ("lgtm!", "lgtm"),
        ("unapprove", "approve cancel"),
        ("unlabel", "remove-label"),
        ("untest", None),
        ("lgmt", "lgtm"),
        ("aprove", "approve"),
        ("ok-to-tes", "ok-to-test"),
        ("overide", "override"),
    ]
    + [
        (other, None)
        for other in ("close", "rebase", "retitle", "review", "improve", "cherry-pick", "kind", "ci")
    ],
)
def test_a_slip_is_recognised_and_another_bots_command_is_not(typed, meant):
    assert Command(typed, "").near_miss == meant


def test_every_command_in_the_table_has_a_handler():
    assert HANDLERS.keys() == COMMANDS.keys()


def test_a_comment_that_would_take_minutes_to_parse_is_refused_and_a_long_plain_one_is_not():
    with pytest.raises(TooIntricate):
        find_commands("/hold\n\n" + ">#\nb\n" * 13_000)
    assert len(find_commands("> quoted line\n" * 2000 + "\n" + "a plain line\n" * 2800 + "/retest")) == 1
