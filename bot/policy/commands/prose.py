"""Finds the lines of a comment that readers see as the writer's own words, once it is rendered."""

import hashlib
import re
from collections.abc import Collection, Sequence
from itertools import pairwise

import nh3

from bot.policy.commands.dialect import FILTERED, MAY_HIDE, MarkdownDocument
from bot.policy.commands.dialect import TooIntricate as TooIntricate

# Each tag that the writer leaves open may be searched for, or opened again, at every later one.
MAX_TAG_PAIRS = 200_000

_ASIDE = {"blockquote", "code", "details", "pre"}
_UNSEEN = {"audio", "math", "noscript", "rp", "svg", "template", "video", *FILTERED}
# GitHub takes this for more of a quote's text, and the lines after it too. The parser ends the quote there.
_INDENTED_QUOTE = re.compile(r"(?: {4}| {0,3}\t)[ \t]*>")
_START_TAG = re.compile("<[A-Za-z]")


def paragraphs(lines: Sequence[str]) -> list[range]:
    """Return the line numbers of each paragraph that is in no list, quote, footnote or table."""
    return [
        range(*text.map)
        for opening, text in pairwise(MarkdownDocument("\n".join(lines)).blocks)
        if opening.type == "paragraph_open" and not opening.level and text.content and text.map
        if not (text.map[0] and _INDENTED_QUOTE.match(lines[text.map[0] - 1]))
    ]


def shown(lines: Sequence[str], numbers: Collection[int]) -> set[int]:
    """Return those lines whose start is not in a fold, HTML comment, attribute, link title or image text."""
    text = "\n".join(lines)
    if not numbers or not MAY_HIDE.search(text):
        return set(numbers)
    # These two are spaces in some parts of GitHub's syntax, and letters in others.
    if any("\v" in line or "\f" in line for line in lines[: max(numbers)]):
        raise TooIntricate
    # Derived from the text, so that the text cannot contain it.
    mark = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
    marks = re.compile(rf"{mark}(\d+)x", re.IGNORECASE)
    marked = [f"{line[0]}{mark}{n}x{line[1:]}" if n in numbers else line for n, line in enumerate(lines)]
    document = MarkdownDocument("\n".join(marked), marks)
    # Nothing that comes after the last command can hide it.
    count = max((n for n, block in enumerate(document.blocks, 1) if mark in block.content), default=0)
    html, typed = document.render(count)
    if len(_START_TAG.findall(typed)) * len(_START_TAG.findall(html)) > MAX_TAG_PAIRS:
        raise TooIntricate
    # nh3 reads HTML as a browser does. Python's own parser ends comments and folds at other places.
    seen = nh3.clean(html, tags=set(), attributes={}, clean_content_tags=_ASIDE | _UNSEEN)
    return set(map(int, marks.findall(seen)))
