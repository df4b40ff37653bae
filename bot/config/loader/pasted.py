"""Recognises what copying from a web page or a chat leaves in a file, so that an error can name it."""

import re
import unicodedata

_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
ODD_SPACE = re.compile(_SPACE)
"""A character that looks like a space, but that YAML and JSON read as text."""
AROUND_KEY = re.compile(f"^{_SPACE}|{_SPACE}$")
IN_SYNTAX = re.compile(rf"^\s*(-|[a-z_-]+:){_SPACE}|^ *{_SPACE}\s*(-|#|$)")
"""An odd space that turns what was meant as a key, a list item or a comment into plain text."""
BEFORE_VALUE = re.compile(rf"[ -]*([^:#]*: *)?{_SPACE}")
"""An odd space in a line's indentation, or after its dash or its key."""


def odd_space(text: str) -> str | None:
    """Say which odd space the text has, and how to mend it. None if it has none."""
    if not (found := ODD_SPACE.search(text)):
        return None
    name = unicodedata.name(found[0]).lower()
    return f"this line has the character U+{ord(found[0]):04X} ({name}); replace it with a plain space"
