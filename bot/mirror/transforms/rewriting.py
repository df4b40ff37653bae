"""The `rewrite` transform: a regular-expression replace that works in one direction only.

An import cannot run it backwards. It keeps the internal text of each rewritten line that the contributor left
alone, and counts only if rewriting the result gives exactly what the contributor wrote.
"""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from bot.config.mirror.transforms import REFERENCE, MessageRewrite, Rewrite
from bot.mirror.content import (
    Irreversible,
    PrivateText,
    Unplaced,
    Untransformable,
    bytes_pattern,
    is_binary,
    lines_of,
)
from bot.mirror.placement import Edit
from bot.mirror.transforms.pieces import Match, Piece, first_indent, hidden_pieces, line_at, with_pieces

# One search takes linear time, but each of a file's matches may search to its end, as with `a(.*b)?`.
MAX_SECONDS = 20


def _as_utf8(content: bytes) -> bytes:
    return content.decode(errors="replace").encode()


def _next_character(text: bytes, offset: int) -> int:
    offset += 1
    while offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset += 1
    return offset


def _occurrences(run: Sequence[bytes], lines: Sequence[bytes]) -> list[int]:
    return [at for at, line in enumerate(lines) if line == run[0] and lines[at : at + len(run)] == run]


class Rewriter:
    def __init__(self, rule: Rewrite) -> None:
        self._rule, self._name = rule, f"the `rewrite` of `{rule.pattern}`"
        self._pattern = bytes_pattern(f"(?m){rule.pattern}")
        self._ignored = [bytes_pattern(f"(?m){pattern}") for pattern in rule.ignore]
        # Unless it is tied to the text's ends, a pattern that matches a line matches the file too.
        self._can_rule_out_files = not re.search(r"\\[Az]|\(\?\w*-", rule.pattern)
        numbers = {name.decode(): number for name, number in self._pattern.groupindex.items()}
        # Texts and group numbers, in the order in which they make up the replacement.
        self._parts: list[bytes | int] = []
        for index, part in enumerate(REFERENCE.split(rule.to)):
            if index % 2 == 0:
                self._parts.append(part.encode())
            else:
                self._parts.append(b"$" if part is None else numbers.get(part) or int(part))

    def _found(self, text: bytes) -> Iterator[Any]:
        # Not `finditer`, which reports some empty matches twice, such as the end of the file.
        offset = 0
        while offset <= len(text) and (found := self._pattern.search(text, offset)):
            yield found
            if self._rule.first_only:
                return
            offset = found.end() if found.end() > found.start() else _next_character(text, found.end())

    def matches(self, content: bytes) -> list[Match]:
        if self._can_rule_out_files and not self._pattern.search(content):
            return []
        matches, offset, deadline = [], 0, time.thread_time() + MAX_SECONDS
        for text in content.split(b"\n") if self._rule.by_line else [content]:
            for found in () if any(one.fullmatch(text) for one in self._ignored) else self._found(text):
                if time.thread_time() > deadline:
                    raise Untransformable(f"{self._name} takes over {MAX_SECONDS} seconds; simplify it")
                new = b"".join(found[part] or b"" if isinstance(part, int) else part for part in self._parts)
                matches += [(offset + found.start(), offset + found.end(), new)] * (new != found[0])
            offset += len(text) + 1
        return matches

    def apply(self, content: bytes) -> bytes:
        parts, done = [], 0
        for start, end, text in self.matches(content):
            parts += [content[done:start], text]
            done = end
        result = b"".join([*parts, content[done:]])
        # RE2's `.` stops at a byte that is not UTF-8, so a line to drop could stay, whole or in part.
        if (readable := _as_utf8(content)) != content and self.apply(readable) != _as_utf8(result):
            raise Untransformable(f"{self._name} misses text that is not in UTF-8; save it as UTF-8")
        return result

    def forward(self, content: bytes) -> bytes:
        if is_binary(content):
            return content
        with_lf = content.replace(b"\r\n", b"\n")
        if with_lf != content and len(self.matches(with_lf)) > len(self.matches(content)):
            raise Untransformable(
                f"{self._name} misses lines because they end in CRLF; allow for `\\r?` in it"
            )
        return self.apply(content)

    def removes_from(self, content: bytes) -> bool:
        return any(end > start for start, end, _ in self.matches(content))

    def _pieces(self, old: bytes) -> tuple[list[bytes], list[Piece]]:
        shown = lines_of(self.forward(old))
        return shown, hidden_pieces(old, shown, self.matches(old))

    def private(self, content: bytes) -> list[PrivateText]:
        """Return the lines that this rule drops or changes. Lines that it only adds hide nothing."""
        shown, pieces = ([], []) if is_binary(content) else self._pieces(content)
        return [
            PrivateText(text, line_at(shown, start - 1), line_at(shown, end))
            if start == end
            else PrivateText(text, *[b"".join(shown[start:end])] * 2)
            for start, end, text in pieces
            if text
        ]

    def _place(self, piece: Piece, shown: list[bytes], lines: list[bytes], edit: Edit) -> int | None:
        start, end, text = piece
        if start == end:
            return edit.place_between(start, first_indent(lines_of(text)))
        run = shown[start:end]
        if len(places := _occurrences(run, lines)) == 1 and _occurrences(run, shown) == [start]:
            return places[0]
        return edit.place_of_lines(start, end)

    def backward(self, old: bytes, edited: bytes) -> bytes:
        if is_binary(edited):
            return edited
        shown, pieces = self._pieces(b"" if is_binary(old) else old)
        result = edited
        if pieces:
            lines, placed = lines_of(edited), []
            edit = Edit(shown, lines)
            for piece in pieces:
                if (place := self._place(piece, shown, lines, edit)) is None:
                    # A person can find private text a new place, but cannot change what the rule adds.
                    error = Unplaced if piece.text else Irreversible
                    raise error(f"it changes or lacks what {self._name} made near line {piece.start + 1}")
                placed.append(Piece(place, place + piece.end - piece.start, piece.text))
            result = with_pieces(lines, placed)
        if self.forward(result) != edited:
            raise Irreversible(f"{self._name} would change it")
        return result


def rewritten_message(rules: Sequence[MessageRewrite], message: bytes) -> bytes:
    for rule in rules:
        message = _as_utf8(message)
        if rule.otherwise is None or bytes_pattern(f"(?m){rule.pattern}").search(message):
            message = Rewriter(Rewrite.model_construct(pattern=rule.pattern, to=rule.to)).apply(message)
        else:
            message = rule.otherwise.encode()
    return message
