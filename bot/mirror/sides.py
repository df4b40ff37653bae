"""One side of the mirror: a remote repository and our cached copy of it.

Each side has an object store of its own. Internal history is never in the store that is pushed in
public, and internal commit ids are never offered to the public host during a fetch.
"""

import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from bot.config.mirror.schema import MirrorSide
from bot.git import GitError, Remote, Repository
from bot.git.objects import GitCommit, Objects, decode, is_full_id
from bot.git.refs import move_ref, read_refs
from bot.git.trees import Trees
from bot.mirror.errors import MirrorError
from bot.model.mirror import Refusal

SideName = Literal["public", "internal"]
# Called just before each write to a side. Whatever it raises stops the write, and comes out of the call.
Guard = Callable[[SideName], None]
_SEEN = "refs/seen/"
_FETCHED_AT_ONCE = 1000
_MAINTAIN_EVERY_SECONDS = 600
_MAINTAINED = "maintained"


class LostRace(Exception):
    """A branch moved between our fetch and our push. The whole step starts again."""


def remote_for(endpoint: MirrorSide, token: str | None = None) -> Remote:
    ssh = ["ssh", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes", "-o", "ConnectTimeout=30"]
    if endpoint.ssh_key:
        ssh += ["-o", "IdentitiesOnly=yes", "-i", str(endpoint.ssh_key)]
    if endpoint.known_hosts:
        ssh += ["-o", f'UserKnownHostsFile="{endpoint.known_hosts}"', "-o", "GlobalKnownHostsFile=none"]
    url, username, password = endpoint.url, endpoint.username, None
    # Left in the URL, a password would show in the list of processes.
    if found := re.fullmatch(r"(https?://)([^/@:]*):([^/]*)@(.*)", url):
        url, username, password = found[1] + found[4], unquote(found[2]), unquote(found[3])
    if token:
        return Remote(url, token, ssh_command=shlex.join(ssh))
    try:
        token = endpoint.token.read() if endpoint.token else password
    except ValueError as error:
        raise MirrorError(Refusal.SETTINGS, f"no token for {url}: {error}") from None
    return Remote(url, token, username, shlex.join(ssh))


def pinned_ref(pin: str) -> str:
    return pin if is_full_id(pin) else f"refs/tags/{pin}"


def _open_cache(path: Path) -> Repository:
    """Open the cache, and clear what a killed process may have left.

    The caller must have the cache's lock.
    """
    if not path.exists():
        unfinished = path.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        Repository.create(unfinished)
        (unfinished / _MAINTAINED).touch()
        unfinished.rename(path)
    for stale in (*path.glob("*.lock"), *path.glob("refs/**/*.lock")):
        stale.unlink(missing_ok=True)
    return Repository(path)


class Side:
    def __init__(
        self,
        name: SideName,
        cache: Path,
        remote: Remote,
        branch: str,
        dry_run: bool,
        guard: Guard,
        pin: str | None,
    ) -> None:
        self.name = name
        self.branch = branch
        self.repository = _open_cache(cache / f"{name}.git")
        self.objects = Objects(self.repository)
        self.trees = Trees(self.objects)
        self.remote = remote
        self.dry_run = dry_run
        self.before_push: Callable[[str, str], None] = lambda _commit, _ref: None
        """Sends what a commit needs beside git's objects, before it is pushed to a ref."""
        self._guard, self._pin = guard, pin
        self._tip_ref = pinned_ref(pin) if pin else f"refs/heads/{branch}"
        self._refs: dict[str, str] = {}

    def _maintenance(self) -> list[str]:
        """Return the options of a fetch. Left alone, each would start a process to see whether to repack."""
        stamp = self.repository.path / _MAINTAINED
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _MAINTAIN_EVERY_SECONDS:
            return ["--no-auto-maintenance"]
        stamp.touch()
        return []

    def _fetch(self, *refspecs: str) -> bool:
        """Fetch from the remote. Return False if it answered, but lacks something that was asked for."""
        # Only a pattern needs pruning. With a short name such as `fix`, git would prune what it fetches.
        prune = ["--prune"] if any("*" in refspec for refspec in refspecs) else []
        try:
            self.repository.run(
                "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", *prune, *self._maintenance(),
                "--", self.remote.url, *refspecs, remote=self.remote,
            )  # fmt: skip
        except GitError as error:
            if error.is_missing_ref:
                return False
            raise MirrorError(
                Refusal.UNREACHABLE, f"cannot read the {self.name} repository: {error}"
            ) from None
        return True

    def refresh(self, *more: str) -> None:
        """Fetch the mirrored branch, and the refs or patterns in `more`, in one consistent view."""
        wanted = list(dict.fromkeys([self._tip_ref, *more]))
        if not self._fetch(*(f"+{ref}:{_SEEN}{ref}" for ref in wanted)):
            for ref in wanted:
                if not self._fetch(f"+{ref}:{_SEEN}{ref}"):
                    self.repository.run("update-ref", "-d", _SEEN + ref)
        self.recall()

    def recall(self) -> None:
        """Take the refs as they were last fetched or pushed."""
        self._refs = read_refs(self.repository, _SEEN)

    def head(self, branch: str | None = None) -> GitCommit | None:
        found = self._refs.get(self._tip_ref if branch in (None, self.branch) else f"refs/heads/{branch}")
        while self._pin and found and (tag := self.objects.find(found)) and tag[0] == "tag":
            found = decode(tag[1]).split()[1]
        if self._pin and found and not self.objects.find_commit(found):
            raise MirrorError(Refusal.SETTINGS, f"`{self.name}.pin` names {self._pin}, which is not a commit")
        return self.objects.commit(found) if found else None

    @property
    def tip(self) -> GitCommit:
        if tip := self.head():
            return tip
        if self._pin:
            detail = f"the {self.name} repository has no tag or commit {self._pin}; give a commit's whole id"
            raise MirrorError(Refusal.SETTINGS, detail)
        if self.name == "public":
            detail = f"the public branch {self.branch} does not exist; start it with `mirror export --init`"
            raise MirrorError(Refusal.NOT_STARTED, detail)
        raise MirrorError(Refusal.SETTINGS, f"the internal repository has no branch {self.branch}")

    def matching(self, pattern: str) -> dict[str, GitCommit]:
        """Return the fetched commits that match a pattern, by the text that its * stands for."""
        prefix, _, suffix = pattern.partition("*")
        return {
            ref[len(prefix) : len(ref) - len(suffix)]: commit
            for ref, found in self._refs.items()
            if ref.startswith(prefix) and ref.endswith(suffix) and (commit := self.objects.find_commit(found))
        }

    def refs_under(self, prefix: str) -> dict[str, str]:
        """Return the objects that the fetched refs with a prefix name, by the rest of their names."""
        return {
            ref.removeprefix(prefix): found for ref, found in self._refs.items() if ref.startswith(prefix)
        }

    def seen_refs(self, prefix: str, condition: str) -> list[str]:
        """Return the rest of the names of the fetched refs with a prefix that pass a filter of git's."""
        self.objects.flush()
        rows = decode(self.repository.run("for-each-ref", "--format=%(refname)", condition, _SEEN + prefix))
        return [row.removeprefix(_SEEN + prefix) for row in rows.split("\n") if row]

    def fetch_ref(self, ref: str) -> str | None:
        return self.repository.resolve("refs/asked") if self._fetch(f"+{ref}:refs/asked") else None

    def fetch_commit(self, commit: str, ref: str = "") -> GitCommit | None:
        """Fetch a commit that the remote has or once had. `ref` helps where it won't serve one by id."""
        kept = f"refs/commits/{commit}"
        # A ref that git has not packed yet is a file, which saves a process.
        is_kept = (self.repository.path / kept).is_file() or self.repository.resolve(kept)
        if not is_kept and not self._fetch(f"+{commit}:{kept}"):
            if not (ref and self.fetch_ref(ref) and self.objects.find_commit(commit)):
                return None
            self.repository.run("update-ref", kept, commit)
        return self.objects.find_commit(commit)

    def fetch_commits(self, refs: Mapping[str, str]) -> dict[str, GitCommit]:
        """Return those of many commits that can be had, each given with its ref.

        The missing ones are fetched together.
        """
        found = {commit: self.objects.find_commit(commit) for commit in refs}
        missing = [commit for commit in refs if not found[commit]]
        for start in range(0, len(missing), _FETCHED_AT_ONCE):
            self._fetch(*(f"+{c}:refs/commits/{c}" for c in missing[start : start + _FETCHED_AT_ONCE]))
        found |= {commit: self.fetch_commit(commit, refs[commit]) for commit in missing}
        return {name: commit for name, commit in found.items() if commit}

    def parents_since(
        self, base: str, heads: Iterable[str], ignore_missing: bool = False
    ) -> dict[str, list[str]]:
        """Return the parents of each commit that the heads have and `base` lacks, parents before children."""
        self.objects.flush()
        wanted = "".join(f"{revision}\n" for revision in (*heads, f"^{base}")).encode()
        options = ["--ignore-missing"] if ignore_missing else []
        rows = self.repository.line(
            "rev-list", *options, "--parents", "--topo-order", "--reverse", "--stdin", stdin=wanted
        )
        return {commit: parents for commit, *parents in map(str.split, rows.splitlines())}

    def revisions(self, *arguments: str) -> list[str]:
        self.objects.flush()
        return self.repository.line("rev-list", *arguments).split()

    def unsent_objects(self, commit: str) -> list[str]:
        """Return the objects that a push of this commit would add to what we have seen of the remote."""
        return self.revisions("--objects", "--no-object-names", commit, "--not", f"--glob={_SEEN}*")

    def commits(self, *arguments: str) -> list[GitCommit]:
        return [self.objects.commit(found) for found in self.revisions(*arguments)]

    def contains(self, descendant: str, ancestor: str) -> bool:
        if descendant == ancestor:
            return True
        self.objects.flush()
        return self.repository.attempt("merge-base", "--is-ancestor", ancestor, descendant).returncode == 0

    def branches_with(self, commits: Iterable[str], without: str) -> list[str]:
        """Return the remote's branches that contain any of `commits`, but not `without`.

        This fetches all of its branches.
        """
        self._fetch("+refs/heads/*:refs/branches/*")
        filters = [f"--no-contains={without}", *(f"--contains={commit}" for commit in commits)]
        return self.repository.line(
            "for-each-ref", "--format=%(refname:lstrip=2)", *filters, "refs/branches/"
        ).split()

    def leave_note(self, commit: str, ref: str) -> None:
        """Point a ref of the mirror's own at a commit that the remote has. The host is free to refuse."""
        if not self.dry_run:
            with suppress(GitError):
                self.repository.run(
                    "push", "--quiet", "--", self.remote.url, f"+{commit}:{ref}", remote=self.remote
                )

    def ask_to_write(self) -> None:
        self._guard(self.name)

    def push(self, commit: str | None, branch: str | None = None, *, replacing: bool = False) -> None:
        """Move a branch forward, or with `replacing` swap or delete exactly what we last saw there."""
        self.push_ref(commit, f"refs/heads/{branch or self.branch}", replacing=replacing)

    def push_ref(self, commit: str | None, ref: str, *, replacing: bool = False) -> None:
        if self._pin:
            detail = f"`{self.name}.pin` holds that side at {self._pin}, so nothing is pushed to it"
            raise MirrorError(Refusal.SETTINGS, detail)
        seen = self._refs.get(ref)
        self.objects.flush()
        if commit and not ref.startswith("refs/tags/"):
            self.before_push(commit, ref)
        if not self.dry_run:
            self.ask_to_write()
            lease = [f"--force-with-lease={ref}:{seen or ''}"] if replacing else []
            try:
                self.repository.run(
                    "push", "--quiet", *lease, "--", self.remote.url, f"{commit or ''}:{ref}",
                    remote=self.remote,
                )  # fmt: skip
            except GitError as error:
                self.refresh(ref)
                now = self._refs.get(ref)
                # The push may have arrived although its answer was lost.
                if now == commit:
                    return
                if now != seen:
                    raise LostRace from None
                raise MirrorError(
                    Refusal.REJECTED, f"the {self.name} repository refused a push to {ref}: {error}"
                ) from None
            move_ref(self.repository, _SEEN + ref, commit)
        if commit:
            self._refs[ref] = commit
        else:
            self._refs.pop(ref, None)
