"""Gathers what the dashboard and `queue list` show of the merge queues."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from bot.model.queue.candidate_branches import CandidateBranch
from bot.model.queue.decision import Head, Purpose, QueueRun, Removal
from bot.model.queue.places import PlaceInLine
from bot.model.queue.records import QueueRecord
from bot.model.runs import Run
from bot.service.controls.targets import repo_id_of
from bot.service.pulls import queue_line
from bot.service.runs import store as run_store
from bot.store import candidate_branches, repos
from bot.store.tables import bookings, landings, merge_queues, progress, pulls, runs

RECENT = timedelta(days=7)
MAX_RUNS, MAX_BATCHES, MAX_PUT_OUT = 300, 12, 20


@dataclass(frozen=True)
class ShownRun:
    run: Run | QueueRun
    job: str
    id: str = ""
    """Empty for an outside check, which has `url` instead."""
    url: str = ""
    pull: int | None = None
    """The pull request whose own run it is."""
    chip_hours: float = 0
    """What it cost the queue. A pull request's or a branch's run would have been made without it."""

    @classmethod
    def of(cls, run: Run) -> "ShownRun":
        spent = run.result.chip_hours if run.result and run.request.tree else 0
        return cls(run, run.request.job, run.request.id, pull=run.pull, chip_hours=spent)


@dataclass
class ShownCandidate:
    """A candidate with all its runs, and the parts that were tested after it failed."""

    base: str
    heads: tuple[Head, ...]
    tree: str
    purpose: Purpose
    runs: list[ShownRun] = field(default_factory=list)
    parts: list["ShownCandidate"] = field(default_factory=list)
    present_state: str = ""
    """Its state in the latest plan, if it still matters."""

    @property
    def numbers(self) -> list[int]:
        return [number for number, _ in self.heads]

    @property
    def chip_hours(self) -> float:
        return sum(one.chip_hours for one in self.runs)

    @property
    def state(self) -> str:
        """`testing`, `passed`, `failed`, or `dropped` if it ended without a verdict."""
        if self.present_state:
            return self.present_state
        latest = {one.job: one.run.result for one in self.runs}.values()
        if any(
            one and one.conclusion in ("failure", "timed_out") and not one.infrastructure for one in latest
        ):
            return "failed"
        return "passed" if all(one and one.conclusion == "success" for one in latest) else "dropped"

    @property
    def family(self) -> list["ShownCandidate"]:
        """It and its parts, at every depth."""
        return [self, *(one for part in self.parts for one in part.family)]


@dataclass(frozen=True)
class PutOut:
    at: datetime
    reason: str
    removal: Removal


@dataclass(frozen=True)
class QueueView:
    repo_id: int
    record: QueueRecord
    line: list[PlaceInLine]
    batches: list[ShownCandidate]
    """Newest first. One that failed holds its splits."""
    put_out: list[PutOut]
    """The open pull requests whose heads the queue has put out, newest first."""
    titles: dict[int, tuple[str, str]]
    """The title and author of each pull request in the line, or put out."""
    landed: int
    chip_hours: float
    """Like `landed`, over the `RECENT` days."""

    @property
    def candidates(self) -> list[ShownCandidate]:
        """Those of the latest plan, oldest first."""
        return [one for batch in reversed(self.batches) for one in batch.family if one.present_state]


def records(
    connection: Connection, repo_ids: Collection[int], with_shadow: Collection[int]
) -> list[tuple[int, QueueRecord]]:
    """These repositories' queues, the longest first. One in shadow is left out unless in `with_shadow`."""
    own = merge_queues.c
    query = select(merge_queues).where(own.repo_id.in_(list(repo_ids))).order_by(own.repo_id, own.base)
    found = [(row.repo_id, row.record) for row in connection.execute(query)]
    allowed = [(id, record) for id, record in found if not record.in_shadow or id in with_shadow]
    return sorted(allowed, key=lambda one: (one[1].is_idle, -len(one[1].positions)))


def _candidates(
    record: QueueRecord, own: Iterable[Run], pushed: Iterable[CandidateBranch], counted: dict[str, Run]
) -> list[ShownCandidate]:
    """Group the queue's runs and outside checks by candidate, oldest first, and add the latest plan's."""
    tested = [(run.request.base_commit, run.request.heads, run.request.tree, ShownRun.of(run)) for run in own]
    tested += [
        (run.base, run.heads, run.tree, ShownRun(run, run.job, url=branch.url))
        for branch in pushed
        for run in branch.runs
    ]
    found: dict[tuple[tuple[Head, ...], str], ShownCandidate] = {}
    for base, heads, tree, run in sorted(tested, key=lambda one: one[-1].run.created_at):
        new = ShownCandidate(base, heads, tree, "batch" if heads else "base")
        found.setdefault((heads, tree), new).runs.append(run)
    for one in record.candidates:
        shown = found.setdefault(
            (one.heads, one.tree), ShownCandidate(one.base, one.heads, one.tree, "batch")
        )
        shown.purpose, shown.present_state = one.purpose, one.state
        listed = {run.id for run in shown.runs}
        shown.runs[:0] = [ShownRun.of(counted[id]) for id in one.runs if id in counted and id not in listed]
    return list(found.values())


def nested(candidates: Sequence[ShownCandidate]) -> list[ShownCandidate]:
    """Put each candidate under the latest failed one that it is part of. Return the rest, newest first."""
    batches, failed = [], list[ShownCandidate]()
    for one in candidates:
        wholes = (whole for whole in reversed(failed) if one.heads and set(one.heads) < set(whole.heads))
        if whole := next(wholes, None):
            whole.parts.append(one)
            if one.purpose == "batch":
                one.purpose = "repeat" if one.tree == whole.tree else "split"
        else:
            batches.append(one)
        if one.state == "failed":
            failed.append(one)
    return batches[::-1]


def _put_out(connection: Connection, repo_id: int, base: str) -> list[PutOut]:
    own = landings.c
    is_head = (pulls.c.repo_id == own.repo_id) & (pulls.c.pull == own.pull) & (pulls.c.head == own.commit)
    query = (
        select(own.at, own.reason, own.removal)
        .join(pulls, is_head & pulls.c.open)
        .where(own.repo_id == repo_id, own.state == "failed", own.base == base)
        .order_by(own.at.desc())
    )
    return [PutOut(*row) for row in connection.execute(query) if row.removal][:MAX_PUT_OUT]


def totals(connection: Connection, repo_id: int, base: str, now: datetime) -> tuple[int, float]:
    """How many pull requests the queue has landed lately, and the chip-hours of its runs."""
    own, booked = landings.c, bookings.c
    landed = select(func.count()).where(
        own.repo_id == repo_id, own.state == "landed", own.base == base, own.ticket.is_not(None)
    )
    spent = (
        select(func.sum(booked.seconds * booked.chips) / 3600)
        .join_from(runs, bookings, booked.run_id == runs.c.id)
        .where(runs.c.repo_id == repo_id, runs.c.queue == base, booked.ended_at >= now - RECENT)
    )
    return connection.scalar(landed.where(own.at >= now - RECENT)) or 0, float(connection.scalar(spent) or 0)


def view(connection: Connection, repo_id: int, record: QueueRecord, now: datetime) -> QueueView:
    line, put_out = (
        queue_line.present(connection, repo_id, record, now),
        _put_out(connection, repo_id, record.base),
    )
    own = run_store.of_queue(connection, repo_id, record.base, MAX_RUNS)
    pushed = candidate_branches.of_queue(connection, repo_id, record.base)
    counted = run_store.by_id(connection, [id for one in record.candidates for id in one.runs])
    batches = [
        batch
        for index, batch in enumerate(nested(_candidates(record, own, pushed, counted)))
        if index < MAX_BATCHES or any(one.present_state for one in batch.family)
    ]
    numbers = [*(one.number for one in line), *(one.removal.number for one in put_out)]
    named = select(progress.c.pull, progress.c.title, progress.c.author).where(
        progress.c.repo_id == repo_id, progress.c.pull.in_(numbers)
    )
    titles = {row.pull: (row.title, row.author) for row in connection.execute(named)}
    landed, chip_hours = totals(connection, repo_id, record.base, now)
    return QueueView(repo_id, record, line, batches, put_out, titles, landed, chip_hours)


def listing(connection: Connection, repo: str | None, now: datetime) -> list[tuple[str, QueueView]]:
    """The operator's view of one repository's queues, or of all, each with its repository's name."""
    names = repos.names(connection)
    ids = [one.id for one in repos.active(connection)] if repo is None else [repo_id_of(connection, repo)]
    return [(names[id], view(connection, id, record, now)) for id, record in records(connection, ids, ids)]
