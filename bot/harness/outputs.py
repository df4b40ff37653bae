"""Finds the reports, artifacts and caches that a job leaves."""

import os
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .workspace import Workspace

# A file to send: its kind, its name and where it is.
Output = tuple[str, str, Path]
Committed = dict[Path, int]


class BadOutput(Exception):
    """The job's outputs are unusable. The arguments are a code for the verdict, and details for the log."""


def _files(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    """Yield every file and link, named relative to the checkout if inside it. Links are not followed."""
    folders = [(workspace.source, "")]
    while folders:
        folder, prefix = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            path = Path(entry.path)
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, path
            elif entry.name != ".git":
                folders.append((path, "" if path == workspace.checkout else f"{prefix}{entry.name}/"))


def _matches(patterns: list[tuple[str, bool]], name: str) -> bool:
    return next((include for pattern, include in reversed(patterns) if re.search(pattern, name)), False)


def _is_report(workspace: Workspace, name: str) -> bool:
    return name.endswith("sponge_log.xml") or _matches(workspace.plan["reports"], name)


def committed_reports(workspace: Workspace) -> Committed:
    """Find the reports that came with the checkout, and backdate them so that a rewritten one shows."""
    found = [
        path for name, path in _files(workspace) if _is_report(workspace, name) and not path.is_symlink()
    ]
    for path in found:
        os.utime(path, (path.stat().st_mtime - 60,) * 2)
    return {path: path.stat().st_mtime_ns for path in found}


def _regular_file(workspace: Workspace, name: str, path: Path) -> Path | None:
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(workspace.source):
        raise BadOutput("escape", f"{name} is a link to a place outside the workspace.")
    return target if target.is_file() and os.access(target, os.R_OK) else None


def _check_size(workspace: Workspace, kind: str, found: list[Output]) -> None:
    size, most = sum(path.stat().st_size for _, _, path in found), workspace.plan["limits"]
    if size > most[kind] or len(found) > most["files"]:
        raise BadOutput(f"large-{kind}", f"The {kind}s are {size:,} bytes in {len(found):,} files.")


def reports(workspace: Workspace, committed: Committed) -> list[Output]:
    found = []
    for name, path in sorted(_files(workspace)):
        fresh = _is_report(workspace, name) and committed.get(path) != path.lstat().st_mtime_ns
        if fresh and not path.is_dir():
            if not (file := _regular_file(workspace, name, path)):
                raise BadOutput("broken-report", f"{name} cannot be read.")
            found.append(("report", name, file))
    _check_size(workspace, "report", found)
    # A link and its target are one report.
    return list({output[2]: output for output in found}.values())


def has_named_report(workspace: Workspace, found: list[Output]) -> bool:
    return not workspace.plan["reports"] or any(_matches(workspace.plan["reports"], o[1]) for o in found)


def artifacts(workspace: Workspace) -> list[Output]:
    found = {}
    for name, path in _files(workspace) if workspace.plan["artifacts"] else ():
        if _matches(workspace.plan["artifacts"], name) and (file := _regular_file(workspace, name, path)):
            found[name] = ("artifact", name, file)
    _check_size(workspace, "artifact", list(found.values()))
    return list(found.values())


def caches(workspace: Workspace) -> Iterator[Output]:
    for name, cache in workspace.plan["caches"].items():
        archive = workspace.root / "caches" / f"{name}.tar~"
        try:
            with tarfile.open(archive, "w") as tar:
                tar.add(workspace.root / "caches" / name, arcname=".")
        except (OSError, RecursionError) as error:
            archive.unlink(missing_ok=True)
            workspace.say(f"The cache {name} was not saved: {error}")
            continue
        if archive.stat().st_size > cache["max_size"]:
            workspace.say(f"The cache {name} was not saved: it is over {cache['max_size']:,} bytes.")
        else:
            yield "cache", name, archive
