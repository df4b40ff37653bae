"""Writes the export of the internal tip into a folder, to show what would be public."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from bot.git.objects import EMPTY_TREE
from bot.git.trees import SUBMODULE, SYMLINK, Change, TreeEntry
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.translation import refuse_unsafe_names
from bot.model.mirror import Refusal


def _write(link: Link, root: Path, path: str, entry: TreeEntry) -> None:
    target = root / path
    target.parent.mkdir(parents=True, exist_ok=True)
    if entry.mode == SUBMODULE:
        target.mkdir()
    elif entry.mode == SYMLINK:
        target.symlink_to(os.fsdecode(link.public.objects.read("blob", entry.id)))
    else:
        target.touch(0o777 if entry.mode == "100755" else 0o666, exist_ok=False)
        if large := link.lfs.content_of(entry, path):
            shutil.copyfile(large, target)
        else:
            target.write_bytes(link.public.objects.read("blob", entry.id))


def _checked_files(link: Link) -> list[Change]:
    # What is public already is no leak, but the public repository need not exist yet.
    with suppress(MirrorError):
        link.public.refresh()
    folder, tip = link.folder(link.internal.tip), link.public.head()
    if folder == EMPTY_TREE:
        raise MirrorError(Refusal.SETTINGS, f"the internal branch has no folder {link.path or '.'}")
    before = tip.tree if tip else EMPTY_TREE
    tree = link.translator.advance(link.translator.blank(before), folder).tree
    link.check_outgoing(tree, [before])
    link.lfs.check_tracked(link.public, tree)
    files = link.translator.shared_changes(EMPTY_TREE, tree)
    refuse_unsafe_names(files)
    return files


def export_to_folder(link: Link, target: Path) -> tuple[str, ...]:
    """Fill an empty or new folder, and return the paths. After a refusal it has none of them."""
    files = _checked_files(link)
    if not link.dry_run:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target) as scratch:
            # Links come last: where names ignore case, a file could otherwise be written through one.
            for path, _, entry in sorted(files, key=lambda c: c.new is not None and c.new.mode == SYMLINK):
                if entry:
                    _write(link, Path(scratch), path, entry)
            for written in list(Path(scratch).iterdir()):
                written.rename(target / written.name)
    return tuple(change.path for change in files)
