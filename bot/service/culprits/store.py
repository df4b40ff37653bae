"""Stores hunts, and reads the runs that bear on them."""

import json
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Select, Text, select, type_coerce, update

from bot.model.culprits import Hunt, HuntFinding
from bot.model.runs import Run, RunRequest
from bot.service.runs import store as run_store
from bot.service.runs.store import NO_PART
from bot.store import statements, work_queue
from bot.store.tables import audit, hunts, landings, runs, trials

MAX_HUNTS = 500
MAX_FAILURES = 200
MAX_HISTORY = 200
MAX_HINTS = 500
_REQUEST, _RESULT = type_coerce(runs.c.request, Text), type_coerce(runs.c.result, Text)


def _asks(field: str, value: str) -> ColumnElement[bool]:
    return _REQUEST.contains(f'"{field}":{json.dumps(value, ensure_ascii=False)}', autoescape=True)


def _read(connection: Connection, ids: Select[str], most: int) -> list[Run]:
    newest = connection.scalars(ids.where(NO_PART).order_by(runs.c.serial.desc()).limit(most)).all()
    return list(run_store.by_id(connection, newest).values())


def recent(connection: Connection, repo_id: int) -> list[Hunt]:
    """The repository's newest hunts, oldest first."""
    query = select(hunts.c.record).where(hunts.c.repo_id == repo_id).order_by(hunts.c.serial.desc())
    return list(connection.scalars(query.limit(MAX_HUNTS)))[::-1]


def ended_since(connection: Connection, since: datetime) -> list[tuple[int, Hunt]]:
    query = select(hunts).where(hunts.c.ended_at >= since).order_by(hunts.c.ended_at, hunts.c.serial)
    return [(row.repo_id, row.record) for row in connection.execute(query)]


def add(connection: Connection, repo_id: int, hunt: Hunt) -> None:
    row = {"id": hunt.id, "repo_id": repo_id, "red_run": hunt.red_run, "record": hunt}
    statements.add_new(connection, hunts, [row])


def end(connection: Connection, hunt: Hunt, finding: HuntFinding, now: datetime) -> None:
    ended = replace(hunt, commits=(), trees=(), finding=finding, ended_at=now)
    connection.execute(update(hunts).where(hunts.c.id == hunt.id).values(record=ended, ended_at=now))


def failures_since(connection: Connection, repo_id: int, since: datetime) -> list[Run]:
    """The runs after a landing or on a schedule that have lately not passed."""
    ids = select(runs.c.id).where(
        runs.c.repo_id == repo_id,
        runs.c.ended_at >= since,
        run_store.is_of_branch(),
        ~_RESULT.startswith('{"conclusion":"success"'),
    )
    return [run for run in _read(connection, ids, MAX_FAILURES) if run.request.watches_branch]


def series_of(request: RunRequest) -> tuple[str, str, str]:
    return request.job, request.base, request.trigger


def history(connection: Connection, repo_id: int, like: RunRequest, most: int = MAX_HISTORY) -> list[Run]:
    """The newest runs of the same job on the same branch for the same trigger, oldest first."""
    same = map(_asks, ("job", "base", "trigger"), series_of(like))
    ids = select(runs.c.id).where(runs.c.repo_id == repo_id, run_store.is_of_branch(), *same)
    return [run for run in _read(connection, ids, most) if series_of(run.request) == series_of(like)]


def needs_of(connection: Connection, request: RunRequest) -> list[RunRequest] | None:
    """The requests of all that a run needed, directly or not. None if one is no longer stored."""
    found, wanted = dict[str, RunRequest](), {id for _, id in request.needs}
    while wanted:
        level = run_store.by_id(connection, wanted)
        if len(level) < len(wanted):
            return None
        found |= {id: run.request for id, run in level.items()}
        wanted = {id for run in level.values() for _, id in run.request.needs} - set(found)
    return list(found.values())


def on_trees(connection: Connection, repo_id: int, job: str, trees: Collection[str]) -> list[tuple[str, Run]]:
    """The job's trusted runs on these trees, whatever asked for them, each with its tree."""
    query = select(trials.c.run_id, trials.c.tree).where(
        trials.c.repo_id == repo_id, trials.c.job == job, trials.c.tree.in_(trees)
    )
    tested = {row.run_id: row.tree for row in connection.execute(query.limit(MAX_HINTS))}
    return [
        (tested[id], run) for id, run in run_store.by_id(connection, tested).items() if run.request.trusted
    ]


def show(connection: Connection, run: Run, finding: HuntFinding) -> None:
    """Put a finding on a failed run, and have its check written again."""
    if run.result and run.result.culprit != finding:
        changed = {"result": replace(run.result, culprit=finding), "reported": False}
        connection.execute(update(runs).where(runs.c.id == run.request.id).values(changed))
        work_queue.make_due(connection, work_queue.Key("branch", run.repo_id))


def landed_with(connection: Connection, repo_id: int, branch: str, commit: str) -> list[int]:
    """The pull requests that the bot landed as this commit."""
    own = landings.c
    query = select(own.pull).where(own.repo_id == repo_id, own.base == branch, own.landed_as == commit)
    return list(connection.scalars(query.distinct()))


def exported_from(connection: Connection, repo_id: int, branch: str, commit: str) -> str:
    """What the audit trail says of the internal commit behind a public one. It must never be made public."""
    once = f"export:{repo_id}:{branch}:{commit}"
    return connection.scalar(select(audit.c.detail).where(audit.c.once == once)) or ""
