"""Answers a queue's questions about commits and trees, from our own clone of the repository."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import cachetools

from bot.git import GitError, Repository, merges
from bot.model.pulls import Repo
from bot.model.queue.decision import Candidate, Diff, Merge, MergeAnswer
from bot.service.runtime.context import RepoContext

Result = TypeVar("Result")
MAX_FILES = 10_000
"""Of a longer list of changed paths, the queue assumes that it may name any path."""
# Commits never change, so neither do the answers. They expire before git could collect a merge's objects.
_ANSWERS: cachetools.TTLCache[Hashable, Any] = cachetools.TTLCache(20_000, 3600)
_ANSWERS_LOCK = Lock()


def _remembered(work: Callable[..., Result]) -> Callable[..., Result]:
    def key(git: Repository, *args: Hashable) -> Hashable:
        return work, git.path, args

    return cachetools.cached(_ANSWERS, key, _ANSWERS_LOCK)(work)


def _listed(paths: Sequence[str]) -> tuple[str, ...] | None:
    return tuple(paths) if len(paths) <= MAX_FILES else None


_tree = _remembered(merges.tree_of)


@_remembered
def _step(git: Repository, onto: str, commit: str) -> merges.Merged | MergeAnswer:
    try:
        return merges.merge(git, onto, commit)
    except merges.NotMergeable as refusal:
        return MergeAnswer(None, refusal.paths)


def _build(git: Repository, base: str, commits: Sequence[str]) -> merges.Merged | MergeAnswer:
    """Merge commits into a base one after another. A `MergeAnswer` says that one did not merge."""
    made: merges.Merged | MergeAnswer = merges.Merged(base, _tree(git, base))
    for commit in commits:
        if isinstance(made, merges.Merged):
            made = _step(git, made.commit, commit)
    return made


@_remembered
def _paths(git: Repository, old: str, new: str) -> tuple[str, ...] | None:
    return _listed(merges.differing_paths(git, old, new))


class OwnChange(NamedTuple):
    forked_at: str
    files: tuple[str, ...] | None


# The tip is not in the key. As the branch moves on, the list can only get shorter, so an old one is safe.
@cachetools.cached(_ANSWERS, lambda git, commit, branch, _tip: (git.path, commit, branch), _ANSWERS_LOCK)
def _own_change(git: Repository, commit: str, _branch: str, tip: str) -> OwnChange:
    start = git.merge_base(tip, commit)
    return OwnChange(start, _paths(git, start, commit)) if start else OwnChange("", None)


@dataclass(frozen=True)
class BranchCommit:
    commit: str
    tree: str
    parent: str
    """Its first parent, or nothing for a root."""
    files: tuple[str, ...] | None


@_remembered
def _first_parents(git: Repository, tip: str, most: int) -> tuple[BranchCommit, ...]:
    options = ("--first-parent", "--diff-merges=first-parent", "--no-renames", "--name-only", "-z")
    # No path is empty, so an empty field can only come before a commit.
    listed = git.run("log", *options, f"--max-count={most}", "--format=%x00%H %T %P", tip)
    found = []
    for record in listed.decode(errors="replace").strip("\0").split("\0\0"):
        ids, *paths = record.split("\0")
        commit, tree, *parents = ids.split()
        paths[:1] = [path.removeprefix("\n") for path in paths[:1]]
        found.append(BranchCommit(commit, tree, "".join(parents[:1]), _listed(paths)))
    return tuple(reversed(found))


def _diff(git: Repository, question: Diff, recipes: Mapping[str, Merge]) -> tuple[str, ...] | None:
    try:
        for tree in (question.old, question.new):
            if recipe := recipes.get(tree):
                _build(git, recipe.base, recipe.commits)
        return _paths(git, question.old, question.new)
    except GitError:
        return None


@dataclass(frozen=True)
class Clone:
    """A repository's clone. Each method first fetches the commits that it is given, and raises GitError."""

    context: RepoContext
    repo: Repo

    async def _run(self, commits: Collection[str], work: Callable[[Repository], Result]) -> Result:
        return await self.context.with_commits(self.repo, list(commits), work)

    async def tree(self, commit: str) -> str:
        return await self._run([commit], lambda git: _tree(git, commit))

    async def is_behind(self, commit: str, tip: str) -> bool:
        """Whether `commit` is in the history of `tip`, and is not `tip` itself."""
        return (
            commit != tip
            and await self._run([commit, tip], lambda git: git.merge_base(commit, tip)) == commit
        )

    async def history(self, tip: str, most: int) -> tuple[BranchCommit, ...]:
        """The newest commits along the first parents of `tip`, oldest first."""
        return await self._run([tip], lambda git: _first_parents(git, tip, most))

    async def changes(self, branch: str, tip: str, commits: Sequence[str]) -> list[OwnChange]:
        """Where each commit left the branch, and the paths that it has changed since."""
        return await self._run(
            [tip, *commits], lambda git: [_own_change(git, one, branch, tip) for one in commits]
        )

    async def paths(self, old: str, new: str) -> tuple[str, ...] | None:
        """The paths in which two trees differ, or None if they are not known."""
        return await self._run([], lambda git: _diff(git, Diff(old, new), {}))

    async def steps(self, base: str, commits: Sequence[str]) -> list[merges.Merged]:
        """The base, and the result of each merge into it, up to the first that has a conflict."""

        def work(git: Repository) -> list[merges.Merged]:
            made = (_build(git, base, commits[:count]) for count in range(len(commits) + 1))
            return [one for one in made if isinstance(one, merges.Merged)]

        return await self._run([base, *commits], work)

    async def squashed(self, candidate: Candidate, message: str) -> str:
        """Make one commit of a candidate, since a ruleset may forbid merge commits on any branch."""
        commits = [commit for _, commit in candidate.heads]

        def work(git: Repository) -> str:
            _build(git, candidate.base, commits)
            return merges.commit_onto(git, candidate.tree, [candidate.base], message)

        return await self._run([candidate.base, *commits], work)

    async def answer(
        self, questions: Collection[Merge | Diff], recipes: Mapping[str, Merge]
    ) -> tuple[dict[Merge, MergeAnswer], dict[Diff, tuple[str, ...] | None]]:
        """Answer a decision's questions. `recipes` say how to rebuild the trees that were made elsewhere."""
        asked = [one for one in questions if isinstance(one, Merge)]

        def work(git: Repository) -> tuple[dict[Merge, MergeAnswer], dict[Diff, tuple[str, ...] | None]]:
            made = {one: _build(git, one.base, one.commits) for one in asked}
            return (
                {
                    one: its if isinstance(its, MergeAnswer) else MergeAnswer(its.tree)
                    for one, its in made.items()
                },
                {one: _diff(git, one, recipes) for one in questions if isinstance(one, Diff)},
            )

        return await self._run({commit for one in asked for commit in (one.base, *one.commits)}, work)
