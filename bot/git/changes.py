"""Computes what a branch changes, as a pull request would show it."""

import os
from typing import NamedTuple

from bot.git.repository import GitError, Repository


class FileChange(NamedTuple):
    path: str
    lines: int
    previous_path: str | None


def _fields(output: bytes) -> list[str]:
    """Split NUL-separated output. Bytes that are not UTF-8 are replaced, as GitHub does in paths."""
    return output.decode(errors="replace").split("\0")[:-1]


def changed_files(repository: Repository, base: str, head: str) -> list[FileChange]:
    """List the files that change from the merge base to the head. A binary file counts no lines."""
    start = repository.merge_base(base, head)
    if start is None:
        raise GitError("the two commits have no history in common")
    options = ("-r", "-z", "--numstat", "--find-renames", "--no-ext-diff", "--no-textconv")
    fields = iter(_fields(repository.run("diff-tree", *options, start, head)))
    changes = []
    for entry in fields:
        added, deleted, path = entry.split("\t", 2)
        previous, path = (None, path) if path else (next(fields), next(fields))
        changes.append(FileChange(path, 0 if added == "-" else int(added) + int(deleted), previous))
    return changes


def differs_from_rebase(repository: Repository, earlier: str, head: str, base: str) -> list[str]:
    """List the paths in which `head` differs from a clean rebase of `earlier`. Empty if it is one.

    This compares trees, because `git patch-id` ignores indentation.
    """
    start = repository.merge_base(base, head)
    if start is None or repository.merge_base(start, earlier) is None:
        return ["(the whole history)"]
    tree, conflicts = repository.merge_tree(start, earlier)
    if not conflicts and tree == repository.line("rev-parse", f"{head}^{{tree}}"):
        return []
    names = _fields(repository.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", tree, head))
    return sorted({*(os.fsencode(path).decode(errors="replace") for path in conflicts), *names}) or [
        "(an empty folder)"
    ]
