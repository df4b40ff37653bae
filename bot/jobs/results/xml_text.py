"""Decodes a test report, and replaces what test tools write into one although XML forbids it."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

_ESCAPE_SYMBOL = "\u241b"
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding=["']([\w.-]{1,40})""")
# Python also has codecs that decompress, or that take quadratic time.
_CHARACTER_SETS = ("iso8859", "cp", "mac", "koi8", "shift_jis", "euc", "gb", "big5")
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_LONGEST_REFERENCE = 12
# pytest spells the escape character as `#x1B`.
_COLOUR = re.compile(rf"(?:{_ESCAPE_SYMBOL}|#x1B)\[[0-9;:?]*[A-Za-z]")


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:
        return "utf-16-le" if start[0] else "utf-16-be"
    declared = _DECLARED.match(start)
    name = codecs.lookup(declared[1].decode()).name if declared else ""
    return name if name.startswith(_CHARACTER_SETS) else "utf-8-sig"


def _stand_in(character: str) -> str:
    return _ESCAPE_SYMBOL if character == "\x1b" else "\ufffd"


def _allowed_reference(reference: re.Match[str]) -> str:
    number = int(reference[1], 16) if reference[1] else int(reference[2])
    character = chr(number) if number <= 0x10FFFF else "\0"
    return _stand_in(character) if _FORBIDDEN.match(character) else reference[0]


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a report in UTF-8, with only characters that XML allows. Raises LookupError for its encoding."""
    rest, held = iter(chunks), ""
    first = next(rest, b"")
    for decoded in codecs.iterdecode(chain([first], rest), _encoding(first), errors="replace"):
        text = held + _FORBIDDEN.sub(lambda found: _stand_in(found[0]), decoded)
        # A reference may continue in the next chunk.
        cut = text.rfind("&", -_LONGEST_REFERENCE)
        text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield _REFERENCE.sub(_allowed_reference, text).encode()
    yield held.encode()


def without_colours(text: str) -> str:
    """Remove a terminal's colour codes from text that came through `as_utf8`."""
    return _COLOUR.sub("", text)
