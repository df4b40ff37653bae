"""Finds the attempt that a pod's request is for, whichever replica follows its run."""

import asyncio
from dataclasses import replace

import cachetools

from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job
from bot.jobs.kubernetes.pod_session import STATE, Busy, PodAttempt, PodSession, StoredWork
from bot.jobs.request import InfrastructureDown, Unrunnable


class PodSessions:
    def __init__(self, config: ServerConfig, store: ArtifactStore, linger: float) -> None:
        self._config, self._store, self._linger = config, store, linger
        self.followed: dict[str, PodSession] = {}
        """The sessions of the runs that this replica follows, by run key."""
        self._others: cachetools.LRUCache[str, PodSession] = cachetools.LRUCache(256)

    def _job(self, stored: StoredWork) -> Job:
        return replace(Job.with_secrets(self._config, stored.work, self._store.files), number=stored.number)

    async def _of_another(self, attempt: PodAttempt) -> PodSession:
        if attempt.subject is None or not self._store.is_shared:
            raise Busy
        if (session := self._others.get(attempt.name)) is None:
            try:
                job = await asyncio.to_thread(self._job, attempt.subject)
            except (Unrunnable, InfrastructureDown):
                raise Busy from None  # This replica's server file may be older or newer than the others'.
            if attempt.logged and await self._store.logs.read(job.work.request.id) is None:
                # The run began before the object store was named, so its log so far is only on this disk.
                await self._store.logs.publish(job.work.request.id)
            made = PodSession(job, attempt, self._linger, self._store)
            session = self._others.setdefault(attempt.name, made)
        session.learn(attempt)
        return session

    async def find(self, key: str, token: str) -> PodSession | None:
        """The live attempt that the token is for. Raises Busy if this replica cannot serve it yet."""
        if (session := self.followed.get(key)) and session.accepts(token):
            await session.refresh()
            if session.accepts(token):
                return session
        stored = await self._store.journal.load(STATE, key, PodAttempt)
        if stored and stored.has_token(token):
            return await self._of_another(stored)
        return None
