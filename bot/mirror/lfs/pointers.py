"""Reads the small text files that stand in git for LFS objects."""

import re
from typing import NamedTuple

from bot.mirror.errors import MirrorError, listing
from bot.model.mirror import Refusal

MAX_LFS_BYTES = 5 * 1024**3

_VERSION = rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n"
_START = re.compile(_VERSION)
_POINTER = re.compile(_VERSION + rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,19})\s{0,4}")


class Pointer(NamedTuple):
    oid: str
    size: int


def read_pointer(content: bytes, path: str) -> Pointer | None:
    """Return the pointer that a file is, or None for an ordinary file."""
    if not _START.match(content):
        return None
    found = _POINTER.fullmatch(content)
    if found and int(found[2]) <= MAX_LFS_BYTES:
        return Pointer(found[1].decode(), int(found[2]))
    fault = "is over the 5 GiB that the mirror carries" if found else "is damaged, or uses an extension"
    reason = f"The Git LFS file {listing([path])} {fault}. Leave it out, or commit it again."
    raise MirrorError(Refusal.UNSUPPORTED, reason, reason)


def default_server(repository_url: str) -> str:
    """Return where the objects of a repository with an HTTP(S) address are, unless it says otherwise."""
    return repository_url.rstrip("/").removesuffix(".git") + ".git/info/lfs"
