"""Builds the input of a plan with no GitHub and no database: from git alone, or from a saved snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from bot.config.loader.document import read_bytes
from bot.config.rules import codeowners
from bot.config.rules.attributes import attribute_paths, mark_generated
from bot.config.rules.inheritance import NO_RULE_FILE, RuleFiles
from bot.config.rules.schema import RULE_FILE
from bot.git import GitError, Repository
from bot.git.changes import changed_files
from bot.model.people import Account
from bot.model.problems import InvalidFile, Place, Problem
from bot.model.pulls import ChangedFile, Pull, Repo
from bot.model.records import Records
from bot.model.snapshot import Snapshot


@dataclass(frozen=True)
class Case:
    """All that `decide` needs. This is what `plan --save` writes."""

    snapshot: Snapshot
    rules: RuleFiles
    format: int = 1

    def save(self, path: Path) -> None:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def load_case(path: Path) -> Case:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Case)
    except OSError as error:
        message = f"cannot read the file: {error.strerror}"
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"not a snapshot that `plan --save` wrote: {error}"
    raise InvalidFile([Problem(Place(str(path)), message)])


def rule_files(path: Path) -> RuleFiles:
    return RuleFiles(str(path), read_bytes(path))


@dataclass(frozen=True)
class ChangeDetails:
    """What git cannot say about a change."""

    title: str | None = None
    body: str = ""
    author: str = "author"
    labels: tuple[str, ...] = ()
    draft: bool = False
    fork: bool = False
    first_time: bool = False


def _commit(git: Repository, revision: str) -> str:
    if commit := git.resolve(revision):
        return commit
    git.run("rev-parse", "--git-dir")
    raise GitError(f"{revision!r} names no commit in {git.path.absolute()}")


def _branch(git: Repository, revision: str) -> str:
    name = git.attempt(
        "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision
    ).stdout.decode()
    if name.startswith("refs/remotes/"):
        return name.strip().split("/", 3)[3]
    return name.strip().removeprefix("refs/heads/") or revision


def _read(git: Repository, commit: str, paths: list[str]) -> Mapping[str, bytes | None]:
    """Read files at a commit. A missing one is None, and git is not asked for its contents."""
    names = b"".join(f"{commit}:{path}\0".encode() for path in paths if "\n" not in path)
    lines = git.run("cat-file", "-z", "--batch-check=%(objecttype)", stdin=names).split(b"\n")
    present = [
        path
        for path, line in zip((p for p in paths if "\n" not in p), lines, strict=False)
        if line == b"blob"
    ]
    return dict.fromkeys(paths) | {path: git.read(commit, path) for path in present}


def case_from_git(folder: Path, base: str, head: str, change: ChangeDetails) -> Case:
    """Build a case from two revisions of a local repository.

    Raises GitError for a folder or a revision that git does not know.
    """
    git = Repository(folder)
    base_commit, head_commit = _commit(git, base), _commit(git, head)
    files = [ChangedFile(*file) for file in changed_files(git, base_commit, head_commit)]
    found = _read(git, base_commit, [RULE_FILE, *codeowners.LOCATIONS, *attribute_paths(files)])
    now, content = datetime.now(UTC), found[RULE_FILE]
    pull = Pull(
        number=0,
        author=Account(0, change.author),
        base=_branch(git, base),
        base_commit=base_commit,
        head=head_commit,
        created_at=now,
        updated_at=now,
        title=change.title
        if change.title is not None
        else git.line("log", "-1", "--no-show-signature", "--format=%s", head_commit),
        body=change.body,
        draft=change.draft,
        from_fork=change.fork,
        newcomer=change.first_time,
        head_branch=_branch(git, head),
        labels=change.labels,
        file_count=len(files),
        files=mark_generated(files, found),
        commit_count=int(git.line("rev-list", "--count", f"{base_commit}..{head_commit}")),
        commits=None,
    )
    snapshot = Snapshot(
        now, "", Repo(0, "local/repository"), pull, Records(now, now), codeowners.choose(found)
    )
    return Case(snapshot, NO_RULE_FILE if content is None else RuleFiles(RULE_FILE, content))
