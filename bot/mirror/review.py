"""Imports that wait on an internal branch for someone to land them."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bot.git import processes
from bot.git.objects import Commit
from bot.mirror.errors import MirrorError
from bot.mirror.link import Link
from bot.mirror.position import Step, newest_imports
from bot.mirror.records import PULL, Record
from bot.mirror.sides import LostRace
from bot.model.mirror import Refusal

MAX_DELETED_AT_ONCE = 10
MAX_LANDINGS_SEARCHED = 1000


@dataclass(frozen=True)
class OpenReview:
    tip: Commit
    fork: Commit
    """Where the review branch leaves the internal branch."""
    record: Record


def review_of(link: Link, number: int) -> OpenReview | None:
    internal = link.internal
    tip = internal.head(link.review_branch(f"pr-{number}")) if link.config.import_to == "review" else None
    fork = internal.repository.merge_base(internal.tip.id, tip.id) if tip else None
    if tip and fork:
        for record in newest_imports(link, internal.commits(f"{internal.tip.id}..{tip.id}")):
            if record.pull == number:
                return OpenReview(tip, internal.objects.commit(fork), record)
    return None


def _not_landed(link: Link) -> list[int]:
    """The pull requests with a review branch, less those whose tip names a commit that the public branch has.

    Old branches pile up, so one run of git rules them all out.
    """
    public, heads = link.public, {}
    tips = link.internal.matching(f"refs/heads/{link.review_branch('pr-*')}")
    numbers = {int(name): tip for name, tip in tips.items() if name.isdecimal()}
    for number, tip in numbers.items():
        for record in newest_imports(link, [tip]):
            if record.pull == number and public.objects.find_commit(record.commit):
                heads[number] = record.commit
    outside = set(public.revisions(*heads.values(), f"^{public.tip.id}")) if heads else set()
    return [number for number in numbers if number not in heads or heads[number] in outside]


def delete_landed_branches(link: Link, keep: int) -> None:
    """Tidy up the review branches whose very import has landed, and that hold nobody else's work."""
    internal, waiting = link.internal, {keep, *_not_landed(link)}
    untouched = {
        (record.pull, record.commit): link.review_branch(f"pr-{name}")
        for name, tip in internal.matching(f"refs/heads/{link.review_branch('pr-*')}").items()
        if tip.committer.person == link.committer and len(tip.parents) == 1
        for record in newest_imports(link, [tip])
        if name == str(record.pull) and record.pull not in waiting
    }
    if not untouched:
        return
    # A pull request that was merged in public, past the mirror, has no note, and its review is still open.
    notes = link.noted(PULL, f"--max-count={MAX_LANDINGS_SEARCHED}", link.public.tip.id)
    landed = {(note.number, note.commit) for _, note in notes}
    # A host may forbid deleting, which is no reason to hold up an import.
    with suppress(LostRace, MirrorError):
        for branch in [untouched[key] for key in untouched if key in landed][:MAX_DELETED_AT_ONCE]:
            internal.push(None, branch, replacing=True)
            forget_hook(link, branch)


def with_unmarked_landings(link: Link, steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Recognises a review that was squashed under a new message, by its being the very same change."""
    if link.config.import_to != "review" or all(step.imports for step in steps):
        return steps
    trees, marked = link.internal.trees, list(steps)
    for review in filter(None, (review_of(link, number) for number in _not_landed(link))):
        base, theirs = link.folder(review.fork), link.folder(review.tip)
        paths = {change.path for change in trees.diff(base, theirs)}
        for index, step in enumerate(marked):
            before, after = link.folder_before(step.commit), link.folder(step.commit)
            overlaps = not paths.isdisjoint(change.path for change in trees.diff(before, after))
            if overlaps and not step.imports and trees.merge(base, before, theirs) == (after, []):
                marked[index] = replace(step, imports=(review.record,))
                break
    return tuple(marked)


def _hook_memo(link: Link, branch: str) -> Path:
    return link.cache / "hooks" / branch.replace("/", "%")


def forget_hook(link: Link, branch: str) -> None:
    """Before a review branch is pushed: one that is made again needs its review opened again."""
    if not link.dry_run:
        _hook_memo(link, branch).unlink(missing_ok=True)


def run_hook(link: Link, branch: str, facts: Mapping[str, str]) -> None:
    """Runs at least once after each push to a review branch."""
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
