"""The transforms of a file's text, each with a way back that keeps what the public side cannot see."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import re2

from bot.config.mirror import PLACEHOLDER, Markers, Replace


class Unbalanced(ValueError):
    """A marker lacks its partner, or stands where it cannot be stripped."""


class Irreversible(ValueError):
    """An edit has no internal form."""


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def lines_of(content: bytes) -> list[bytes]:
    """Lines with their ends. As in git, only a line feed ends one."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def bytes_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def _hunks(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[tuple[str, int, int, int, int]]:
    """difflib's opcodes, with the shared start and end kept out of its quadratic search."""
    shortest = min(len(old), len(new))
    start = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    end = next((i for i in range(shortest - start) if old[-1 - i] != new[-1 - i]), shortest - start)
    yield "equal", 0, start, 0, start
    middle = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end])
    for tag, a, b, c, d in middle.get_opcodes():
        yield tag, a + start, b + start, c + start, d + start
    yield "equal", len(old) - end, len(old), len(new) - end, len(new)


class Stripper:
    def __init__(self, markers: Markers) -> None:
        self._begin, self._end = markers.begin.encode(), markers.end.encode()
        longest_first = sorted((self._begin, self._end), key=len, reverse=True)
        self._marker = re.compile(b"|".join(map(re.escape, longest_first)))

    def is_marked(self, content: bytes) -> bool:
        return self._begin in content or self._end in content

    def split(self, content: bytes) -> tuple[list[bytes], dict[int, bytes]]:
        """The lines that stay, and the marked text by the index of the line that it comes before."""
        kept: list[bytes] = []
        blocks: dict[int, list[bytes]] = {}
        opened = 0
        for number, line in enumerate(lines_of(content), 1):
            markers = self._marker.findall(line)
            (blocks.setdefault(len(kept), []) if opened or markers else kept).append(line)
            for marker in markers:
                if marker == self._end and not opened:
                    raise Unbalanced(f"line {number}: {self._end.decode()} has no {self._begin.decode()}")
                if marker == self._begin and opened:
                    raise self._unclosed(opened)
                opened = number if marker == self._begin else 0
        if opened:
            raise self._unclosed(opened)
        return kept, {index: b"".join(lines) for index, lines in blocks.items()}

    def _unclosed(self, line: int) -> Unbalanced:
        return Unbalanced(f"line {line}: {self._begin.decode()} is not closed by {self._end.decode()}")

    def without_blocks(self, content: bytes) -> bytes:
        return b"".join(self.split(content)[0])

    def _refuse_bare_returns(self, content: bytes) -> None:
        """An editor shows several lines where git sees one, so what the author meant to hide is unclear."""
        for number, line in enumerate(lines_of(content) if b"\r" in content else (), 1):
            if b"\r" in line.strip() and self.is_marked(line):
                raise Unbalanced(
                    f"line {number}: a strip marker among lines that end in a carriage return alone; "
                    "end them with LF or CRLF"
                )

    def forward(self, content: bytes) -> bytes:
        if not is_binary(content):
            if not self.is_marked(content):
                return content
            self._refuse_bare_returns(content)
            return self.without_blocks(content)
        if self.is_marked(content.replace(b"\0", b"")):
            raise Unbalanced("a strip marker in a binary or UTF-16 file, which cannot be stripped")
        return content

    def backward(self, old: bytes, edited: bytes) -> bytes:
        """`edited`, with the blocks of `old` put back beside the lines that they were beside."""
        if self.is_marked(edited):
            raise Irreversible("it holds a strip marker")
        if not self.is_marked(old):
            return edited
        kept, blocks = self.split(old)
        lines = lines_of(edited)
        places = {len(kept): len(lines)}
        for tag, a, b, c, d in _hunks(kept, lines):
            for index in (index for index in blocks if a <= index < b):
                if tag == "delete" and index > a:
                    raise Irreversible("it removes the lines on both sides of a stripped block")
                places[index] = min(c + index - a, d)
        for index in sorted(blocks, reverse=True):
            lines.insert(places[index], blocks[index])
        return b"".join(lines)


class _Substitution:
    def __init__(self, source: str, target: str, groups: dict[str, str]) -> None:
        self._source, self._target = source.encode(), target.encode()
        self._templated = bool(groups)
        self._per_line = "\n" not in source
        self._target_parts = PLACEHOLDER.split(target)
        parts = PLACEHOLDER.split(source) if groups else [source]
        # Groups are found by position, so that users' own groups and names cannot get in the way.
        self._positions: dict[str, int] = {}
        pattern, position = "", 1
        for index, part in enumerate(parts):
            if index % 2:
                self._positions[part] = position
                position += 1 + bytes_pattern(groups[part]).groups
            pattern += f"({groups[part]})" if index % 2 else re2.escape(part)
        self._pattern = bytes_pattern("(?m)" + pattern)

    def spans(self, content: bytes) -> list[tuple[int, int]]:
        return [found.span() for found in self._pattern.finditer(content)] if self._source else []

    def _fill(self, found: Any) -> bytes:
        return b"".join(
            found.group(self._positions[part]) if index % 2 else part.encode()
            for index, part in enumerate(self._target_parts)
        )

    def apply(self, content: bytes) -> bytes:
        if not self._templated:
            return content.replace(self._source, self._target) if self._source else content
        if not self._pattern.search(content):
            return content
        pieces = content.split(b"\n") if self._per_line else [content]
        return b"\n".join(self._pattern.sub(self._fill, piece) for piece in pieces)


class Replacer:
    def __init__(self, rule: Replace) -> None:
        self._outward = _Substitution(rule.internal, rule.public, rule.groups)
        self._inward = _Substitution(rule.public, rule.internal, rule.groups)
        self._spans_lines = "\n" in rule.internal + rule.public

    def forward(self, content: bytes) -> bytes:
        return content if is_binary(content) else self._outward.apply(content)

    def _reverse(self, text: bytes) -> bytes:
        public = self._inward.spans(text)
        for start, end in self._outward.spans(text):
            if not any(a <= start and end <= b for a, b in public):
                raise Irreversible("it holds the internal spelling of a replaced text")
        return self._inward.apply(text)

    def backward(self, old: bytes, edited: bytes) -> bytes:
        """Only edited lines are turned back: the internal file may use the public spelling too."""
        if is_binary(edited):
            return edited
        shown = self.forward(old)
        if self._spans_lines:
            if self._inward.apply(shown) != old:
                raise Irreversible("a replacement over several lines cannot be undone in this file")
            return self._inward.apply(edited)
        inner, outer, lines = lines_of(old), lines_of(shown), lines_of(edited)
        result: list[bytes] = []
        for tag, a, b, c, d in _hunks(outer, lines):
            if tag == "equal":
                result += inner[a:b]
                continue
            for offset, line in enumerate(lines[c:d]):
                was = a + offset
                keeps_spelling = (
                    was < b
                    and inner[was] == outer[was]
                    and len(self._inward.spans(line)) == len(self._inward.spans(outer[was]))
                    and SequenceMatcher(None, outer[was][:500], line[:500]).ratio() > 0.6
                    and self.forward(line) == line
                )
                result.append(line if keeps_spelling else self._reverse(line))
        return b"".join(result)
