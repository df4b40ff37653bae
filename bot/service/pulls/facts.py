"""Reading the facts that a decision asked for."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from bot.git import GitError, Repository
from bot.git.changes import differs_from_rebase
from bot.github.accounts import commits_with_authors
from bot.github.errors import GitHubError, RateLimited
from bot.model.pulls import Commit, Pull, Repo
from bot.model.snapshot import Answer, Question, Snapshot
from bot.service.cla.companies import in_listed_team
from bot.service.pulls import store as pull_store
from bot.service.runtime import invalidation
from bot.service.runtime.context import RepoContext


async def _membership(
    visit: RepoContext, question: Question, key: tuple[int, str, int], read: Callable[[], Awaitable[bool]]
) -> bool:
    cache = visit.service.members
    if question.fresh:
        await invalidation.confirm_membership(visit.service, key, fresh := await read())
        return fresh
    if (member := cache.get(key)) is None:
        member = cache[key] = await read()
    return member


async def _is_member(visit: RepoContext, question: Question) -> bool:
    account, team = question.account, question.subject
    assert account
    key = (visit.known.installation, team, account.id)
    return await _membership(visit, question, key, lambda: visit.reader.is_member(account, team))


async def _is_listed(visit: RepoContext, question: Question) -> bool:
    account, (team, org_id) = question.account, question.subject.split()
    assert account
    key = (int(org_id), question.subject, account.id)
    return await _membership(
        visit, question, key, lambda: in_listed_team(visit.service, account, team, int(org_id))
    )


async def answer_about_rights(visit: RepoContext, question: Question) -> int:
    """Read an account's role or its membership of a team, for which no pull request is needed."""
    assert question.account
    if question.kind == "role":
        return int(await visit.reader.role(question.account))
    return int(await _is_member(visit, question))


async def answer(visit: RepoContext, snapshot: Snapshot, question: Question) -> Answer:
    """Read one fact that a decision about a pull request has asked for."""
    pull = snapshot.pull
    match question.kind:
        case "role" | "member":
            return await answer_about_rights(visit, question)
        case "listed":
            return int(await _is_listed(visit, question))
        case "load":
            return await visit.service.db.run(pull_store.load_of, question.subject)
        case "labels":
            return await visit.reader.label_names()
        case "rebase":
            commits = [question.subject, pull.head, pull.base_commit]
            paths = await visit.with_commits(
                snapshot.repo, commits, lambda git: differs_from_rebase(git, *commits)
            )
            return tuple(paths)


log = structlog.get_logger()
# One pull request must not be able to spend the installation's whole API budget.
MAX_BYLINES = 5000
_CO_AUTHOR = re.compile(rb"co-authored-by", re.IGNORECASE)


def _bylines(git: Repository, base: str, head: str) -> dict[str, bytes]:
    """For each commit, all that decides who GitHub says wrote it: the author, and the message from the
    paragraph that first speaks of a co-author."""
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


async def _all_commits(visit: RepoContext, repo: Repo, pull: Pull) -> tuple[Commit, ...]:
    """Git lists the commits, and GitHub is asked about one for each distinct byline."""
    ends = [pull.base_commit, pull.head]
    bylines = await visit.with_commits(repo, ends, lambda git: _bylines(git, *ends))
    samples = {byline: id for id, byline in bylines.items()}
    if len(samples) > MAX_BYLINES:
        raise GitError(f"the commits have over {MAX_BYLINES:,} different sets of authors")
    read = await commits_with_authors(visit.client, repo.name, list(samples.values()))
    authors = {bylines[commit.id]: commit.authors for commit in read}
    return tuple(Commit(id, authors[byline]) for id, byline in bylines.items())


async def with_all_commits(visit: RepoContext, repo: Repo, pull: Pull) -> Pull:
    """Unchanged if that fails, which leaves the CLA check pending."""
    try:
        return replace(pull, commits=await _all_commits(visit, repo, pull))
    except RateLimited:
        raise
    except (GitError, GitHubError) as error:
        log.warning("cannot read the commits' authors", error=str(error))
        return pull
