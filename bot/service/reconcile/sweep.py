"""Finds the changes that no webhook announced, and changes of rules."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

import cachetools
import structlog
from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.config.server.schema import ServerConfig
from bot.github.app import App
from bot.github.errors import Deferred, GitHubError, RateLimited
from bot.github.limits import RESERVE, Cost, can_wait
from bot.model.digests import digest
from bot.model.pulls import ListedPull, Repo
from bot.service.checks import store as verdict_store
from bot.service.checks.pacing import make_due_paced
from bot.service.cla import logins
from bot.service.cla.agreements import OfferedAgreements
from bot.service.cla.logins import bind_logins
from bot.service.controls import mode_store
from bot.service.pulls import former_heads, lag
from bot.service.pulls import store as pull_store
from bot.service.queue import store as queue_store
from bot.service.runs import refs, schedules
from bot.service.runtime import metrics, names
from bot.service.runtime.context import Clock, RepoContext, RepoContexts
from bot.service.runtime.rules import Rulebook, rules_in_force
from bot.service.runtime.workers import TryAgain
from bot.service.shadow import go_live, survey
from bot.store import repos, work_queue
from bot.store.database import Database
from bot.store.work_queue import Key

log = structlog.get_logger()
# GitHub does not announce every loss of access, so the rights behind a green check are read this often.
RIGHTS_LAST = timedelta(hours=1)
# Nor does it announce that a push to a base has made a conflict. It starts to look when it is first asked,
# so a sweep follows a push, and one more if answers were missing. They wait longer for a longer list, and so
# read at most 120 pages an hour however many pushes there are.
CONFLICT_SECONDS, _SECONDS_A_PAGE, _PULLS_A_PAGE = 60.0, 30.0, 100
_ASKED_AGAIN = cachetools.LRUCache[tuple[int, str], bool](10_000)


def conflict_delay(open_pulls: int) -> float:
    return max(CONFLICT_SECONDS, _SECONDS_A_PAGE * math.ceil(open_pulls / _PULLS_A_PAGE))


def _wake_branch(connection: Connection, repo_id: int, rules: Rules, are_new: bool) -> None:
    """Make the branches due if they have jobs or records of any, and the merge queues if they are busy.

    The record of a removed schedule or tag pattern must be dropped, or it could start a run later. New
    rules are recorded too, so that a tag which comes with the next ones is known to be new.
    """

    def must_be_recorded() -> bool:
        seen = refs.seen(connection, repo_id)
        return bool(seen.patterns or (are_new and (rules.jobs or seen.rule_file)))

    wanted = any(rule.schedule or {"landed", "tag"} & set(rule.triggers) for rule in rules.jobs.values())
    if wanted or schedules.marks(connection, repo_id) or must_be_recorded():
        work_queue.make_due(connection, Key("branch", repo_id))


async def _follow_rules(
    context: RepoContext, offered: OfferedAgreements, repo: Repo, sweep_soon: bool = False
) -> tuple[Rulebook, str]:
    """Make every open pull request due if the rules or the agreements have changed.

    The default branch is due whenever it has jobs, as its tip may have moved. Returns the rules, and
    the digest that is now the repository's `swept_rules`.
    """
    rulebook, known = await rules_in_force(context, repo), context.known
    agreements = tuple(one.for_digest for one in offered(repo.name))
    # An upgrade can change what the same files mean, or find an error in them.
    now = digest(rulebook.files.digest, rulebook.meaning, agreements)
    wait = context.client.limits.wait(Cost("graphql"), RESERVE)

    def store(connection: Connection) -> None:
        if not rulebook.problems:
            repos.set_good_rules(connection, known.id, rulebook.stored)
        repos.set_swept_rules(connection, known.id, now)
        make_due_paced(connection, known.id, pull_store.held_open(connection, known.id), wait)

    def wake(connection: Connection) -> None:
        _wake_branch(connection, known.id, rulebook.rules, now != known.swept_rules)
        queue_store.wake_if_busy(connection, repo, only_a_push=sweep_soon and now == known.swept_rules)
        if sweep_soon and (open_pulls := pull_store.count_open(connection, known.id)):
            work_queue.make_due(connection, Key("sweep", known.id), conflict_delay(open_pulls))

    if now != known.swept_rules:
        await go_live.hold_to_preview(context, await context.db.run(mode_store.find, known.id), rulebook)
        await context.db.run(store)
    await context.db.run(wake)
    return rulebook, now


def _has_changed(listed: ListedPull | None, seen: pull_store.Seen | None) -> bool:
    if listed is None or seen is None or (listed.updated_at, listed.head) != (seen.settled_at, seen.head):
        return True
    return listed.conflicting not in (None, bool(seen.conflicting))


def _again_for_conflicts(repo: Repo, listed: Mapping[int, ListedPull]) -> float | None:
    tip = (repo.id, repo.default_commit)
    if tip in _ASKED_AGAIN or all(one.conflicting is not None for one in listed.values()):
        return None
    _ASKED_AGAIN[tip] = True
    return conflict_delay(len(listed))


def _compare(connection: Connection, repo_id: int, listed: Mapping[int, ListedPull], now: datetime) -> None:
    """Make due the pull requests that changed, have old rights, or have former heads to close."""
    held = pull_store.held_open(connection, repo_id)
    changed = {number for number in {*listed, *held} if _has_changed(listed.get(number), held.get(number))}
    unconfirmed = [
        pull for pull, at in verdict_store.rights_read(connection, repo_id).items() if now - at > RIGHTS_LAST
    ]
    make_due_paced(
        connection, repo_id, {*changed, *unconfirmed, *former_heads.pulls_with_any(connection, repo_id)}
    )


async def sweep_repo(
    db: Database, app: App, contexts: RepoContexts, offered: OfferedAgreements, key: Key
) -> float | None:
    """Compare a repository's open pull requests with our records. Near a rate limit, this waits."""
    try:
        with can_wait():
            return await _sweep(db, app, contexts, offered, key)
    except Deferred:
        metrics.DEFERRED.labels("sweep").inc()
        raise


async def _sweep(
    db: Database, app: App, contexts: RepoContexts, offered: OfferedAgreements, key: Key
) -> float | None:
    if key == logins.BINDING:
        return await bind_logins(db, app)
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return None
    context = await contexts.open(known)
    repo, listed = await context.reader.open_pulls()
    if repo.id != known.id:
        return None
    rulebook, swept_rules = await _follow_rules(context, offered, repo)
    await db.run(_compare, known.id, listed, context.now())
    await survey.take(context, repo, rulebook, swept_rules)
    return _again_for_conflicts(repo, listed)


async def after_push(
    db: Database, config: ServerConfig, contexts: RepoContexts, offered: OfferedAgreements, key: Key
) -> float | None:
    """Check whether a push changed this repository's rules, wake its mirror, and plan a sweep for conflicts.

    `runtime.invalidation` deals with the repositories that extend those rules.
    """
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return None
    if config.mirror_file(known.name):
        await db.run(work_queue.make_due, Key("land", known.id))
    context = await contexts.open(known)
    if (repo := await context.reader.repo()).id != known.id:
        return None
    _, swept_rules = await _follow_rules(context, offered, repo, sweep_soon=True)
    if swept_rules != known.swept_rules and (await db.run(mode_store.find, known.id)).survey:
        await db.run(go_live.look_again, known.id)
    return (await db.run(lag.of_default_branch, repo)).again_in


async def sweep_installations(db: Database, config: ServerConfig, app: App, clock: Clock, _key: Key) -> float:
    """List the App's repositories, queue a sweep of each, and retire those that are gone."""
    started, installed, failures = clock(), dict[int, tuple[str, int]](), dict[int, GitHubError]()
    for installation in await app.installations():
        try:
            listed = await app.repositories(installation)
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
            work_queue.make_due(connection, Key("sweep", id))
            if config.mirror_file(name):
                work_queue.make_due(connection, Key("land", id))
        repos.retire_others(connection, installed, started, failures)
        names.note_installed(connection, config, ids)
        logins.make_due_if_pending(connection)

    await db.run(store)
    every = config.sweep_every.total_seconds()
    if not failures:
        names.warn_of_absent(config, ids)
    elif not installed:
        waits = [one.seconds for one in failures.values() if isinstance(one, RateLimited)]
        if len(waits) == len(failures):
            raise RateLimited(min(every, *waits))
        raise TryAgain("; ".join(f"installation {id}: {error}" for id, error in failures.items()))
    return every
