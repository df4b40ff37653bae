"""The `replace` transform: spells a text differently in public, and turns edited lines back."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import re2

from bot.config.mirror.transforms import PLACEHOLDER, Replace
from bot.mirror.content import Irreversible, PrivateText, Unplaced, bytes_pattern, is_binary, lines_of
from bot.mirror.placement import Edit, are_similar
from bot.mirror.transforms.pieces import (
    Match,
    Piece,
    changed_pieces,
    first_indent,
    hidden_pieces,
    line_at,
    with_pieces,
)

_LITERAL_VALUE = re.compile(rb"""\b\d[\w.]*|"[^"\\]*"|'[^'\\]*'|\b(?:[Tt]rue|[Ff]alse)\b""")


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

    def matches(self, content: bytes) -> list[Match]:
        """Find the start and end of each text that `apply` replaces, and what it puts there."""
        if not self._templated:
            found = re.finditer(re.escape(self._source), content) if self._source else ()
            return [(*match.span(), self._target) for match in found]
        matches, offset = [], 0
        for piece in content.split(b"\n") if self._per_line else [content]:
            for match in self._pattern.finditer(piece):
                matches.append((offset + match.start(), offset + match.end(), self._fill(match)))
            offset += len(piece) + 1
        return matches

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


def _name_words(internal: str, public: str) -> set[bytes]:
    """Return the words in the part of a public text that differs from its internal text."""
    parts = [part for part in public.split() if part not in internal.split()] or [public]
    return set(re.findall(rb"\w+", " ".join(parts).encode()))


class Replacer:
    def __init__(self, rule: Replace) -> None:
        self._outward = _Substitution(rule.internal, rule.public, rule.groups)
        self._inward = _Substitution(rule.public, rule.internal, rule.groups)
        self._spans_lines = "\n" in rule.internal + rule.public
        internal, public = (
            PLACEHOLDER.sub(" ", text) if rule.groups else text for text in (rule.internal, rule.public)
        )
        # With no public text to find, such a rule cannot be run backwards. Its text is placed like a block.
        self._leaves_no_trace = not public.strip() and bool(
            internal.strip() or (not public and "\n" in internal)
        )
        inner, outer = ({line.strip() for line in text.split("\n")} - {""} for text in (internal, public))
        self._drops_lines = outer < inner
        self._words = _name_words(internal, public)

    def forward(self, content: bytes) -> bytes:
        return content if is_binary(content) else self._outward.apply(content)

    def removes_from(self, content: bytes) -> bool:
        return self._outward.apply(content) != content

    def private(self, content: bytes) -> list[PrivateText]:
        """Return what this rule removes. A text that it only spells differently is not private."""
        if is_binary(content) or not (self._leaves_no_trace or self._drops_lines):
            return []
        shown = lines_of(self.forward(content))
        if not self._leaves_no_trace:
            return [PrivateText(content[a:b], text, text) for a, b, text in self._outward.matches(content)]
        found = []
        for start, end, text in hidden_pieces(content, shown, self._outward.matches(content)):
            if start == end:
                found.append(PrivateText(text, line_at(shown, start - 1), line_at(shown, end)))
            else:
                line = _LITERAL_VALUE.sub(b"0", b"".join(shown[start:end]))
                removed = [text[a:b] for a, b, _ in self._outward.matches(text)] or [text]
                found += [PrivateText(one, line, line) for one in removed]
        return found

    def _with_new_values(self, internal: bytes, was: bytes, now: bytes) -> bytes | None:
        """Apply the edit from `was` to `now` to an internal line, if it changes only numbers and strings."""
        if _LITERAL_VALUE.split(was) != _LITERAL_VALUE.split(now):
            return None
        values = list(zip(_LITERAL_VALUE.finditer(was), _LITERAL_VALUE.finditer(now), strict=True))
        result, shift = now, len(internal) - len(was)
        for start, end, text in reversed(self._outward.matches(internal)):
            shift -= end - start - len(text)
            at = start - shift
            if text or any(a.start() < at < a.end() for a, _ in values):
                return None
            at += sum(len(b[0]) - len(a[0]) for a, b in values if a.end() <= at)
            result = result[:at] + internal[start:end] + result[at:]
        return result

    def _place_hidden(self, old: bytes, shown: list[bytes], lines: list[bytes], edit: Edit) -> bytes:
        pieces = []
        for start, end, text in hidden_pieces(old, shown, self._outward.matches(old)):
            placed: bytes | None = text
            if start == end:
                place = edit.place_between(start, first_indent(lines_of(text)))
            elif (place := edit.place_of_lines(start, end)) is None and end == start + 1:
                place = edit.edited_line(start)
                is_edit = place is not None and shown[start] not in lines and lines[place] not in shown
                placed = self._with_new_values(text, shown[start], lines[place or 0]) if is_edit else None
            if place is None or placed is None:
                raise Unplaced(f"it changes the text around what a `replace` removes near public line {end}")
            pieces.append(Piece(place, place + end - start, placed))
        return with_pieces(lines, pieces)

    def _reverse(self, text: bytes, wanted: Sequence[bool] | None = None) -> bytes:
        """Turn the public spelling into the internal one: each use of it, or those that are `wanted`."""
        public = self._inward.matches(text)
        for start, end, _ in self._outward.matches(text):
            if not any(a <= start and end <= b for a, b, _ in public):
                raise Irreversible("it holds the internal spelling of a replaced text")
        for index, (start, end, internal) in reversed(list(enumerate(public))):
            if wanted is None or wanted[index]:
                text = text[:start] + internal + text[end:]
        return text

    def _reverse_line(self, internal: bytes, was: bytes, now: bytes) -> bytes:
        """Turn an edited line back, keeping the spelling that each of its uses had internally."""
        uses, shift, replaced = self._inward.matches(was), 0, set()
        for start, end, text in self._outward.matches(internal):
            replaced.add(start - shift)
            shift += end - start - len(text)
        if len(uses) == len(self._inward.matches(now)) and are_similar(was, now):
            line = self._reverse(now, [start in replaced for start, _, _ in uses])
            if self.forward(line) == now:
                return line
        return self._reverse(now)

    def _undo_by_line(self, old: bytes, shown: list[bytes], lines: list[bytes], edit: Edit) -> bytes:
        inner, result = lines_of(old), list(lines)
        for was, now in edit.unchanged.items():
            result[now] = inner[was]
        for removed, added in edit.hunks():
            for offset, now in enumerate(added):
                was = removed.start + offset
                result[now] = (
                    self._reverse_line(inner[was], shown[was], lines[now])
                    if was in removed
                    else self._reverse(lines[now])
                )
            replaced, new = [shown[i] for i in removed if inner[i] != shown[i]], [lines[i] for i in added]
            if len(self._inward.matches(b"".join(new))) < len(self._inward.matches(b"".join(replaced))):
                self._refuse_broken_uses(replaced, new)
        return b"".join(result)

    def _refuse_broken_uses(self, removed: Sequence[bytes], added: Sequence[bytes]) -> None:
        """Refuse an edit within a replacement's public text, since that would drop its internal part.

        An example is a change from `open(a)` to `open(a, b)`.
        """
        for line in added:
            remains = not self._inward.matches(line) and self._words.intersection(re.findall(rb"\w+", line))
            if remains and any(are_similar(was, line) for was in removed):
                raise Unplaced("it edits a replaced text, whose internal form would be lost")

    def _undo_across_lines(self, old: bytes, shown: list[bytes], lines: list[bytes], edit: Edit) -> bytes:
        pieces, broken, as_before = [], list[bytes](), set(edit.unchanged.values())
        for start, end, text in changed_pieces(old, shown, self._outward.matches(old)):
            places = [edit.unchanged.get(index, -1) for index in range(start, end)]
            if places[0] >= 0 and places == list(range(places[0], places[0] + len(places))):
                pieces.append(Piece(places[0], places[-1] + 1, text))
            else:
                broken += shown[start:end]
                as_before.difference_update(places)
        parts, done = list[bytes](), 0
        for start, end, text in [*pieces, Piece(len(lines), len(lines), b"")]:
            between, offsets = b"".join(lines[done:start]), [0, *accumulate(map(len, lines[done:start]))]
            wanted = [
                not as_before.issuperset(
                    range(done + bisect_right(offsets, a) - 1, done + bisect_right(offsets, b - 1))
                )
                for a, b, _ in self._inward.matches(between)
            ]
            parts += [self._reverse(between, wanted), text]
            done = end
        result = b"".join(parts)
        if len(self._outward.matches(result)) < len(self._outward.matches(old)):
            self._refuse_broken_uses(broken, [line for i, line in enumerate(lines) if i not in as_before])
        return result

    def backward(self, old: bytes, edited: bytes) -> bytes:
        """Turn only the edited lines back, since the internal file may use the public spelling too."""
        if is_binary(edited):
            return edited
        old = b"" if is_binary(old) else old
        shown, lines = lines_of(self.forward(old)), lines_of(edited)
        if self._leaves_no_trace:
            if self._outward.apply(edited) != edited and not self._outward.matches(b"".join(shown)):
                raise Irreversible("it holds the internal spelling of a replaced text")
            has_hidden = self.forward(old) != old
            return self._place_hidden(old, shown, lines, Edit(shown, lines)) if has_hidden else edited
        if self.forward(old) == old and self._inward.apply(edited) == edited == self.forward(edited):
            return edited
        undo = self._undo_across_lines if self._spans_lines else self._undo_by_line
        return undo(old, shown, lines, Edit(shown, lines))
