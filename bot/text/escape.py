"""Users' text made inert for GitHub's Markdown: no markup, mention, link or command gets through."""

import re

from bot.text.terminal import Screen

# Control characters, and the invisible ones that reorder what a reader sees.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _fence_for(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))


def one_line(text: str, limit: int = 200) -> str:
    """Plain text on one line, for places that show no Markdown, such as a check's title."""
    text = _INVISIBLE.sub("\ufffd", " ".join(text.split()))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def code(text: str, limit: int = 200) -> str:
    """Put text in a code span. Bars are swapped for a look-alike, because a bar would end a table's cell."""
    text = one_line(text, limit).replace("|", "¦") or " "
    fence = _fence_for(text, 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def as_shown(text: str) -> str:
    """Give a program's output as a terminal would show it, without colours."""
    return _INVISIBLE.sub("\ufffd", Screen(text).text)


def block(text: str, limit: int = 20_000) -> str:
    """Put the end of a text in a code block. No line starts with a slash, which some bots would obey."""
    text = re.sub("`{10,}", "`" * 9, re.sub(r"(?m)^/", " /", as_shown(text)))
    text = text.encode()[-limit:].decode(errors="ignore").strip("\n")
    fence = _fence_for(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def fit(markdown: str, limit: int = 60_000) -> str:
    """Cut at a line's end to stay under GitHub's limit, which counts bytes."""
    raw = markdown.encode()
    if len(raw) <= limit:
        return markdown
    return raw[:limit].decode(errors="ignore").rpartition("\n")[0] + "\n\n(Cut short to fit.)"
