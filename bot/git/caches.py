"""Removing cached repositories, and commits in them, that have gone unused. Calls block."""

import fcntl
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from bot.git.repository import GitError, Repository, locked

# They hold the history that the next fetch builds on.
KEPT_COMMITS = 100
_DISCARDED = ".discarded"


def _discard(path: Path) -> None:
    """A rename is instant, so nobody meets half a repository, even after a crash."""
    path.rename(path.with_name(secrets.token_hex(8) + _DISCARDED))


def _empty_bin(folder: Path) -> None:
    for path in folder.glob(f"*{_DISCARDED}"):
        shutil.rmtree(path, ignore_errors=True)


def _old_commits(clone: Repository, before: float) -> list[str]:
    listing = ("for-each-ref", "--sort=-committerdate", "--format=%(refname) %(committerdate:unix)")
    refs = [line.partition(" ") for line in clone.line(*listing, "refs/commits/").splitlines()]
    return [name for name, _, date in refs[KEPT_COMMITS:] if int(date or 0) < before]


def _prune_clone(path: Path, before: float) -> bool:
    """True if it was removed. A damaged one is, since its next use then makes it anew."""
    with locked(path.parent, fcntl.LOCK_EX):
        if (used := path.stat()).st_mtime < before:
            _discard(path)
            return True
    clone = Repository(path)
    try:
        old = _old_commits(clone, before) if clone.is_made else []
    except GitError:
        _discard(path)
        return True
    if old:
        # A fetched commit's ref would keep it for ever. If git is busy with the refs, they go next time.
        clone.attempt("update-ref", "--stdin", stdin="".join(f"delete {name}\n" for name in old).encode())
        os.utime(path, ns=(used.st_atime_ns, used.st_mtime_ns))
    return False


def prune_clones(folder: Path, before: float) -> int:
    """For a folder of repositories that `Repository.create` opens. Gives how many were removed."""
    removed = 0
    for path in folder.glob("*.git"):
        with suppress(FileNotFoundError):
            removed += _prune_clone(path, before)
    _empty_bin(folder)
    return removed


def prune_locked(folder: Path, before: float) -> int:
    """For a folder of caches whose users write and lock a file `lock` in each. That file stays."""
    removed = 0
    for lock in folder.glob("*/lock"):
        with suppress(FileNotFoundError, BlockingIOError), locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for path in list(lock.parent.glob("*.git")) if lock.stat().st_mtime < before else ():
                _discard(path)
                removed += 1
        _empty_bin(lock.parent)
    return removed
