"""Catching what no webhook announced, and changes of rules."""

from collections.abc import Collection, Mapping
from datetime import datetime

import structlog
from sqlalchemy import Connection

from bot.config.rules import Rules
from bot.github.errors import Deferred, GitHubError, Gone
from bot.github.limits import RESERVE, Cost, can_wait
from bot.model.pulls import Repo
from bot.policy.ledger import digest
from bot.service import metrics
from bot.service.agreements import offered
from bot.service.binding import bind_logins
from bot.service.context import Service, Visit
from bot.service.rulebook import rules_in_force
from bot.service.workers import TryAgain
from bot.store import branch_records, claims, pulls, queue, repos
from bot.store.queue import Key

log = structlog.get_logger()
# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
UNPACED = 20
PACE_SECONDS = 8.0


def _make_due_paced(connection: Connection, repo_id: int, numbers: Collection[int], wait: float = 0) -> None:
    for position, number in enumerate(sorted(numbers, reverse=True)):
        delay = wait + max(0, position - UNPACED) * PACE_SECONDS
        queue.make_due(connection, Key("pull", repo_id, number), delay)


def _wake_branch(connection: Connection, repo_id: int, rules: Rules) -> None:
    """Also when the last schedule has gone, so that its mark is dropped and cannot start a run later."""
    wanted = any(rule.runs_on("landed") or rule.runs_on("schedule") for rule in rules.jobs.values())
    if wanted or branch_records.marks(connection, repo_id):
        queue.make_due(connection, Key("branch", repo_id))


async def _follow_rules(service: Service, visit: Visit, repo: Repo) -> None:
    """If the rules or the agreements have changed, every open pull request is due.

    The default branch is due whenever it has jobs, as its tip may have moved.
    """
    book, known = await rules_in_force(visit, repo), visit.known
    now = digest(book.files.digest, offered(service, repo.name))
    wait = visit.client.limits.wait(Cost("graphql"), RESERVE)

    def store(connection: Connection) -> None:
        if not book.problems:
            repos.set_good_rules(connection, known.id, book.stored)
        repos.set_swept_rules(connection, known.id, now)
        _make_due_paced(connection, known.id, pulls.held_open(connection, known.id), wait)

    if now != known.swept_rules:
        await service.db.run(store)
    await service.db.run(_wake_branch, known.id, book.rules)


def _compare(connection: Connection, repo_id: int, listed: Mapping[int, tuple[datetime, str]]) -> None:
    held = {
        number: (seen.settled_at, seen.head) for number, seen in pulls.held_open(connection, repo_id).items()
    }
    changed = [number for number in {*listed, *held} if listed.get(number) != held.get(number)]
    _make_due_paced(connection, repo_id, changed)


async def sweep_repo(service: Service, key: Key) -> float | None:
    try:
        with can_wait():
            return await _sweep(service, key)
    except Deferred:
        metrics.DEFERRED.labels("sweep").inc()
        raise


async def _sweep(service: Service, key: Key) -> float | None:
    if key == claims.BINDING:
        return await bind_logins(service)
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    visit = await service.visit(known)
    repo, listed = await visit.reader.open_pulls()
    if repo.id == known.id:
        await _follow_rules(service, visit, repo)
        await service.db.run(_compare, known.id, listed)
    return None


async def after_push(service: Service, key: Key) -> None:
    """A push may have changed this repository's rules. `news` sees to those that extend them."""
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return
    if service.config.mirror_file(known.name):
        await service.db.run(queue.make_due, Key("land", known.id))
    visit = await service.visit(known)
    if (repo := await visit.reader.repo()).id == known.id:
        await _follow_rules(service, visit, repo)


def _warn_of_absent(service: Service, installed: Collection[str]) -> None:
    """The server file goes by names, so what it gave to a repository does not follow a rename."""
    config = service.config
    sections = (config.agreements, config.pools, config.images, config.networks, config.caches)
    more = (config.secrets, config.identities, config.endpoints, config.accelerators)
    named = [name for section in (*sections, *more) for one in section.values() for name in one.repos]
    exact = {name.lower() for name in (*named, *config.mirrors, *config.modes) if not {"*", "?"} & set(name)}
    if absent := sorted(exact - set(installed)):
        log.warning("the server file names repositories that are not installed; renamed?", repos=absent)


async def sweep_installations(service: Service, _key: Key) -> float:
    started, installed, failures = service.now(), dict[int, tuple[str, int]](), []
    for installation in await service.app.installations():
        try:
            listed = await service.app.repositories(installation)
        except Gone:
            continue
        except GitHubError as error:
            failures.append(f"installation {installation}: {error}")
            continue
        installed |= {id: (name, installation) for id, name in listed.items()}

    def store(connection: Connection) -> None:
        for id, (name, installation) in sorted(installed.items()):
            repos.remember(connection, id, name, installation, started, listed=True)
            queue.make_due(connection, Key("sweep", id))
            if service.config.mirror_file(name):
                queue.make_due(connection, Key("land", id))
        if not failures:
            repos.retire_others(connection, installed, started)
        claims.make_due_if_pending(connection)

    await service.db.run(store)
    if not failures:
        _warn_of_absent(service, {name.lower() for name, _ in installed.values()})
    if failures and not installed:
        raise TryAgain("; ".join(failures))
    for failure in failures:
        log.warning("cannot list an installation's repositories", error=failure)
    return service.config.sweep_every.total_seconds()
