"""Manages the imports that wait on an internal branch for someone to land them."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.git import processes
from bot.git.objects import GitCommit
from bot.mirror import squashes
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import InternalCommit, newest_imports
from bot.mirror.records import PULL, Record
from bot.mirror.sides import LostRace
from bot.model.mirror import Refusal

MAX_DELETED_AT_ONCE = 10
MAX_LANDINGS_SEARCHED = 1000


@dataclass(frozen=True)
class OpenReview:
    tip: GitCommit
    fork: GitCommit
    """Where the review branch leaves the internal branch."""
    record: Record


def review_of(link: Link, number: int) -> OpenReview | None:
    internal = link.internal
    tip = (
        internal.head(link.refs.review_branch(f"pr-{number}")) if link.config.import_to == "review" else None
    )
    fork = internal.repository.merge_base(internal.tip.id, tip.id) if tip else None
    if tip and fork:
        for record in newest_imports(link, internal.commits(f"{internal.tip.id}..{tip.id}")):
            if record.pull == number:
                return OpenReview(tip, internal.objects.commit(fork), record)
    return None


def tidy_branches(link: Link, backlog: Iterable[InternalCommit], keep: int) -> None:
    """Delete the review branches and kept refs that are no longer needed.

    A branch goes once its very import has landed, if it contains nobody else's work.
    """
    internal = link.internal
    others = [one for one in squashes.proposals(link) if one.record.pull != keep]
    waiting = {one.name: one for one in squashes.not_public(link, others)}
    public = [one for one in others if one.name not in waiting]
    # A pull request that was merged in public, past the mirror, has no note, and its review is still open.
    notes = link.noted(PULL, f"--max-count={MAX_LANDINGS_SEARCHED}", link.public.tip.id) if public else []
    landed = {(note.number, note.commit) for _, note in notes}
    untouched, over = [], squashes.abandoned(link, waiting.values(), backlog)
    for one in public:
        if not internal.head(link.refs.review_branch(one.name)):
            over.append(one)
        elif one.tip == one.commit and one.tip.committer.person == link.committer:
            untouched += [one] if (one.record.pull, one.record.commit) in landed else []
    # A host may forbid deleting, which is no reason to block an import.
    with suppress(LostRace, MirrorError):
        for one in [*untouched, *over][:MAX_DELETED_AT_ONCE]:
            if internal.head(branch := link.refs.review_branch(one.name)):
                internal.push(None, branch, replacing=True)
            forget_hook(link, branch)
            squashes.forget(link, one.name)


def _hook_memo(link: Link, branch: str) -> Path:
    return link.cache / "hooks" / branch.replace("/", "%")


def forget_hook(link: Link, branch: str) -> None:
    """Forget that the hook ran, before a review branch is pushed: a new branch needs its review reopened."""
    if not link.dry_run:
        _hook_memo(link, branch).unlink(missing_ok=True)


def run_hook(link: Link, branch: str, facts: Mapping[str, str]) -> None:
    """Run the review hook, at least once after each push to a review branch."""
    settings = link.config.review
    done, tip = _hook_memo(link, branch), link.internal.head(branch)
    # The tip tells of a push by a process that has another cache, and may have died before its hook.
    told = f"{facts['PUBLIC_COMMIT']} {tip.id if tip else ''}"
    if not settings.hook or link.dry_run or (done.exists() and done.read_text() == told):
        return
    link.internal.ask_to_write()
    facts = {**facts, "REVIEW_BRANCH": branch, "TARGET_BRANCH": link.internal.branch}
    facts["INTERNAL_COMMIT"] = tip.id if tip else ""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PULLWRIGHT_")}
    for name, value in facts.items():
        env[f"PULLWRIGHT_{name}"] = (
            value.replace("\0", "").encode(errors="replace")[:65_536].decode(errors="ignore")
        )
    with tempfile.TemporaryFile() as output:
        try:
            hook = subprocess.Popen(
                settings.hook, cwd=settings.hook_folder, env=env, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            )  # fmt: skip
        except OSError as error:
            raise MirrorError(Refusal.HOOK, f"the review hook did not start: {error}") from None
        try:
            with processes.watched(hook, writes=True):
                status = hook.wait(settings.hook_timeout.total_seconds())
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(hook.pid, signal.SIGKILL)
            hook.wait()
            raise MirrorError(Refusal.HOOK, "the review hook ran past `review.hook_timeout`") from None
        if status:
            output.seek(max(output.seek(0, os.SEEK_END) - 2000, 0))
            tail = output.read().decode(errors="replace").strip()
            raise MirrorError(Refusal.HOOK, f"the review hook exited with {status}: {tail}")
    done.parent.mkdir(exist_ok=True)
    done.write_text(told)
