"""Finds the pull requests that an exported commit takes back."""

import re

from bot.git.objects import GitCommit
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit
from bot.mirror.records import IMPORT, PULL, REVERTS, Note, OriginClaim

_LANDINGS_SEARCHED = 5000
_NAMES_COMMIT = re.compile(
    r"\b(?:reverts|rollback of|rolls back)(?: commit)? ([0-9a-f]{7,40})\b", re.IGNORECASE
)
_NAMES_PULL = re.compile(
    r"\b(?:reverts?|rollback of|rolls back) (?:PR |pull request )?#(\d{1,10})\b", re.IGNORECASE
)


def reverts_in(link: Link, step: InternalCommit, parent: GitCommit, tree: str) -> list[Note]:
    """Return a note for each pull request that this step reverts.

    `parent` is the public commit before the step, and `tree` is the public tree after it.
    """
    text = "\n".join(link.internal.objects.commit(commit).message for commit in step.merged)
    ids = tuple(found.lower() for found in _NAMES_COMMIT.findall(text))
    numbers = set(map(int, _NAMES_PULL.findall(text)))
    if not ids and not numbers:
        return []
    heads = {
        record.commit
        for found in filter(None, map(link.internal.repository.resolve, ids[:50]))
        for record in link.records(link.internal.objects.commit(found), IMPORT)
    }
    trees = link.public.trees
    now = {change.path: change.new for change in trees.diff(parent.tree, tree)}
    notes = []
    for landing, note in link.noted(PULL, f"--max-count={_LANDINGS_SEARCHED}", parent.id):
        claim = OriginClaim.of(landing)
        names = (landing.id, note.commit, claim.origin if claim else "")
        if note.number in numbers or note.commit in heads or any(name.startswith(ids) for name in names):
            before = link.public.objects.commit(landing.parents[0]).tree
            changes = link.translator.shared_changes(before, landing.tree)
            # Anyone can type "reverts" into a pull request, so there the files must prove it.
            exact = all(change.path in now and now[change.path] == change.old for change in changes)
            if any(change.path in now for change in changes) and (exact or not step.imports):
                notes.append(Note(REVERTS, note.number, note.commit))
    return notes
