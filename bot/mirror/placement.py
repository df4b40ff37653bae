"""Finds where private text belongs in a file after someone who could not see it has edited the file.

Git's diff proposes a place, as it would in a three-way merge. A diff can pair lines that only look
alike, such as the same `return` in two functions, so the place is checked against the lines above it
and against its enclosing lines. Those are read from the indentation, whatever the language.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise, takewhile
from pathlib import Path

from bot.git import GitError, Repository

# These two bound the work in a file of repeated lines.
MAX_CONTEXT_LINES = 50
MAX_CANDIDATES = 100

_DISTINCTIVE_WORDS = 5  # Fewer, as in `return None`, are often the same by chance.
_EDGE = b""  # Stands before the first line and after the last, so that every place has two neighbours.
_ENCLOSES_NOTHING = re.compile(rb"\s*(?:$|[)\]}{#]|//)")
_CONTINUES = re.compile(rb"\s*(?:(?:else|elif|except|finally|catch)\b|[)\].])")
_WORD = re.compile(rb"\w+")


def indent_of(line: bytes) -> int:
    return len(line[: len(line) - len(line.lstrip(b" \t"))].expandtabs())


def are_similar(old: bytes, new: bytes) -> bool:
    return SequenceMatcher(None, old.strip()[:500], new.strip()[:500], autojunk=False).ratio() > 0.6


def _name(line: bytes) -> bytes:
    """Return an enclosing line up to its arguments, such as `def f` or `class A`."""
    return line.partition(b"(")[0].rstrip(b":{ \t\r\n")


def _is_same_statement(old: bytes, new: bytes) -> bool:
    """Tell whether a line was edited without a change to how it starts, ends or nests."""

    def outline(line: bytes) -> tuple[object, ...]:
        start, end = re.match(rb"\W*\w*", line), re.sub(rb"[\w)\]'\"]", b"", line.rstrip()[-1:])
        depth = sum(map(line.count, b"([{")) - sum(map(line.count, b")]}"))
        return start and start[0], end, depth, line.endswith(b"\n")

    return outline(old) == outline(new) and are_similar(old, new)


def _unchanged_lines(old: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
    """Map each line of `old` that git's diff keeps to its index in `new`."""
    if old == new or not old or not new:
        return {index: index for index in range(min(len(old), len(new)))}
    # Git is given a number for each line, so that no internal text is written outside the cache.
    numbers: dict[bytes, int] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in (("old", old), ("new", new)):
            text = "".join(f"{numbers.setdefault(line, len(numbers))}\n" for line in lines)
            Path(folder, name).write_text(text)
        done = Repository(Path(folder)).attempt(
            "diff", "--no-index", "--no-ext-diff", "--no-color", "--no-indent-heuristic",
            "--diff-algorithm=myers", f"--unified={len(old) + len(new)}", "old", "new",
        )  # fmt: skip
    if done.returncode != 1 or b" @@\n" not in done.stdout:
        raise GitError(f"git diff failed: {done.stderr.decode(errors='replace').strip()}")
    kept, was, now = {}, 0, 0
    for row in done.stdout.partition(b" @@\n")[2].splitlines():
        if row.startswith(b" "):
            kept[was] = now
        was += not row.startswith(b"+")
        now += not row.startswith(b"-")
    return kept


class _Version:
    """A file's lines between two edges. A place is the index of the line that follows it."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self.lines = [_EDGE, *lines, _EDGE]
        self.counts = Counter(self.lines)

    @cached_property
    def _above(self) -> list[tuple[int, int]]:
        """For each line, the nearest line of code above it, and the nearest that is indented less."""
        rows, enclosing = [], [0]
        for index, line in enumerate(self.lines):
            previous = enclosing[-1]
            if not _ENCLOSES_NOTHING.match(line):
                while enclosing[-1] and indent_of(self.lines[enclosing[-1]]) >= indent_of(line):
                    enclosing.pop()
                rows.append((previous, enclosing[-1]))
                enclosing.append(index)
            else:
                rows.append((previous, previous))
        return rows

    def enclosing(self, place: int, indent: int) -> list[bytes]:
        """Return the lines that enclose this place, innermost first: its `if`, its function, its class."""
        found, index = [], self._above[place][0]
        while index:
            if indent_of(self.lines[index]) < indent:
                found.append(self.lines[index])
            index = self._above[index][1]
        return found

    def text_line(self, index: int, step: int) -> int:
        """Find the first line that is not blank, from `index` upward (-1) or downward (1)."""
        while self.lines[index].isspace():
            index += step
        return index

    def nesting(self, place: int, indent: int) -> tuple[bool, bool]:
        """Tell whether text at this place would cut off what follows, and whether it would start a body."""
        before, after = self.lines[self.text_line(place - 1, -1)], self.lines[self.text_line(place, 1)]
        cuts = indent_of(after) > indent or (indent_of(after) == indent and bool(_CONTINUES.match(after)))
        return cuts, indent_of(before) < indent

    def find(self, wanted: Sequence[bytes], offset: int, near: int) -> list[int]:
        """Find where some lines occur, nearest first, and add `offset` to each index."""
        lines, size = self.lines, len(wanted)
        starts = (i for i, line in enumerate(lines) if line == wanted[0] and lines[i : i + size] == wanted)
        return sorted((start + offset for start in starts), key=lambda p: abs(p - near))[:MAX_CANDIDATES]


class Edit:
    """One change to the public lines of a file."""

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        self._old, self._new = _Version(old), _Version(new)
        self.unchanged = _unchanged_lines(old, new)
        """For each old line that is still there, its new index."""
        self._kept = {0: 0, len(old) + 1: len(new) + 1} | {a + 1: b + 1 for a, b in self.unchanged.items()}

    def hunks(self) -> list[tuple[range, range]]:
        """Return each run of old lines that changed, with the new lines that took its place."""
        pairs = sorted(self._kept.items())
        runs = ((range(a, c - 1), range(b, d - 1)) for (a, b), (c, d) in pairwise(pairs))
        return [(old, new) for old, new in runs if old or new]

    def place_between(self, index: int, indent: int) -> int | None:
        """Find the new index for text that was before the old line `index`, or None if nothing proves one."""
        place = index + 1
        found = self._locate(place - 1, place + 1, place, indent) or self._beside_an_edit(place, indent)
        return found - 1 if found else None

    def place_of_lines(self, start: int, end: int) -> int | None:
        """Find the new index of some old lines that must be unchanged, or None if nothing proves one."""
        found = self._locate(start + 1, end + 1, start + 1, indent_of(self._old.lines[start + 1]))
        return found - 1 if found else None

    def edited_line(self, index: int) -> int | None:
        """Find the new index of an old line that was edited in place, between two unchanged lines."""
        above, below = self._kept.get(index), self._kept.get(index + 2)
        return above if above is not None and below == above + 2 else None

    def _shared_above(self, place: int, new_place: int) -> int:
        """Count how many lines above an old place are the same above a new one."""
        return _shared(self._old.lines, place, self._new.lines, new_place)

    def _is_unique(self, line: bytes) -> bool:
        return self._old.counts[line] == self._new.counts[line] == 1 and _WORD.search(line) is not None

    def _locate(self, start: int, end: int, place: int, indent: int) -> int | None:
        """Follow a place, whose neighbours are the old lines from `start` up to `end`, into the new file."""
        old, new, neighbours = self._old, self._new, self._old.lines[start:end]
        proposed = self._kept[start] + place - start if start in self._kept else None
        if proposed and any(self._kept.get(i) != proposed + i - place for i in range(start, end)):
            proposed = None
        if old.lines == new.lines:
            return proposed
        enclosing = old.enclosing(place, indent)
        candidates = new.find(neighbours, place - start, proposed or place)
        twins = [twin for twin in old.find(neighbours, place - start, place) if twin != place]
        # A place is proved by enough lines above it to tell it from each twin, and by the text next to it.
        top, bottom = old.text_line(start, -1), old.text_line(end - 1, 1) + 1
        rivals = (twin for twin in twins if old.enclosing(twin, indent) == enclosing)
        needed = max([place - top, *(_shared(old.lines, place, old.lines, twin) + 1 for twin in rivals)])
        proved = {
            candidate: shared
            for candidate in candidates
            if (shared := self._shared_above(place, candidate)) >= needed
            and new.lines[candidate : candidate + bottom - place] == old.lines[place:bottom]
            and new.enclosing(candidate, indent) == enclosing
        }
        if proposed in proved and proved[proposed] == max(proved.values()):
            return proposed
        if proposed and self._is_believable(place, proposed, indent, twins, candidates, bool(proved)):
            return proposed
        best = [candidate for candidate, shared in proved.items() if shared == max(proved.values())]
        if len(best) == 1 and (proposed or any(map(self._is_unique, old.lines[top:bottom]))):
            return best[0]
        return None

    def _is_believable(
        self, place: int, proposed: int, indent: int, twins: list[int], candidates: list[int], contested: bool
    ) -> bool:
        """Tell whether the diff's place can be believed, although the code around it has changed."""
        old, new = self._old, self._new
        was, now = old.nesting(place, indent), new.nesting(proposed, indent)
        if contested or (now[0] and not was[0]) or (now[1] and not was[1] and not self._opens(proposed)):
            return False
        for twin in twins:
            claim = self._shared_above(twin, proposed)
            others = (self._shared_above(twin, other) for other in candidates if other != proposed)
            if claim > self._shared_above(place, proposed) and claim > max(others, default=0):
                return False
        return self._is_same_code(place, proposed, indent)

    def _opens(self, place: int) -> bool:
        return self._new.lines[self._new.text_line(place - 1, -1)].rstrip().endswith((b":", b"{"))

    def _is_same_code(self, place: int, new_place: int, indent: int) -> bool:
        """Tell whether a place has the same enclosing lines, edited or not, or distinctive neighbours."""
        old, new = self._old, self._new
        if self._has_same_names(place, new_place, indent):
            return True
        was, now = old.enclosing(place, indent), new.enclosing(new_place, indent)
        shared = self._shared_above(place, new_place)
        run, line_above = old.lines[place - shared : place], new.lines[max(new_place - shared - 1, 0)]
        for line, new_line in zip(old.lines[place:], new.lines[new_place:], strict=False):
            if line != new_line or (not line.isspace() and indent_of(line) < indent):
                break
            run.append(line)
        words = [(line, word) for line in run for word in _WORD.findall(line)]
        if len(words) >= _DISTINCTIVE_WORDS or any(old.counts[line] == 1 for line, _ in words):
            return True
        # A body was split in two, and the second part starts with these very lines.
        if words and line_above in now and line_above not in old.counts:
            return True
        if len(was) != len(now):
            return False
        changed = [(a, b) for a, b in zip(was, now, strict=True) if a != b]
        renamed = all(new.counts[a] < old.counts[a] and new.counts[b] > old.counts[b] for a, b in changed)
        # A function that has a dissimilar name and few of its old lines is another function.
        body = takewhile(lambda index: old.lines[index] != changed[0][0], range(place - 1, 0, -1))
        kept = [index in self._kept for index in body if not old.lines[index].isspace()]
        alike = all(are_similar(*(_name(line).rpartition(b" ")[2] for line in pair)) for pair in changed)
        return renamed and (alike or not kept or 2 * sum(kept) > len(kept))

    def _has_same_names(self, place: int, new_place: int, indent: int) -> bool:
        """Tell whether the lines that enclose two places are the same, up to their arguments."""
        was, now = self._old.enclosing(place, indent), self._new.enclosing(new_place, indent)
        return list(map(_name, was)) == list(map(_name, now))

    def _beside_an_edit(self, place: int, indent: int) -> int | None:
        """Find a place's new index after either of the two nearby changes that leave no doubt about it."""
        old, new = self._old, self._new
        above, below = self._kept.get(place - 1), self._kept.get(place)
        if above is not None and below is not None and below == above + 1:
            return None
        # One neighbour was edited where it stands.
        for edited, other, after in ((place - 1, below, 1), (place, above, 0)):
            index = self.edited_line(edited - 1) if other is not None and edited not in self._kept else None
            if index is None or not _is_same_statement(old.lines[edited], new.lines[index + 1]):
                continue
            found = index + 1 + after
            # An edited line that the old file had elsewhere, or that lives on elsewhere, may be a move.
            moved = old.counts[new.lines[index + 1]] or new.counts[old.lines[edited]]
            if not moved and self._has_same_names(place, found, indent):
                return found
        # The text ends an indented body whose last line is unchanged, and what follows is outside that body.
        if above is None or not self._is_unique(old.lines[place - 1]):
            return None
        was, now = (
            indent_of(side.lines[side.text_line(index, 1)])
            for side, index in ((old, place), (new, above + 1))
        )
        ends_body = now == was < indent and old.enclosing(place, indent) == new.enclosing(above + 1, indent)
        return above + 1 if ends_body else None


def _shared(lines: Sequence[bytes], place: int, others: Sequence[bytes], other_place: int) -> int:
    """Count how many lines are the same going upward from two places."""
    limit = min(place, other_place, MAX_CONTEXT_LINES)
    return next((n for n in range(limit) if lines[place - 1 - n] != others[other_place - 1 - n]), limit)
