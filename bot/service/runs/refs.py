"""Reads the branches, tags and commits that `decide_branch` needs, and stores which have been seen."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, select

from bot.config.rules.jobs import JobRule
from bot.config.rules.schema import RULE_FILE
from bot.git import GitError, Repository
from bot.github.errors import GitHubError, RateLimited
from bot.github.refs import Refs
from bot.model.branch import RefFacts
from bot.model.digests import digest
from bot.model.pulls import Repo
from bot.model.refs import HEADS, ManualStart, Ref, SeenRefs, name_under
from bot.policy.branches import refs as policy
from bot.policy.branches.manual import BadStart, checks_named
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook
from bot.store import statements
from bot.store.tables import seen_refs


def seen(connection: Connection, repo_id: int) -> SeenRefs:
    return connection.scalar(select(seen_refs.c.record).filter_by(repo_id=repo_id)) or SeenRefs()


def set_seen(connection: Connection, repo_id: int, record: SeenRefs) -> None:
    statements.put(connection, seen_refs, {"repo_id": repo_id, "record": record})


@dataclass(frozen=True)
class _Reading:
    context: RepoContext
    repo: Repo
    rulebook: Rulebook
    refs: Refs

    def with_secrets(self, names: Iterable[str], jobs: Iterable[str]) -> set[str]:
        """Pick the branches, besides the default one, on which one of these jobs would have credentials."""
        patterns = policy.secret_patterns(self.rulebook.rules.all_jobs, jobs)
        named = {name for name in names if policy.is_named(patterns, name_under(HEADS, name))}
        return named - {policy.default_tip(self.repo).name}

    async def open_among(self, names: Collection[str]) -> set[str]:
        """Pick the branches that are easier to push to than the default one, which can change the rules."""
        if not (names and await self.refs.has_protection(self.repo.default_branch)):
            return set()
        return {
            name
            for name in names
            if not policy.is_closed(await self.refs.rule_types(name_under(HEADS, name)))
        }

    async def _placed(self, ref: Ref, jobs: Sequence[JobRule]) -> Ref:
        """Find out which branches' lines the ref is on, where one of these jobs' trust hangs on it."""
        default = policy.default_tip(self.repo)
        if ref.commit == default.commit:
            return replace(ref, on_mainline=True)
        every_job = self.rulebook.rules.all_jobs
        ref = replace(ref, is_open=bool(await self.open_among(self.with_secrets([ref.name], every_job))))
        if all(policy.is_trusted(rule, ref) for rule in jobs):
            return ref
        patterns = sorted({pattern for rule in jobs for pattern in rule.branches})
        # The default branch is read again, since one push may have brought both a tag and its commit.
        listed = await self.refs.matching([default.name, *(HEADS + pattern for pattern in patterns)])
        mainline = [listed.get(default.name, default.commit)]
        for name in await self.open_among(self.with_secrets(listed, every_job)):
            del listed[name]
        lines = {
            pattern: [
                tip for name, tip in listed.items() if policy.is_named([pattern], name_under(HEADS, name))
            ]
            for pattern in patterns
        }

        def place(git: Repository) -> Ref:
            def is_behind(tips: list[str]) -> bool:
                history = git.line(
                    "rev-list", "--first-parent", "--stdin", stdin="\n".join([*tips, ""]).encode()
                )
                return ref.commit in history.split()

            if is_behind(mainline):
                return replace(ref, on_mainline=True)
            return replace(
                ref, on_lines=tuple(one for one, tips in lines.items() if tips and is_behind(tips))
            )

        commits = list({*mainline, *(tip for tips in lines.values() for tip in tips)})
        return await self.context.with_commits(self.repo, commits, place)

    async def _on_tip(self, names: Sequence[str]) -> list[str]:
        """Pick the refs that are on the default branch's tip. The API would take a call for each tag."""
        if not names:
            return []
        remote, tip = await self.context.remote(self.repo), self.repo.default_commit
        listed = await self.context.with_commits(
            self.repo,
            [tip],
            lambda git: git.run("ls-remote", "--heads", "--tags", "--", remote.url, remote=remote),
        )
        pairs = (line.partition("\t") for line in listed.decode(errors="replace").split("\n"))
        return sorted({name.removesuffix("^{}") for commit, _, name in pairs if commit == tip} & set(names))

    async def watched(self, before: SeenRefs, live_since: datetime | None) -> RefFacts:
        jobs, files = self.rulebook.rules.jobs.values(), self.rulebook.files
        patterns = policy.watched(jobs, self.repo)
        rule_file = digest(files.content.hex() if files.name == RULE_FILE else "")
        now = policy.seen_now(before, patterns, await self.refs.matching(patterns), live_since, rule_file)
        names = [*policy.moved(before, now), *await self._on_tip(policy.newly_watched(before, now))]
        names = [name for name in names if name != policy.default_tip(self.repo).name]
        if len(names) > policy.MAX_MOVED:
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
            rules = self.rulebook.rules
            jobs = [rules.all_jobs[name] for name in checks_named(rules, start.job)]
        except BadStart:
            return ()
        return tuple([await self._placed(ref, jobs) for ref in await self.refs.named(start.ref)])


async def read(
    context: RepoContext,
    repo: Repo,
    rulebook: Rulebook,
    before: SeenRefs,
    starts: Sequence[ManualStart],
    live_since: datetime | None,
) -> RefFacts:
    """Read the watched refs, and those of these starts. What fails is noted, and holds nothing else up."""
    reading, unread = _Reading(context, repo, rulebook, Refs(context.client, repo.name)), []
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
    scheduled = [name for name, rule in rulebook.rules.all_jobs.items() if rule.schedule]
    open_branches = reading.with_secrets(facts.now.targets, scheduled)
    try:
        open_branches = await reading.open_among(open_branches)
    except RateLimited:
        raise
    except GitHubError as error:
        unread.append(f"the branches' rules: {error}")
    return replace(facts, meant=meant, unread=tuple(unread), open_branches=frozenset(open_branches))
