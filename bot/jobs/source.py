"""Merges the commit to test into its base, and packs it for the job. All calls block."""

import re
import subprocess
import threading
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from bot.config.rules.job_sections import CheckoutRule
from bot.config.rules.schema import RULE_FILE
from bot.git import GitError, Remote, Repository
from bot.git.merges import NotMergeable, merge, tree_of
from bot.git.repository import environment
from bot.jobs.request import InfrastructureDown, Unrunnable, Work
from bot.jobs.submodules import Submodule, fetch_all
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Suspect

_FETCHING: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Source:
    head: str
    refs: dict[str, str]
    pack: str
    base: str = ""
    """What the head was merged into, if anything."""
    shallow: tuple[str, ...] = ()
    """The commits whose parents the pack lacks."""
    submodules: tuple[Submodule, ...] = ()


def _merged(repository: Repository, commit: str, base_commit: str, base: str) -> str:
    try:
        return merge(repository, base_commit, commit).commit
    except NotMergeable as refusal:
        if not (paths := refusal.paths):
            raise Unrunnable(
                f"The commit shares no history with {base}, so it cannot be merged and tested.", "author"
            ) from None
        names = ", ".join(path[:100] for path in paths[:5])
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        raise Unrunnable(
            f"Merge conflict with {base} in {names}{more}. Merge or rebase, and push again.", "author"
        ) from None


def commits_of(work: Work) -> tuple[str, ...]:
    """The commit to start from, and then those to merge into it, in order."""
    request = work.request
    match subject := work.subject:
        case PullHead():
            commits: tuple[str, ...] = (request.base_commit or request.commit, request.commit)
        case BranchTip() | Suspect():
            commits = (request.commit,)
        case QueueCandidate():
            commits = (request.base_commit, *(commit for _, commit in request.heads))
        case _:
            assert_never(subject)
    if not all(re.fullmatch("[0-9a-f]{40}", commit) for commit in commits):
        raise Unrunnable("A run needs full commit ids.")
    return commits


def _tested(work: Work, cache: Path) -> tuple[Repository, str, str]:
    """The cached repository, the commit to test, and the base's commit."""
    request, (base_commit, *merged) = work.request, commits_of(work)
    with _FETCHING[cache]:
        repository, head = Repository.create(cache), base_commit
        repository.fetch_commits(work.remote, base_commit, *merged)
        for commit in merged:
            head = _merged(repository, commit, head, request.base)
    # The result is kept under the tree that the queue built, perhaps on a replica with another git.
    if request.tree and tree_of(repository, head) != request.tree:
        raise Unrunnable("This machine's git merges the candidate into another tree than the queue's did.")
    return repository, head, base_commit


def tested_tree(work: Work, cache: Path) -> str:
    """The tree that `prepare` packs. Raises GitError or Unrunnable."""
    repository, head, _ = _tested(work, cache)
    return tree_of(repository, head)


def tree_mentions(cache: Path, tree: str, words: Collection[str]) -> bool:
    """Tell whether any file in a tree, besides the rule file, may have one of these words."""
    patterns = [f"-e{word}" for word in words]
    searched = Repository(cache).attempt("grep", "-lF", *patterns, tree)
    return searched.returncode > 1 or searched.stdout not in (b"", f"{tree}:{RULE_FILE}\n".encode())


def tested_files(work: Work, cache: Path) -> list[str]:
    """List the paths in the tree that `prepare` packs. Raises GitError or Unrunnable."""
    repository, head, _ = _tested(work, cache)
    return (
        repository.run("ls-tree", "-r", "-z", "--name-only", head).decode(errors="replace").split("\0")[:-1]
    )


def _tags(repository: Repository, remote: Remote, head: str) -> dict[str, str]:
    """Fetch the tags, and return the refs of those in the commit's history."""
    with _FETCHING[repository.path]:
        repository.run("fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--", remote.url,
                       "+refs/tags/*:refs/tags/*", remote=remote)  # fmt: skip
        listed = repository.line(
            "for-each-ref", "--merged", head, "--format=%(refname) %(objectname)", "refs/tags"
        )
    return dict(line.rpartition(" ")[::2] for line in listed.split("\n") if line and "\ufffd" not in line)


def _is_in_history(repository: Repository, commit: str, head: str) -> bool:
    """Tell whether `head` contains a commit. A force-push may have taken it off the branch."""
    return bool(commit and repository.resolve(commit)) and repository.merge_base(commit, head) == commit


def prepare(
    work: Work, cache: Path, folder: Path, checkout: CheckoutRule, submodule_urls: Collection[str]
) -> Source:
    """Merge and pack the commit. The pack has only its history, none of other pull requests'."""
    request, shallow, modules = work.request, set[str](), list[Submodule]()
    modules_cache = cache.with_name(f"{cache.stem}-submodules.git")
    try:
        repository, head, base_commit = _tested(work, cache)
        refs = {f"refs/remotes/origin/{request.base}": base_commit} if request.base else {}
        if _is_in_history(repository, request.baseline, head):
            base_commit = request.baseline
        if checkout.tags:
            refs |= _tags(repository, work.remote, head)
        if not checkout.history:
            shallow = {base_commit, *repository.line("rev-parse", f"{head}^@").split()} - {head}
        if checkout.submodules:
            with _FETCHING[modules_cache]:
                modules = fetch_all(
                    repository, head, work.web_url, submodule_urls, Repository.create(modules_cache)
                )
        # A submodule may be an older commit of this repository, whose history must not be cut there.
        cut = shallow | {each.commit for each in modules if not repository.resolve(each.commit)}
        wanted = [head, *refs.values(), *shallow, *(each.commit for each in modules)]
        name = repository.line(
            "pack-objects", "--quiet", "--revs", "--delta-base-offset", str(folder / "source"),
            stdin="\n".join([*(f"--shallow {commit}" for commit in cut), *wanted, ""]).encode(),
            env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": f"../{modules_cache.name}/objects"} if modules else None,
        )  # fmt: skip
    except GitError as error:
        raise InfrastructureDown("The commit could not be fetched.") from error
    pack, base = str(folder / f"source-{name}.pack"), "" if base_commit == head else base_commit
    return Source(head, refs, pack, base, tuple(sorted(shallow)), tuple(modules))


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
        repository.fetch(Remote(str(folder)), "HEAD:refs/heads/theirs", "refs/tags/*:refs/tags/*")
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
