"""The public `test_NUMBER` branches that the mirror made, and how it knows that one has landed."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.git.objects import Commit, encode
from bot.mirror.link import Link
from bot.mirror.position import Step
from bot.mirror.records import BASE, PENDING, Note, read_notes

DRAFT_REFS = "refs/heads/test_*"

_CHANGE_ID = re.compile(r"^\s*(?:Change-Id|PiperOrigin-RevId): (\S+)\s*$", re.MULTILINE)


def pending_refs(link: Link) -> dict[int, Commit]:
    """The pending internal changes by number. A name that is not a number stays private behind one."""
    numbered = {}
    for name, commit in link.internal.matching(link.config.export_pending or "").items():
        digest = int.from_bytes(hashlib.sha256(encode(name)).digest()[:8])
        numbered[int(name) if re.fullmatch(r"[1-9][0-9]{0,17}", name) else 10**11 + digest % (9 * 10**11)] = (
            commit
        )
    return numbered


@dataclass(frozen=True)
class Draft:
    number: int
    head: Commit
    revision: str
    """The internal commit that it shows."""
    target: str
    """The public branch that it is meant for."""
    final: bool
    """The head is the exported commit, and no longer a preview."""

    @property
    def branch(self) -> str:
        return f"test_{self.number}"

    def has_landed(self, link: Link) -> bool:
        return link.public.contains(link.public.tip.id, self.head.id)

    def lands_in(self, link: Link, steps: Sequence[Step], before: str, after: str) -> bool:
        """Whether these internal commits, which turn one public tree into another, land this change."""
        newest = pending_refs(link).get(self.number) or link.internal.objects.find_commit(self.revision)
        revision = newest.id if newest else self.revision
        names = {str(self.number), *_CHANGE_ID.findall(newest.message if newest else "")}
        for step in steps:
            if revision in step.merged or names.intersection(_CHANGE_ID.findall(step.commit.message)):
                return True
        if newest and link.internal.contains(link.internal.tip.id, newest.id):
            return False
        trees = link.public.trees
        base = link.public.objects.commit(self.head.parents[0]).tree
        paths = {change.path for change in trees.diff(base, self.head.tree)}
        if paths.isdisjoint(change.path for change in trees.diff(before, after)):
            return False
        # Amended as it landed, it is still the same commit: its author, date and subject are kept.
        if newest and any(
            (s.commit.author, s.commit.subject) == (newest.author, newest.subject) for s in steps
        ):
            return True
        return trees.merge(base, before, self.head.tree) == (after, [])


def own_draft(link: Link, number: int) -> Draft | None:
    """The branch of this number, if its tip is a commit that the mirror sealed for it."""
    head = link.public.head(f"test_{number}")
    sealed = link.sealed(head) if head else None
    for note in read_notes(head.message) if head and sealed else ():
        if head and sealed and (note.kind, note.number) == (PENDING, number):
            return Draft(number, head, note.commit, note.branch, sealed[0].trailer != BASE)
    return None


def drafts_of(link: Link) -> list[Draft]:
    names = link.public.matching(DRAFT_REFS) if link.config.export_pending else {}
    drafts = (own_draft(link, int(name)) for name in names if re.fullmatch(r"[1-9][0-9]{0,17}", name))
    return [draft for draft in drafts if draft and draft.target == link.public.branch]


def landing_note(link: Link, draft: Draft) -> Note:
    newest = pending_refs(link).get(draft.number)
    return Note(PENDING, draft.number, newest.id if newest else draft.revision, link.public.branch)
