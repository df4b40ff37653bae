"""Storing deliveries, and making due what each one points at, in one transaction."""

import asyncio
from collections.abc import Sequence
from contextvars import Context
from datetime import datetime

from sqlalchemy import Connection

from bot.github.app import App
from bot.model.deliveries import Delivery
from bot.service.context import Service
from bot.service.news import push_to
from bot.store import changes, deliveries, private_signs, pulls, queue, repos
from bot.store.database import PROMPT_SECONDS, StoreError
from bot.store.queue import Key

# Events come in bursts: opening a pull request with ten labels sends eleven.
BURST_SECONDS = 0.1
_PULL_EVENTS = ("pull_request", "pull_request_review", "issue_comment", "merge_group")
_CHECK_EVENTS = ("check_run", "check_suite", "status")
_INSTALLATION_EVENTS = ("installation", "installation_repositories", "repository")


def _is_echo(delivery: Delivery, app: App) -> bool:
    """The bot's own label, comment or check changes nothing that its plan did not allow for."""
    if delivery.event in _CHECK_EVENTS:
        return delivery.app_id is not None and delivery.app_id == app.id and not delivery.is_rerun
    own = delivery.sender is not None and delivery.sender == app.login
    return own and (delivery.event == "issue_comment" or delivery.action in ("labeled", "unlabeled"))


def _points_at(connection: Connection, delivery: Delivery) -> list[Key]:
    event, repo_id = delivery.event, delivery.repo_id
    if event in _INSTALLATION_EVENTS:
        return [Key("installations")]
    if repo_id is None:
        return []
    if delivery.pull and (event in _PULL_EVENTS or delivery.is_rerun):
        return [Key("pull", repo_id, delivery.pull)]
    if event in _CHECK_EVENTS and delivery.commit and (event != "check_suite" or delivery.is_rerun):
        numbers = pulls.with_head(connection, repo_id, delivery.commit)
        branch = [Key("branch", repo_id)] if delivery.is_rerun else []
        return [*(Key("pull", repo_id, number) for number in numbers), *branch]
    return [Key("pushed", repo_id)] if event == "push" else []


def _store(connection: Connection, batch: Sequence[Delivery], app: App) -> None:
    due: dict[Key, str] = {}
    named: dict[int, tuple[str, int, datetime]] = {}
    for delivery in deliveries.add(connection, batch):
        if delivery.installation is None or _is_echo(delivery, app):
            continue
        if delivery.repo_id and (delivery.event, delivery.action) == ("repository", "privatized"):
            private_signs.add(connection, delivery.repo_id)
        keys = _points_at(connection, delivery)
        if delivery.repo_id and delivery.repo and keys and keys[0].repo_id:
            named.setdefault(delivery.repo_id, (delivery.repo, delivery.installation, delivery.received_at))
        if delivery.event == "push" and delivery.repo:
            changes.announce(connection, push_to(delivery.repo))
        due |= dict.fromkeys(keys, delivery.id)
    # In order, so that two replicas never wait for each other's rows.
    for repo_id in sorted(named):
        repos.remember(connection, repo_id, *named[repo_id])
    for key, cause in due.items():
        queue.make_due(connection, key, BURST_SECONDS, cause)


class Inbox:
    """Deliveries that arrive while one commit is under way share the next, and so its wait for the disk."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: list[Delivery] = []
        self._next_commit: asyncio.Task[StoreError | None] | None = None
        self._committing = asyncio.Lock()

    async def accept(self, delivery: Delivery) -> None:
        """Returns once the delivery is on disk, or raises StoreError before GitHub stops waiting."""
        self._waiting.append(delivery)
        if self._next_commit is None:
            self._next_commit = asyncio.create_task(self._commit(), context=Context())
        if error := await asyncio.shield(self._next_commit):
            raise StoreError(str(error))

    async def _commit(self) -> StoreError | None:
        # The commit before this one began earlier, so it has let go of the lock by this deadline.
        deadline = asyncio.get_running_loop().time() + PROMPT_SECONDS
        async with self._committing:
            batch, self._waiting, self._next_commit = self._waiting, [], None
            try:
                async with asyncio.timeout_at(deadline):
                    await self._service.db.run_promptly(_store, batch, self._service.app)
            except TimeoutError:
                return StoreError("the database did not answer in time")
            except StoreError as error:
                return error
        self._service.stir()
        return None
