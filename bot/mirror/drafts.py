"""Finds the public `test_NUMBER` branches that the mirror made, and tells when one has landed."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.git.objects import GitCommit, encode
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit
from bot.mirror.records import BASE, PENDING, Note, read_notes
from bot.mirror.refs import DRAFT_REFS

_CHANGE_ID = re.compile(r"^\s*(?:Change-Id|PiperOrigin-RevId): (\S+)\s*$", re.MULTILINE)


def pending_refs(link: Link) -> dict[int, GitCommit]:
    """Return the pending internal changes by number.

    A name that is not a number is given one, so that the name stays private.
    """
    numbered, pattern = {}, link.config.export_pending
    for name, commit in link.internal.matching(pattern).items() if pattern else ():
        digest = int.from_bytes(hashlib.sha256(encode(name)).digest()[:8])
        numbered[int(name) if re.fullmatch(r"[1-9][0-9]{0,17}", name) else 10**11 + digest % (9 * 10**11)] = (
            commit
        )
    return numbered


@dataclass(frozen=True)
class Draft:
    number: int
    head: GitCommit
    revision: str
    """The internal commit that it shows."""
    target: str
    """The public branch that it is meant for."""
    final: bool
    """Whether the head is the exported commit, and no longer a preview."""
    newest: GitCommit | None
    """What the internal ref names now, or else the revision if we still have it."""

    @property
    def branch(self) -> str:
        return f"test_{self.number}"

    def has_landed(self, link: Link) -> bool:
        return self.final and link.public.contains(link.public.tip.id, self.head.id)

    def lands_in(self, link: Link, steps: Sequence[InternalCommit], before: str, after: str) -> bool:
        """Tell whether these internal commits, which turn one public tree into another, land this change."""
        newest, trees = self.newest, link.public.trees
        names = {str(self.number), *_CHANGE_ID.findall(newest.message if newest else "")}
        for step in steps:
            if newest and newest.id in step.merged:
                return True
            if names.intersection(_CHANGE_ID.findall(step.commit.message)):
                return True
        base = link.public.objects.commit(self.head.parents[0]).tree
        paths = {change.path for change in trees.diff(base, self.head.tree)}
        if paths.isdisjoint(change.path for change in trees.diff(before, after)):
            return False
        # If the ref itself is further along the branch, that later commit is the one that lands it.
        if newest and link.internal.contains(link.internal.tip.id, newest.id):
            return False
        # Amended as it landed, it is still the same commit: its author, date and subject are kept.
        if newest and (newest.author, newest.subject) in ((s.commit.author, s.commit.subject) for s in steps):
            return True
        return trees.merge(base, before, self.head.tree) == (after, [])

    def landing_note(self, link: Link) -> Note:
        """Build the note that marks a revision as landed, so that a ref left behind is not shown again."""
        landed_as_is = link.internal.contains(link.internal.tip.id, self.revision)
        revision = self.newest.id if self.newest and not landed_as_is else self.revision
        return Note(PENDING, self.number, revision, self.target)


def own_drafts(link: Link) -> list[Draft]:
    """Return the test branches for this mirrored branch whose tips the mirror sealed for them."""
    revisions, drafts = pending_refs(link), []
    for name, head in link.public.matching(DRAFT_REFS).items():
        if not (sealed := link.sealed(head)):
            continue
        for note in read_notes(head.message):
            if (note.kind, str(note.number), note.branch) == (PENDING, name, link.public.branch):
                newest = revisions.get(note.number) or link.internal.objects.find_commit(note.commit)
                final = sealed[0].trailer != BASE
                drafts.append(Draft(note.number, head, note.commit, note.branch, final, newest))
    return drafts
