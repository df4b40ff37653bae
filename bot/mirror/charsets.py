"""Lists the ways to read a file's bytes as text, so that a search finds a word in any of them.

A file does not say how it is encoded, and a wrong guess would hide a word. So every plausible one is tried.
"""

import codecs
import re
import unicodedata
from collections.abc import Callable
from functools import partial

Reading = Callable[[bytes], bytes]
"""Turns a file's bytes into UTF-8."""

# Each of these includes the narrower ones of its family, as GB18030 does GBK and CP949 does EUC-KR.
_LEGACY = (
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874",
    "iso8859-2", "iso8859-3", "iso8859-4", "iso8859-5", "iso8859-6", "iso8859-7", "iso8859-10",
    "iso8859-13", "iso8859-14", "iso8859-15", "iso8859-16", "koi8-r", "koi8-u",
    "cp437", "cp850", "cp852", "cp866", "mac-roman", "mac-cyrillic",
    "cp932", "shift_jis_2004", "euc_jis_2004", "gb18030", "big5hkscs", "cp950", "cp949",
)  # fmt: skip
_EBCDIC = ("cp037", "cp500")
_ISO_2022 = ("iso2022_jp_ext", "iso2022_jp_2", "iso2022_kr")
_ESCAPES = re.compile(rb"(?:\\u[0-9a-fA-F]{4})+")


def _decoded(encoding: str, offset: int, content: bytes) -> bytes:
    text = content[offset:].decode(encoding, "replace").removeprefix("\ufeff")
    if encoding in _EBCDIC:
        text = text.replace("\x85", "\n")
    return _line_feeds(unicodedata.normalize("NFC", text).encode(errors="replace"))


def _line_feeds(text: bytes) -> bytes:
    """Turn all line ends into line feeds, so that `^` and `$` match wherever an editor shows a line end."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _without_zeros(content: bytes) -> bytes:
    """Drop zero bytes, which reveals ASCII in UTF-16 or UTF-32 wherever in a binary file it starts."""
    return _line_feeds(content.replace(b"\0", b""))


def _unescaped(content: bytes) -> bytes:
    """JSON and Java's property files spell other characters as `\\u00e4`."""

    def character(found: re.Match[bytes]) -> bytes:
        units = bytes.fromhex(found[0].replace(b"\\u", b"").decode())
        return units.decode("utf-16-be", "replace").encode()

    return _line_feeds(_ESCAPES.sub(character, content))


def is_encoded_text(content: bytes) -> bool:
    """Tell whether a file is text, but not UTF-8.

    If it has zero bytes, only a byte order mark tells it from binary data.
    """
    if b"\0" in content:
        return content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    return not _is_utf8(content)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def ascii_readings(content: bytes) -> list[Reading]:
    """Return the other ways to read a file when searching it for a fixed ASCII text."""
    if b"\0" in content:
        return [_without_zeros]
    return [] if _is_utf8(content) else [partial(_decoded, encoding, 0) for encoding in _EBCDIC]


def other_readings(content: bytes, beyond_ascii: bool = True) -> list[Reading]:
    """Return the other ways to read a file for any search.

    `beyond_ascii` is false if only the search's wildcards can match characters outside ASCII.
    """
    has_zeros, is_utf8 = b"\0" in content, _is_utf8(content)
    readings = ascii_readings(content) + [_line_feeds] * (b"\r" in content)
    encodings = [] if content.isascii() else ["utf-8" if is_utf8 else "latin-1"]
    if beyond_ascii:
        encodings += () if is_utf8 else ("utf-8", *_LEGACY)
        encodings += _ISO_2022 if b"\x1b$" in content else ()
        readings += [_unescaped] if b"\\u" in content else []
    readings += [partial(_decoded, encoding, 0) for encoding in encodings]
    # Chinese or Japanese in UTF-16 has no zero byte until its first line ends.
    for bits in (16, 32) if has_zeros else () if is_utf8 else (16,):
        for offset in range(bits // 8 if beyond_ascii else 1):
            readings += [partial(_decoded, f"utf-{bits}-{order}", offset) for order in ("le", "be")]
    return readings
