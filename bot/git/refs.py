"""Reads and moves the refs of a repository that no other process is using, mostly without starting git."""

import os

from bot.git.objects import decode, is_full_id
from bot.git.repository import Repository


def read_refs(repository: Repository, prefix: str) -> dict[str, str]:
    """Return the objects that the refs in a folder such as `refs/seen/` name, by the rest of their names."""
    root, packed = repository.path, repository.path / "packed-refs"
    if (root / "reftable").exists():
        rows = decode(repository.run("for-each-ref", "--format=%(objectname) %(refname)", prefix)).split("\n")
    else:
        rows = decode(packed.read_bytes()).split("\n") if packed.exists() else []
        # A ref's own file is newer than its packed row.
        for folder, _, names in os.walk(root / prefix):
            paths = (root / folder / name for name in names if not name.endswith(".lock"))
            rows += [f"{decode(path.read_bytes()).strip()} {path.relative_to(root)}" for path in paths]
    refs = {ref: found for found, _, ref in (row.partition(" ") for row in rows) if ref.startswith(prefix)}
    return {ref.removeprefix(prefix): refs[ref] for ref in sorted(refs) if is_full_id(refs[ref])}


def move_ref(repository: Repository, ref: str, target: str | None) -> None:
    """Point a ref at an object that the repository has, or delete it."""
    if target and (path := repository.path / ref).is_file():
        lock = path.with_name(f"{path.name}.lock")
        lock.write_text(f"{target}\n")
        lock.rename(path)
    else:
        repository.run("update-ref", *((ref, target) if target else ("-d", ref)))
