"""Prunes cached repositories, and commits in them, that are no longer used. Calls block."""

import fcntl
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from bot.git.repository import GitError, Repository, locked

# The newest commits are kept, because the next fetch builds on their history.
KEPT_COMMITS = 100
_DISCARDED = ".discarded"


def _discard(path: Path) -> None:
    """Rename a repository for later deletion, so that even a crash leaves none half deleted."""
    path.rename(path.with_name(secrets.token_hex(8) + _DISCARDED))


def _empty_bin(folder: Path) -> None:
    for path in folder.glob(f"*{_DISCARDED}"):
        shutil.rmtree(path, ignore_errors=True)


def _old_commits(clone: Repository, before: float) -> list[str]:
    listing = ("for-each-ref", "--sort=-committerdate", "--format=%(refname) %(committerdate:unix)")
    refs = [line.partition(" ") for line in clone.line(*listing, "refs/commits/").splitlines()]
    return [name for name, _, date in refs[KEPT_COMMITS:] if int(date or 0) < before]


def _prune_clone(path: Path, before: float) -> bool:
    """Remove an unused or damaged clone and return True, or else drop its old commits."""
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
        # A fetched commit's ref would keep it for ever. If the refs are locked, try next time.
        clone.attempt("update-ref", "--stdin", stdin="".join(f"delete {name}\n" for name in old).encode())
        os.utime(path, ns=(used.st_atime_ns, used.st_mtime_ns))
    return False


def prune_clones(folder: Path, before: float) -> int:
    """Prune a folder of clones that `Repository.create` made. Returns how many were removed."""
    removed = 0
    for path in folder.glob("*.git"):
        with suppress(FileNotFoundError):
            removed += _prune_clone(path, before)
    _empty_bin(folder)
    return removed


def prune_locked(folder: Path, before: float) -> int:
    """Prune a folder of caches that each have a `lock` file. Returns how many were removed.

    A cache's users write and lock that file, so it shows when the cache was last used. It is never removed.
    """
    removed = 0
    for lock in folder.glob("*/lock"):
        with suppress(FileNotFoundError, BlockingIOError), locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for path in list(lock.parent.glob("*.git")) if lock.stat().st_mtime < before else ():
                _discard(path)
                removed += 1
        _empty_bin(lock.parent)
    return removed
