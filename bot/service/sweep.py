"""Catching what no webhook announced, and changes of rules."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from bot.config.rules import Rules
from bot.github.errors import GitHubError, Gone
from bot.model.pulls import Repo
from bot.policy.ledger import digest
from bot.service.agreements import offered
from bot.service.binding import bind_logins
from bot.service.context import Service, Visit
from bot.service.rulebook import rules_in_force
from bot.service.workers import TryAgain
from bot.store import branch_records, claims, deliveries, pulls, queue, repos
from bot.store.queue import Key

log = structlog.get_logger()
KEEP_DELIVERIES = timedelta(days=30)
# A backlog is spread out, so that it leaves most of GitHub's hourly budget to what people do meanwhile.
UNPACED = 20
PACE_SECONDS = 8.0


def _make_due_paced(connection: Connection, repo_id: int, numbers: Collection[int]) -> None:
    for position, number in enumerate(sorted(numbers, reverse=True)):
        queue.make_due(connection, Key("pull", repo_id, number), max(0, position - UNPACED) * PACE_SECONDS)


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

    def store(connection: Connection) -> None:
        if not book.problems:
            repos.set_good_rules(connection, known.id, book.stored)
        repos.set_swept_rules(connection, known.id, now)
        _make_due_paced(connection, known.id, pulls.held_open(connection, known.id))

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
    """A push may have changed this repository's rules, or a file that others' rules extend."""
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return
    if service.config.mirror_file(known.name):
        await service.db.run(queue.make_due, Key("land", known.id))
    prefix = f"{known.name.lower()}:"
    if stale := [entry for entry in service.others_files if entry[2].lower().startswith(prefix)]:
        for entry in stale:
            service.others_files.pop(entry, None)
        await service.db.run(queue.make_due, Key("installations"))
    visit = await service.visit(known)
    if (repo := await visit.reader.repo()).id == known.id:
        await _follow_rules(service, visit, repo)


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
        for id, (name, installation) in installed.items():
            repos.remember(connection, id, name, installation, started)
            queue.make_due(connection, Key("sweep", id))
            if service.config.mirror_file(name):
                queue.make_due(connection, Key("land", id))
        if not failures:
            repos.retire_others(connection, installed, started)
        claims.make_due_if_pending(connection)
        deliveries.prune(connection, started - KEEP_DELIVERIES)

    await service.db.run(store)
    if failures and not installed:
        raise TryAgain("; ".join(failures))
    for failure in failures:
        log.warning("cannot list an installation's repositories", error=failure)
    return service.config.sweep_every.total_seconds()
