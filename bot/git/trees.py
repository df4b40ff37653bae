"""Compares, edits and merges trees, opening only the folders that differ."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE, GitPerson, GitSignature, Objects, TooLarge, decode, encode

FOLDER, SYMLINK, SUBMODULE = "40000", "120000", "160000"
MAX_DEPTH = 200

_ENTRY = re.compile(rb"0*([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_NOBODY = GitSignature(GitPerson("Pullwright", "pullwright@invalid"))


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Change(NamedTuple):
    path: str
    old: TreeEntry | None
    new: TreeEntry | None


class PathClash(Exception):
    """A path would be both a file and a folder. The argument is the path."""


def _leaf(entry: TreeEntry | None) -> TreeEntry | None:
    return None if entry is None or entry.mode == FOLDER else entry


def _subtree(entry: TreeEntry | None) -> str:
    return entry.id if entry and entry.mode == FOLDER else EMPTY_TREE


class Trees:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._entries = lru_cache(maxsize=256)(self._parse)

    def _parse(self, tree: str) -> Mapping[str, TreeEntry]:
        raw = b"" if tree == EMPTY_TREE else self._objects.read("tree", tree)
        return {decode(name): TreeEntry(mode.decode(), oid.hex()) for mode, name, oid in _ENTRY.findall(raw)}

    def _at(self, tree: str, path: str) -> TreeEntry | None:
        entry: TreeEntry | None = TreeEntry(FOLDER, tree)
        for name in path.split("/") if path else ():
            entry = self._entries(_subtree(entry)).get(name)
        return entry

    def leaf(self, tree: str, path: str) -> TreeEntry | None:
        """The file, link or submodule at a path."""
        return _leaf(self._at(tree, path))

    def folder(self, tree: str, path: str) -> str:
        """The tree at a path, which is the empty tree if there is no such folder."""
        return _subtree(self._at(tree, path))

    def diff(self, old: str, new: str, prefix: str = "") -> Iterator[Change]:
        if old == new:
            return
        if prefix.count("/") > MAX_DEPTH:
            raise TooLarge(f"folders are nested more than {MAX_DEPTH} deep")
        before, after = self._entries(old), self._entries(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            was, now = before.get(name), after.get(name)
            if _leaf(was) != _leaf(now):
                yield Change(prefix + name, _leaf(was), _leaf(now))
            yield from self.diff(_subtree(was), _subtree(now), f"{prefix}{name}/")

    def edit(self, tree: str, edits: Mapping[str, TreeEntry | None], prefix: str = "") -> str:
        """Return the tree with these paths set, or removed if None. Empty folders are dropped."""
        if not edits:
            return tree
        entries = dict(self._entries(tree))
        here: dict[str, TreeEntry] = {}
        below: dict[str, dict[str, TreeEntry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                here[name] = entry
            elif _leaf(entries.get(name)):
                del entries[name]
        for name, inner in below.items():
            subtree = self.edit(_subtree(entries.get(name)), inner, f"{prefix}{name}/")
            if subtree != EMPTY_TREE:
                self._put(entries, name, TreeEntry(FOLDER, subtree), prefix)
            elif not _leaf(entries.get(name)):
                entries.pop(name, None)
        for name, entry in here.items():
            self._put(entries, name, entry, prefix)
        rows = sorted(
            (encode(name) + b"/" * (mode == FOLDER), encode(f"{mode} {name}\0") + bytes.fromhex(oid))
            for name, (mode, oid) in entries.items()
        )
        return self._objects.write("tree", b"".join(row for _, row in rows))

    @staticmethod
    def _put(entries: dict[str, TreeEntry], name: str, entry: TreeEntry, prefix: str) -> None:
        if name in entries and (entries[name].mode == FOLDER) != (entry.mode == FOLDER):
            raise PathClash(prefix + name)
        entries[name] = entry

    def stand_in(self, tree: str, *parents: str) -> str:
        """Write a throwaway commit for a tree, so that a merge can find the right merge base."""
        return self._objects.write_commit(tree, parents, _NOBODY, _NOBODY, "stand-in").id

    def merge_commits(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Merge two commits. Returns the tree and the paths that conflict."""
        self._objects.flush()
        return self._objects.repository.merge_tree(ours, theirs)

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Merge two trees from their base. Returns the tree and the paths that conflict."""
        if base in (ours, theirs) or ours == theirs:
            return (theirs if base == ours else ours), []
        root = self.stand_in(base)
        return self.merge_commits(self.stand_in(ours, root), self.stand_in(theirs, root))

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Map the new path of each file that git detects as renamed to its old path."""
        self._objects.flush()
        listing = self._objects.repository.run(
            "diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", old, new
        )
        fields = decode(listing).split("\0")
        return dict(zip(fields[2::3], fields[1::3], strict=True))
