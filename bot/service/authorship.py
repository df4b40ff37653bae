"""The authors of a pull request whose commits GitHub will not list whole."""

import re
from dataclasses import replace

import structlog

from bot.git import GitError, Repository
from bot.github.accounts import commits_with_authors
from bot.github.errors import GitHubError, RateLimited
from bot.model.pulls import Commit, Pull, Repo
from bot.service.context import Visit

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


async def _all_commits(visit: Visit, repo: Repo, pull: Pull) -> tuple[Commit, ...]:
    """Git lists the commits, and GitHub is asked about one for each distinct byline."""
    ends = [pull.base_commit, pull.head]
    bylines = await visit.with_commits(repo, ends, lambda git: _bylines(git, *ends))
    samples = {byline: id for id, byline in bylines.items()}
    if len(samples) > MAX_BYLINES:
        raise GitError(f"the commits have over {MAX_BYLINES:,} different sets of authors")
    read = await commits_with_authors(visit.client, repo.name, list(samples.values()))
    authors = {bylines[commit.id]: commit.authors for commit in read}
    return tuple(Commit(id, authors[byline]) for id, byline in bylines.items())


async def with_all_commits(visit: Visit, repo: Repo, pull: Pull) -> Pull:
    """Unchanged if that fails, which leaves the CLA check pending."""
    try:
        return replace(pull, commits=await _all_commits(visit, repo, pull))
    except RateLimited:
        raise
    except (GitError, GitHubError) as error:
        log.warning("cannot read the commits' authors", error=str(error))
        return pull
