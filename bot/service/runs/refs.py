"""Reads the branches, tags and commits that `decide_branch` needs, and stores which have been seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, delete, select

from bot.config.rules.jobs import JobRule
from bot.config.rules.schema import Rules
from bot.git import GitError, Repository
from bot.github.errors import GitHubError, RateLimited
from bot.github.refs import Refs
from bot.model.branch import RefFacts
from bot.model.pulls import Repo
from bot.model.refs import ManualStart, Ref, SeenRefs
from bot.policy import refs as policy
from bot.policy.manual import BadStart, checks_named
from bot.service.runtime.context import RepoContext
from bot.store import statements
from bot.store.tables import seen_refs


def seen(connection: Connection, repo_id: int) -> SeenRefs:
    return connection.scalar(select(seen_refs.c.record).filter_by(repo_id=repo_id)) or SeenRefs()


def set_seen(connection: Connection, repo_id: int, record: SeenRefs) -> None:
    if record.patterns:
        statements.put(connection, seen_refs, {"repo_id": repo_id, "record": record})
    else:
        connection.execute(delete(seen_refs).filter_by(repo_id=repo_id))


@dataclass(frozen=True)
class _Reading:
    context: RepoContext
    repo: Repo
    rules: Rules
    refs: Refs

    async def _placed(self, ref: Ref, jobs: Sequence[JobRule]) -> Ref:
        """Find out if the ref is on the default branch's line, where one of these jobs' trust hangs on it."""
        tip = self.repo.default_commit
        if ref.commit == tip:
            return replace(ref, on_mainline=True)
        if all(policy.is_trusted(rule, ref) for rule in jobs):
            return ref

        def is_on_line(git: Repository) -> bool:
            return ref.commit in git.line("rev-list", "--first-parent", tip).split()

        return replace(ref, on_mainline=await self.context.with_commits(self.repo, [tip], is_on_line))

    async def watched(self, before: SeenRefs, live_since: datetime | None) -> RefFacts:
        jobs = self.rules.jobs.values()
        patterns = policy.watched(jobs, self.repo)
        now = policy.seen_now(before, patterns, await self.refs.matching(patterns), live_since)
        names = [name for name in policy.moved(before, now) if name != policy.default_tip(self.repo).name]
        if len(names) > policy.MOST_MOVED:
            return RefFacts(before, now, passed_over=tuple(names))
        moved = []
        for name in names:
            if commit := await self.refs.commit_of(now.targets[name]):
                ref = Ref(name, commit)
                on_tag = [one for one in jobs if one.runs_on("tag") and policy.covers(one, self.repo, ref)]
                moved.append(await self._placed(ref, on_tag if ref.tag else ()))
        return RefFacts(before, now, tuple(moved))

    async def meant_by(self, start: ManualStart) -> tuple[Ref, ...]:
        if not start.ref:
            return (policy.default_tip(self.repo),)
        try:
            jobs = [self.rules.all_jobs[name] for name in checks_named(self.rules, start.job)]
        except BadStart:
            return ()
        return tuple([await self._placed(ref, jobs) for ref in await self.refs.named(start.ref)])


async def read(
    context: RepoContext,
    repo: Repo,
    rules: Rules,
    before: SeenRefs,
    starts: Sequence[ManualStart],
    live_since: datetime | None,
) -> RefFacts:
    """Read the watched refs, and those of these starts. What fails is noted, and holds nothing else up."""
    reading, unread = _Reading(context, repo, rules, Refs(context.client, repo.name)), []
    facts, meant = RefFacts(before, before), {}
    for start in (None, *starts):
        try:
            if start is None:
                facts = await reading.watched(before, live_since)
            else:
                meant[start.id] = await reading.meant_by(start)
        except RateLimited:
            raise
        except (GitHubError, GitError) as error:
            unread.append(f"{start.ref if start else 'the branches and tags'}: {error}")
    return replace(facts, meant=meant, unread=tuple(unread))
