"""Turns changes to the internal folder into changes to the public tree, and back."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE, TooLarge
from bot.git.trees import SUBMODULE, SYMLINK, Change, Entry, PathClash
from bot.mirror.content import Irreversible, Unbalanced
from bot.mirror.errors import MirrorError, listing
from bot.mirror.layout import Layout
from bot.mirror.sides import Side
from bot.model.mirror import Refusal

_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
# Names that would write outside a work tree, or into its .git, on some system that checks them out.
_UNSAFE_NAME = re.compile(r"(^|[/\\])(\.{0,2}|(\.git|git~1)[. ]*(:[^/]*)?)([/\\]|\Z)", re.IGNORECASE)
# With its short names on NTFS. Git refuses to check out such a link, and hosts refuse the push.
_GITMODULES = re.compile(
    r"(^|[/\\])(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*(:[^/]*)?([/\\]|\Z)", re.IGNORECASE
)
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


class Pair(NamedTuple):
    """An internal folder, and a public tree that is its export plus public-only files."""

    folder: str
    tree: str


def _no_round_trip(path: str, why: str) -> MirrorError:
    return MirrorError(
        Refusal.ROUND_TRIP,
        f"{listing([path])} would not come back out as it went in: {why}",
        f"The change to {listing([path])} cannot be carried to the internal repository and back unchanged. "
        "Leave that part out, or ask a maintainer to make it internally.",
    )


def _is_gitmodules_link(path: str, entry: Entry) -> bool:
    return entry.mode == SYMLINK and _GITMODULES.search(_IGNORED_BY_HFS.sub("", path)) is not None


def refuse_unsafe_names(changes: Iterable[Change]) -> None:
    for change in changes:
        if change.new and _is_gitmodules_link(change.path, change.new):
            reason = f"{listing([change.path])} is a symbolic link, which git forbids. Make it a plain file."
            raise MirrorError(Refusal.UNSUPPORTED, reason, reason)
        if change.new and _UNSAFE_NAME.search(_IGNORED_BY_HFS.sub("", change.path)):
            reason = f"{listing([change.path])} is not a safe name for a file. Rename it."
            raise MirrorError(Refusal.UNSUPPORTED, reason, reason)


class Translator:
    def __init__(self, layout: Layout, public: Side, internal: Side) -> None:
        self._layout, self._public, self._internal = layout, public, internal

    def shared_changes(self, old: str, new: str) -> list[Change]:
        """How two public trees differ, public-only files aside."""
        return [c for c in self._public.trees.diff(old, new) if not self._layout.is_public_only(c.path)]

    def source(self, folder: str, public_path: str) -> tuple[str, Entry] | None:
        """The internal file that goes out at a public path."""
        paths = self._layout.internal_paths(public_path)
        present = ((path, self._internal.trees.leaf(folder, path)) for path in paths)
        found = [
            (path, entry) for path, entry in present if entry and not self._layout.is_internal_only(path)
        ]
        if len(found) > 1:
            names = listing([path for path, _ in found])
            raise MirrorError(Refusal.SETTINGS, f"{names} would all go out as {listing([public_path])}")
        return found[0] if found else None

    def _exported(self, folder: str, public_path: str) -> Entry | None:
        source = self.source(folder, public_path)
        if source is None or source[1].mode == SUBMODULE:
            return source[1] if source else None
        path, entry = source
        if _is_gitmodules_link(public_path, entry):
            detail = f"{listing([path])} would go out as a symbolic link named .gitmodules, which git forbids"
            raise MirrorError(Refusal.UNSUPPORTED, detail)
        try:
            content = self._internal.objects.read("blob", entry.id)
            if entry.is_file:
                content = self._layout.forward(path, content)
        except Unbalanced as error:
            raise MirrorError(Refusal.LEAK, f"{listing([path])}: {error}") from None
        except TooLarge as error:
            raise MirrorError(Refusal.UNSUPPORTED, f"{listing([path])}: {error}") from None
        if _LFS_POINTER.match(content):
            detail = f"{listing([path])} is kept in Git LFS, which is not mirrored; add it to `internal_only`"
            raise MirrorError(Refusal.UNSUPPORTED, detail)
        return Entry(entry.mode, self._public.objects.write("blob", content))

    def export_paths(self, folder: str, tree: str, public_paths: Iterable[str]) -> str:
        """A public tree with these paths made to agree with an internal folder."""
        try:
            return self._public.trees.edit(
                tree, {path: self._exported(folder, path) for path in public_paths}
            )
        except PathClash as clash:
            detail = f"{listing(clash.args)} would be both a file and a folder in public"
            raise MirrorError(Refusal.SETTINGS, detail) from None

    def touched(self, old_folder: str, new_folder: str) -> list[str]:
        """The public paths of the files that differ between two internal folders."""
        changes = self._internal.trees.diff(old_folder, new_folder)
        return [path for change in changes if (path := self._layout.public_path(change.path))]

    def advance(self, start: Pair, folder: str) -> Pair:
        return Pair(folder, self.export_paths(folder, start.tree, self.touched(start.folder, folder)))

    def blank(self, tree: str) -> Pair:
        """A tree's public-only files alone. Advancing from here exports every file."""
        shared = dict.fromkeys(change.path for change in self.shared_changes(tree, EMPTY_TREE))
        return Pair(EMPTY_TREE, self._public.trees.edit(tree, shared))

    def _text(self, entry: Entry | None) -> bytes:
        return self._internal.objects.read("blob", entry.id) if entry and entry.is_file else b""

    def _imported(self, change: Change, path: str, old: bytes) -> Entry | None:
        if change.new is None or change.new.mode == SUBMODULE:
            return change.new
        content = self._public.objects.read("blob", change.new.id)
        if _LFS_POINTER.match(content):
            name = listing([change.path])
            reason = f"{name} is kept in Git LFS, which is not mirrored. Commit the file itself instead."
            raise MirrorError(Refusal.UNSUPPORTED, reason, reason)
        if change.new.is_file:
            content = self._layout.backward(path, old, content)
        return Entry(change.new.mode, self._internal.objects.write("blob", content))

    def _edits(
        self, folder: str, changes: Sequence[Change], renames: dict[str, str]
    ) -> dict[str, Entry | None]:
        edits: dict[str, Entry | None] = {}
        refuse_unsafe_names(changes)
        for change in changes:
            present = self.source(folder, change.path)
            places = [present[0]] if present else self._layout.internal_paths(change.path)
            if not places or self._layout.is_internal_only(places[0]):
                raise _no_round_trip(change.path, "its internal path is internal-only, or moves elsewhere")
            source = self.source(folder, renames[change.path]) if change.path in renames else present
            old = self._text(source[1] if source else None)
            try:
                entry = edits[places[0]] = self._imported(change, places[0], old)
                hidden = self._layout.stripped(source[0], old) if source else b""
                kept = self._layout.stripped(places[0], self._text(entry))
            except (Irreversible, Unbalanced) as error:
                raise _no_round_trip(change.path, str(error)) from None
            if hidden != kept and change.path not in renames.values():
                raise _no_round_trip(change.path, "its stripped blocks would be lost")
        return edits

    def bring_in(self, start: Pair, tree: str) -> str:
        """The internal folder whose export is `tree`, keeping everything that the public cannot see."""
        changes = self.shared_changes(start.tree, tree)
        renames = {}
        if any(not change.old for change in changes) and any(not change.new for change in changes):
            paths = {change.path for change in changes}
            found = self._public.trees.renames(start.tree, tree)
            renames = {new: old for new, old in found.items() if {new, old} <= paths}
        try:
            folder = self._internal.trees.edit(start.folder, self._edits(start.folder, changes, renames))
        except PathClash as clash:
            near = [c.path for c in changes if c.new and c.path.endswith(clash.args[0].rpartition("/")[2])]
            why = f"{listing(clash.args)} would be both a file and a folder internally"
            raise _no_round_trip((near or [changes[0].path])[0], why) from None
        for change in self.shared_changes(self.advance(start, folder).tree, tree):
            raise _no_round_trip(change.path, "the transforms do not undo each other on it")
        return folder
