"""Finds lines that start with a slash, wherever their writer may have meant them as a command.

`prose` decides where a grant may come from, so it errs towards finding nothing. This reading is for stops, so
it errs the other way: it leaves out only what is plainly quoted, shown as code, or hidden.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from bot.policy.commands.dialect import MarkdownDocument, TooIntricate

Setting = Literal["text", "unclear", "quoted"]

# Characters with no width, which arrive unseen with pasted text.
_UNSEEN = re.compile("[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]")
# What may stand before the slash and leave it the first thing that a reader sees.
_MARKUP = r"[^\S\n]|[*_#+\\-](?:->)?|\d{1,9}[.)]|\[[xX]\]|&nbsp;|<(?!br\b)[^<>\n]*+>"
_LEAD_IN = r"@[\w-]++(?:\[bot\])?[,:]?|:\w++:|[^\x00-\x7f\w]|[`\"'(]|[^\S\n]"
_LINE = re.compile(
    rf"(?:^|<br ?/?>)(?:{_MARKUP})*+(?P<lead>(?:{_LEAD_IN})*+)/(?P<gap> ?)"
    r"(?P<word>[A-Za-z](?:-?[A-Za-z0-9]){0,39}+)(?!_*[^\W_]|/|\.\w)(?P<rest>[^\n<]{0,300})",
    re.MULTILINE | re.IGNORECASE,
)
_CLOSING_MARKS = {"`": "`", '"': '"', "'": "'", "(": ")"}
_TAGS: dict[str, Setting] = {"code": "unclear", "details": "unclear"}
_TAGS |= dict.fromkeys(("blockquote", "del", "pre", "s"), "quoted")
_TOKEN = re.compile(rf"\\.|<!--|`+|<(/?)({'|'.join(_TAGS)})(?=[\s/>])", re.IGNORECASE | re.ASCII)
_BLANK_LINE = re.compile(r"\n[ \t]*(?=\n)")
_IN_QUOTE = re.compile(r"[ \t]{0,40}(?:[*+-] +)?>")
# GitHub shows a quote that starts like this as a box of the writer's own, such as a warning.
_ALERT = re.compile(
    r"^> ?\[!(?:NOTE|TIP|IMPORTANT|WARNING|CAUTION)\] *+(?:\n>.*+)++", re.IGNORECASE | re.MULTILINE
)
_QUOTE_MARK = re.compile("^> ?", re.MULTILINE)
_TRIMMED = " \t\xa0*_`,.:;!?"


@dataclass(frozen=True)
class Line:
    number: int
    word: str
    """What follows the slash, in lower case."""
    rest: str
    unclear: bool
    """Whether the line may only be showing the command, as in a fold or in backticks."""


def _plain(text: str) -> str:
    text = _UNSEEN.sub("", text).replace("\uff0f", "/")
    return _ALERT.sub(lambda alert: _QUOTE_MARK.sub("", alert[0]), text) if "[!" in text else text


def first_words(text: str) -> Iterator[str]:
    """Yield the word after each leading slash, quoted or not. This parses no Markdown, so it is quick."""
    if "/" in text or "\uff0f" in text:
        yield from (found["word"].lower() for found in _LINE.finditer(_plain(text)))


def _code_lines(lines: list[str]) -> dict[int, Setting]:
    """Find the lines of code blocks. A block that was never closed, or is only indented, may be a mistake."""
    settings: dict[int, Setting] = {}
    for block in MarkdownDocument("\n".join(lines)).blocks:
        if block.type not in ("fence", "code_block") or not block.map:
            continue
        numbers, content = range(*block.map), block.content.splitlines()
        if block.type == "fence":
            closed = lines[numbers[-1]].lstrip(" \t>").startswith(block.markup) and len(numbers) > 1
            settings |= dict.fromkeys(numbers, "quoted" if closed else "unclear")
        elif not all(line.lstrip().startswith("/") for line in content if line.strip()):
            settings |= dict.fromkeys(numbers, "unclear")
    return settings


def _enclosed(text: str) -> Iterator[tuple[int, int, Setting]]:
    """Yield the spans inside HTML comments, code spans and pairs of tags. An open tag encloses nothing."""
    open_tags, ticks = defaultdict[str, list[int]](list), defaultdict[int, list[int]](list)
    for run in reversed(list(re.finditer("`+", text))):
        ticks[len(run[0])].append(run.end())
    paragraph_ends = [blank.start() for blank in _BLANK_LINE.finditer(text)]
    position, last_comment_end = 0, text.rfind("-->")
    while token := _TOKEN.search(text, position):
        start, position = token.span()
        starts_line = not text[max(0, start - 8) : start].rpartition("\n")[2].strip(" \t*+-")
        paragraph = bisect_right(paragraph_ends, start)
        if token[0] == "<!--" and last_comment_end >= start + 2:
            position = text.index("-->", start + 2) + 3
            # In the middle of a sentence, a blank line or a pair of hyphens makes it show as typed.
            yield start, position, "quoted" if starts_line else "unclear"
        elif token[0] == "<!--" and starts_line:
            yield start, len(text), "unclear"
        elif token[0].startswith("`"):
            ends = ticks[len(token[0])]
            while ends and ends[-1] <= position:
                ends.pop()
            if ends and paragraph == bisect_right(paragraph_ends, ends[-1] - 1):
                position = ends[-1]
                yield start, position, "unclear"
        elif tag := (token[2] or "").lower():
            if not token[1]:
                open_tags[tag].append(start)
            elif open_tags[tag]:
                yield open_tags[tag].pop(), start, _TAGS[tag]


class _Settings:
    """Says of each place in a text whether it is the writer's own words."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._code = _code_lines(lines)
        # Tags and ticks in a code block open nothing.
        text = "\n".join(" " * len(line) if n in self._code else line for n, line in enumerate(lines))
        self._starts, self._ends = (
            defaultdict[Setting, list[int]](list),
            defaultdict[Setting, list[int]](list),
        )
        for start, end, setting in _enclosed(text):
            self._starts[setting].append(start)
            self._ends[setting].append(end)
        for positions in (*self._starts.values(), *self._ends.values()):
            positions.sort()

    def _is_in(self, setting: Setting, position: int) -> bool:
        return bisect_right(self._starts[setting], position) > bisect_right(self._ends[setting], position)

    def at(self, line: int, position: int) -> Setting:
        if _IN_QUOTE.match(self._lines[line]) or self._is_in("quoted", position):
            return "quoted"
        return self._code.get(line, "unclear" if self._is_in("unclear", position) else "text")


def find(text: str) -> Iterator[Line]:
    """Yield each line that starts with a slash and is not plainly quoted or hidden.

    The text's lines must end in a line feed alone.
    """
    text = _plain(text)
    lines = text.split("\n")
    line_ends = list(accumulate(len(line) + 1 for line in lines))
    try:
        settings = _Settings(lines)
    except TooIntricate:
        settings = None
    for found in _LINE.finditer(text):
        position, lead, rest = found.start("word"), found["lead"].strip(), found["rest"]
        number = bisect_right(line_ends, position)
        setting = settings.at(number, position) if settings else "text"
        # "`/hold` would stop it" is a sentence about the command.
        spoken_of = (mark := _CLOSING_MARKS.get(lead[-1:])) and rest.partition(mark)[2].strip(_TRIMMED)
        if setting != "quoted" and not spoken_of:
            unclear = setting == "unclear" or bool(lead or found["gap"])
            yield Line(number, found["word"].lower(), rest.strip(_TRIMMED), unclear)
