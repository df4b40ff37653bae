"""Reads from the two branches what has been synced, and what has yet to be."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from bot.git.objects import GitCommit
from bot.mirror.batches import not_skipped
from bot.mirror.exporting import due_commits
from bot.mirror.following import changes_the_folder, last_followed
from bot.mirror.link import Link
from bot.mirror.position import drifted_commits, locate
from bot.mirror.records import FOLLOW, PULL, REVERTS
from bot.model.mirror import Exported, Landed, MirrorLag, Revert, Synced

MAX_LISTED = 1000


def landings(link: Link, limit: int, *beyond: str) -> tuple[Landed, ...]:
    found = link.noted(PULL, f"--max-count={limit}", link.public.tip.id, *beyond)
    return tuple(Landed(note.number, note.commit, c.id, note.commit in c.parents) for c, note in found)


def reverts(link: Link, limit: int, *beyond: str) -> tuple[Revert, ...]:
    if not link.public.head():
        return ()
    found = link.noted(REVERTS, f"--max-count={limit}", link.public.tip.id, *beyond)
    return tuple(Revert(note.number, note.commit, commit.id) for commit, note in found)


def _exports(link: Link, span: str) -> tuple[Synced, ...]:
    new = link.public.commits(*link.mainline, "--reverse", f"--max-count={MAX_LISTED}", span)
    sealed = ((commit, link.sealed(commit)) for commit in new)
    return tuple(Synced(commit.id, seal[1].id, commit.subject) for commit, seal in sealed if seal)


def recent(link: Link, since: str, limit: int) -> tuple[str, Exported]:
    if (tip := link.public.tip.id) == since:
        return tip, Exported()
    if not link.public.objects.find_commit(since):
        return tip, Exported((), landings(link, limit), reverts(link, limit))
    exports = _exports(link, f"{since}..{tip}")
    return tip, Exported(exports, landings(link, limit, f"^{since}"), reverts(link, limit, f"^{since}"))


def follows(link: Link, when: datetime) -> tuple[Synced, ...]:
    limits = (f"--max-age={int(when.timestamp())}", f"--max-count={MAX_LISTED}", f"--grep={FOLLOW}: ")
    new = link.internal.commits("--topo-order", "--reverse", *limits, link.internal.tip.id)
    return tuple(
        Synced(r.commit, commit.id, commit.subject) for commit in new for r in link.records(commit, FOLLOW)
    )


def _lag_of(commits: Sequence[GitCommit]) -> MirrorLag:
    """Count waiting commits, and find the oldest one's date.

    Anyone can set a commit's date, so one that is unreadable or in the future counts as now.
    """
    now = datetime.now(UTC).timestamp()
    dates = (commit.committer.when.partition(" ")[0] for commit in commits)
    oldest = min(
        [now, *(int(date) for date in dates if date.isascii() and date.isdigit() and len(date) < 12)]
    )
    return MirrorLag(len(commits), datetime.fromtimestamp(oldest, UTC) if commits else None)


def _not_followed(link: Link) -> list[GitCommit]:
    public, last = link.public, last_followed(link)
    if last is None:
        return [public.tip]
    if link.config.public.pin and not public.contains(public.tip.id, last.id):
        return [public.tip] if link.translator.shared_changes(last.tree, public.tip.tree) else []
    new = public.commits("--first-parent", "--reverse", f"{last.id}..{public.tip.id}")
    shows = partial(changes_the_folder, link)
    return list(filter(shows, not_skipped(link, new, shows)))


def lag(link: Link) -> tuple[MirrorLag, MirrorLag]:
    """Return the outward and the inward lag.

    A commit that changes nothing on the other side does not count.
    """
    if link.config.source_of_truth == "public":
        return MirrorLag(), _lag_of(_not_followed(link))
    position = locate(link)
    due = {commit.id for commit in due_commits(link, position.backlog)}
    steps = (step for step in position.backlog if step.commit.id in due)
    waiting = [step.commit for step in steps if step.imports or link.shows(step.commit) is not False]
    return _lag_of(waiting), _lag_of(drifted_commits(link, position) if position.drift else [])
