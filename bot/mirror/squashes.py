"""Recognises an import that was landed under a new message, and so without its `Pullwright-Import` line.

The branch that it waited on is often deleted in the same act. So each such import is also kept under a
ref that is not a branch and, for hosts that allow no such ref, in the cache.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bot.git.objects import GitCommit
from bot.git.trees import Change, TreeEntry
from bot.mirror.content import is_binary
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit
from bot.mirror.records import IMPORT, Record
from bot.mirror.refs import KEPT_REFS
from bot.mirror.sides import LostRace

ABANDONED_AFTER_SECONDS = 30 * 86400
MAX_REVIEW_COMMITS = 100


@dataclass(frozen=True)
class ProposedImport:
    """An import that was put on a branch for someone to land."""

    name: str
    """The last part of the branch's name."""
    record: Record
    commit: GitCommit
    """The import itself."""
    tip: GitCommit
    """The branch as it was last seen."""


def _memo(link: Link, name: str) -> Path:
    return link.cache / "proposals" / link.refs.review_branch("").replace("/", "%") / name


def _branches(link: Link) -> dict[str, GitCommit]:
    return link.internal.matching(f"refs/heads/{link.refs.review_branch('*')}")


def _remember(link: Link, name: str, tip: GitCommit) -> None:
    memo = _memo(link, name) / "tip"
    if not memo.exists() or memo.read_text() != tip.id:
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(tip.id)


def remember_branches(link: Link) -> None:
    """Note the branches as they were last fetched, before a fetch drops those that have been deleted."""
    for name, tip in _branches(link).items():
        _remember(link, name, tip)


def keep(link: Link, name: str, commit: GitCommit) -> None:
    """Keep what was pushed to a branch, for after the branch is deleted."""
    if not link.dry_run:
        _remember(link, name, commit)
    with suppress(LostRace, MirrorError):
        link.internal.push_ref(commit.id, KEPT_REFS + link.refs.review_branch(name), replacing=True)


def forget(link: Link, name: str) -> None:
    if link.internal.matching(f"{KEPT_REFS}{link.refs.review_branch('*')}").get(name):
        link.internal.push_ref(None, KEPT_REFS + link.refs.review_branch(name), replacing=True)
    if not link.dry_run:
        shutil.rmtree(_memo(link, name), ignore_errors=True)


def _proposal(link: Link, name: str, tip: GitCommit) -> ProposedImport | None:
    commit = tip
    for _ in range(MAX_REVIEW_COMMITS):
        for record in link.records(commit, IMPORT) if len(commit.parents) == 1 else ():
            if name.split("-")[1:2] == [str(record.pull)]:
                return ProposedImport(name, record, commit, tip)
        if not commit.parents:
            break
        commit = link.internal.objects.commit(commit.parents[0])
    return None


def proposals(link: Link) -> list[ProposedImport]:
    """Return the imports found on a branch, under a kept ref or in the cache.

    Where one import has several tips, the one with reviewers' work is taken.
    """
    internal, found = link.internal, dict[str, ProposedImport]()
    seen = {
        memo.parent.name: commit
        for memo in _memo(link, "").glob("*/tip")
        if (commit := internal.objects.find_commit(memo.read_text()))
    }
    kept, branches = internal.matching(f"{KEPT_REFS}{link.refs.review_branch('*')}"), _branches(link)
    for name in sorted(seen.keys() | kept.keys() | branches.keys()):
        tips = dict.fromkeys(source[name] for source in (branches, seen, kept) if name in source)
        versions = [proposal for tip in tips if (proposal := _proposal(link, name, tip))]
        if versions:
            is_live = versions[0].tip == branches.get(name)
            found[name] = versions[0] if is_live else max(versions, key=lambda one: one.record.revision)
    return list(found.values())


def not_public(link: Link, among: Sequence[ProposedImport]) -> list[ProposedImport]:
    """Return the imports whose head the public branch lacks.

    Old ones pile up, so one run of git rules them all out.
    """
    public = link.public
    heads = {one.record.commit for one in among if public.objects.find_commit(one.record.commit)}
    inside = heads - public.parents_since(public.tip.id, heads).keys() if heads else set()
    return [one for one in among if one.record.commit not in inside]


def abandoned(
    link: Link, among: Iterable[ProposedImport], backlog: Iterable[InternalCommit]
) -> list[ProposedImport]:
    """Return the old imports whose branch is gone, and that no commit of the backlog lands."""
    landed, branches = {record for step in backlog for record in step.imports}, _branches(link)
    before = time.time() - ABANDONED_AFTER_SECONDS
    gone = (one for one in among if one.name not in branches and one.record not in landed)
    return [one for one in gone if int(one.commit.committer.when.split()[0]) < before]


def _changes(link: Link, commit: GitCommit) -> dict[str, Change]:
    return {c.path: c for c in link.internal.trees.diff(link.folder_before(commit), link.folder(commit))}


def _changed_lines(link: Link, changes: Iterable[Change]) -> set[tuple[str, bool, bytes]]:
    def lines(entry: TreeEntry | None) -> set[bytes]:
        content = link.internal.objects.read("blob", entry.id) if entry and entry.is_file else b""
        return set() if is_binary(content) else {line.strip() for line in content.split(b"\n")} - {b""}

    versions = ((change.path, lines(change.old), lines(change.new)) for change in changes)
    return {(path, line in new, line) for path, old, new in versions for line in old ^ new}


def _contains_public_change(link: Link, record: Record, commit: GitCommit) -> bool:
    """Tell whether a commit brings a pull request's public change. Private text may differ."""
    public, translator = link.public, link.translator
    head = public.fetch_commit(record.commit, f"refs/pull/{record.pull}/head")
    fork = public.repository.merge_base(public.tip.id, head.id) if head else None
    if not head or not fork:
        return False
    base = public.objects.commit(fork).tree
    edits = {change.path: change.new for change in translator.shared_changes(base, head.tree)}
    try:
        before, after = (
            translator.export_paths(folder, base, edits)
            for folder in (link.folder_before(commit), link.folder(commit))
        )
    except MirrorError:
        return False
    theirs, merge = public.trees.edit(base, edits), public.trees.merge
    return merge(base, after, theirs) == (after, []) and merge(base, before, theirs) != (before, [])


def _contains_branch(link: Link, tip: GitCommit, commit: GitCommit) -> bool:
    """Tell whether a commit brings all that a branch has changed, perhaps with more."""
    internal = link.internal
    fork = internal.repository.merge_base(commit.id, tip.id)
    if fork is None:
        return False
    base, theirs = link.folder(internal.objects.commit(fork)), link.folder(tip)
    before, after, merge = link.folder_before(commit), link.folder(commit), internal.trees.merge
    return merge(base, after, theirs) == (after, []) and merge(base, before, theirs) != (before, [])


def _is_edited_copy(link: Link, proposal: ProposedImport, commit: GitCommit) -> bool:
    """Tell whether a commit has the import's title or author, and at least half of its changed lines."""
    named = proposal.commit.subject in commit.subject or proposal.commit.author.person == commit.author.person
    if not named:
        return False
    changes, landed = _changes(link, proposal.commit), _changes(link, commit)
    lines = _changed_lines(link, changes.values())
    shared = lines & _changed_lines(link, (landed[path] for path in changes if path in landed))
    added = {line for line in lines if line[1]} or lines
    return 2 * len(shared & added) >= len(added) > 0


def _lands(link: Link, proposal: ProposedImport, commit: GitCommit) -> bool:
    """Tell whether a commit lands an import.

    The answer takes several runs of git, and is asked for until the next export, so it is remembered.
    """
    memo = _memo(link, proposal.name) / f"{proposal.tip.id}-{commit.id}"
    if not memo.exists() or not memo.read_text():
        lands = (
            _contains_branch(link, proposal.tip, commit)
            or _contains_public_change(link, proposal.record, commit)
            or _is_edited_copy(link, proposal, commit)
        )
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text("yes" if lands else "no")
    return memo.read_text() == "yes"


def with_unmarked_landings(link: Link, steps: tuple[InternalCommit, ...]) -> tuple[InternalCommit, ...]:
    """Return the steps, adding each import that one of them lands although its message does not say so."""
    if all(step.imports for step in steps):
        return steps
    marked = {record.commit for step in steps for record in step.imports}
    waiting = not_public(link, [one for one in proposals(link) if one.record.commit not in marked])
    if not waiting:
        return steps
    since = link.internal.parents_since(steps[0].commit.id, [link.internal.tip.id])
    order = {commit: number for number, commit in enumerate([steps[0].commit.id, *since])}
    steps_by_path = defaultdict[str, list[int]](list)
    for index, step in enumerate(steps):
        for path in () if step.imports else _changes(link, step.commit):
            steps_by_path[path].append(index)
    result = list(steps)
    # Of two heads of one pull request, the newer is asked first.
    for proposal in sorted(waiting, key=lambda one: -one.record.revision):
        paths = _changes(link, proposal.commit).keys() | _changes(link, proposal.tip).keys()
        for index in sorted({index for path in paths for index in steps_by_path[path]}):
            step = result[index]
            is_new = all(record.pull != proposal.record.pull for record in step.imports)
            is_later = order[step.commit.id] > order.get(proposal.commit.parents[0], -1)
            if is_new and is_later and _lands(link, proposal, step.commit):
                result[index] = replace(step, imports=(*step.imports, proposal.record))
                break
    return tuple(result)
