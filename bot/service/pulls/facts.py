"""Reads the facts that a decision asked for."""

import re
from dataclasses import replace
from datetime import datetime

import structlog

from bot.git import GitError, Repository
from bot.git.changes import differs_from_rebase
from bot.git.merges import NotMergeable, merge
from bot.github.accounts import commits_with_authors
from bot.github.errors import GitHubError, RateLimited
from bot.model.pulls import Commit, Pull, Repo
from bot.model.snapshot import Answer, Question, Snapshot
from bot.service.pulls import store as pull_store
from bot.service.pulls.memberships import Memberships
from bot.service.runtime.context import RepoContext
from bot.store import deliveries


async def answer_about_rights(context: RepoContext, memberships: Memberships, question: Question) -> int:
    """Read an account's role or its membership of a team, for which no pull request is needed."""
    assert question.account
    if question.kind == "role":
        return int(await context.reader.role(question.account))
    return int(await memberships.is_member(context, question))


async def answer(
    context: RepoContext, memberships: Memberships, snapshot: Snapshot, question: Question
) -> Answer:
    """Read one fact that a decision about a pull request has asked for."""
    pull = snapshot.pull
    match question.kind:
        case "role" | "member":
            return await answer_about_rights(context, memberships, question)
        case "listed":
            return int(await memberships.is_listed(question))
        case "load":
            return await context.db.run(pull_store.load_of, question.subject)
        case "labels":
            return await context.reader.label_names()
        case "pushers":
            since = datetime.fromisoformat(question.subject)
            pushes = await context.db.run(deliveries.pushes_since, snapshot.repo.id, pull.number, since)
            is_whole = any(push.commit == pull.head for push in pushes)
            return tuple({str(push.sender_id) for push in pushes if is_whole})
        case "rebase":
            commits = [question.subject, pull.head, pull.base_commit]
            paths = await context.with_commits(
                snapshot.repo, commits, lambda git: differs_from_rebase(git, *commits)
            )
            return tuple(paths)
        case "conflicts":
            ends = [pull.base_commit, pull.head]
            return await context.with_commits(snapshot.repo, ends, lambda git: _conflicts(git, *ends))


def _conflicts(git: Repository, base: str, head: str) -> tuple[str, ...]:
    try:
        merge(git, base, head)
    except NotMergeable as refusal:
        return refusal.paths or ("(the whole history)",)
    return ()


log = structlog.get_logger()
# One pull request must not be able to spend the installation's whole API budget.
MAX_BYLINES = 5000
_CO_AUTHOR = re.compile(rb"co-authored-by", re.IGNORECASE)


def _bylines(git: Repository, base: str, head: str) -> dict[str, bytes]:
    """Return each commit's byline: the text from which GitHub works out who wrote it.

    That is the author, and the message from the first paragraph that mentions a co-author.
    """
    output = git.run("log", "-z", "--reverse", "--no-mailmap", "--format=%H%n%an <%ae>%n%B", head, f"^{base}")
    found = {}
    for record in filter(None, output.split(b"\0")):
        id, author, message = record.split(b"\n", 2)
        mention = _CO_AUTHOR.search(message)
        tail = message[max(0, message.rfind(b"\n\n", 0, mention.start())) :] if mention else b""
        found[id.decode()] = author + b"\n" + tail
    if head not in found:
        raise GitError("the head is already on the base branch")
    return found


async def _all_commits(context: RepoContext, repo: Repo, pull: Pull) -> tuple[Commit, ...]:
    """List the commits with git, and ask GitHub about one commit for each distinct byline."""
    ends = [pull.base_commit, pull.head]
    bylines = await context.with_commits(repo, ends, lambda git: _bylines(git, *ends))
    samples = {byline: id for id, byline in bylines.items()}
    if len(samples) > MAX_BYLINES:
        raise GitError(f"the commits have over {MAX_BYLINES:,} different sets of authors")
    read = await commits_with_authors(context.client, repo.name, list(samples.values()))
    authors = {bylines[commit.id]: commit.authors for commit in read}
    return tuple(Commit(id, authors[byline]) for id, byline in bylines.items())


async def with_all_commits(context: RepoContext, repo: Repo, pull: Pull) -> Pull:
    """Return the pull request with all its commits and their authors.

    If they cannot be read it is returned unchanged, which leaves the CLA check pending.
    """
    try:
        return replace(pull, commits=await _all_commits(context, repo, pull))
    except RateLimited:
        raise
    except (GitError, GitHubError) as error:
        log.warning("cannot read the commits' authors", error=str(error))
        return pull
