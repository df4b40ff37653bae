"""Expands the glob forms that gitignore syntax lacks: `{a,b}`, and `**` inside a name."""

import re
from collections.abc import Iterator
from itertools import pairwise

# The most patterns that one written glob may expand to.
MAX_PATTERNS = 256
_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]|\*{2,}|.", re.DOTALL)


def alternatives(glob: str) -> Iterator[str]:
    """Expand the `{a,b}` groups, yielding one glob for each combination."""
    depth, cuts = 0, []
    for token in _TOKEN.finditer(glob):
        depth += token[0] == "{"
        if depth == 1 and token[0] in ("{", ",", "}"):
            cuts.append(token.start())
        depth -= token[0] == "}"
        if depth < 0:
            break
        if cuts and not depth:
            for start, end in pairwise(cuts):
                yield from alternatives(
                    glob[: cuts[0]] + glob[start + 1 : end].strip() + glob[cuts[-1] + 1 :]
                )
            return
    if depth:
        raise ValueError("a brace has no partner; quote the glob, and write a literal brace as [{]")
    yield glob


def across_folders(glob: str) -> Iterator[str]:
    """Expand a `**` inside a name, as in `corp/**.py`, so that it crosses folders.

    Copybara reads it that way, but git reads it as `*`.
    """
    for token in _TOKEN.finditer(glob):
        before, after = glob[: token.start()], glob[token.end() :]
        if token[0].startswith("**") and (before[-1:] + after[:1]).strip("/"):
            yield from across_folders(f"{before}*{after}")
            yield from across_folders(f"{before}*/**/*{after}")
            return
    yield glob
