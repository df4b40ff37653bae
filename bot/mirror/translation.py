"""Turns changes to the internal folder into changes to the public tree, and back."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE, TooLarge
from bot.git.trees import SUBMODULE, SYMLINK, Change, PathClash, TreeEntry
from bot.mirror.conflicts import NeedsSettling, has_conflict_marker, marked_merge
from bot.mirror.content import Irreversible, Unplaced, Untransformable, is_binary, survives
from bot.mirror.errors import MirrorError, listing
from bot.mirror.layout import Layout
from bot.mirror.lfs.carrier import LfsCarrier
from bot.mirror.sides import Side
from bot.mirror.transforms.routes import Route
from bot.model.mirror import Refusal
from bot.model.turns import Cause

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


def _file_and_folder(clash: PathClash) -> MirrorError:
    return MirrorError(Refusal.SETTINGS, f"{listing(clash.args)} would be both a file and a folder in public")


def _needs_settling(path: str, why: str) -> NeedsSettling:
    return NeedsSettling(
        Refusal.ROUND_TRIP,
        f"private text has no proven place in {listing([path])}: {why}",
        f"The change to {listing([path])} cannot be applied to the internal repository automatically. "
        "Ask a maintainer to settle it there; the pull request can stay as it is.",
        cause=Cause.LANDING_FAILED,
    )


def _paired_by_name(
    old_paths: Sequence[str], new_paths: Sequence[str], least: int
) -> Iterator[tuple[str, str]]:
    """Pair each new path with the only old path that shares its ending, of at least `least` names."""

    def by_ending(paths: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for path in paths:
            names = tuple(path.split("/"))
            for start in range(len(names) + 1 - least):
                found[names[start:]].append(path)
        return found

    before, after, paired = by_ending(old_paths), by_ending(new_paths), set[str]()
    for ending in sorted(before.keys() & after.keys(), key=len, reverse=True):
        if len(before[ending]) == len(after[ending]) == 1 and paired.isdisjoint(
            before[ending] + after[ending]
        ):
            paired.update(before[ending] + after[ending])
            yield after[ending][0], before[ending][0]


def _is_gitmodules_link(path: str, entry: TreeEntry) -> bool:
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
    def __init__(self, layout: Layout, public: Side, internal: Side, lfs: LfsCarrier) -> None:
        self._layout, self._public, self._internal, self._lfs = layout, public, internal, lfs

    def shared_changes(self, old: str, new: str) -> list[Change]:
        """Return how two public trees differ, leaving out public-only files."""
        return [c for c in self._public.trees.diff(old, new) if not self._layout.is_public_only(c.path)]

    def _is_hidden(self, path: str, entry: TreeEntry) -> bool:
        return (
            self._layout.hides_submodule(path)
            if entry.mode == SUBMODULE
            else self._layout.is_internal_only(path)
        )

    def source(self, folder: str, public_path: str) -> tuple[Route, TreeEntry] | None:
        """Find the internal file that goes out at a public path, and its route there."""
        routes = self._layout.routes
        present = (
            (route, self._internal.trees.leaf(folder, route[0])) for route in routes.arriving(public_path)
        )
        there = [(route, entry) for route, entry in present if entry and not self._is_hidden(route[0], entry)]
        found = [one for one in there if not any(routes.overwritten(one[0], by) for by, _ in there)]
        if len(found) > 1:
            names = listing([route[0] for route, _ in found])
            raise MirrorError(Refusal.SETTINGS, f"{names} would all go out as {listing([public_path])}")
        return found[0] if found else None

    def is_overwritten(self, folder: str, path: str) -> bool:
        """Tell whether other files or texts take an internal file's place wherever it would go out."""
        layout = self._layout
        public_paths = layout.public_paths(path) if layout.overwrites else []
        try:
            sources = [self.source(folder, one) for one in public_paths if one not in layout.written]
        except MirrorError:
            return True
        return bool(public_paths) and all(source and source[0][0] != path for source in sources)

    def _written(self, public_path: str, replaced: tuple[Route, TreeEntry] | None) -> TreeEntry:
        """Return the file of a `write`. It keeps the mode of an internal file whose text it replaces."""
        *earlier, written = self._layout.written[public_path]
        if not all(written.replaces(one.route) for one in earlier):
            raise MirrorError(Refusal.SETTINGS, f"two `write`s would both go out as {listing([public_path])}")
        if replaced and not (replaced[1].is_file and written.replaces(replaced[0])):
            detail = (
                f"{listing([replaced[0][0]])} and a `write` would both go out as {listing([public_path])}"
            )
            raise MirrorError(Refusal.SETTINGS, detail)
        try:
            content = self._layout.forward(written.route, written.text, written.first_step)
        except Untransformable as error:
            raise MirrorError(Refusal.LEAK, f"the `write` of {listing([public_path])}: {error}") from None
        return TreeEntry(
            replaced[1].mode if replaced else "100644", self._public.objects.write("blob", content)
        )

    def _exported(self, folder: str, public_path: str) -> TreeEntry | None:
        source = self.source(folder, public_path)
        if public_path in self._layout.written:
            return self._written(public_path, source)
        if source is None or source[1].mode == SUBMODULE:
            return source[1] if source else None
        route, entry = source
        path = route[0]
        if _is_gitmodules_link(public_path, entry):
            detail = f"{listing([path])} would go out as a symbolic link named .gitmodules, which git forbids"
            raise MirrorError(Refusal.UNSUPPORTED, detail)
        try:
            content = self._internal.objects.read("blob", entry.id)
            if has_conflict_marker(content):
                raise Untransformable("a conflict that the mirror marked is not settled yet")
            if entry.is_file and not self._lfs.goes_out(entry, content, path):
                content = self._layout.forward(route, content)
        except Untransformable as error:
            raise MirrorError(Refusal.LEAK, f"{listing([path])}: {error}") from None
        except TooLarge as error:
            raise MirrorError(Refusal.UNSUPPORTED, f"{listing([path])}: {error}") from None
        return TreeEntry(entry.mode, self._public.objects.write("blob", content))

    def export_paths(self, folder: str, tree: str, public_paths: Iterable[str]) -> str:
        """Return a public tree with these paths made to agree with an internal folder."""
        try:
            return self._public.trees.edit(
                tree, {path: self._exported(folder, path) for path in public_paths}
            )
        except PathClash as clash:
            raise _file_and_folder(clash) from None

    def export_where_possible(
        self, folder: str, tree: str, public_paths: Iterable[str]
    ) -> tuple[str, dict[str, MirrorError]]:
        """Like `export_paths`, but leave a path that cannot be exported as it is, and return its error."""
        edits, failures = {}, {}
        for path in public_paths:
            try:
                edits[path] = self._exported(folder, path)
            except MirrorError as error:
                failures[path] = error
        while True:
            try:
                return self._public.trees.edit(tree, edits), failures
            except PathClash as clash:
                for path in [path for path in edits if f"{path}/".startswith(f"{clash.args[0]}/")]:
                    del edits[path]
                    failures[path] = _file_and_folder(clash)

    def touched(self, old_folder: str, new_folder: str) -> list[str]:
        """Return the public paths of the files that differ between two internal folders."""
        changes = self._internal.trees.diff(old_folder, new_folder)
        paths = [path for change in changes for path in self._layout.public_paths(change.path)]
        return [*paths, *self._layout.written] if old_folder == EMPTY_TREE != new_folder else paths

    def advance(self, start: Pair, folder: str) -> Pair:
        return Pair(folder, self.export_paths(folder, start.tree, self.touched(start.folder, folder)))

    def blank(self, tree: str) -> Pair:
        """Keep only a tree's public-only files, so that advancing from the result exports every file."""
        shared = dict.fromkeys(change.path for change in self.shared_changes(tree, EMPTY_TREE))
        return Pair(EMPTY_TREE, self._public.trees.edit(tree, shared))

    def _text(self, entry: TreeEntry | None) -> bytes:
        return self._internal.objects.read("blob", entry.id) if entry and entry.is_file else b""

    def _imported(self, change: Change, route: Route, old: bytes) -> TreeEntry | None:
        if change.new is None or change.new.mode == SUBMODULE:
            return change.new
        content = self._public.objects.read("blob", change.new.id)
        if has_conflict_marker(content):
            raise Irreversible("it holds one of the mirror's conflict markers")
        if change.new.is_file and not self._lfs.comes_in(change.new, content, change.path):
            content = self._layout.backward(route, old, content)
        return TreeEntry(change.new.mode, self._internal.objects.write("blob", content))

    def _place(self, folder: str, public_path: str, changed: Collection[str] = ()) -> Route:
        """Return the route by which a public file goes out, or by which a new one should.

        A new file belongs where it would have no copies, other than at the `changed` paths.
        """
        if public_path in self._layout.written:
            reason = (
                f"The mirror writes {listing([public_path])} itself. Ask a maintainer to change its text."
            )
            raise MirrorError(
                Refusal.ROUND_TRIP, f"a `write` gives {listing([public_path])} its text", reason
            )
        layout, present = self._layout, self.source(folder, public_path)
        places = [present[0]] if present else layout.routes.arriving(public_path)
        while places[1:] and any(
            p != public_path and p not in changed for p in layout.public_paths(places[0][0])
        ):
            del places[0]
        if not places or layout.is_internal_only(places[0][0]):
            raise _no_round_trip(public_path, "its internal path is internal-only, or moves elsewhere")
        return places[0]

    def _refuse_unequal_copies(
        self, folder: str, change: Change, place: Route, changed: Collection[str]
    ) -> None:
        layout = self._layout
        others = [p for p in layout.public_paths(place[0]) if p not in changed and p not in layout.written]
        if any(self._place(folder, path)[0] == place[0] for path in others):
            reason = f"{listing([change.path, *others])} are copies of one file. Change them all alike."
            raise MirrorError(Refusal.ROUND_TRIP, reason, reason)

    def _renames(self, start: str, tree: str, changes: Sequence[Change]) -> dict[str, Change]:
        """Map the new path of each file that was surely renamed to the change that removes the old one."""
        added = {change.path: change.new for change in changes if change.new and not change.old}
        removed = {change.path: change.old for change in changes if change.old and not change.new}
        found = self._public.trees.renames(start, tree) if added and removed else {}
        # Git pairs files with the same public text, such as empty ones, by chance. Only their names can tell.
        old_paths, new_paths = defaultdict[TreeEntry, list[str]](list), defaultdict[str, list[str]](list)
        for path, entry in removed.items():
            old_paths[entry._replace(mode="100644") if entry.is_file else entry].append(path)
        for path, entry in added.items():
            new_paths[removed.get(found.get(path, ""), entry).id].append(path)
        return {
            new: Change(old, removed[old], None)
            for entry, paths in old_paths.items()
            if entry.id in new_paths
            for new, old in _paired_by_name(
                paths, new_paths[entry.id], 0 if self._public_text(entry).strip() else 1
            )
        }

    def _public_text(self, entry: TreeEntry | None) -> bytes:
        return self._public.objects.read("blob", entry.id) if entry and entry.is_file else b""

    def _checked(
        self, change: Change, place: Route, source: tuple[Route, TreeEntry] | None
    ) -> TreeEntry | None:
        """Return the internal form of a change to the file `source`, if it harms no private text."""
        old = self._text(source[1] if source else None)
        entry = self._imported(change, place, old)
        private = self._layout.private(source[0], old) if source else []
        if private and not survives(private, self._layout.private(place, self._text(entry))):
            raise Unplaced("it would be lost, or parted from the lines beside it")
        return entry

    def _marked(self, change: Change, place: Route, source: TreeEntry | None) -> TreeEntry:
        """Return the internal file with the change merged in, and conflict markers where that fails."""

        def spelled_internally(entry: TreeEntry | None) -> bytes:
            text = b"" if is_binary(text := self._public_text(entry)) else text
            try:
                return self._layout.backward(place, b"", text)
            except Irreversible as error:
                raise _no_round_trip(change.path, str(error)) from None

        base, theirs = spelled_internally(change.old), spelled_internally(change.new)
        content = marked_merge(self._internal.repository.path, self._text(source), base, theirs)
        mode = next(entry.mode for entry in (change.new, source, change.old) if entry and entry.is_file)
        return TreeEntry(mode, self._internal.objects.write("blob", content))

    def _edits(
        self, start: Pair, tree: str, changes: Sequence[Change], marked: list[str] | None
    ) -> dict[str, TreeEntry | None]:
        """Turn public changes into edits of the internal folder.

        With a list in `marked`, a file that needs settling gets conflict markers, and is added to that list.
        """
        refuse_unsafe_names(changes)
        edits: dict[str, TreeEntry | None] = {}
        renames, unsettled = self._renames(start.tree, tree, changes), None
        moved_away = {change.path for change in renames.values()}
        changed = {change.path for change in changes}
        for change in changes:
            place, earlier = self._place(start.folder, change.path, changed), renames.get(change.path, change)
            self._refuse_unequal_copies(start.folder, change, place, changed)
            source = None if change.path in moved_away else self.source(start.folder, earlier.path)
            try:
                edits[place[0]] = self._checked(change, place, source)
            except Unplaced as error:
                if marked is None:
                    # Settling would not help if a later file is refused outright, so those are tried first.
                    unsettled = unsettled or _needs_settling(change.path, str(error))
                    continue
                edits[place[0]] = self._marked(change._replace(old=earlier.old), place, source and source[1])
                marked.append(change.path)
            except (Irreversible, Untransformable) as error:
                raise _no_round_trip(change.path, str(error)) from None
        if unsettled:
            raise unsettled
        return edits

    def _bring_in(self, start: Pair, tree: str, marked: list[str] | None) -> str:
        changes = self.shared_changes(start.tree, tree)
        try:
            folder = self._internal.trees.edit(start.folder, self._edits(start, tree, changes, marked))
        except PathClash as clash:
            near = [c.path for c in changes if c.new and c.path.endswith(clash.args[0].rpartition("/")[2])]
            why = f"{listing(clash.args)} would be both a file and a folder internally"
            raise _no_round_trip((near or [changes[0].path])[0], why) from None
        if not marked:
            for change in self.shared_changes(self.advance(start, folder).tree, tree):
                raise _no_round_trip(change.path, "the transforms do not undo each other on it")
        return folder

    def bring_in(self, start: Pair, tree: str) -> str:
        """Return the internal folder whose export is `tree`, keeping all that the public cannot see."""
        return self._bring_in(start, tree, None)

    def markable(self, start: Pair, paths: Collection[str], changes: Iterable[Change]) -> list[Change] | None:
        """Return the conflicting changes at some paths, if conflict markers in text can show each of them."""
        found = [c for c in changes if c.path in paths and not self._layout.is_public_only(c.path)]
        for change in found:
            ours = self._public.trees.leaf(start.tree, change.path)
            entries = [entry for entry in (ours, change.old, change.new) if entry]
            if len(entries) < 2 or any(not e.is_file or is_binary(self._public_text(e)) for e in entries):
                return None
        return found if len(found) == len(set(paths)) else None

    def bring_in_marked(self, start: Pair, tree: str, conflicts: Sequence[Change]) -> tuple[str, list[str]]:
        """Like `bring_in`, but mark conflicts where that would refuse. Also return the marked public paths.

        `conflicts` are public changes that conflict with newer work. `tree` is not read at their paths.
        """
        trees, marked, edits = self._public.trees, list[str](), {}
        rest = trees.edit(tree, {change.path: trees.leaf(start.tree, change.path) for change in conflicts})
        folder = self._bring_in(start, rest, marked)
        for change in conflicts:
            place, source = self._place(start.folder, change.path), self.source(start.folder, change.path)
            edits[place[0]] = self._marked(change, place, source and source[1])
        return self._internal.trees.edit(folder, edits), sorted([*marked, *(c.path for c in conflicts)])
