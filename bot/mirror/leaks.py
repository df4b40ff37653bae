"""Looks for forbidden text in what is about to become public, and hidden text in what comes in."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from bot.config.mirror.globs import Globs
from bot.git.objects import TooLarge, decode, encode
from bot.git.trees import SUBMODULE, SYMLINK, Change, TreeEntry
from bot.mirror.archives import unpacked
from bot.mirror.charsets import Reading, other_readings
from bot.mirror.content import bytes_pattern, is_binary
from bot.mirror.errors import MirrorError, listing
from bot.mirror.sides import Side
from bot.model.mirror import Refusal

# U+202A to U+202E and U+2066 to U+2069, which reorder how a line is shown.
_BIDIRECTIONAL = re.compile(rb"\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")
_NAMES_OTHER_CHARACTERS = re.compile(r"[^\x00-\x7f]|\\[xpP0-7]")


def _content(side: Side, entry: TreeEntry | None) -> bytes:
    return side.objects.read("blob", entry.id) if entry and entry.mode != SUBMODULE else b""


class Forbidden:
    def __init__(self, patterns: Sequence[str], public: Side) -> None:
        self._patterns = [
            (pattern, bytes_pattern(f"(?m){form}"))
            for pattern in patterns
            for form in dict.fromkeys([pattern, unicodedata.normalize("NFC", pattern)])
        ]
        self._beyond_ascii = any(map(_NAMES_OTHER_CHARACTERS.search, patterns))
        self._public = public

    def _readings(self, content: bytes) -> list[Reading]:
        return [bytes, *other_readings(content, self._beyond_ascii)] if self._patterns else []

    def found_in(self, text: str) -> str | None:
        raw = encode(text)
        texts = (read(raw) for read in self._readings(raw))
        return next((name for one in texts for name, pattern in self._patterns if pattern.search(one)), None)

    def check_text(self, text: str, what: str, remedy: str) -> None:
        if pattern := self.found_in(text):
            raise MirrorError(Refusal.LEAK, f"{what} matches the forbidden pattern `{pattern}`; {remedy}")

    def _check_content(self, path: str, content: bytes, published: Callable[[], Iterable[bytes]]) -> None:
        for read in self._readings(content):
            text = read(content)
            known: set[bytes] | None = None
            for name, pattern in self._patterns:
                checked = -1
                for found in pattern.finditer(text):
                    if found.end() <= checked:
                        continue
                    if known is None:
                        versions = (read(version) for version in published())
                        known = {line for version in versions for line in version.split(b"\n")}
                    start = text.rfind(b"\n", 0, found.start()) + 1
                    checked = text.find(b"\n", max(found.end() - 1, start)) % (len(text) + 1)
                    if not known.issuperset(text[start:checked].split(b"\n")):
                        line = text.count(b"\n", 0, start) + 1
                        detail = f"{listing([path])}, line {line}, matches the forbidden pattern `{name}`"
                        raise MirrorError(Refusal.LEAK, detail)

    def check_file(self, path: str, content: bytes, published: Sequence[TreeEntry | None] = ()) -> None:
        """Check the lines of a file that none of its published versions has."""

        def versions() -> list[bytes]:
            return [_content(self._public, one) for one in published]

        self._check_content(path, content, versions)
        if self._patterns and (inner := unpacked(content)):
            self._check_content(f"{path} (unpacked)", inner, lambda: map(unpacked, versions()))

    def check_tree(self, tree: str, public_trees: Sequence[str]) -> None:
        """Check what `tree` adds to the first of some trees, all of which are public already."""
        trees = self._public.trees
        for path, _, entry in trees.diff(public_trees[0], tree) if self._patterns else ():
            published = [trees.leaf(known, path) for known in public_trees]
            if entry is None or entry in published:
                continue
            if not any(published):
                self.check_text(
                    path, f"the path {listing([path])}", "rename it, or add it to `internal_only`"
                )
            self.check_file(path, _content(self._public, entry), published)


def check_links(public: Side, tree: str, public_trees: Sequence[str]) -> None:
    """Refuse a link that leads out of the public tree: it is broken there, and reveals an internal path."""
    for path, _, entry in public.trees.diff(public_trees[0], tree):
        if (
            entry
            and entry.mode == SYMLINK
            and all(entry != public.trees.leaf(one, path) for one in public_trees)
        ):
            target = posixpath.normpath(
                posixpath.join(posixpath.dirname(path), decode(_content(public, entry)))
            )
            if target.partition("/")[0] == "..":
                detail = f"the link {listing([path])} leads out of the public tree; add it to `internal_only`"
                raise MirrorError(Refusal.LEAK, detail)


def check_hidden_unicode(public: Side, changes: Iterable[Change], allowed: Globs) -> None:
    places = []
    for path, old, new in changes:
        if new is None or allowed.match(path):
            continue
        if not old and _BIDIRECTIONAL.search(encode(path)):
            places.append(path)
        try:
            content = _content(public, new)
        except TooLarge:
            reason = f"{listing([path])} is larger than the 100 MiB that the mirror carries. Leave it out."
            raise MirrorError(Refusal.UNSUPPORTED, reason, reason) from None
        if _BIDIRECTIONAL.search(content) and not is_binary(content):
            before = set(_content(public, old).split(b"\n"))
            lines = enumerate(content.split(b"\n"), 1)
            places += [
                f"{path}:{n}" for n, line in lines if _BIDIRECTIONAL.search(line) and line not in before
            ]
    if places:
        reason = (
            f"Hidden bidirectional Unicode characters were added at {listing(places)}. They can make code "
            "read differently from how it runs. Remove them, or write them as escapes."
        )
        raise MirrorError(Refusal.HIDDEN_UNICODE, f"{reason} `allow_hidden_unicode` exempts a path.", reason)
