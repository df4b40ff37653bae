"""Reads and writes loose objects without git, since starting it costs far more than the work.

Each function raises NotLoose if it cannot tell, and then the caller asks git.
"""

import re
import secrets
import zlib
from pathlib import Path

from bot.git.objects import Objects

_TREE_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_NAME = re.compile(r"([0-9a-f]{40})(?::(.+))?")


class NotLoose(Exception):
    """An object is packed or missing, or its name is one that only git understands."""


def _read(repository: Path, oid: str) -> tuple[str, str, bytes]:
    try:
        stored = repository.joinpath(f"objects/{oid[:2]}/{oid[2:]}").read_bytes()
    except OSError:
        raise NotLoose from None
    header, _, data = zlib.decompress(stored).partition(b"\0")
    return oid, header.split()[0].decode(), data


class LooseObjects(Objects):
    def find(self, object_id: str) -> tuple[str, bytes]:
        return self._unwritten.get(object_id) or _read(self.repository.path, object_id)[1:]

    def flush(self) -> None:
        for oid, (kind, data) in self._unwritten.items():
            if not (path := self.repository.path / f"objects/{oid[:2]}/{oid[2:]}").exists():
                path.parent.mkdir(exist_ok=True)
                draft = path.with_name(f"tmp_obj_{secrets.token_hex(6)}")
                draft.write_bytes(zlib.compress(f"{kind} {len(data)}\0".encode() + data, 1))
                draft.replace(path)
        self._unwritten.clear()


def find(repository: Path, name: str) -> tuple[str, str, bytes] | None:
    """Return the id, type and content of `OID` or `COMMIT:PATH`, or None if the commit has no such path."""
    if not (match := _NAME.fullmatch(name)):
        raise NotLoose
    oid, kind, data = _read(repository, match[1])
    if match[2] is None:
        return oid, kind, data
    steps = match[2].encode(errors="replace").split(b"/")
    if kind != "commit" or {b"", b".", b".."} & set(steps):
        raise NotLoose
    oid, kind, data = _read(repository, data[len("tree ") :][:40].decode())
    for step in steps:
        entries = _TREE_ENTRY.findall(data) if kind == "tree" else []
        if not (child := next((raw for _, entry, raw in entries if entry == step), None)):
            return None
        oid, kind, data = _read(repository, child.hex())
    return oid, kind, data
