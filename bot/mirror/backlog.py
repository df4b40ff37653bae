"""Picks out, from the imports that wait for an export, the few that a new import has to know of.

The number of git processes does not depend on how many are waiting.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from bot.git.objects import GitCommit
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit


class Related(NamedTuple):
    sharing: list[GitCommit]
    """Waiting heads that share unexported commits with the new head, as in a stack of pull requests."""
    overlapping: list[GitCommit]
    """Other waiting heads that change the same public-only files."""


def _ancestry(parents: Mapping[str, Sequence[str]], starts: Iterable[str]) -> set[str]:
    found, rest = set[str](), list(starts)
    while rest:
        if (commit := rest.pop()) in parents and commit not in found:
            found.add(commit)
            rest += parents[commit]
    return found


def related_imports(
    link: Link, backlog: Iterable[InternalCommit], head: GitCommit, paths: Collection[str]
) -> Related:
    """Find the waiting imports that affect the import of `head`.

    `paths` are those that `head` changes. A head that another one builds on is left out.
    """
    public, trees = link.public, link.public.trees
    refs = {record.commit: f"refs/pull/{record.pull}/head" for step in backlog for record in step.imports}
    if not refs:
        return Related([], [])
    # One listing shows which heads are in the cache, so that only the related ones have to be read.
    parents = public.parents_since(public.tip.id, [head.id, *refs], ignore_missing=True)
    if unlisted := public.fetch_commits(
        {commit: ref for commit, ref in refs.items() if commit not in parents}
    ):
        parents = public.parents_since(public.tip.id, [*parents, *unlisted])
    read = public.objects.commit
    own = _ancestry(parents, [head.id])
    shares, forks = set[str](), dict[str, set[str]]()
    for commit, its_parents in parents.items():
        if commit in own or not shares.isdisjoint(its_parents):
            shares.add(commit)
        forks[commit] = {fork for parent in its_parents for fork in forks.get(parent, {parent})}
    public_only = [path for path in paths if link.layout.is_public_only(path)]

    def overlaps(commit: str) -> bool:
        return any(
            trees.leaf(read(commit).tree, path) != trees.leaf(read(fork).tree, path)
            for path in public_only
            for fork in forks[commit]
        )

    related = [commit for commit in refs if commit in parents and (commit in shares or overlaps(commit))]
    built_on = _ancestry(parents, (parent for commit in related for parent in parents[commit]))
    newest = [read(commit) for commit in related if commit not in built_on]
    return Related([c for c in newest if c.id in shares], [c for c in newest if c.id not in shares])
