"""Reads and writes the trailers in which the mirror keeps its whole state.

An internal commit carries a Record of what it brought in. A public commit carries Notes under a seal. The
seal is keyed by the bytes of an internal commit and covers the tree and the parents, so it cannot be made
without internal access, and does not survive a cherry-pick.
"""

import hmac
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from bot.git.objects import GitCommit, encode

IMPORT, ABSORB, FOLLOW = "Pullwright-Import", "Pullwright-Absorb", "Pullwright-Follow"
PULL, REVERTS, PENDING = "Pullwright-Pull", "Pullwright-Reverts", "Pullwright-Pending"
SEAL, BASE = "Pullwright-Seal", "Pullwright-Base"
COPYBARA_IMPORT = "COPYBARA_INTEGRATE_REVIEW"

# A squash indents the messages that it gathers, or makes a list of them.
_RECORD = re.compile(rf"^[ \t*]*({IMPORT}|{ABSORB}|{FOLLOW}): ([0-9a-f]{{40}})((?: \w+=\S*)*)[ \t\r]*$", re.M)
_COPYBARA = re.compile(rf"^{COPYBARA_IMPORT}=\S+/pull/(\d{{1,10}}) from (\S+) ([0-9a-f]{{40}})$", re.M)
_NOTE = re.compile(rf"^({PULL}|{REVERTS}|{PENDING}): (\d{{1,18}}) ([0-9a-f]{{40}})(?: ([^ \t\r\n]+))?$", re.M)
_SEALED = re.compile(rf"^{SEAL}: ([0-9a-f]{{24}})-([0-9a-f]{{8}})\n([\w-]+): ([0-9a-f]{{40}})$", re.M)


@dataclass(frozen=True)
class Record:
    kind: str
    commit: str
    """The public commit that was brought in."""
    branch: str
    folder: str
    pull: int = 0
    origin: str = ""
    revision: int = 0
    settings: str = ""

    def __str__(self) -> str:
        fields = {
            key: getattr(self, key) for key in ("pull", "origin", "revision", "branch", "folder", "settings")
        }
        pairs = (f"{key}={quote(encode(str(value)), '/:')}" for key, value in fields.items() if value)
        return " ".join([f"{self.kind}:", self.commit, *pairs])


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0


def read_records(message: str, branch: str, folder: str) -> list[Record]:
    """Return the records that are meant for this mirror, and not for another branch or folder."""
    records = []
    for kind, commit, rest in _RECORD.findall(message):
        fields = {
            key: unquote(value, errors="surrogateescape") for key, value in re.findall(r"(\w+)=(\S*)", rest)
        }
        if (fields.get("branch"), fields.get("folder", "")) == (branch, folder):
            pull, revision = _number(fields.get("pull", "")), _number(fields.get("revision", ""))
            origin, settings = fields.get("origin", ""), fields.get("settings", "")
            records.append(Record(kind, commit, branch, folder, pull, origin, revision, settings))
    return records


def read_copybara_imports(message: str, branch: str, folder: str) -> list[Record]:
    # Copybara adds its own line last; any before it came from the description.
    found = _COPYBARA.findall(message)[-1:]
    return [Record(IMPORT, commit, branch, folder, int(pull), origin) for pull, origin, commit in found]


@dataclass(frozen=True)
class Note:
    kind: str
    number: int
    commit: str
    branch: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.number} {self.commit} {self.branch}".rstrip(" ")


def read_notes(message: str) -> list[Note]:
    return [
        Note(kind, int(number), commit, branch) for kind, number, commit, branch in _NOTE.findall(message)
    ]


def _digest(key: GitCommit, *parts: object) -> str:
    return hmac.new(key.raw, encode("\n".join(map(str, parts))), "sha256").hexdigest()


def settings_mark(key: GitCommit, fingerprint: str) -> str:
    return _digest(key, fingerprint)[:8]


def seal(
    key: GitCommit, fingerprint: str, tree: str, parents: tuple[str, ...], notes: list[Note], trailer: str
) -> str:
    """Build the trailers that end a public commit's message."""
    proof = _digest(key, trailer, tree, *parents, *notes)[:24]
    return "\n".join(
        [*map(str, notes), f"{SEAL}: {proof}-{settings_mark(key, fingerprint)}", f"{trailer}: {key.id}"]
    )


@dataclass(frozen=True)
class OriginClaim:
    """What a public commit says about its origin. It counts only if `is_valid` confirms it."""

    proof: str
    settings: str
    trailer: str
    origin: str

    @classmethod
    def of(cls, commit: GitCommit) -> "OriginClaim | None":
        found = _SEALED.findall(commit.message)
        return cls(*found[-1]) if found else None

    def is_valid(self, commit: GitCommit, key: GitCommit) -> bool:
        expected = _digest(key, self.trailer, commit.tree, *commit.parents, *read_notes(commit.message))
        return hmac.compare_digest(expected[:24], self.proof)
