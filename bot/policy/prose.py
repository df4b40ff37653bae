"""Which lines of a comment its readers see as the writer's own words, once it is rendered."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

# Nested quotes can take the parser quadratic time. The longest ordinary comment needs a third of this.
MAX_PARSER_STEPS = 30_000

_ASIDE = ("blockquote", "code", "details", "pre")
_FOOTNOTE = re.compile(r"^\ufeff? {0,3}\[\^[^\]\s]+\]:")


class TooIntricate(Exception):
    """The text nests so much that its commands, if it has any, cannot be found."""


def _count_step(state: StateBlock | StateInline, *_where: object) -> bool:
    state.env["steps"][type(state)] += 1
    if state.env["steps"][type(state)] > MAX_PARSER_STEPS:
        raise TooIntricate
    return False


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["emphasis", "entity"])
    interrupted = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "steps", _count_step, {"alt": interrupted})
    parser.inline.ruler.before("backticks", "steps", _count_step)
    return parser


_WHOLE = _parser()
_BLOCKS = _parser().disable(["inline", "text_join"])


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []
        self._open = Counter[str]()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] = max(0, self._open[tag] - 1)

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in _ASIDE):
            self.seen.append(data)


def _source(lines: Sequence[str]) -> str:
    """The parser knows no footnotes. They take in the lines that follow just as a list item does."""
    return "\n".join(_FOOTNOTE.sub("-   note", line) for line in lines).removeprefix("\ufeff")


def paragraphs(lines: Sequence[str]) -> list[range]:
    """The lines of each paragraph that is in no list, quote or table."""
    tokens = _BLOCKS.parse(_source(lines), {"steps": Counter()})
    return [range(*one.map) for one in tokens if one.type == "paragraph_open" and not one.level and one.map]


def shown(lines: Sequence[str], numbers: Collection[int]) -> set[int]:
    """Those of these lines whose start is in no fold, HTML comment, attribute, link title or image text."""
    text = "\n".join(lines)
    if not numbers or ("<" not in text and "[" not in text):
        return set(numbers)
    # Made from the text, so that the text cannot hold it.
    mark = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
    marked = [f"{line[0]}{mark}{n}x{line[1:]}" if n in numbers else line for n, line in enumerate(lines)]
    reader = _Reader()
    try:
        reader.feed(_WHOLE.render(_source(marked), {"steps": Counter()}))
    except AssertionError:  # how HTMLParser refuses a section such as `<![x`
        raise TooIntricate from None
    return set(map(int, re.findall(rf"{mark}(\d+)x", "".join(reader.seen))))
