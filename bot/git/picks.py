"""Finds the commits with which a pull request landed, and applies or undoes them without a work tree."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bot.git.merges import NotMergeable, differing_paths, tree_of
from bot.git.objects import GitCommit, Objects
from bot.git.repository import Repository

MAX_COMMITS = 1000


class Span(NamedTuple):
    """A landing, as the branch's tips before and after it."""

    before: str
    after: str
    is_merge: bool
    commits: tuple[GitCommit, ...]
    """The pull request's own commits, oldest first, without merges."""
    as_shown: bool
    """Whether the landing changed exactly what the pull request's head did."""


class Applied(NamedTuple):
    tree: str
    paths: tuple[str, ...]
    """The files that it changes. There are none if the branch already had the change."""
    exact: bool


def _fast_forwarded_from(git: Repository, own: Sequence[GitCommit]) -> str:
    """Return the newest commit of the branch that the pull request had, also if it merged the branch in."""
    outside = {parent for one in own for parent in one.parents} - {one.id for one in own}
    return min(git.line("merge-base", "--independent", *outside).split())


def _tip_before(objects: Objects, landed: GitCommit, own: Sequence[GitCommit], onto: str) -> str:
    """Walk back over the commits that a rebase added. Any other landing is one commit."""
    left, commit = Counter((one.author, one.message.strip()) for one in own), landed
    while commit.id != onto and commit.parents and left[key := (commit.author, commit.message.strip())]:
        left[key] -= 1
        commit = objects.commit(commit.parents[0])
    return landed.parents[0] if commit is landed else commit.id


def find_span(
    objects: Objects, head: str, landed: str, listed: Sequence[str] = (), onto: str = ""
) -> Span | None:
    """Work out what a merge, squash, rebase or fast-forward of `head` put on the branch, up to `landed`.

    `listed` are the pull request's commits according to GitHub, and `onto` was on the branch before.
    Returns None if it cannot be told where the landing began.
    """
    git, last = objects.repository, objects.commit(landed)
    if not last.parents:
        return None
    options = ("--reverse", "--topo-order", f"--max-count={MAX_COMMITS}")
    if landed == head:
        # Only GitHub's list tells the pull request's commits from the branch's.
        own = [commit for commit in map(objects.find_commit, listed) if commit]
        if head not in listed or not all(one.parents for one in own):
            return None
        before = _fast_forwarded_from(git, own)
    else:
        ids = git.line("rev-list", *options, head, f"^{last.parents[0]}").split()
        before = _tip_before(objects, last, own := [objects.commit(id) for id in ids], onto)
    as_shown = bool(git.merge_base(before, head)) and git.merge_tree(before, head) == (last.tree, [])
    is_merge = len(last.parents) > 1 and before == last.parents[0]
    return Span(before, landed, is_merge, tuple(one for one in own if len(one.parents) < 2), as_shown)


def _three_way(git: Repository, old: str, new: str, onto: str) -> tuple[str, list[str]]:
    # Git 2.39 cannot be told a merge base, so both sides get `old` as their parent.
    ours, theirs = (
        git.line("commit-tree", f"{one}^{{tree}}", "-p", old, "-m", "side") for one in (onto, new)
    )
    return git.merge_tree(ours, theirs)


def apply(git: Repository, old: str, new: str, onto: str) -> Applied:
    """Make the change from commit `old` to commit `new` on top of `onto`. Raises NotMergeable.

    The result is exact if it touches the same files, and undoing the change gives `onto` back. So it is not
    if git followed a rename, or if part of the change was there already.
    """
    tree, conflicts = _three_way(git, old, new, onto)
    if conflicts:
        raise NotMergeable(conflicts)
    paths = differing_paths(git, onto, tree)
    same_files = paths == differing_paths(git, old, new)
    return Applied(
        tree, tuple(paths), same_files and _three_way(git, new, old, tree) == (tree_of(git, onto), [])
    )
