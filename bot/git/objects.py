"""Reads and writes git objects in bulk: one process for all reads, one pack for many writes."""

import hashlib
import re
import struct
import subprocess
import zlib
from dataclasses import dataclass

from bot.git.repository import GitError, Repository, environment

MAX_OBJECT_BYTES = 100 * 1024 * 1024
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

_UNWRITTEN_BYTES = 32 * 1024 * 1024
_PACK_TYPES = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_FULL_ID = re.compile(r"[0-9a-f]{40}")
_SIGNATURE = re.compile(r"(.*?) ?<([^<>]*)> (\d+ [+-]\d{4})$")


class TooLarge(GitError):
    """An object is over MAX_OBJECT_BYTES, or a tree is nested too deeply."""


def decode(raw: bytes) -> str:
    """Decode bytes so that `encode` restores them exactly, even if they are not UTF-8."""
    return raw.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_full_id(text: str) -> bool:
    return _FULL_ID.fullmatch(text) is not None


@dataclass(frozen=True)
class GitPerson:
    name: str
    email: str

    def __str__(self) -> str:
        name, email = (re.sub(r"[<>\x00-\x1f]", "", part).strip() for part in (self.name, self.email))
        return f"{name or 'unknown'} <{email}>"

    @classmethod
    def parse(cls, text: str) -> "GitPerson | None":
        found = re.fullmatch(r"([^<>\n]*)<([^<>\n]*)>", text.strip())
        return cls(found[1].strip(), found[2].strip()) if found else None


@dataclass(frozen=True)
class GitSignature:
    person: GitPerson
    when: str = "0 +0000"

    def __str__(self) -> str:
        return f"{self.person} {self.when}"

    @classmethod
    def parse(cls, text: str) -> "GitSignature":
        found = _SIGNATURE.match(text)
        return cls(GitPerson(found[1], found[2]), found[3]) if found else cls(GitPerson("", ""))


@dataclass(frozen=True)
class GitCommit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: GitSignature
    committer: GitSignature
    message: str
    raw: bytes

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


def _in_encoding(text: str, encoding: str) -> str:
    """Decode text in the encoding that its commit declares, or leave it alone if that fails.

    The header that declares it is ASCII, so an encoding that cannot read ASCII must be wrong.
    """
    try:
        if encoding and b"tree".decode(encoding) == "tree":
            return encode(text).decode(encoding).encode().decode()
    except (LookupError, ValueError):
        pass
    return text


def _parse_commit(commit_id: str, raw: bytes) -> GitCommit:
    head, _, message = decode(raw).partition("\n\n")
    fields: dict[str, list[str]] = {}
    for line in head.split("\n"):
        key, _, value = line.partition(" ")
        fields.setdefault(key, []).append(value)
    author, committer, encoding = (fields.get(key, [""])[0] for key in ("author", "committer", "encoding"))
    author, committer, message = (_in_encoding(text, encoding) for text in (author, committer, message))
    signatures = GitSignature.parse(author), GitSignature.parse(committer)
    return GitCommit(commit_id, fields["tree"][0], tuple(fields.get("parent", ())), *signatures, message, raw)


def _packed(kind: str, content: bytes) -> bytes:
    size = len(content)
    header = bytearray([_PACK_TYPES[kind] << 4 | size & 0x0F])
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header) + zlib.compress(content, 1)


class Objects:
    """A repository's objects. New ones stay in memory, so call `flush` before another process needs them."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._reader: subprocess.Popen[bytes] | None = None
        self._unwritten: dict[str, tuple[str, bytes]] = {}
        self._unwritten_bytes = 0

    def close(self) -> None:
        if self._reader:
            self._reader.kill()
            self._reader.communicate()
            self._reader = None

    def find(self, object_id: str) -> tuple[str, bytes] | None:
        """An object's type and content, if the repository has it."""
        if object_id in self._unwritten:
            return self._unwritten[object_id]
        if not is_full_id(object_id):
            return None
        if self._reader is None:
            self._reader = subprocess.Popen(
                ["git", "-C", str(self.repository.path), "cat-file", "--batch"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment({"core.deltaBaseCacheLimit": "32m"}),
            )
        requests, replies = self._reader.stdin, self._reader.stdout
        assert requests and replies
        requests.write(f"{object_id}\n".encode())
        requests.flush()
        header = replies.readline().split()
        if header[1:] == [b"missing"]:
            return None
        size = int(header[2]) if len(header) == 3 else -1
        if size > MAX_OBJECT_BYTES:
            self.close()
            raise TooLarge(f"object {object_id} is over {MAX_OBJECT_BYTES >> 20} MiB")
        content = replies.read(max(size, 0))
        if len(content) != size or replies.read(1) != b"\n":
            self.close()
            raise GitError(f"git cat-file could not read {object_id} in {self.repository.path}")
        return header[1].decode(), content

    def read(self, kind: str, object_id: str) -> bytes:
        found = self.find(object_id)
        if found is None or found[0] != kind:
            raise GitError(f"{self.repository.path} has no {kind} {object_id}")
        return found[1]

    def commit(self, commit_id: str) -> GitCommit:
        return _parse_commit(commit_id, self.read("commit", commit_id))

    def find_commit(self, commit_id: str) -> GitCommit | None:
        found = self.find(commit_id)
        return _parse_commit(commit_id, found[1]) if found and found[0] == "commit" else None

    def write(self, kind: str, content: bytes) -> str:
        digest = hashlib.sha1(f"{kind} {len(content)}\0".encode(), usedforsecurity=False)
        digest.update(content)
        object_id = digest.hexdigest()
        if object_id not in self._unwritten:
            self._unwritten[object_id] = (kind, content)
            self._unwritten_bytes += len(content)
            if self._unwritten_bytes > _UNWRITTEN_BYTES:
                self.flush()
        return object_id

    def write_commit(
        self, tree: str, parents: tuple[str, ...], author: GitSignature, committer: GitSignature, message: str
    ) -> GitCommit:
        head = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        head += [f"author {author}", f"committer {committer}"]
        raw = encode("\n".join(head) + "\n\n" + message.replace("\0", "").strip("\n") + "\n")
        return _parse_commit(self.write("commit", raw), raw)

    def flush(self) -> None:
        if not self._unwritten:
            return
        count = len(self._unwritten)
        entries = (_packed(kind, content) for kind, content in self._unwritten.values())
        pack = b"".join([b"PACK", struct.pack(">II", 2, count), *entries])
        pack += hashlib.sha1(pack, usedforsecurity=False).digest()
        # The same threshold as git's own between loose objects and a pack.
        command = ("unpack-objects", "-q") if count < 100 else ("index-pack", "--stdin")
        self.repository.run(*command, stdin=pack)
        self._unwritten.clear()
        self._unwritten_bytes = 0
