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
    """Point `ref` at a new commit: `tree`, or the first parent's, with `files` written and None deleted."""
    stream = [f"reset {ref}\ncommit {ref}\nmark :1\n".encode()]
    for role, who in (("author", author), ("committer", committer)):
        stream.append(f"{role} {who.name} <{who.email}> {who.time} +0000\n".encode())
    stream.append(_data(message.rstrip("\n") + "\n"))
    stream += [f"{'merge' if index else 'from'} {parent}\n".encode() for index, parent in enumerate(parents)]
    if tree:
        stream.append(f'M 040000 {tree} ""\n'.encode())
    for path, content in files.items():
        quoted = b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) + b'"'
        stream.append(
            b"D %s\n" % quoted if content is None else b"M 100644 inline %s\n" % quoted + _data(content)
        )
    stream.append(b"\nget-mark :1\n")
    return git.line("fast-import", "--quiet", "--force", stdin=b"".join(stream))


def _data(content: str | bytes) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s\n" % (len(data), data)
