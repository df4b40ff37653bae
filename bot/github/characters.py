"""Makes the JSON that GitHub sends safe to keep, whatever characters people have typed into it."""

import re

# An escaped backslash and a whole surrogate pair are matched too, so that neither is split.
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..))", re.IGNORECASE)
_SUSPECT = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")


def storable(body: bytes) -> bytes:
    """Put U+FFFD in place of NUL, of a lone surrogate, and of bytes that are not UTF-8.

    PostgreSQL cannot store the first, nor can git take it as an argument. The others cannot be encoded.
    """
    if not body.isascii():
        body = body.decode(errors="replace").encode()
    # Finding the first backslash is far quicker than the pattern's own search.
    if (first := body.find(b"\\")) >= 0 and _SUSPECT.search(body, first):
        body = _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
    return body
