"""Measures how much of an internal commit's change goes out, which decides how much of its message may."""

import re
from collections import Counter
from enum import IntEnum

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.git.trees import SUBMODULE, TreeEntry
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.submodules import GITMODULES

# A blank line or a closing brace that goes out says nothing about the commit that added it.
_HAS_WORD = re.compile(rb"[\w\x80-\xff]")


class Share(IntEnum):
    NONE = 0
    PART = 1
    """The message may speak of what stays private, so only its marked part goes out."""
    ALL = 2


def _stays_private(link: Link, commit: GitCommit, path: str) -> bool:
    if link.layout.is_internal_only(path):
        return True
    return link.layout.overwrites and link.translator.is_overwritten(link.folder(commit), path)


def is_mixed(link: Link, commit: GitCommit) -> bool:
    """Tell whether a commit changes files outside the mirrored folder, or internal-only ones."""
    if link.config.messages.mixed == "whole":
        return False
    before = link.internal.objects.commit(commit.parents[0]).tree if commit.parents else EMPTY_TREE
    prefix = f"{link.path}/".lstrip("/")
    for path, _, _ in link.internal.trees.diff(before, commit.tree):
        if link.path and path == GITMODULES:
            if link.submodules.changes_others(before, commit.tree):
                return True
        elif not path.startswith(prefix) or _stays_private(link, commit, path.removeprefix(prefix)):
            return True
    return False


class NetChange:
    """The change from one public tree to another, into which several internal commits are folded."""

    def __init__(self, link: Link, before: str, after: str) -> None:
        self._link, self._trees = link, (before, after)

    def _lines(self, entry: TreeEntry | None) -> Counter[bytes]:
        if entry is None or entry.mode == SUBMODULE:
            return Counter([entry.id.encode()] if entry else [])
        content = self._link.public.objects.read("blob", entry.id)
        return Counter(line.strip() for line in content.splitlines() if _HAS_WORD.search(line))

    def _keeps(self, path: str, old: TreeEntry | None, new: TreeEntry | None) -> bool:
        """Tell whether anything is left of one commit's change to a file."""
        first, last = (self._link.public.trees.leaf(tree, path) for tree in self._trees)
        if first == last:
            return False
        before, after, at_first, at_last = map(self._lines, (old, new, first, last))
        if added := after - before:
            return bool(added & (at_last - at_first))
        if removed := before - after:
            return bool(removed & (at_first - at_last))
        # It changed only the mode, the spacing or the order of lines.
        return old == first or new == last

    def _is_refused(self, path: str, entry: TreeEntry | None) -> bool:
        trees = self._link.public.trees
        versions = (entry, *(trees.leaf(tree, path) for tree in self._trees))
        alone, *public = (trees.edit(EMPTY_TREE, {path: version}) for version in versions)
        try:
            self._link.check_outgoing(alone, public)
        except MirrorError:
            return True
        return False

    def share(self, commit: GitCommit) -> Share:
        link, trees = self._link, self._link.public.trees
        folders = link.folder_before(commit), link.folder(commit)
        shows = hides = False
        for path in link.translator.touched(*folders):
            try:
                old, new = (
                    trees.leaf(link.translator.export_paths(f, EMPTY_TREE, [path]), path) for f in folders
                )
            except MirrorError:
                hides = True
                continue
            if old == new:
                continue
            kept = self._keeps(path, old, new)
            shows |= kept
            # A commit that mends a leak tends to say what the leak was.
            hides |= not kept if self._is_refused(path, new) else self._is_refused(path, old)
        return Share.NONE if not shows else Share.PART if hides else Share.ALL
