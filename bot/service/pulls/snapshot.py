"""Evaluates a pull request: reads a snapshot, decides, and reads whatever else the decision asks for.

It writes nothing to GitHub, and to the database only the copy of a long timeline.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import cachetools
from sqlalchemy import Connection

from bot.config.rules import codeowners
from bot.config.rules.attributes import attribute_paths, mark_generated
from bot.config.rules.schema import RULE_FILE, Rules
from bot.git import GitError
from bot.git.changes import changed_files
from bot.github.errors import GitHubError, Gone, RateLimited
from bot.github.reader import MAX_LISTED_FILES
from bot.model.deliveries import Delivery
from bot.model.modes import FEATURES, EffectiveModes
from bot.model.people import Account
from bot.model.plan import Plan
from bot.model.pulls import ChangedFile, Event, Pull, Repo
from bot.model.records import Records
from bot.model.snapshot import ProposedJob, ProposedRules, Question, Snapshot
from bot.policy.decide import decide, first_questions
from bot.policy.impact import impact
from bot.policy.runs.try_jobs import proposed_jobs
from bot.service.cla.agreements import OfferedAgreements
from bot.service.controls import mode_store
from bot.service.pulls import merge_groups, queue_line, records, stacks
from bot.service.pulls import store as pull_store
from bot.service.pulls.facts import answer, with_all_commits
from bot.service.pulls.memberships import Memberships
from bot.service.pulls.store import Seen
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook, rules_at, rules_in_force
from bot.store import deliveries
from bot.store.repos import KnownRepo

MAX_PREVIEWED_PULLS = 500
MAX_PREVIEW_SECONDS = 20
MAX_ATTRIBUTE_FILES = 2000


@dataclass(frozen=True)
class SnapshotSources:
    """What a snapshot draws on besides its repository."""

    memberships: Memberships
    offered: OfferedAgreements
    proposals: cachetools.LRUCache[tuple[int, int, str, str, str], ProposedRules] = field(
        default_factory=lambda: cachetools.LRUCache(200)
    )
    """The previews of changed rule files, which are slow to work out."""


@dataclass(frozen=True)
class Evaluation:
    """A pull request's snapshot, the rules in force, and the plan that was made from them."""

    snapshot: Snapshot
    rulebook: Rulebook
    plan: Plan
    seen: pull_store.Seen | None
    unread: tuple[str, ...]
    """What could not be read, and is worth another try."""
    modes: EffectiveModes
    """The modes under which the plan was made. The plan covers only the live features."""


def _rerun(delivery: Delivery) -> Event:
    sender = Account(delivery.sender_id, delivery.sender) if delivery.sender_id and delivery.sender else None
    text = delivery.subject or ""
    return Event(f"rerun:{delivery.id}", "rerun", delivery.received_at, sender, text, commit=delivery.commit)


@dataclass(frozen=True)
class _Recalled:
    """The part of a snapshot that comes from our database."""

    seen: pull_store.Seen | None
    modes: EffectiveModes
    records: Records
    reruns: list[Event]
    queued: str | None
    """The merge queue's commit."""


def _recall(connection: Connection, known: KnownRepo, pull: Pull, app_id: int, now: datetime) -> _Recalled:
    seen = pull_store.find(connection, known.id, pull.number)
    told = deliveries.about_commit(connection, known.id, pull.head)
    sightings = [one.received_at for one in told if one.pull == pull.number and not one.is_rerun]
    seen_at = head_seen_at(pull, seen, sightings, now)
    reruns = [
        _rerun(one)
        for one in told
        if one.is_rerun and one.app_id == app_id and one.pull in (None, pull.number)
    ]
    group = deliveries.last_merge_group(connection, known.id, pull.number)
    queued = (
        group.commit
        if group and group.action == "checks_requested" and group.received_at >= seen_at
        else None
    )
    stored = records.load(connection, known, pull, seen_at, seen.board_column if seen else None)
    actions = {one.action for one in told if (one.event, one.pull) == ("pull_request", pull.number)}
    if "opened" in actions and "synchronize" not in actions:
        stored = replace(stored, opened_with_head=True)
    # Read after the timeline, so that an act made just after going live is not judged as in shadow.
    modes = mode_store.find(connection, known.id)
    stored = queue_line.with_place(connection, known.id, pull, stored, modes, now)
    return _Recalled(seen, modes, stored, reruns, queued)


async def _files(context: RepoContext, repo: Repo, pull: Pull) -> tuple[ChangedFile, ...] | None:
    files = pull.files
    # GitHub lists only so many, and the count is zero once it has given up on a huge diff.
    if files is None and not 0 < pull.file_count < MAX_LISTED_FILES:
        commits = [pull.base_commit, pull.head]
        try:
            changes = await context.with_commits(repo, commits, lambda git: changed_files(git, *commits))
        except GitError:
            return None
        files = tuple(ChangedFile(*change) for change in changes)
    return files


async def _with_base_files(context: RepoContext, repo: Repo, pull: Pull) -> tuple[Pull, str]:
    """Mark the generated files and read CODEOWNERS, both as the base branch has them."""
    files = await _files(context, repo, pull)
    attributes = sorted(attribute_paths(files or ()), key=lambda path: path.count("/"))[:MAX_ATTRIBUTE_FILES]
    found = await context.files(pull.base_commit, *codeowners.LOCATIONS, RULE_FILE, *attributes)
    if files is not None:
        pull = replace(pull, files=mark_generated(files, found), file_count=len(files))
    return pull, codeowners.choose(found)


async def _with_commits(context: RepoContext, repo: Repo, pull: Pull, rulebook: Rulebook) -> Pull:
    lacking = pull.state == "open" and pull.commits is None and rulebook.rules.cla.agreement
    return await with_all_commits(context, repo, pull) if lacking else pull


async def completed(context: RepoContext, repo: Repo, pull: Pull, rulebook: Rulebook) -> tuple[Pull, str]:
    """Add all that these rules need to an open pull request. Also return the CODEOWNERS text."""
    pull, owners = await _with_base_files(context, repo, pull)
    return await _with_commits(context, repo, pull, rulebook), owners


async def _proposed_jobs(
    context: RepoContext, repo: Repo, pull: Pull, proposed: Rules, in_force: Rules
) -> tuple[ProposedJob, ...]:
    """Describe a pull request's own jobs. It has not changed one that is still as it was when it branched."""
    jobs, commits = await asyncio.to_thread(proposed_jobs, proposed, in_force), [pull.base_commit, pull.head]
    if any(job.differs for job in jobs):
        with suppress(GitError):
            if fork_point := await context.with_commits(repo, commits, lambda git: git.merge_base(*commits)):
                before = await rules_at(context, repo, fork_point)
                return await asyncio.to_thread(proposed_jobs, proposed, in_force, before.rules)
    return jobs


async def _proposal(
    context: RepoContext, sources: SnapshotSources, repo: Repo, pull: Pull, rulebook: Rulebook
) -> ProposedRules | None:
    """Preview how a change to the rule file would affect the other open pull requests."""
    if pull.state != "open" or not pull.touches(RULE_FILE):
        return None
    proposed = await rules_at(context, repo, pull.head)
    if proposed.problems:
        return ProposedRules(proposed.problems)
    key = (repo.id, pull.number, pull.head, proposed.files.digest, rulebook.files.digest)
    if (proposal := sources.proposals.get(key)) is None:
        # The snapshots are the stored ones, so that nobody can spend the API budget by editing the rules.
        others, total = await context.db.run(
            pull_store.last_snapshots, repo.id, pull.number, MAX_PREVIEWED_PULLS
        )
        deadline = time.monotonic() + MAX_PREVIEW_SECONDS
        impacts = await asyncio.to_thread(
            lambda: [
                impact(other, rulebook.rules, proposed.rules)
                for other in others
                if time.monotonic() < deadline
            ]
        )
        jobs = await _proposed_jobs(context, repo, pull, proposed.rules, rulebook.rules)
        proposal = ProposedRules((), tuple(filter(None, impacts)), len(impacts), total, jobs)
        sources.proposals[key] = proposal
    return proposal


async def _with_all_review_comments(context: RepoContext, repo: Repo, pull: Pull) -> Pull:
    """Add the comments of older reviews to the pull request.

    They cost calls, so they are read only to land, or to learn what stopped a landing.
    """
    if pull.state == "open" and pull.more_review_comments:
        comments = await context.reader.review_comments(repo, pull)
        return replace(pull, review_comments=comments, more_review_comments=False)
    return pull


def _asks_to_land_again(snapshot: Snapshot, plan: Plan) -> bool:
    """Whether the plan repeats a landing that was withdrawn, perhaps for a stop that this snapshot lacks."""
    wanted = plan.entries.landing
    if wanted is None or wanted.state != "wanted":
        return False
    return any((one.commit, one.state) == (wanted.commit, "withdrawn") for one in snapshot.records.landings)


async def _snapshot(
    context: RepoContext, sources: SnapshotSources, number: int, final: bool
) -> tuple[Snapshot, Rulebook, _Recalled]:
    repo, pull = await context.reader.pull(number, whole=final)
    now = context.now()
    if repo.id != context.known.id or repo.archived:
        raise Gone(f"{repo.name} is archived, or its name has passed to another repository")
    owners = ""
    if pull.state == "open":
        pull, owners = await _with_base_files(context, repo, pull)
    rulebook = await rules_in_force(context, repo)
    pull = await _with_commits(context, repo, pull, rulebook)
    ours = await context.db.run(_recall, context.known, pull, context.app_id, now)
    if pull.conflicting is None and ours.seen and ours.seen.conflicting:
        # GitHub forgets its answer whenever the base moves. Until it has a new one, git is asked.
        pull = replace(pull, conflicting=True)
    if final:
        pull = await _with_all_review_comments(context, repo, pull)
    queued = ours.queued if pull.state == "open" else None
    snapshot = Snapshot(
        now=now,
        bot_login=context.bot_login,
        repo=repo,
        pull=replace(
            pull, timeline=tuple(sorted([*pull.timeline, *ours.reruns], key=lambda event: event.at))
        ),
        records=ours.records,
        codeowners=owners,
        agreements=sources.offered(repo.name),
        public_url=context.public_url,
        rule_problems=rulebook.problems,
        proposal=await _proposal(context, sources, repo, pull, rulebook),
        queue_entry=await merge_groups.read_entry(context, repo, pull, queued) if queued else None,
        final=final,
        dormant=tuple(one for one in FEATURES if not ours.modes.is_live(one)),
        went_live=ours.modes.went_live,
        parent=await stacks.read_parent(
            context, repo, pull, rulebook.rules, bool(ours.seen and ours.seen.open)
        ),
    )
    return snapshot, rulebook, ours


async def settle(
    context: RepoContext, memberships: Memberships, snapshot: Snapshot, rules: Rules
) -> tuple[Snapshot, Plan, tuple[str, ...]]:
    """Decide, reading each fact that the decision asks for. Also return what could not be read."""
    failed: dict[Question, str] = {}
    questions = list(first_questions(snapshot, rules))
    while True:
        answers = dict(snapshot.answers)
        for question in questions:
            try:
                answers[question.key] = await answer(context, memberships, snapshot, question)
            except RateLimited:
                raise
            except (GitHubError, GitError) as error:
                failed[question] = f"{question.kind} {question.subject}: {error}"
        snapshot = replace(snapshot, answers=answers)
        plan = await asyncio.to_thread(decide, snapshot, rules)
        if not (questions := [question for question in plan.questions if question not in failed]):
            return snapshot, plan, tuple(failed.values())


async def evaluate(
    context: RepoContext, sources: SnapshotSources, number: int, final: bool = False
) -> Evaluation:
    """Read a pull request and make its plan. `final` reads it in full, as a landing needs."""
    snapshot, rulebook, ours = await _snapshot(context, sources, number, final)
    snapshot, plan, unread = await settle(context, sources.memberships, snapshot, rulebook.rules)
    pull = snapshot.pull
    if pull.more_review_comments and _asks_to_land_again(snapshot, plan):
        pull = await _with_all_review_comments(context, snapshot.repo, pull)
        snapshot, plan, unread = await settle(
            context, sources.memberships, replace(snapshot, pull=pull), rulebook.rules
        )
    lacks_commits = pull.commits is None and (pull.commit_count <= 250 or rulebook.rules.cla.agreement)
    if pull.state == "open" and (pull.files is None or lacks_commits):
        unread += ("the changed files" if pull.files is None else "the commits",)
    return Evaluation(snapshot, rulebook, plan, ours.seen, unread, ours.modes)


def head_seen_at(pull: Pull, seen: Seen | None, delivered: Sequence[datetime], now: datetime) -> datetime:
    """Return when we first saw this head, ignoring any time before it was force-pushed away.

    `delivered` are the times of the deliveries that named it, and `now` is that of this snapshot.
    """
    forced = [event for event in pull.timeline if event.kind == "force_pushed"]
    away = [event.at for event in forced if event.commit != pull.head]
    earliest = max(away) + timedelta(seconds=1) if away else pull.created_at
    # GitHub dates the last update itself, and that is no earlier than the push.
    sights = [max(now, pull.updated_at, earliest)]
    if seen and seen.head == pull.head:
        sights.append(seen.head_seen_at)
    # A plain push can bring back a head that was forced away, and has no date of its own. A delivery from
    # the head's first stay would pass for that push if our clock was ahead at the time.
    if not forced or forced[-1].commit == pull.head:
        sights += delivered
    return min(at for at in sights if not away or at >= earliest)
