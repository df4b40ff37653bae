"""Turns a dictionary of files into a commit, in a bare repository."""

import os
from collections.abc import Mapping, Sequence

from bot.demo.github.objects import Signature
from bot.git import Repository

Files = Mapping[str, str | bytes | None]


def commit_files(
    git: Repository,
    ref: str,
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
    # Git does not write a ref that is reset to nothing.
    ref, end = (ref, b"") if ref else ("refs/unwritten", b"reset refs/unwritten\n")
    start = "".join(f"{'merge' if index else 'from'} {parent}\n" for index, parent in enumerate(parents))
    start += f'M 040000 {tree} ""\n' if tree else ""
    stream = [f"reset {ref}\n".encode()]
    for index, (message, files) in enumerate(commits):
        stream.append(f"commit {ref}\nmark :1\n".encode())
        for role, who in (("author", author), ("committer", committer)):
            stream.append(f"{role} {who.name} <{who.email}> {who.time} +0000\n".encode())
        stream += [_data(message.rstrip("\n") + "\n"), b"" if index else start.encode()]
        stream += [*(_change(path, content) for path, content in files.items()), b"\n"]
    return git.line("fast-import", "--quiet", "--force", stdin=b"".join([*stream, b"get-mark :1\n", end]))


def _change(path: str, content: str | bytes | None) -> bytes:
    quoted = b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) + b'"'
    return b"D %s\n" % quoted if content is None else b"M 100644 inline %s\n" % quoted + _data(content)


def _data(content: str | bytes) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(data), data)
