"""Whatever a user writes is code to a Markdown renderer, and nothing to the command reader."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.policy.commands.syntax import find_commands
from bot.text.escape import block, code, fit

MARKDOWN = MarkdownIt("commonmark").enable("table")
PIECES = [
    "`",
    "```",
    "~~~",
    "|",
    "\\",
    "\n",
    "\r",
    "\n/test",
    "@admin",
    "<b>",
    "<!--",
    "[a](b)",
    " ",
    "\u202e",
    "\x1b[1m",
    "é",
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)


@given(hostile)
def test_a_code_span_keeps_text_inside_its_table_cell(text):
    tokens = MARKDOWN.parse(f"| a | b |\n|---|---|\n| {code(text)} | end |")
    cell, last = [token for token in tokens if token.type == "inline"][2:]
    assert [child.type for child in cell.children] == ["code_inline"]
    assert last.content == "end"
    assert "\u202e" not in cell.content


@given(hostile)
def test_a_block_keeps_text_inside_its_fence(text):
    written = f"{block(text)}\n\nend"
    assert [token.type for token in MARKDOWN.parse(written)] == [
        "fence",
        "paragraph_open",
        "inline",
        "paragraph_close",
    ]
    assert not find_commands(written)
    assert "\n/" not in written


def test_long_text_is_cut_by_bytes():
    assert len(fit("é" * 100 + "\n" + "é\n" * 60_000).encode()) < 65_535
