"""How templates show times, numbers and our own Markdown."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

from markupsafe import Markup, escape

from bot.text.escape import one_line
from bot.text.phrases import count, moment
from bot.text.terminal import Screen, Span

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_LINK = re.compile(r"\[([^\]\[]+)\]\((https?://[^\s)]+)\)")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")


def age(span: timedelta) -> str:
    seconds = max(0, int(span.total_seconds()))
    for unit, size, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= size * least:
            return count(seconds // size, unit)
    return count(seconds, "second")


def figure(value: float) -> str:
    """Format a number with at least three significant digits, and no exponent."""
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 3
    return f"{value:,.{digits}f}".rstrip("0").rstrip(".") if digits else f"{value:,.0f}"


def stack_ticks(series: Iterable[Sequence[float]]) -> list[float]:
    """Round values for an axis, from zero to at least the tallest stack."""
    tallest = max(map(sum, zip(*series, strict=True)), default=0) or 1
    unit = 10.0 ** max(-3, math.floor(math.log10(tallest / 4)))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 4 >= tallest)
    return [step * index for index in range(math.ceil(tallest / step) + 1)]


def _prose(text: str) -> Markup:
    linked = _LINK.sub(r'<a href="\2">\1</a>', str(escape(text)))
    return Markup(_BOLD.sub(r"<strong>\1</strong>", linked))


def _quoted(text: str) -> Markup:
    """Render a code span as a login, a sentence or code. On GitHub all three are code, to keep them inert."""
    if re.fullmatch(r"@\S+", text):
        return Markup('<bdi class="who">{}</bdi>').format(text[1:])
    is_sentence = not text.startswith(("/", "pullwright ")) and (
        text.count(" ") > 2 or re.match("[A-Z][a-z]+[ :]", text)
    )
    return Markup("<bdi>{}</bdi>" if is_sentence else "<code>{}</code>").format(text)


def words(markdown: str) -> Markup:
    """Render one of our own Markdown sentences as HTML.

    Users' text is in code spans, which are only escaped.
    """
    parts, end = [], 0
    for span in _CODE_SPAN.finditer(markdown):
        parts += [_prose(markdown[end : span.start()]), _quoted(span[2].strip())]
        end = span.end()
    return Markup().join([*parts, _prose(markdown[end:])])


def coloured(output: str | Sequence[Span]) -> Markup:
    """Render a program's output, or the spans of a screen, for a `pre`."""
    spans = Screen(output).spans() if isinstance(output, str) else output
    styled = Markup('<span class="{}">{}</span>')
    return Markup().join(styled.format(classes, text) if classes else text for text, classes in spans)


FILTERS: dict[str, Callable[..., Any]] = {
    "age": age,
    "coloured": coloured,
    "count": count,
    "figure": figure,
    "moment": moment,
    "one_line": one_line,
    "stack_ticks": stack_ticks,
    "words": words,
}
