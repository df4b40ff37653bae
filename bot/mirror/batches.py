"""Decides which waiting commits get a commit on the other side, and which are folded into a later one."""

from collections.abc import Callable, Collection, Sequence

from bot.config.mirror.schema import Squash
from bot.git.objects import GitCommit
from bot.mirror.link import Link
from bot.mirror.tags import tagged_among

MAX_LISTED_CHANGES = 100


def not_skipped(
    link: Link, commits: Sequence[GitCommit], shows: Callable[[GitCommit], bool], urgent: Collection[str] = ()
) -> list[GitCommit]:
    """Leave out the commits with a mark of `skip_commits`, and those after one that change nothing.

    The `urgent` ones never wait: a contributor could otherwise keep a pull request from landing.
    """
    if not link.config.skip_commits:
        return list(commits)
    kept, holding = [], False
    for commit in commits:
        if commit.id in urgent:
            holding = False
        elif link.wording.is_skipped(commit):
            holding = holding or shows(commit)
        elif holding:
            holding = not shows(commit)
        kept += [] if holding else [commit]
    return kept


def batch_ends(link: Link, commits: Sequence[GitCommit], due: Sequence[GitCommit]) -> set[str]:
    """Return those of the `due` commits that get one of their own. A squash stops at each tag too."""
    ends = {commit.id for commit in due}
    if link.config.squash and len(due) > 1:
        return ends & {due[-1].id, *tagged_among(link, commits)}
    return ends


def squash_message(settings: Squash, verb: str, texts: Sequence[str]) -> str:
    """Build a squashed commit's message from its changes' messages, oldest first. It may be empty."""
    if settings.changes == "hide" or not texts:
        return settings.title or ""
    if len(texts) == 1 and not settings.title:
        return texts[0]
    listed, more = texts[:MAX_LISTED_CHANGES], len(texts) - MAX_LISTED_CHANGES
    if settings.changes == "subjects":
        listed = ["\n".join("- " + text.partition("\n")[0] for text in listed)]
    title = settings.title or f"{verb} {len(texts)} changes"
    return "\n\n".join([title, *listed, *([f"And {more} more."] if more > 0 else [])])
