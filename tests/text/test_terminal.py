import pytest

from bot.text.escape import block
from bot.text.terminal import MAX_COLUMN, Screen


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        (" 10%|#  |\r 50%|## |\r100%|###|\n", "100%|###|\n"),
        ("a long line\rshort", "shortg line"),
        ("a long line\r\x1b[Kshort", "short"),
        ("a long line\x1b[2K\x1b[1Gshort", "short"),
        ("abcdef\x1b[4D\x1b[1K", "   def"),
        ("wait |\b/\b-\bok", "wait ok"),
        ("[1/9] a\n  b\n\r\x1b[1A\x1b[K\r\x1b[1A\x1b[K[9/9] done\n", "[9/9] done\n\n"),
        ("keep\nx\ny\n\x1b[2F\x1b[Jnew", "keep\nnew"),
        ("keep\n\x1b[2J\x1b[Hnew", "keep\nnew"),
        ("\x1b[?25l\x1b]0;title\x07a\x1b(B\x1b[m \x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x07", "a link"),
        ("half a code\x1b[3", "half a code"),
        ("\x1b[99999A\x1b[99999999Cx", " " * MAX_COLUMN + "x"),
    ],
)
def test_output_reads_as_it_would_in_a_terminal(output, shown):
    screen = Screen(output)
    assert screen.text == "".join(text for text, _ in screen.spans()) == shown


@pytest.mark.parametrize(
    ("codes", "classes"),
    [
        ("1;31", "t-red t-bold"),
        ("92;44", "t-green t-on-blue"),
        ("38;5;196;4", "t-red t-underline"),
        ("38;2;0;200;210", "t-cyan"),
        ("38:2::255:220:0", "t-yellow"),
        ("48;5;240", "t-on-black"),
        ("1;31;22;39", ""),
        ("31;", ""),
    ],
)
def test_colours_become_classes(codes, classes):
    assert Screen(f"\x1b[{codes}mtext").spans() == [("text", classes)]


def test_the_last_lines_keep_a_colour_that_was_set_before_them():
    assert Screen("\x1b[31ma\nb\n\x1b[0mc\n").spans(2) == [("b", "t-red"), ("\nc\n", "")]


def test_a_check_quotes_only_the_last_state_of_a_progress_bar():
    assert block("\x1b[32m1%\r99%\x1b[0m\n") == "```text\n99%\n```"
