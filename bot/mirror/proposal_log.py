"""Remembers the trees that went into the export's pull request, so that it may be merged in any way.

A squash or a rebase voids the seal, and may drop the whole message. The log is in the cache and, for other
replicas and a lost cache, in a ref of the internal repository.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bot.git.objects import EMPTY_TREE, GitCommit
from bot.mirror.link import Link

MAX_ENTRIES = 100
MAX_COMMITS_SEARCHED = 1000

_ENTRY = re.compile(r"^(\w{40}) (\w{40}) (\w{40}) (\w{64})$", re.MULTILINE)


class Proposed(NamedTuple):
    base: str
    """The public commit that it was made on."""
    tree: str
    """Its mirrored files, or all its files if it changes only public-only ones."""
    origin: str
    fingerprint: str


def log_refs(link: Link) -> str:
    return link.own_refs("proposed")


def _memo(link: Link) -> Path:
    return link.cache / "proposed" / quote(link.public.branch, safe="", errors="replace")


def _entries(link: Link) -> list[Proposed]:
    """Return the log, oldest first."""
    shared = link.internal.matching(log_refs(link)).get(link.public.branch)
    text = (
        (_memo(link).read_text() if _memo(link).exists() else "") + "\n" + (shared.message if shared else "")
    )
    return list(dict.fromkeys(Proposed(*fields) for fields in _ENTRY.findall(text)))


def _key(link: Link, before: str, tree: str) -> str:
    if not link.config.public_only or not link.translator.shared_changes(before, tree):
        return tree
    files = link.public.trees.diff(EMPTY_TREE, tree)
    return link.public.trees.edit(tree, {c.path: None for c in files if link.layout.is_public_only(c.path)})


def log_proposal(link: Link, commit: GitCommit, origin: str) -> None:
    if link.dry_run:
        return
    tip, internal = link.public.tip, link.internal
    entry = Proposed(tip.id, _key(link, tip.tree, commit.tree), origin, link.layout.fingerprint)
    text = "\n".join(map(" ".join, [*_entries(link), entry][-MAX_ENTRIES:]))
    link.public.ask_to_write()
    _memo(link).parent.mkdir(exist_ok=True)
    _memo(link).write_text(text)
    note = internal.objects.write_commit(
        internal.objects.write("tree", b""), (), link.now(), link.now(), text
    )
    internal.objects.flush()
    internal.leave_note(note.id, log_refs(link).replace("*", link.public.branch))


def landed_proposals(link: Link, since: str) -> Iterator[tuple[GitCommit, Proposed]]:
    """Yield the commits of a range of the public branch that brought a proposed tree, newest first."""
    public, entries = link.public, _entries(link)
    limits = ("--first-parent", "--min-parents=1", f"--max-count={MAX_COMMITS_SEARCHED}")
    for commit in map(public.objects.commit, public.revisions(*limits, since) if entries else ()):
        keys = (commit.tree, _key(link, public.objects.commit(commit.parents[0]).tree, commit.tree))
        for entry in reversed(entries):
            if entry.tree in keys and public.contains(commit.parents[0], entry.base):
                yield commit, entry
