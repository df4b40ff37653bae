"""Finds the attempt that a pod's request is for, whichever replica follows its run."""

import asyncio
from dataclasses import replace

import cachetools

from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.placement import assignment_for
from bot.jobs.kubernetes.pod_session import STATE, Busy, PodAttempt, PodSession, Subject
from bot.jobs.request import InfrastructureDown, Unrunnable


class PodSessions:
    def __init__(self, config: ServerConfig, keeper: ArtifactStore, linger: float) -> None:
        self._config, self._keeper, self._linger = config, keeper, linger
        self.followed: dict[str, PodSession] = {}
        """Those of the runs that this replica follows, by key."""
        self._others: cachetools.LRUCache[str, PodSession] = cachetools.LRUCache(256)

    def _job(self, subject: Subject) -> Job:
        assignment = assignment_for(self._config, subject.work, subject.rehearsal)
        return replace(Job.with_secrets(subject.work, assignment, self._keeper.files), number=subject.number)

    async def _of_another(self, attempt: PodAttempt) -> PodSession:
        if attempt.subject is None or not self._keeper.is_shared:
            raise Busy
        if (transfer := self._others.get(attempt.name)) is None:
            try:
                job = await asyncio.to_thread(self._job, attempt.subject)
            except (Unrunnable, InfrastructureDown):
                raise Busy from None  # This replica's server file may be older or newer than the others'.
            made = PodSession(job, attempt, self._linger, self._keeper)
            transfer = self._others.setdefault(attempt.name, made)
        transfer.learn(attempt)
        return transfer

    async def find(self, key: str, token: str) -> PodSession | None:
        """The live attempt that the token is for. Raises Busy if this replica cannot serve it yet."""
        if (transfer := self.followed.get(key)) and transfer.accepts(token):
            await transfer.refresh()
            if transfer.accepts(token):
                return transfer
        stored = await self._keeper.journal.load(STATE, key, PodAttempt)
        if stored and stored.has_token(token):
            return await self._of_another(stored)
        # What an older version wrote reaches the journal when the run loop starts.
        older = await asyncio.to_thread(self._keeper.files.run(key).load, STATE, PodAttempt)
        if older and older.has_token(token):
            raise Busy
        return None
