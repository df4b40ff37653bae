import pytest

from bot.config.commands import COMMANDS
from bot.policy.commands import HANDLERS
from bot.policy.syntax import Command, find_commands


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
        ("/test.", []),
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
