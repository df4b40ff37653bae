"""Catching what no webhook announced, and changes of rules."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.github.errors import Deferred, GitHubError, RateLimited
from bot.github.limits import RESERVE, Cost, can_wait
from bot.model.digests import digest
from bot.model.pulls import Repo
from bot.service.checks import store as verdict_store
from bot.service.cla import logins
from bot.service.cla.agreements import offered
from bot.service.cla.logins import bind_logins
from bot.service.pulls import former_heads, lag
from bot.service.pulls import store as pull_store
from bot.service.runs import schedules
from bot.service.runtime import metrics, names
from bot.service.runtime.context import RepoContext, Service
from bot.service.runtime.rules import rules_in_force
from bot.service.runtime.workers import TryAgain
from bot.store import queue, repos
from bot.store.queue import Key

log = structlog.get_logger()
# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
UNPACED = 20
PACE_SECONDS = 8.0
# GitHub does not announce every loss of access, so the rights behind a green check are read this often.
RIGHTS_LAST = timedelta(hours=1)


def make_due_paced(connection: Connection, repo_id: int, numbers: Collection[int], wait: float = 0) -> None:
    """Newest first, after those whose green check rests on an approval: they are the next to be merged."""
    approved = verdict_store.rights_read(connection, repo_id) if len(numbers) > UNPACED else {}
    for position, number in enumerate(sorted(numbers, key=lambda one: (one in approved, one), reverse=True)):
        delay = wait + max(0, position - UNPACED) * PACE_SECONDS
        queue.make_due(connection, Key("pull", repo_id, number), delay)


def _wake_branch(connection: Connection, repo_id: int, rules: Rules) -> None:
    """Also when the last schedule has gone, so that its mark is dropped and cannot start a run later."""
    wanted = any(rule.runs_on("landed") or rule.runs_on("schedule") for rule in rules.jobs.values())
    if wanted or schedules.marks(connection, repo_id):
        queue.make_due(connection, Key("branch", repo_id))


async def _follow_rules(service: Service, visit: RepoContext, repo: Repo) -> None:
    """If the rules or the agreements have changed, every open pull request is due.

    The default branch is due whenever it has jobs, as its tip may have moved.
    """
    book, known = await rules_in_force(visit, repo), visit.known
    agreements = tuple(one.for_digest for one in offered(service, repo.name))
    # An upgrade can change what the same files mean, or find an error in them.
    now = digest(book.files.digest, book.meaning, agreements)
    wait = visit.client.limits.wait(Cost("graphql"), RESERVE)

    def store(connection: Connection) -> None:
        if not book.problems:
            repos.set_good_rules(connection, known.id, book.stored)
        repos.set_swept_rules(connection, known.id, now)
        make_due_paced(connection, known.id, pull_store.held_open(connection, known.id), wait)

    if now != known.swept_rules:
        await service.db.run(store)
    await service.db.run(_wake_branch, known.id, book.rules)


def _compare(
    connection: Connection, repo_id: int, listed: Mapping[int, tuple[datetime, str]], now: datetime
) -> None:
    held = {
        number: (seen.settled_at, seen.head)
        for number, seen in pull_store.held_open(connection, repo_id).items()
    }
    changed = {number for number in {*listed, *held} if listed.get(number) != held.get(number)}
    unconfirmed = [
        pull for pull, at in verdict_store.rights_read(connection, repo_id).items() if now - at > RIGHTS_LAST
    ]
    make_due_paced(
        connection, repo_id, {*changed, *unconfirmed, *former_heads.pulls_with_any(connection, repo_id)}
    )


async def sweep_repo(service: Service, key: Key) -> float | None:
    try:
        with can_wait():
            return await _sweep(service, key)
    except Deferred:
        metrics.DEFERRED.labels("sweep").inc()
        raise


async def _sweep(service: Service, key: Key) -> float | None:
    if key == logins.BINDING:
        return await bind_logins(service)
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    visit = await service.visit(known)
    repo, listed = await visit.reader.open_pulls()
    if repo.id == known.id:
        await _follow_rules(service, visit, repo)
        await service.db.run(_compare, known.id, listed, service.now())
    return None


async def after_push(service: Service, key: Key) -> float | None:
    """A push may have changed this repository's rules. `news` sees to those that extend them."""
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    if service.config.mirror_file(known.name):
        await service.db.run(queue.make_due, Key("land", known.id))
    visit = await service.visit(known)
    if (repo := await visit.reader.repo()).id != known.id:
        return None
    await _follow_rules(service, visit, repo)
    return (await service.db.run(lag.of_default_branch, repo)).again_in


async def sweep_installations(service: Service, _key: Key) -> float:
    started, installed, failures = service.now(), dict[int, tuple[str, int]](), dict[int, GitHubError]()
    for installation in await service.app.installations():
        try:
            listed = await service.app.repositories(installation)
        except GitHubError as error:
            # Even one that seems gone: GitHub has just listed it, and to retire it would void its commands.
            log.warning("cannot list an installation's repositories", id=installation, error=str(error))
            failures[installation] = error
            continue
        installed |= {id: (name, installation) for id, name in listed.items()}
    ids = {name.lower(): id for id, (name, _) in installed.items()}

    def store(connection: Connection) -> None:
        for id, (name, installation) in sorted(installed.items()):
            repos.remember(connection, id, name, installation, started, listed=True)
            queue.make_due(connection, Key("sweep", id))
            if service.config.mirror_file(name):
                queue.make_due(connection, Key("land", id))
        repos.retire_others(connection, installed, started, failures)
        names.note_installed(connection, service.config, ids)
        logins.make_due_if_pending(connection)

    await service.db.run(store)
    every = service.config.sweep_every.total_seconds()
    if not failures:
        names.warn_of_absent(service.config, ids)
    elif not installed:
        waits = [one.seconds for one in failures.values() if isinstance(one, RateLimited)]
        if len(waits) == len(failures):
            raise RateLimited(min(every, *waits))
        raise TryAgain("; ".join(f"installation {id}: {error}" for id, error in failures.items()))
    return every
