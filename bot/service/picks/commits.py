"""Makes the commit of a revert or cherry-pick, from the public repository alone."""

from contextlib import closing
from typing import NamedTuple

from bot.git import Repository
from bot.git.merges import NotMergeable
from bot.git.objects import GitPerson, GitSignature, Objects
from bot.git.picks import Span, apply, find_span
from bot.mirror.messages import people_in
from bot.model.people import Account
from bot.model.picks import LandedChange, PickRequest
from bot.model.snapshot import Snapshot
from bot.text import picks as text


class CannotPick(Exception):
    """Raised when no pull request can be opened. The message is the reason to give in public."""


class Made(NamedTuple):
    commit: str
    exact: bool


def _person(account: Account) -> GitPerson:
    return GitPerson(account.login, f"{account.id}+{account.login}@users.noreply.github.com")


def _arguments(span: Span) -> list[str]:
    """Return what `git revert` or `git cherry-pick` takes to name this landing."""
    return ["-m", "1", span.after] if span.is_merge else [f"{span.before}..{span.after}"]


def make(git: Repository, snapshot: Snapshot, request: PickRequest, landed: LandedChange, tip: str) -> Made:
    """Write one commit on top of `tip` that undoes or repeats the landing. Raises CannotPick."""
    pull, is_revert, base = snapshot.pull, request.kind == "revert", request.branch or landed.base
    if is_revert and git.merge_base(landed.commit, tip) != landed.commit:
        raise CannotPick(text.NOT_ON_THE_BRANCH)
    with closing(Objects(git)) as objects:
        listed = [commit.id for commit in pull.commits or ()]
        if (span := find_span(objects, landed.head, landed.commit, listed, landed.onto)) is None:
            raise CannotPick(text.START_UNKNOWN)
        old, new = (span.after, span.before) if is_revert else (span.before, span.after)
        try:
            applied = apply(git, old, new, tip)
        except NotMergeable as conflict:
            where = (f"{snapshot.repo.url}.git", pull.number, base)
            raise CannotPick(text.pick_conflict(request, *where, conflict.paths, _arguments(span))) from None
        if not applied.paths:
            raise CannotPick(text.nothing_to_change(request, base))
        when = f"{request.at.timestamp():.0f} +0000"
        login = snapshot.bot_login
        author = committer = GitSignature(GitPerson(login, f"{login}@users.noreply.github.com"), when)
        if is_revert and request.asker:
            author = GitSignature(_person(request.asker), when)
        elif not is_revert and span.commits:
            author = span.commits[0].author
        # The first author is a co-author too, since a squash makes the opener the author.
        people = [str(person) for person in people_in(span.commits)]
        message = text.commit_message(request, pull.title, pull.number, landed.commit, people)
        commit = objects.write_commit(applied.tree, (tip,), author, committer, message)
        objects.flush()
    return Made(commit.id, applied.exact and span.as_shown)
