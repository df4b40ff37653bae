"""Runs `git` on a bare repository, ignoring the machine's own git configuration."""

import base64
import fcntl
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from bot.git import processes
from bot.git.waits import waiting_for

TIMEOUT_SECONDS = 900
# A fetch over HTTP restarts after each of these silences, and fails after the last. This drops a dead
# connection soon, and still allows for a host that takes minutes to answer.
SILENT_SECONDS = (20, 60, 240)
_SILENCE = b"Operation too slow"
_MISSING_REF = ("couldn't find remote ref", "not our ref", "unadvertised object")

# What git needs to find programs, certificates, proxies and an SSH agent. Nothing else is passed on.
_INHERITED = (
    "PATH", "HOME", "TMPDIR", "SSH_AUTH_SOCK", "GIT_EXEC_PATH", "GIT_SSL_CAINFO", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY",
)  # fmt: skip
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.fsmonitor": "false",
    "fetch.recurseSubmodules": "false",
    "gc.autoDetach": "false",
    "http.followRedirects": "false",
}
_BOT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Pullwright"), ("EMAIL", "pullwright@invalid"))
}
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


class GitError(Exception):
    """Git failed. The message may name private hosts and paths, so it is for the operator alone."""

    @property
    def is_missing_ref(self) -> bool:
        """Whether the host answered a fetch, but lacks a ref or commit that was asked for."""
        return any(sign in str(self) for sign in _MISSING_REF)


@dataclass(frozen=True)
class Remote:
    """Where to fetch from or push to. A token travels in the environment, never in an argument."""

    url: str
    token: str | None = field(default=None, repr=False)
    username: str = "x-access-token"
    ssh_command: str | None = None

    @property
    def authorization(self) -> str:
        """The HTTP header's value for the token."""
        return "Basic " + base64.b64encode(f"{self.username}:{self.token}".encode()).decode()

    def settings(self) -> dict[str, str]:
        settings = {}
        if self.token:
            settings["http.extraHeader"] = f"Authorization: {self.authorization}"
        if self.ssh_command:
            settings["core.sshCommand"] = self.ssh_command
        return settings


def environment(settings: Mapping[str, str] | None = None) -> dict[str, str]:
    """Build an environment in which git runs no hook, filter or helper from the machine or a tree."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _BOT_IDENTITY
    env |= {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_ALLOW_PROTOCOL": "file:http:https:ssh",
        "LC_ALL": "C",
    }
    merged = {**_SETTINGS, **(settings or {})}
    env["GIT_CONFIG_COUNT"] = str(len(merged))
    for index, (key, value) in enumerate(merged.items()):
        env[f"GIT_CONFIG_KEY_{index}"] = key
        env[f"GIT_CONFIG_VALUE_{index}"] = value
    return env


@contextmanager
def locked(path: Path, how: int) -> Iterator[None]:
    """Hold a lock on a file or a folder, against other threads and processes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


class Repository:
    """A bare repository. Calls block, so asynchronous code runs them in a thread."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, path: Path) -> Self:
        """Open the bare repository at `path`, creating it if needed, and mark it as recently used."""
        repository = cls(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent, fcntl.LOCK_SH), suppress(FileNotFoundError):
            os.utime(path)
        if not repository.is_made:
            path.mkdir(parents=True, exist_ok=True)
            with locked(path, fcntl.LOCK_EX):
                if not repository.is_made:
                    repository.run("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        return repository

    @property
    def is_made(self) -> bool:
        """Whether the repository is complete. If not, git would use an enclosing repository instead."""
        return all((self.path / part).exists() for part in ("HEAD", "refs", "objects"))

    def attempt(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        remote: Remote | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and return the result, whatever the exit status. Raises GitError if git was killed."""
        env = environment(remote.settings() if remote else None) | dict(env or {})
        with waiting_for(_URL_CREDENTIALS.sub("", remote.url)) if remote else nullcontext():
            if args[0] != "fetch":
                return self._git(args, stdin, env)
            for seconds in SILENT_SECONDS:
                limit = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(seconds)}
                done = self._git(args, stdin, env | limit)
                if not (done.returncode and _SILENCE in done.stderr):
                    break
            return done

    def _git(
        self, args: tuple[str, ...], stdin: bytes, env: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        command = ["git", "-C", str(self.path), *args]
        try:
            done = processes.run(command, stdin, env, TIMEOUT_SECONDS, writes=args[0] == "push")
        except FileNotFoundError:
            raise GitError("git is not installed; Pullwright needs git 2.39 or newer") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} took more than {TIMEOUT_SECONDS} seconds") from None
        if done.returncode < 0:
            raise GitError(f"git {args[0]} was killed by signal {-done.returncode}")
        return done

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        remote: Remote | None = None,
    ) -> bytes:
        """Run git and return its output, or raise GitError."""
        done = self.attempt(*args, stdin=stdin, env=env, remote=remote)
        if done.returncode:
            detail = _URL_CREDENTIALS.sub("", done.stderr.decode(errors="replace").strip())
            raise GitError(f"git {args[0]} failed: {detail}")
        return done.stdout

    def line(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run git and return its output as stripped text."""
        return self.run(*args, stdin=stdin, env=env).decode(errors="replace").strip()

    def resolve(self, revision: str) -> str | None:
        """The full id of the commit that `revision` names, if there is one."""
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return done.stdout.decode().strip() if done.returncode == 0 else None

    def fetch(self, remote: Remote, *refspecs: str) -> None:
        self.run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote.url, *refspecs,
                 remote=remote)  # fmt: skip

    def missing(self, *commits: str) -> list[str]:
        """Return the commits that `fetch_commits` has not fetched yet."""

        def is_kept(ref: str) -> bool:
            # An unpacked ref is a file, and testing for that is cheaper than running git.
            if (self.path / ref).is_file():
                return True
            may_be_packed = any((self.path / name).exists() for name in ("packed-refs", "reftable"))
            return may_be_packed and bool(self.resolve(ref))

        return [commit for commit in dict.fromkeys(commits) if not is_kept(f"refs/commits/{commit}")]

    def fetch_commits(self, remote: Remote, *commits: str) -> None:
        """Fetch commits by their full ids, so that a branch that has moved on changes nothing."""
        if missing := self.missing(*commits):
            self.fetch(remote, *(f"+{commit}:refs/commits/{commit}" for commit in missing))

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's bytes at a commit, or None where there is no such file."""
        done = self.attempt("cat-file", "blob", f"{commit}:{path}")
        return done.stdout if done.returncode == 0 else None

    def merge_base(self, first: str, second: str) -> str | None:
        done = self.attempt("merge-base", first, second)
        if done.returncode > 1:
            raise GitError(f"git merge-base failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode().strip() or None

    def merge_tree(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Merge two commits without a work tree. Returns the tree and the paths that conflict."""
        done = self.attempt("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
        if done.returncode > 1 or not done.stdout:
            raise GitError(f"git merge-tree failed: {done.stderr.decode(errors='replace').strip()}")
        tree, *paths = (os.fsdecode(part) for part in done.stdout.split(b"\0") if part)
        # A clash of folder renames fails the merge without naming a file.
        return tree, paths or (["."] if done.returncode else [])
