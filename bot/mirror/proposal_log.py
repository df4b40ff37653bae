"""Remembers the trees that went into the mirror's own pull request, so that it may be merged in any way.

A squash or a rebase voids the seal, and may drop the whole message. The log is in the cache and, for other
replicas and a lost cache, in a ref of the internal repository.
"""

import re
from pathlib import Path
from typing import NamedTuple

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.mirror.link import Link

MAX_ENTRIES = 100
MAX_COMMITS_SEARCHED = 1000

_ENTRY = re.compile(r"^(\w{40}) (\w{40}) (\w{40}) (\w{64})$", re.MULTILINE)


class Proposed(NamedTuple):
    base: str
    """The tip of the branch that it was made for."""
    tree: str
    """The mirrored files; for an export that changes only public-only ones, all its files."""
    origin: str
    """The commit of the source of truth that it carries."""
    fingerprint: str


def _memo(link: Link) -> Path:
    return link.cache_path("proposed", link.public.branch)


def _entries(link: Link) -> list[Proposed]:
    """Return the log, oldest first."""
    shared = link.internal.matching(link.refs.proposed).get(link.public.branch)
    text = (
        (_memo(link).read_text() if _memo(link).exists() else "") + "\n" + (shared.message if shared else "")
    )
    return list(dict.fromkeys(Proposed(*fields) for fields in _ENTRY.findall(text)))


def _key(link: Link, before: GitCommit, commit: GitCommit) -> str:
    tree, trees = commit.tree, link.public.trees
    if link.target is link.internal:
        return link.folder(commit)
    if not link.config.public_only or not link.translator.shared_changes(before.tree, tree):
        return tree
    files = trees.diff(EMPTY_TREE, tree)
    return trees.edit(tree, {file.path: None for file in files if link.layout.is_public_only(file.path)})


def landed_proposal(link: Link, after: GitCommit | None = None) -> tuple[GitCommit, Proposed] | None:
    """Return the latest proposal whose files the target branch has been given, and the commit that did so."""
    side, entries, found = link.target, _entries(link), None
    if not entries:
        return None
    known = filter(None, [after, side.objects.find_commit(entries[0].base)])
    paths = [link.path] if side is link.internal and link.path else []
    limits = ("--first-parent", f"--max-count={MAX_COMMITS_SEARCHED}", *(f"^{one.id}" for one in known))
    for commit in map(side.objects.commit, side.revisions(*limits, side.tip.id, "--", *paths)):
        # A later proposal may have landed earlier, if this one's files came back through a revert.
        if not commit.parents or (found and side.contains(found[1].base, commit.id)):
            break
        keys = (commit.tree, _key(link, side.objects.commit(commit.parents[0]), commit))
        for entry in entries[entries.index(found[1]) + 1 if found else 0 :]:
            if entry.tree in keys and side.contains(commit.parents[0], entry.base):
                found = commit, entry
    return found


def log_proposal(link: Link, commit: GitCommit, origin: str) -> None:
    """Add a commit to the log, before it is pushed."""
    tip, objects, entries = link.target.tip, link.internal.objects, _entries(link)
    entry = Proposed(tip.id, _key(link, tip, commit), origin, link.layout.fingerprint)
    if link.dry_run or (entries and entries[-1][1:] == entry[1:]):
        return
    # However long the next pull request waits, the one that landed last must not be forgotten.
    landed = landed_proposal(link)
    entries = entries[entries.index(landed[1]) if landed else 0 :]
    text = "\n".join(map(" ".join, [*entries[:1], *entries[1:][-MAX_ENTRIES:], entry]))
    link.target.ask_to_write()
    _memo(link).parent.mkdir(exist_ok=True)
    _memo(link).write_text(text)
    note = objects.write_commit(objects.write("tree", b""), (), link.now(), link.now(), text)
    objects.flush()
    link.internal.leave_note(note.id, link.refs.proposed.replace("*", link.public.branch))
