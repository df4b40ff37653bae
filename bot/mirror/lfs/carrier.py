"""Checks the LFS objects that an operation would carry, and uploads them before the push that names them.

An object goes to the other side only if the side that it comes from can produce it. Otherwise a pointer in a
pull request could draw any internal object out.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bot.config.mirror.schema import MirrorConfig
from bot.files import atomic_write
from bot.git.objects import EMPTY_TREE, MAX_OBJECT_BYTES, decode, encode
from bot.git.trees import TreeEntry
from bot.mirror.archives import streamed
from bot.mirror.content import Untransformable, is_binary
from bot.mirror.errors import MirrorError, listing
from bot.mirror.layout import Layout
from bot.mirror.leaks import Forbidden
from bot.mirror.lfs.pointers import Pointer, default_server, read_pointer
from bot.mirror.sides import Side, remote_for
from bot.mirror.transforms.routes import Route
from bot.model.mirror import Refusal

if TYPE_CHECKING:
    from bot.mirror.lfs.stores import Store

# A larger object is searched in pieces, which overlap so that no match is cut in two.
PIECE_BYTES, _OVERLAP_BYTES = MAX_OBJECT_BYTES, 64 * 1024
_ADDRESS = re.compile(r"""(?:\w+://|\w+@)[^\s"]*[^\s"/]""")


def _pieces(file: Path) -> Iterator[bytes]:
    with file.open("rb") as content:
        piece = content.read(PIECE_BYTES)
        # A later piece of a binary file must look binary too.
        start = b"\0\0\0\0" * is_binary(piece)
        yield piece
        while more := content.read(PIECE_BYTES):
            piece = start + piece[-_OVERLAP_BYTES:] + more
            yield piece


def _unpacked_pieces(file: Path) -> Iterator[bytes]:
    """Yield all that an archive holds. A piece of a zip file cannot be unpacked alone."""
    with file.open("rb") as content:
        piece = bytearray()
        for chunk in streamed(content):
            piece += chunk
            if len(piece) >= PIECE_BYTES:
                yield bytes(piece)
                del piece[:-_OVERLAP_BYTES]
        yield bytes(piece)


def _untracked(side: Side, tree: str, paths: Sequence[str]) -> list[str]:
    """Return the paths that a checkout would leave as pointers, because no .gitattributes names them."""
    index = side.repository.path / "attributes.index"
    run = partial(side.repository.run, env={"GIT_INDEX_FILE": str(index)})
    side.objects.flush()
    run("read-tree", tree)
    names = encode("".join(f"{path}\0" for path in paths))
    fields = decode(run("check-attr", "--cached", "-z", "--stdin", "filter", stdin=names)).split("\0")
    index.unlink()
    return [path for path, value in zip(fields[:-1:3], fields[2::3], strict=True) if value != "lfs"]


class LfsCarrier:
    def __init__(
        self, config: MirrorConfig, layout: Layout, forbidden: Forbidden, public: Side, internal: Side
    ) -> None:
        self._config, self._layout, self._forbidden = config, layout, forbidden
        self._public, self._internal = public, internal
        self._folder = public.repository.path.parent / "lfs"
        self._exported: dict[str, Pointer] = {}
        """The pointers that were translated outward, by blob id."""
        self._cleared: dict[Side, dict[str, Pointer]] = {public: {}, internal: {}}
        """The pointers whose objects may be sent to each side, by blob id."""
        public.before_push = partial(self._upload, internal, public)
        internal.before_push = partial(self._upload, public, internal)

    def close(self) -> None:
        """Delete the downloads, with any that a killed process left."""
        shutil.rmtree(self._folder / "downloads", ignore_errors=True)

    @contextmanager
    def _store(self, side: Side) -> Iterator["Store"]:
        from bot.mirror.http import HttpFailure
        from bot.mirror.lfs.stores import store_of

        settings = getattr(self._config, side.name)
        try:
            # The App's token is for the repository's own address, so another server gets only the file's.
            yield store_of(remote_for(settings) if settings.lfs_url else side.remote, settings.lfs_url)
        except (HttpFailure, KeyError, TypeError, ValueError, AttributeError) as error:
            why = error if isinstance(error, HttpFailure) else "its answer is not the batch API's"
            detail = f"cannot use the Git LFS server of the {side.name} repository: {why}; see `lfs_url`"
            raise MirrorError(Refusal.UNREACHABLE, detail) from None

    def _download(self, side: Side, pointer: Pointer, path: str = "") -> Path:
        from bot.mirror.lfs.stores import MissingObject, download

        file = self._folder / "downloads" / f"{side.name}-{pointer.oid}-{pointer.size}"
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._store(side) as store:
                if not file.exists():
                    download(store, pointer, file)
        except MissingObject:
            reason = (
                f"The {side.name} repository lacks the Git LFS content of {listing([path or pointer.oid])}. "
                "Send it with `git lfs push`."
            )
            raise MirrorError(Refusal.UNSUPPORTED, reason, reason if side is self._public else None) from None
        return file

    def _once(self, key: object, find_fault: Callable[[], str]) -> str:
        """Remember a verdict in the cache, or each dry run and each refused export would download again."""
        memo = self._folder / "verdicts" / hashlib.sha256(encode(repr(key))).hexdigest()
        if not memo.exists():
            fault = find_fault()
            memo.parent.mkdir(parents=True, exist_ok=True)
            # An empty verdict lets the content out, so a power cut must not leave one.
            with atomic_write(memo) as file:
                file.write(encode(fault))
        return decode(memo.read_bytes())

    def goes_out(self, entry: TreeEntry, content: bytes, path: str) -> bool:
        """Tell whether an internal file is a pointer, which no transform may touch."""
        if pointer := read_pointer(content, path):
            self._exported[entry.id] = pointer
        return pointer is not None

    def comes_in(self, entry: TreeEntry, content: bytes, path: str) -> bool:
        """Tell whether a public file is a pointer. Refuse one whose object the public side lacks."""

        def fetch(pointer: Pointer) -> str:
            self._download(self._public, pointer, path)
            return ""

        if pointer := read_pointer(content, path):
            self._once(pointer, partial(fetch, pointer))
            self._cleared[self._internal][entry.id] = pointer
        return pointer is not None

    def _leak_in(self, pointer: Pointer, path: str, route: Route) -> str:
        file = self._download(self._internal, pointer, path)
        try:
            for piece in _pieces(file):
                if self._layout.forward(route, piece) != piece:
                    raise Untransformable(
                        "it has text to strip or replace, and such files are not transformed"
                    )
                self._forbidden.check_file(path, piece)
            for piece in _unpacked_pieces(file) if self._config.forbid else ():
                self._forbidden.check_file(f"{path} (unpacked)", piece)
        except Untransformable as error:
            return f"{listing([path])}, in Git LFS: {error}"
        except MirrorError as error:
            return f"in Git LFS, {error}"
        return ""

    def _check_addresses(self, tree: str, public_trees: Sequence[str]) -> None:
        """Refuse an .lfsconfig that names an internal server. It would also send public clones there."""
        public, settings = self._public, self._config.public
        entries = (public.trees.leaf(one, ".lfsconfig") for one in (tree, *public_trees))
        texts = (public.objects.read("blob", one.id) if one and one.is_file else b"" for one in entries)
        new, *known = (set(_ADDRESS.findall(decode(text))) for text in texts)
        if new.difference(*known, [settings.lfs_url, public.remote.url, default_server(public.remote.url)]):
            detail = ".lfsconfig names a server that is not `public.lfs_url`; add the file to `internal_only`"
            raise MirrorError(Refusal.LEAK, detail)

    def check(self, tree: str, public_trees: Sequence[str]) -> None:
        """Refuse a leak in the objects that `tree` adds to the first of some trees, all public already."""
        self._check_addresses(tree, public_trees)
        trees, rules = self._public.trees, (self._layout.fingerprint, self._config.forbid)
        for path, _, entry in trees.diff(public_trees[0], tree) if self._exported else ():
            pointer = self._exported.get(entry.id) if entry else None
            if entry and pointer and all(entry != trees.leaf(one, path) for one in public_trees):
                for route in self._layout.routes.arriving(path):
                    leak = self._once((pointer, route, rules), partial(self._leak_in, pointer, path, route))
                    if leak:
                        raise MirrorError(Refusal.LEAK, leak)
                self._cleared[self._public][entry.id] = pointer

    def content_of(self, entry: TreeEntry, path: str) -> Path | None:
        """Return a file with the object that an exported entry points to, or None for any other entry."""
        pointer = self._exported.get(entry.id)
        return self._download(self._internal, pointer, path) if pointer else None

    def check_tracked(self, side: Side, tree: str) -> None:
        """Refuse a tree in which a checkout would leave a newly cleared pointer as it is."""
        changes = side.trees.diff(EMPTY_TREE, tree) if self._cleared[side] else ()
        paths = [path for path, _, entry in changes if entry and entry.id in self._cleared[side]]
        if untracked := _untracked(side, tree, paths) if paths else []:
            raise MirrorError(
                Refusal.SETTINGS,
                f"no .gitattributes on the {side.name} side gives {listing(untracked)} `filter=lfs`, so a "
                "checkout would get only a pointer; run `git lfs track` in the mirrored folder",
            )

    def _upload(self, source: Side, target: Side, commit: str, ref: str) -> None:
        if not (cleared := self._cleared[target]):
            return
        # A version that was folded into a later one was cleared too, and must stay behind.
        pointers = list({cleared[blob] for blob in target.unsent_objects(commit) if blob in cleared})
        if pointers:
            self.check_tracked(target, target.objects.commit(commit).tree)
        if pointers and not target.dry_run:
            target.ask_to_write()
            with self._store(target) as store:
                store.upload(pointers, partial(self._download, source), ref)
