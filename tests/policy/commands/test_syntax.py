import pytest

from bot.config.rules.commands import COMMANDS
from bot.policy.commands.handlers import HANDLERS
from bot.policy.commands.syntax import Command, TooIntricate, find_commands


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
        ("<details/>\n\n/test", []),
        ("<div><!-- a -- >\n\n/test", []),
        ("<!--><details>-->\n\n/test", []),
        ("<div><![CDATA[ > <details> ]]>\n\n/test", []),
        ("a <script><details></script>\n\n/test", []),
        ("<details>\n<table><td></details>\n\n/test", []),
        ("<details>\n\n[^a]: b\n    </details>\n\n/test", []),
        ("<video>\n\n/test", []),
        ("[a](javascript:b '\n/test\n')", []),
        ("![\n/test\n](data:b)", []),
        ("[a][\n/test\n]\n\n[/test]: u", []),
        ("![" + "[" * 25 + "]" * 25 + "\n/test\n](u)", []),
        ("> [a]: u\n/test", []),
        ("[a]: u '\n2) \n/test\n'", []),
        ("[^\n/test\n]", []),
        ("a<!A<details>\n/test", []),
        ("`\n/test\n<search>`", []),
        ("<source><!--\n\n/test", []),
        ("> </pre>\xa0\n/test", []),
        ("- [^a]: - \tb\n/test", []),
        ('[a](u( "\n/test\n")', []),
        ("<blockquote>|a\n-|-\n\n/test", []),
        ('> a\n<b>\n<a title="\n\n/test', []),
        ('[a]: u\\\n"\n/test\n"', []),
        ("> a\n    > \n/test", []),
        ("[^[a](u)<blockquote>]\n/test", []),
        ("[a]: u<details>\n|b|\n|-|\n\n/test", []),
        ("|a|\n|-|\n<code>\n\n/test", []),
        ("[a]: u\n/hold", [("hold", ())]),
        ("[`a`](https://host.example/a), `https://host.example/b`\n/hold", [("hold", ())]),
        ("Use a <script> or <style> tag\n\n/hold", [("hold", ())]),
        ("> put logs in <details>\n\n/hold", [("hold", ())]),
        ("a[^1]\n\n[^1]: note\n\n/hold", [("hold", ())]),
        pytest.param("<div>&#" + "1" * 5000 + ";\n\n/hold", [("hold", ())], id="a huge character number"),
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


@pytest.mark.parametrize("start", ["> " * 60 + "<!--", "[^a]:" * 1000, "![" * 60, "<div>" * 500], ids=len)
def test_deep_nesting_before_a_command_is_refused_rather_than_half_read(start):
    with pytest.raises(TooIntricate):
        find_commands(f"{start}\n\n/merge")


@pytest.mark.parametrize("start", ["www.a.example/`<pre>`", f"[a]: {'u' * 9000}\n\n{'[a][] ' * 30}"], ids=len)
def test_markup_in_a_bare_address_and_a_swollen_link_are_refused(start):
    with pytest.raises(TooIntricate):
        find_commands(f"{start}\n/merge")


def test_html_after_the_last_command_is_not_counted():
    assert len(find_commands("/hold\n\n<table>" + "<tr><td>a</td></tr>" * 1000)) == 1


@pytest.mark.parametrize("body", ["[a]: u<details>\n/merge\n|-|", "[^a]:<code>\v\n/merge"])
def test_markup_beside_a_table_with_no_bar_in_its_head_or_a_vertical_tab_is_refused(body):
    with pytest.raises(TooIntricate):
        find_commands(body)
