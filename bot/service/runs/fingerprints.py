"""Stores what each run tested, and finds the runs that tested the same thing."""

from dataclasses import replace

from sqlalchemy import Connection, delete, select

from bot.model.runs import Run
from bot.model.scheduling import RunFingerprint
from bot.service.runs import store as run_store
from bot.store import tables
from bot.store.database import insert
from bot.store.tables import trials

MAX_RECALLED = 100
MAX_SEARCHED_ON_BRANCH = 2000
# Asked for `state` or ordered by `serial`, SQLite reads every run that has ever ended.
_OF_JOB = (
    select(trials)
    .join(tables.runs, tables.runs.c.id == trials.c.run_id)
    .where(tables.runs.c.ended_at.is_not(None))
    .order_by(tables.runs.c.ended_at.desc(), tables.runs.c.serial.desc())
    .limit(MAX_RECALLED)
)


def record(connection: Connection, run: Run, fingerprint: RunFingerprint, resumed: bool) -> None:
    """Store what a run tests. If a restart changed its settings midway, its pass is never reused."""
    if resumed:
        stored = connection.scalar(select(trials.c.reuse_key).where(trials.c.run_id == run.request.id))
        fingerprint = fingerprint if stored == fingerprint.reuse_key else replace(fingerprint, reuse_key=None)
    keys = {"run_id": run.request.id, "repo_id": run.repo_id, "job": run.request.job}
    new = insert(connection, trials).values(keys | vars(fingerprint))
    connection.execute(new.on_conflict_do_update(index_elements=["run_id"], set_=vars(fingerprint)))


def forget(connection: Connection, run: Run) -> None:
    """Delete a run's fingerprint, when it is no longer certain what the run tests."""
    connection.execute(delete(trials).where(trials.c.run_id == run.request.id))


def on_tree(connection: Connection, run: Run, tree: str) -> list[tuple[RunFingerprint, Run]]:
    """Return the same job's ended runs on a tree, oldest first."""
    query = _OF_JOB.where(
        trials.c.repo_id == run.repo_id, trials.c.job == run.request.job, trials.c.tree == tree
    )
    found = {
        row.run_id: RunFingerprint(row.tree, row.setting, row.reuse_key) for row in connection.execute(query)
    }
    return [(found[id], other) for id, other in run_store.by_id(connection, found).items()]


def on_branch(connection: Connection, run: Run) -> list[Run]:
    """The same job's ended runs among the default branch's newest, oldest first."""
    branch = tables.runs.alias()
    newest = select(branch.c.id).where(branch.c.repo_id == run.repo_id, run_store.is_of_branch(branch))
    newest = newest.order_by(branch.c.serial.desc()).limit(MAX_SEARCHED_ON_BRANCH)
    query = _OF_JOB.where(trials.c.run_id.in_(newest), trials.c.job == run.request.job)
    return list(run_store.by_id(connection, [row.run_id for row in connection.execute(query)]).values())


def recorded(connection: Connection, run_id: str) -> RunFingerprint | None:
    row = connection.execute(select(trials).where(trials.c.run_id == run_id)).first()
    return RunFingerprint(row.tree, row.setting, row.reuse_key) if row else None
