"""The layout of `jobs/` in the data folder: a folder for each run, clones and caches. Calls block."""

import hashlib
import re
import secrets
import shutil
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Final, TypeVar, assert_never

import msgspec

from bot.files import atomic_write
from bot.jobs.request import Work
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Suspect

State = TypeVar("State")
MAX_READ = 1 << 20
RESULT: Final = "result"
_NUMBERING = threading.Lock()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def run_key(run_id: str) -> str:
    """A name for the run that is safe in a path or a URL."""
    return run_id if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", run_id) else digest(run_id)


def rehearsal_id(run_id: str) -> str:
    """A rehearsal is a run of its own to the runners, with its own folder and its own Job."""
    return f"{run_id}-rehearsal"


class RunFolder:
    """One run's folder on this machine. It has `scratch` while the run is under way."""

    def __init__(self, path: Path) -> None:
        self.path, self.key = path, path.name
        self.log = path / "log"
        self.artifacts = path / "artifacts"
        """Where a job's artifacts are unpacked, until they are bundled."""
        self.scratch = path / "scratch"

    def create(self, afresh: bool) -> None:
        if afresh:
            self.log.unlink(missing_ok=True)
            self.remove_outputs()
            self.tidy()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)

    def has_ended(self) -> bool:
        return self.path.is_dir() and not self.scratch.exists()

    def remove_outputs(self) -> None:
        """Delete the artifacts, loose or bundled, and the caches that are not saved yet."""
        for path in (self.artifacts, self.scratch / "caches"):
            shutil.rmtree(path, ignore_errors=True)
        for bundle in self.path.glob("artifacts-*"):
            bundle.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete what only a run under way needs."""
        shutil.rmtree(self.scratch, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def append_log(self, data: bytes) -> None:
        with self.log.open("ab") as file:
            file.write(data)

    def note(self, text: str) -> None:
        """Add a line of Pullwright's own to the log."""
        gap = "" if self.log_tail(1) in ("", "\n") else "\n"
        self.append_log(f"{gap}[pullwright] {text}\n".encode(errors="replace"))

    def read_log(self, offset: int = 0, limit: int = MAX_READ) -> bytes:
        """Bytes of the masked log, which only grows while the run lasts. Empty if there are none yet."""
        try:
            with self.log.open("rb") as file:
                file.seek(min(max(0, offset), self.log_size()))
                return file.read(max(0, min(limit, MAX_READ)))
        except FileNotFoundError:
            return b""

    def log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except FileNotFoundError:
            return 0

    def log_tail(self, size: int = 6000, lines: int = 60) -> str:
        text = self.read_log(self.log_size() - size).decode(errors="replace").replace("\0", "\ufffd")
        return "".join(text.splitlines(keepends=True)[-lines:])

    def artifact_files(self) -> dict[str, Path]:
        """Each loose artifact's name and its file. Look a name up here rather than joining it to a path."""
        files = sorted(path for path in self.artifacts.rglob("*") if path.is_file())
        return {path.relative_to(self.artifacts).as_posix(): path for path in files}

    def save(self, name: str, state: object) -> None:
        """Store what a runner needs to pick the run up again after a restart."""
        with atomic_write(self.path / f"{name}.json") as file:
            file.write(msgspec.json.encode(state))

    def forget(self, name: str) -> None:
        (self.path / f"{name}.json").unlink(missing_ok=True)

    def load(self, name: str, kind: type[State]) -> State | None:
        try:
            return msgspec.json.decode((self.path / f"{name}.json").read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


class JobFiles:
    """The paths under `jobs/`."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir.absolute() / "jobs"

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.root / "runs" / run_key(run_id))

    def staging_dir(self) -> RunFolder:
        """A new folder for files on their way into the store. The caller creates it, and removes it."""
        return self.run(f"staging-{secrets.token_hex(8)}")

    def runs_with(self, state: str) -> list[RunFolder]:
        return [RunFolder(path.parent) for path in self.root.glob(f"runs/*/{state}.json")]

    def ended_runs(self) -> list[RunFolder]:
        folders = (RunFolder(path) for path in self.root.glob("runs/*"))
        return [folder for folder in folders if folder.has_ended()]

    def source(self, repo_id: int) -> Path:
        return self.root / "sources" / f"{repo_id}.git"

    def build_number(self, repo_id: int, key: str) -> int:
        """The run's number within its repository, for `DiskJournal`."""
        own, counter = self.run(key).path / "number", self.root / f"builds-{repo_id}"
        with _NUMBERING:
            if not own.exists():
                own.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # The counter is a file's length, which no crash can leave half written.
                with counter.open("ab") as file:
                    file.write(b".")
                    own.write_text(str(file.tell()))
            return int(own.read_text() or 0)

    def caches(self, work: Work, name: str) -> list[Path]:
        """The archive that this run may write, and then any other that it may start from.

        A pull request, a candidate or a hunt writes only its own, so nothing from it reaches any other run.
        """
        request = work.request
        if not request.has_caches:
            return []
        folder = self.root / "caches" / str(work.repo_id)
        file = f"{name}-{digest(request.job)}.tar"
        shared = folder / f"branch-{digest(request.base or request.ref)}" / file
        trust = "trusted" if request.trusted else "untrusted"
        match subject := work.subject:
            case PullHead():
                return [folder / f"pull-{subject.number}-{trust}" / file, shared]
            case BranchTip():
                return [shared] if request.trusted else [folder / "pull-0-untrusted" / file, shared]
            case QueueCandidate():
                members = digest(" ".join(str(number) for number, _ in request.heads))
                return [folder / f"queue-{members}-{trust}" / file, shared]
            case Suspect():
                return [folder / f"hunt-{request.bisect and request.bisect.hunt}" / file, shared]
            case _:
                assert_never(subject)

    def prune(self, live_run_ids: Collection[str], keep: timedelta) -> None:
        live, oldest = {run_key(run_id) for run_id in live_run_ids}, time.time() - keep.total_seconds()
        for path in self.root.glob("runs/*"):
            with suppress(FileNotFoundError):
                if path.name not in live and path.stat().st_mtime < oldest:
                    shutil.rmtree(path)
                # A run that began after the list was made is not in it, so fresh folders are spared.
                elif path.name not in live and (path / "scratch").stat().st_mtime < time.time() - 3600:
                    RunFolder(path).tidy()
        for path in self.root.glob("caches/*/*/*.tar"):
            with suppress(OSError):
                if path.stat().st_mtime < oldest:
                    path.unlink()
                    path.parent.rmdir()
