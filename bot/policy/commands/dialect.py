"""Parses Markdown as GitHub does wherever that decides what is hidden, with a limit on the work.

GitHub's own parser, cmark-gfm, is what the tests compare this with. Its Python binding never frees a
document, so it cannot run in the server.
"""

import re
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

from markdown_it import MarkdownIt, helpers
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_block.html_block import HTML_SEQUENCES
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

# Nested quotes can take the parser quadratic time. The longest ordinary comment needs a third of this.
MAX_PARSER_STEPS = 30_000
MAX_DEPTH = 50
MAX_REFERRED_CHARACTERS = 200_000

MAY_HIDE = re.compile(r"<|!\[|\[\^|\][(\[:]")
"""Text without any of these has no tag, link, image or footnote."""
# GitHub shows these tags as text.
FILTERED = {"iframe", "noembed", "noframes", "plaintext", "script", "style", "textarea", "title", "xmp"}
_FILTER = re.compile(rf"<(?=/?(?:{'|'.join(FILTERED)})(?:[ \t\n>]|/>))", re.IGNORECASE | re.ASCII)
_FOOTNOTE = re.compile(r"\[\^[^\] \t\n]+\]:[ \t]*")
_NO_DECLARATION = re.compile(r"<!(?=[A-Za-z])(?![A-Z]+\s)", re.ASCII)
# Python takes these for spaces, and GitHub does not.
_ODD_SPACE = re.compile(r"[^\S \t\n\v\f]")
# On GitHub this starts a table of one column even under a line that has no bar.
_ONE_COLUMN = re.compile(r"\n[ \t]*+(?=-*+[ \t]*+[|:])\|?[ \t]*+:?-++:?[ \t]*+\|?[ \t]*+$", re.MULTILINE)
_ADDRESS = re.compile(r"(?!<)\S{1,2000}")
# On GitHub `source` starts a block and `search` does not. Each is swapped for a tag that does the same here.
_STAND_INS = {"source": "param", "search": "x-search"}
_STOOD_IN_FOR = re.compile(r"(</?)(source|search)(?![\w-])", re.IGNORECASE | re.ASCII)


class TooIntricate(Exception):
    """Raised when a text nests so deeply that its commands, if it has any, cannot be found."""


def _count_step(state: StateBlock | StateInline, *_where: object) -> bool:
    state.env["steps"][type(state)] += 1
    if state.env["steps"][type(state)] > MAX_PARSER_STEPS or state.level > MAX_DEPTH:
        raise TooIntricate
    return False


def _skip_footnote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Skip a footnote and the indented lines that follow it, since GitHub does not show them in place."""
    found = _FOOTNOTE.match(state.src, state.bMarks[line] + state.tShift[line])
    if not found or state.is_code_block(line):
        return False
    if not silent:
        count, before = len(state.tokens), (state.blkIndent, state.level)
        start = state.tShift[line], state.sCount[line], state.bsCount[line]
        state.bsCount[line] += state.sCount[line] + len(found[0]) - state.blkIndent - 4
        state.blkIndent, state.level = state.blkIndent + 4, state.level + 1
        state.tShift[line], state.sCount[line] = found.end() - state.bMarks[line], state.blkIndent
        state.md.block.tokenize(state, line, end)
        state.tShift[line], state.sCount[line], state.bsCount[line] = start
        state.blkIndent, state.level = before
        del state.tokens[count:]
    return True


def _end_at_lone_tag(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """Tell whether a line that is only a tag ends the current block.

    It ends a table, and a quote or list that it is outside of, but never a paragraph.
    """
    outside = state.parentType in ("blockquote", "table") or state.sCount[line] < state.blkIndent
    if not (silent and outside) or state.is_code_block(line):
        return False
    return bool(
        HTML_SEQUENCES[-1][0].search(state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]])
    )


def _link_address(text: str, start: int, end: int) -> Any:
    """Parse a link's address as GitHub does.

    An address may leave a parenthesis open, and a backslash does not continue it on the next line.
    """
    if (line_end := text.find("\n", start, end)) >= 0:
        end = line_end
    result = helpers.parseLinkDestination(text, start, end)
    if (
        not result.ok
        and (found := _ADDRESS.match(text, start, end))
        and found[0].count("(") > found[0].count(")")
    ):
        if _ADDRESS.match(text, found.end(), end):
            raise TooIntricate
        result.ok, result.pos, result.str = True, found.end(), found[0]
    return result


def _skip_footnote_mark(state: StateInline, silent: bool) -> bool:
    if silent or not state.src.startswith("[^", state.pos):
        return False
    end: int = state.md.helpers.parseLinkLabel(state, state.pos, disableNested=True)
    state.pos = max(state.pos, end + 1)
    return end >= 0


def _keep_as_text(state: StateInline, silent: bool) -> bool:
    """Treat `<!x` as text. It opens no tag on GitHub, so the tags after it count."""
    if not _NO_DECLARATION.match(state.src, state.pos):
        return False
    state.pending += "" if silent else "<"
    state.pos += 1
    return True


def _refuse_markup_in_address(state: StateInline, silent: bool) -> bool:
    """Refuse markup that GitHub may take for part of a bare address.

    GitHub would then pair the later backticks and brackets differently from this parser.
    """
    if not silent and not state.linkLevel and state.src.startswith(("`", "\\", "[", "!["), state.pos):
        word = state.pending[state.pending.rfind(" ") + 1 :]
        if "://" in word or "www." in word:
            raise TooIntricate
    return False


class _Parser(MarkdownIt):
    def __init__(self, preset: str) -> None:
        # At its own limit on nesting, the library would silently skip the rest.
        super().__init__(preset, {"maxNesting": 2 * MAX_DEPTH})
        self.helpers = SimpleNamespace(**vars(helpers) | {"parseLinkDestination": _link_address})  # type: ignore[assignment]
        self.disable(["inline", "text_join"])
        self.block.ruler.before("table", "steps", _count_step, {"alt": _INTERRUPTED})

    def validateLink(self, url: str) -> bool:
        """Accept every address. GitHub drops an unsafe one but keeps the link, so its title stays hidden."""
        return True


_INTERRUPTED = ["paragraph", "reference", "blockquote", "list"]
# GitHub finds where a paragraph ends first, and only then takes link definitions off its start.
_DEFINITIONS = _Parser("zero").enable("reference")
_PARSER = _Parser("commonmark").disable(["emphasis", "entity", "reference"])
_PARSER.block.ruler.before("table", "footnote", _skip_footnote, {"alt": _INTERRUPTED})
_PARSER.block.ruler.before("table", "lone_tag", _end_at_lone_tag, {"alt": _INTERRUPTED})
# Only what would otherwise be a paragraph can start a table.
_PARSER.block.ruler.before("lheading", "late_table", table, {"alt": ["paragraph"]})
for _rule in (_count_step, _refuse_markup_in_address, _keep_as_text):
    _PARSER.inline.ruler.before("escape", _rule.__name__, _rule)
_PARSER.inline.ruler.after("image", "footnote", _skip_footnote_mark)


class _References(dict[str, Any]):
    def __init__(self, ignored: re.Pattern[str] | None) -> None:
        self._ignored, self._referred = ignored, 0

    def _plain(self, label: str) -> str:
        return self._ignored.sub("", label) if self._ignored else label

    def __setitem__(self, label: str, value: Any) -> None:
        self.setdefault(self._plain(label), value)

    def get(self, label: str, default: Any = None) -> Any:
        found = super().get(self._plain(label))
        self._referred += len(found["href"]) + len(found["title"]) if found else 0
        if self._referred > MAX_REFERRED_CHARACTERS:
            raise TooIntricate
        return found or default


class MarkdownDocument:
    """A text parsed into blocks. What `ignored` matches is disregarded in a link's label."""

    def __init__(self, text: str, ignored: re.Pattern[str] | None = None) -> None:
        self._env = {"steps": Counter(), "references": _References(ignored)}
        text = _STOOD_IN_FOR.sub(lambda found: found[1] + _STAND_INS[found[2].lower()], text)
        text = _ODD_SPACE.sub("\ufffd", text)
        self.blocks = _PARSER.parse(text.removeprefix("\ufeff"), self._env)
        tables = {one.map[0] for one in self.blocks if one.type == "table_open" and one.map}
        for opening, token in pairwise(self.blocks):
            if (opening.type == "paragraph_open" or opening.markup in ("=", "-")) and token.type == "inline":
                if _ONE_COLUMN.search(token.content) and MAY_HIDE.search(token.content):
                    raise TooIntricate
                # A paragraph that a table cuts short keeps its definitions, as text.
                if token.map and token.map[1] not in tables:
                    self._take_definitions(token)

    def _take_definitions(self, token: Token) -> None:
        if token.map and token.content.startswith("[") and "]:" in token.content:
            rest = _DEFINITIONS.parse(token.content, self._env)
            token.content = rest[1].content if rest else ""
            token.map = [
                token.map[0] + rest[0].map[0] if rest and rest[0].map else token.map[1],
                token.map[1],
            ]

    def render(self, count: int) -> tuple[str, str]:
        """Return the HTML of the first `count` blocks, and the part of it that the writer typed as HTML."""
        blocks, typed = self.blocks[:count], []
        for token in blocks:
            if token.type == "inline" and MAY_HIDE.search(token.content):
                token.children = _PARSER.inline.parse(token.content, _PARSER, self._env, [])
            elif token.type == "inline":
                token.children = [Token("text", "", 0, content=token.content)]
            typed += [one.content for one in token.children or [token] if one.type.startswith("html_")]
        html: str = _PARSER.renderer.render(blocks, _PARSER.options, self._env)
        return _FILTER.sub("&lt;", html.encode(errors="replace").decode()), "".join(typed)
