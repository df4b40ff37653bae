"""Turns a dictionary of files into a commit, in a bare repository."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from bot.demo.github.loose import LooseObjects, NotLoose
from bot.demo.github.objects import Signature
from bot.git import Repository
from bot.git.objects import EMPTY_TREE
from bot.git.trees import PathClash, TreeEntry, Trees

Files = Mapping[str, str | bytes | None]
# From about this many objects on, git writes a pack.
_MAX_LOOSE_FILES = 50


def commit_files(
    git: Repository,
    ref: str | None,
    parents: Sequence[str],
    files: Files,
    message: str,
    author: Signature,
    committer: Signature,
    tree: str | None = None,
) -> str:
    """Commit `files` on top of `tree`, or the first parent's tree, and move `ref`. None deletes a file."""
    return commit_series(git, ref, parents, [(message, files)], author, committer, tree)


def commit_series(
    git: Repository,
    ref: str | None,
    parents: Sequence[str],
    commits: Sequence[tuple[str, Files]],
    author: Signature,
    committer: Signature,
    tree: str | None = None,
) -> str:
    """Write a chain of commits, each a message and its files. `parents` and `tree` start the chain.

    `ref`, if there is one, moves to the last commit.
    """
    if not (ref or tree) and len(commits) == 1 and len(commits[0][1]) <= _MAX_LOOSE_FILES:
        with suppress(NotLoose, PathClash):
            return _commit_loosely(git, parents, *commits[0], author, committer)
    # Git does not write a ref that is reset to nothing.
    ref, end = (ref, b"") if ref else ("refs/unwritten", b"reset refs/unwritten\n")
    start = "".join(f"{'merge' if index else 'from'} {parent}\n" for index, parent in enumerate(parents))
    start += f'M 040000 {tree} ""\n' if tree else ""
    stream = [f"reset {ref}\n".encode()]
    for index, (message, files) in enumerate(commits):
        stream.append(f"commit {ref}\nmark :1\n{_people(author, committer)}".encode())
        stream += [_data(message.rstrip("\n") + "\n"), b"" if index else start.encode()]
        stream += [*(_change(path, content) for path, content in files.items()), b"\n"]
    return git.line("fast-import", "--quiet", "--force", stdin=b"".join([*stream, b"get-mark :1\n", end]))


def _commit_loosely(
    git: Repository,
    parents: Sequence[str],
    message: str,
    files: Files,
    author: Signature,
    committer: Signature,
) -> str:
    """Write the commit that `git fast-import` would, with no process. Raises NotLoose or PathClash."""
    trees = Trees(objects := LooseObjects(git))
    base = objects.commit(parents[0]).tree if parents else EMPTY_TREE
    edits: dict[str, TreeEntry | None] = {}
    for path, content in files.items():
        if "" in path.split("/") or trees.folder(base, path) != EMPTY_TREE:
            raise PathClash(path)
        edits[path] = None if content is None else TreeEntry("100644", objects.write("blob", _bytes(content)))
    lines = [f"tree {trees.edit(base, edits) if edits or parents else objects.write('tree', b'')}\n"]
    lines += [*(f"parent {parent}\n" for parent in parents), _people(author, committer)]
    commit = objects.write("commit", "".join([*lines, "\n", message.rstrip("\n"), "\n"]).encode())
    objects.flush()
    return commit


def _people(author: Signature, committer: Signature) -> str:
    roles = (("author", author), ("committer", committer))
    return "".join(f"{role} {who.name} <{who.email}> {who.time} +0000\n" for role, who in roles)


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _change(path: str, content: str | bytes | None) -> bytes:
    quoted = b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) + b'"'
    return b"D %s\n" % quoted if content is None else b"M 100644 inline %s\n" % quoted + _data(content)


def _data(content: str | bytes) -> bytes:
    data = _bytes(content)
    return b"data %d\n%s\n" % (len(data), data)
