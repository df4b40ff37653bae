"""Merges the commit to test into its base, and packs it for the job. All calls block."""

import re
import subprocess
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from bot.git import GitError, Remote, Repository
from bot.git.repository import environment
from bot.jobs.request import InfrastructureDown, Unrunnable, Work
from bot.model.subjects import BranchTip, PullHead

_FETCHING: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Source:
    head: str
    refs: dict[str, str]
    pack: str
    base: str = ""
    """What the head was merged into, if anything."""


def _merged(repository: Repository, commit: str, base_commit: str, base: str) -> str:
    ancestor = repository.merge_base(base_commit, commit)
    if ancestor is None:
        raise Unrunnable(f"The commit shares no history with {base}, so it cannot be merged and tested.")
    if ancestor == base_commit:
        return commit
    tree, conflicts = repository.merge_tree(base_commit, commit)
    if conflicts:
        names = ", ".join(path.encode(errors="replace").decode()[:100] for path in conflicts[:5])
        more = f" and {len(conflicts) - 5} more" if len(conflicts) > 5 else ""
        raise Unrunnable(f"Merge conflict with {base} in {names}{more}. Merge or rebase, and push again.")
    # The base's date, so that the same two commits always give the same merge.
    date = "@" + repository.line("show", "--no-patch", "--format=%ct", base_commit) + " +0000"
    return repository.line(
        "commit-tree", tree, "-p", base_commit, "-p", commit, "-m", f"Merge {commit} into {base_commit}",
        env={"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date},
    )  # fmt: skip


def commits_of(work: Work) -> tuple[str, str]:
    """The run's commit, and the base's commit to merge it into; the same one twice if nothing is merged."""
    request = work.request
    match subject := work.subject:
        case PullHead():
            base_commit = request.base_commit or request.commit
        case BranchTip():
            base_commit = request.commit
        case _:
            assert_never(subject)
    if not all(re.fullmatch("[0-9a-f]{40}", commit) for commit in (request.commit, base_commit)):
        raise Unrunnable("A run needs full commit ids.")
    return request.commit, base_commit


def _tested(work: Work, cache: Path) -> tuple[Repository, str, str]:
    """The cached repository, the commit to test, and the base's commit."""
    request, (_, base_commit) = work.request, commits_of(work)
    with _FETCHING[cache]:
        repository = Repository.create(cache)
        repository.fetch_commits(work.remote, request.commit, base_commit)
        return repository, _merged(repository, request.commit, base_commit, request.base), base_commit


def tested_tree(work: Work, cache: Path) -> str:
    """The tree that `prepare` packs. Raises GitError or Unrunnable."""
    repository, head, _ = _tested(work, cache)
    return repository.line("rev-parse", f"{head}^{{tree}}")


def tested_files(work: Work, cache: Path) -> list[str]:
    """List the paths in the tree that `prepare` packs. The list is empty if the commit cannot be read."""
    try:
        repository, head, _ = _tested(work, cache)
        listed = repository.run("ls-tree", "-r", "-z", "--name-only", head)
    except (GitError, Unrunnable):
        return []
    return listed.decode(errors="replace").split("\0")[:-1]


def prepare(work: Work, cache: Path, folder: Path) -> Source:
    """Merge and pack the commit. The pack has only its history, none of other pull requests'."""
    request = work.request
    try:
        repository, head, base_commit = _tested(work, cache)
        name = repository.line("pack-objects", "--quiet", "--revs", "--delta-base-offset",
                               str(folder / "source"), stdin=f"{head}\n".encode())  # fmt: skip
    except GitError as error:
        raise InfrastructureDown("The commit could not be fetched.") from error
    refs = {f"refs/remotes/origin/{request.base}": base_commit} if request.base else {}
    return Source(head, refs, str(folder / f"source-{name}.pack"), "" if base_commit == head else base_commit)


def copy_commit(folder: Path, revision: str, into: Path) -> str:
    """Bring a commit of the folder's repository into our snapshot of it."""
    resolve = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    found = subprocess.run(["git", "-C", folder, *resolve], env=environment(), capture_output=True, text=True)
    if found.returncode:
        raise Unrunnable(f"{folder} has no commit called {revision}.")
    Repository(into).fetch_commits(Remote(str(folder)), found.stdout.strip())
    return found.stdout.strip()


def snapshot(folder: Path, into: Path) -> str:
    """Commit a folder's present files, except those that git ignores, in a repository of ours.

    The folder itself is not changed.
    """
    repository, parents = Repository.create(into), []
    try:
        repository.fetch(Remote(str(folder)), "HEAD:refs/heads/theirs")
    except GitError:
        pass  # Not a repository, or one with no commit yet: its files are enough.
    else:
        parents = [head] if (head := repository.resolve("refs/heads/theirs")) else []
    if parents and (folder / "objects").is_dir() and (folder / "HEAD").is_file():
        return parents[0]
    excludes = f"core.excludesFile={folder / '.git' / 'info' / 'exclude'}"
    work_tree = ("-c", excludes, f"--git-dir={into}", f"--work-tree={folder}")
    repository.run("read-tree", *(parents or ["--empty"]))
    repository.run(*work_tree, "add", "--all", "--no-warn-embedded-repo")
    if not parents:
        # A shallow clone gives us no commit, but what it tracks counts even where git would ignore it.
        tracked = Repository(folder).attempt("ls-files", "-z").stdout
        repository.run(*work_tree, "update-index", "--add", "--remove", "-z", "--stdin", stdin=tracked)
    tree = repository.line("write-tree")
    if parents and tree == repository.line("rev-parse", f"{parents[0]}^{{tree}}"):
        return parents[0]
    commit = repository.line(
        "commit-tree", tree, *(f"-p{each}" for each in parents), "-m", "Work in progress"
    )
    repository.run("update-ref", "refs/heads/main", commit)
    return commit
