"""Stores deliveries and makes their work due, in one transaction."""

import asyncio
import time
from collections.abc import Container, Sequence
from contextvars import Context
from dataclasses import dataclass, field, replace
from datetime import datetime

import cachetools
import structlog
from sqlalchemy import Connection

from bot.github.app import App
from bot.model.announcements import Announcement
from bot.model.deliveries import Delivery
from bot.model.queue.candidate_branches import PREFIX
from bot.service.checks import access_changes
from bot.service.pulls import store as pull_store
from bot.service.runtime.others_files import push_to
from bot.service.runtime.wakeup import Wakeup
from bot.service.webhooks.bursts import TOGETHER_SECONDS, Bursts, Timing
from bot.store import announcements, candidate_branches, deliveries, replicas, repos, work_queue
from bot.store.database import PROMPT_SECONDS, Database, StoreError
from bot.store.work_queue import Key

log = structlog.get_logger()
_PULL_EVENTS = ("pull_request", "pull_request_review", "issue_comment", "merge_group")
_CHECK_EVENTS = ("check_run", "check_suite", "status")
_INSTALLATION_EVENTS = ("installation", "installation_repositories", "repository")
_QUEUE_REFS = (f"refs/heads/{PREFIX}", "refs/heads/gh-readonly-queue/")
_FORESEEN = ("labeled", "unlabeled", "assigned", "unassigned", "review_requested", "review_request_removed")
# A repository's id, name and installation. What was stored a moment ago need not be looked up again.
_Naming = tuple[int, str, int]
_NOTED_SECONDS = 5
_GATHER_SECONDS = 0.01
# A request takes four turns of the event loop from its socket to the inbox.
_QUIET_TURNS = 6


def _is_echo(delivery: Delivery, app: App) -> bool:
    """Tell whether a delivery only reports the bot's own label, comment, check or choice of people."""
    if delivery.event in _CHECK_EVENTS:
        return delivery.app_id is not None and delivery.app_id == app.id and not delivery.is_rerun
    own = delivery.sender is not None and delivery.sender == app.login
    return own and (delivery.event == "issue_comment" or delivery.action in _FORESEEN)


def _is_queue_push(delivery: Delivery) -> bool:
    """Tell whether a delivery reports a merge queue's own branch, which no rule, job or mirror follows."""
    return delivery.event == "push" and (delivery.subject or "").startswith(_QUEUE_REFS)


def _to_wait_for(delivery: Delivery, app: App) -> Sequence[Announcement]:
    """Return the changes in a delivery that later snapshots must show.

    The bot notes its own comments and checks as it writes them. The echo of a new one still matters, as
    the reply may have been lost; the echo of a change to one may be out of date.
    """
    if delivery.event == "pull_request" or delivery.action == "deleted" or not _is_echo(delivery, app):
        return delivery.announced
    created = delivery.announced if delivery.action == "created" else ()
    return [replace(one, value="", at=None, own=True) for one in created]


def _is_about_a_head(delivery: Delivery) -> bool:
    return delivery.event in _CHECK_EVENTS and (delivery.event != "check_suite" or delivery.is_rerun)


def catch_stray_checks(connection: Connection, app: App, key: Key, head: str, after: int) -> None:
    """Make a pull request due if a check's delivery arrived before its head was stored.

    Such a delivery finds its pull request by the stored head, so it found none. `after` is the last serial
    from before the snapshot in which this head was first seen.
    """
    for delivery in deliveries.of_checks(connection, key.repo_id, head, after):
        if _is_about_a_head(delivery) and not _is_echo(delivery, app):
            work_queue.make_due(connection, key, cause=delivery.id)
            return


def _points_at(connection: Connection, delivery: Delivery) -> list[Key]:
    """Return the work that a delivery makes due."""
    event, repo_id = delivery.event, delivery.repo_id
    if event in _INSTALLATION_EVENTS:
        return [Key("installations")]
    if event in access_changes.LOSSES:
        return access_changes.sweeps_after(connection, delivery)
    if repo_id is None:
        return []
    # A new comment on the diff comes with its review's delivery, but an edit to one comes alone.
    edit_on_diff = (event, delivery.action) == ("pull_request_review_comment", "edited")
    if delivery.pull and (event in _PULL_EVENTS or delivery.is_rerun or edit_on_diff):
        return [Key("pull", repo_id, delivery.pull)]
    if delivery.commit and _is_about_a_head(delivery):
        numbers = pull_store.with_head(connection, repo_id, delivery.commit)
        if not numbers and candidate_branches.may_exist(connection, repo_id, delivery.commit):
            return [Key("land", repo_id)]
        branch = [Key("branch", repo_id)] if delivery.is_rerun else []
        return [*(Key("pull", repo_id, number) for number in numbers), *branch]
    return [Key("pushed", repo_id)] if event == "push" else []


def _store(
    connection: Connection, batch: Sequence[Delivery], app: App, bursts: Bursts, noted: Container[_Naming]
) -> tuple[bool, list[_Naming]]:
    """Store a batch of deliveries, and make their work due.

    Return whether any became due, and the repositories that were recorded and are not yet in `noted`.
    """
    due: dict[Key, str] = {}
    named: dict[_Naming, datetime] = {}
    added = deliveries.add(connection, batch)
    told = [(one.repo_id, change) for one in added if one.repo_id for change in _to_wait_for(one, app)]
    announcements.add(connection, told)
    for delivery in added:
        if delivery.installation is None or _is_echo(delivery, app) or _is_queue_push(delivery):
            continue
        if delivery.repo_id and (delivery.event, delivery.action) == ("repository", "privatized"):
            repos.raise_visibility_version(connection, delivery.repo_id)
        keys = _points_at(connection, delivery)
        if delivery.repo_id and delivery.repo and keys and keys[0].repo_id:
            named.setdefault((delivery.repo_id, delivery.repo, delivery.installation), delivery.received_at)
        if delivery.event == "push" and delivery.repo:
            replicas.announce_change(connection, push_to(delivery.repo))
        due |= dict.fromkeys(keys, delivery.id)
    # In order, so that two replicas never wait for each other's rows.
    for naming in (new := sorted(one for one in named if one not in noted)):
        repos.remember(connection, *naming, named[naming])
    bursts.forget_old(now := time.monotonic())
    for key, cause in due.items():
        timing = bursts.timing(key, now) if key.kind == "pull" else Timing(TOGETHER_SECONDS)
        work_queue.make_due(connection, key, timing.delay, cause, timing.postpones)
    return bool(due), new


@dataclass
class _Batch:
    deadline: float
    deliveries: list[Delivery] = field(default_factory=list)
    answers: list[asyncio.Future[str | None]] = field(default_factory=list)

    async def gather(self) -> None:
        """Wait briefly while deliveries keep joining, since a commit would compete with them for the GIL."""
        end, quiet = time.monotonic() + _GATHER_SECONDS, 0
        while quiet < _QUIET_TURNS and time.monotonic() < end:
            size = len(self.deliveries)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self.deliveries) == size else 0

    def answer(self, refusal: str | None) -> None:
        for answer in self.answers:
            if not answer.done():
                answer.set_result(refusal)


class Inbox:
    """Stores deliveries. Those that arrive together share one commit, and so one wait for the disk."""

    def __init__(self, db: Database, app: App, wake_workers: Wakeup) -> None:
        self._db = db
        self._app = app
        self._wake_workers = wake_workers
        self._next: _Batch | None = None
        self._committer: asyncio.Task[None] | None = None
        self._bursts = Bursts()
        self._noted: cachetools.TTLCache[_Naming, None] = cachetools.TTLCache(10_000, _NOTED_SECONDS)
        self._will_wake = False

    async def accept(self, delivery: Delivery) -> bool:
        """Store a delivery on disk, or raise StoreError before GitHub stops waiting.

        Return False, and keep nothing, if it is from an installation that is not served.
        """
        installation = delivery.installation
        if installation and await self._app.served.is_unserved(installation, delivery.account_id):
            return False
        loop = asyncio.get_running_loop()
        batch = self._next = self._next or _Batch(loop.time() + PROMPT_SECONDS)
        batch.deliveries.append(delivery)
        batch.answers.append(answer := loop.create_future())
        if self._committer is None or self._committer.done():
            self._committer = loop.create_task(self._commit_all(), context=Context())
        # Not a shared exception, whose traceback would keep every waiter's request in memory.
        if (refusal := await answer) is not None:
            raise StoreError(refusal)
        return True

    async def _commit_all(self) -> None:
        while batch := self._next:
            await batch.gather()
            self._next = None
            refusal: str | None = "the server is stopping"
            try:
                await self._commit(batch)
                refusal = None
            except StoreError as error:
                refusal = str(error)
            except Exception:
                log.exception(refusal := "storing deliveries failed")
            finally:
                batch.answer(refusal)

    async def _commit(self, batch: _Batch) -> None:
        # The batch before this one began earlier, so it has ended by this deadline.
        try:
            async with asyncio.timeout_at(batch.deadline):
                has_work, noted = await self._db.run_promptly(
                    _store, batch.deliveries, self._app, self._bursts, self._noted
                )
        except TimeoutError:
            raise StoreError("the database did not answer in time") from None
        self._noted.update(dict.fromkeys(noted))
        for delivery in batch.deliveries:
            # Other replicas find out when GitHub next refuses their token.
            if delivery.action == "new_permissions_accepted" and delivery.installation:
                self._app.forget_token(delivery.installation)
        if has_work and not self._will_wake:
            # None of it is due sooner, and each wake-up costs a read of the queue.
            self._will_wake = True
            asyncio.get_running_loop().call_later(TOGETHER_SECONDS, self._wake_now)

    def _wake_now(self) -> None:
        self._will_wake = False
        self._wake_workers()
