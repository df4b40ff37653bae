"""Reads and writes git objects. Git runs off the event loop. What depends only on ids is cached."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.demo.github import loose
from bot.demo.github.threads import in_thread
from bot.git import Repository

ZERO = "0" * 40
OID = re.compile(r"[0-9a-f]{40}")
_FORMAT = "--format=%H%n%T%n%P%n%an%n%ae%n%at%n%cn%n%ce%n%ct%n%B"
_CO_AUTHOR = re.compile(r"^co-authored-by:[ \t]*([^<\n]*?)[ \t]*<([^<>\n]+)>[ \t\r]*$", re.I | re.M)
_PERSON = r"(\w[\w \[\]-]*[\w\]]) <([^<>\s]+)> (\d+) [+-]\d{4}\n"
# Git's log tidies the names and messages of other commits.
_PLAIN_COMMIT = re.compile(rf"tree (\w+)\n((?:parent \w+\n)*)author {_PERSON}committer {_PERSON}\n(\S[^\0]*)")
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "C": "copied", "T": "changed"}


@dataclass(frozen=True)
class Signature:
    name: str
    email: str
    time: int


@dataclass(frozen=True)
class Commit:
    oid: str
    tree: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    message: str

    @property
    def authors(self) -> list[Signature]:
        """The author, followed by the co-authors in the message's last paragraph."""
        found = {self.author.email.lower(): self.author}
        for name, email in _CO_AUTHOR.findall(re.split(r"\n\s*\n", self.message)[-1]):
            found.setdefault(email.lower(), Signature(name, email, self.author.time))
        return list(found.values())


@dataclass(frozen=True)
class FileChange:
    path: str
    previous: str | None
    status: str
    blob: str
    additions: int
    deletions: int


@dataclass(frozen=True)
class Comparison:
    base: str
    head: str
    merge_base: str
    commits: tuple[Commit, ...]
    files: tuple[FileChange, ...]


@dataclass(frozen=True)
class Entry:
    oid: str
    type: str
    data: bytes


class Objects:
    def __init__(self, path: Path) -> None:
        self._git = Repository(path)
        self._commits: dict[str, Commit] = {}
        self._comparisons: dict[tuple[str, str], Comparison | None] = {}
        self._diffs: dict[tuple[str, str], tuple[FileChange, ...]] = {}
        self._merges: dict[tuple[str, str], str | None] = {}
        self._patches: dict[tuple[str, str], list[str]] = {}
        self._entries: dict[str, Entry | None] = {}

    async def _run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        output = await in_thread(self._git.run, *args, stdin=stdin, env=env)
        return output.decode(errors="replace")

    async def log(self, *revisions: str) -> list[Commit]:
        """Commits, oldest first."""
        output = await self._run("log", "-z", "--reverse", "--topo-order", _FORMAT, *revisions, "--")
        commits = [_parse_commit(record) for record in output.split("\0") if record]
        self._commits.update((commit.oid, commit) for commit in commits)
        return commits

    async def between(self, base: str, head: str) -> list[Commit]:
        """The commits that `head` adds to `base`, oldest first."""
        commit = await self.find_commit(head)
        return [commit] if commit and commit.parents == (base,) else await self.log(f"{base}..{head}")

    async def find_commit(self, oid: str) -> Commit | None:
        if oid not in self._commits and OID.fullmatch(oid):
            if commit := self._plain_commit(oid):
                self._commits[oid] = commit
            else:
                await self.log("--ignore-missing", "--no-walk", oid)
        return self._commits.get(oid)

    def _plain_commit(self, oid: str) -> Commit | None:
        """Read a commit without git, if it is loose and ordinary."""
        with suppress(loose.NotLoose, UnicodeDecodeError):
            found = loose.find(self._git.path, oid)
            if found and found[1] == "commit" and (match := _PLAIN_COMMIT.fullmatch(found[2].decode())):
                tree, parents, *rest = match.groups()
                return _parse_commit("\n".join([oid, tree, " ".join(parents.split()[1::2]), *rest]))
        return None

    def _is_parent(self, parent: str, child: str) -> bool:
        commit = self._commits.get(child) or self._plain_commit(child)
        return commit is not None and parent in commit.parents

    async def commit(self, oid: str) -> Commit:
        await self.find_commit(oid)
        return self._commits[oid]

    async def resolve(self, refs: Mapping[str, str], revision: str) -> str | None:
        """The commit that a branch, tag or commit id names among `refs`."""
        name, steps = split_revision(revision)
        start = next((refs[ref] for ref in _ref_candidates(name) if ref in refs), None)
        if start is None and not re.fullmatch(r"[0-9a-f]{4,40}", name):
            return None
        start = start or name
        if not steps and await self.find_commit(start):
            return start
        return await in_thread(self._git.resolve, start + steps)

    async def entry(self, name: str) -> Entry | None:
        """The object called `OID` or `COMMIT:PATH`."""
        if name in self._entries or "\n" in name or "\0" in name:
            return self._entries.get(name)
        try:
            found = loose.find(self._git.path, name)
            entry = Entry(*found) if found else None
        except loose.NotLoose:
            done = await in_thread(self._git.attempt, "cat-file", "--batch", stdin=f"{name}\n".encode())
            header, _, data = done.stdout.partition(b"\n")
            match = re.fullmatch(r"([0-9a-f]{40}) (\w+) \d+", header.decode(errors="replace"))
            entry = Entry(match[1], match[2], data[:-1]) if match else None
        # A bare id that is missing now may be pushed later; a path at a commit never changes.
        if entry or ":" in name:
            self._entries[name] = entry
        return entry

    async def listing(self, tree: str) -> list[tuple[str, str, str, int]]:
        """The mode, id, name and size of everything directly in a tree."""
        rows = [row.split("\t", 1) for row in (await self._run("ls-tree", "-lz", tree)).split("\0") if row]
        fields = [(*about.split(), name) for about, name in rows]
        return [(mode, oid, name, int(size.replace("-", "0"))) for mode, _, oid, size, name in fields]

    async def reaches(self, tip: str, commit: str) -> bool:
        return await self._merge_base(commit, tip) == commit

    async def _merge_base(self, base: str, head: str) -> str | None:
        return base if self._is_parent(base, head) else await in_thread(self._git.merge_base, base, head)

    async def compare(self, base: str, head: str) -> Comparison | None:
        """What `head` adds to `base`, or None if they have no history in common."""
        if (base, head) not in self._comparisons:
            fork = await self._merge_base(base, head)
            comparison = None
            if fork:
                commits, files = await asyncio.gather(self.between(base, head), self.diff(fork, head))
                comparison = Comparison(base, head, fork, tuple(commits), files)
            self._comparisons[base, head] = comparison
        return self._comparisons[base, head]

    async def diff(self, old: str, new: str) -> tuple[FileChange, ...]:
        if (old, new) not in self._diffs:
            output = await self._run("diff-tree", "-r", "-M", "-z", "--raw", "--numstat", old, new)
            self._diffs[old, new] = _parse_diff(output)
        return self._diffs[old, new]

    async def patches(self, change: Comparison) -> list[str]:
        """The hunks of each of `change.files`; empty for a binary or a plain rename."""
        key = (change.merge_base, change.head)
        if key not in self._patches:
            sections: dict[str, str] = {}
            patch = await self._run("diff-tree", "-r", "-M", "-p", *key)
            for section in f"\n{patch}".split("\ndiff --git ")[1:]:
                _, mark, hunks = section.partition("\n@@")
                # A file that becomes a link has two sections under one heading.
                sections[section.partition("\n")[0]] = (mark + hunks).strip("\n")
            self._patches[key] = list(sections.values())
        return self._patches[key]

    async def merged_tree(self, ours: str, theirs: str) -> str | None:
        """The tree that merging gives, or None for a conflict."""
        if self._is_parent(ours, theirs):
            return (await self.commit(theirs)).tree
        if (ours, theirs) not in self._merges:
            tree, conflicts = await in_thread(self._git.merge_tree, ours, theirs)
            self._merges[ours, theirs] = None if conflicts else tree
        return self._merges[ours, theirs]

    async def write_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Signature, committer: Signature
    ) -> str:
        env: dict[str, str] = {}
        for role, who in (("AUTHOR", author), ("COMMITTER", committer)):
            env |= {
                f"GIT_{role}_NAME": who.name,
                f"GIT_{role}_EMAIL": who.email,
                f"GIT_{role}_DATE": f"@{who.time} +0000",
            }
        flags = [word for parent in parents for word in ("-p", parent)]
        return (await self._run("commit-tree", tree, *flags, stdin=f"{message}\n".encode(), env=env)).strip()

    async def store_pack(self, pack: bytes) -> None:
        await self._run("unpack-objects", "-q", stdin=pack)


def split_revision(revision: str) -> tuple[str, str]:
    """Split `main~2` into the name and the steps back from it."""
    name = re.split(r"[~^]", revision)[0]
    return name, revision[len(name) :]


def _ref_candidates(name: str) -> tuple[str, ...]:
    return name, f"refs/{name}", f"refs/tags/{name}", f"refs/heads/{name}"


def _parse_commit(record: str) -> Commit:
    oid, tree, parents, *people, message = record.split("\n", 9)
    author = Signature(people[0], people[1], int(people[2] or 0))
    committer = Signature(people[3], people[4], int(people[5] or 0))
    return Commit(oid, tree, tuple(parents.split()), author, committer, message.rstrip("\n"))


def _parse_diff(output: str) -> tuple[FileChange, ...]:
    """Parse `diff-tree` output, which has every file's raw line and then every file's counts."""
    fields = iter(output.split("\0"))
    raw: list[tuple[str, str | None, str, str]] = []
    changes: list[FileChange] = []
    for field in fields:
        if field.startswith(":"):
            _, _, old, new, letter = field.split()
            previous = next(fields) if letter[0] in "RC" else None
            raw.append((next(fields), previous, _STATUSES[letter[0]], old if new == ZERO else new))
        elif field:
            added, deleted, path = field.split("\t", 2)
            if not path:
                next(fields), next(fields)
            counts = (0, 0) if added == "-" else (int(added), int(deleted))
            changes.append(FileChange(*raw[len(changes)], *counts))
    return tuple(changes)
