"""Finds the internal text behind runs of public lines, and puts it back into an edited file."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from bot.mirror.content import Unplaced, lines_of
from bot.mirror.placement import indent_of

Match = tuple[int, int, bytes]
"""The start and end of a text that is replaced, and what takes its place."""


class Piece(NamedTuple):
    """The internal text that stands for the public lines from `start` up to `end`, which may be none."""

    start: int
    end: int
    text: bytes


def first_indent(lines: Sequence[bytes]) -> int:
    return next((indent_of(line) for line in lines if line.strip()), 0)


def line_at(lines: Sequence[bytes], index: int) -> bytes:
    return lines[index] if 0 <= index < len(lines) else b""


def with_pieces(lines: Sequence[bytes], pieces: Sequence[Piece]) -> bytes:
    """Put internal pieces into public lines. The pieces must still be in order and on lines of their own."""
    if any(a.end > b.start or a.start == b.end for a, b in pairwise(pieces)):
        raise Unplaced("it changes the order of private text")
    parts: list[bytes] = []
    done = 0
    for start, end, text in pieces:
        parts += [*lines[done:start], text]
        done = end
    parts += lines[done:]
    if not all(part.endswith(b"\n") for part in [*filter(None, parts)][:-1]):
        raise Unplaced("it would join private text to another line")
    return b"".join(parts)


def changed_pieces(old: bytes, shown: Sequence[bytes], matches: Sequence[Match]) -> list[Piece]:
    """Return the internal text of each run of public lines that the matches have changed."""
    starts = [0, *accumulate(map(len, shown))]
    runs: list[list[int]] = []  # First line, end line, and the offset into `old` at each.
    shift = 0
    for start, end, text in matches:
        first = bisect_right(starts, start - shift) - 1
        if first == len(shown) and shown and not shown[-1].endswith(b"\n"):
            first -= 1
        before, stop = shift, start - shift + len(text)
        shift += end - start - len(text)
        # The rest of the line is taken in, unless the match ends a line on both sides.
        at_line_end = old[end - 1 : end] == b"\n" and starts[bisect_right(starts, stop) - 1] == stop
        last = min(bisect_right(starts, stop) - at_line_end, len(shown))
        if runs and (first < runs[-1][1] or first == runs[-1][0]):
            runs[-1][1], runs[-1][3] = last, shift
        else:
            runs.append([first, last, before, shift])
    return [Piece(a, b, old[starts[a] + before : starts[b] + after]) for a, b, before, after in runs]


def hidden_pieces(old: bytes, shown: Sequence[bytes], matches: Sequence[Match]) -> list[Piece]:
    """Return the pieces without the public lines that they start and end with."""
    pieces: list[Piece] = []
    for start, end, text in changed_pieces(old, shown, matches):
        lines = lines_of(text)
        while start < end and lines and lines[0] == shown[start]:
            start, lines = start + 1, lines[1:]
        while start < end and lines and lines[-1] == shown[end - 1]:
            end, lines = end - 1, lines[:-1]
        if pieces and pieces[-1].start == end:
            lines.insert(0, pieces.pop().text)
        if lines or start < end:
            pieces.append(Piece(start, end, b"".join(lines)))
    return pieces
