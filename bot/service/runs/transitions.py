"""Stores a run's start, its return to the queue and its end, each with all that follows from it."""

from dataclasses import replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.model.runs import Placement, Run, RunResult
from bot.model.scheduling import RunFingerprint
from bot.policy.runs import reuse
from bot.service.runs import benchmark_times, fingerprints, parts
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.service.runs.flakes import results as test_results
from bot.service.runs.flakes.results import Tested
from bot.service.runtime import metrics
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database

log = structlog.get_logger()


def start(connection: Connection, run: Run, placement: Placement, now: datetime) -> None:
    run_store.start(connection, run, placement, now)
    if not placement.rehearsal:
        run_usage.begin(connection, run, now)
    if run.request.part:
        parts.start_parent(connection, run.request.part.parent, placement, now)


def requeue(connection: Connection, run: Run, placement: Placement) -> None:
    run_store.requeue(connection, run, placement)
    run_usage.release(connection, run)


def _finish(
    connection: Connection,
    run: Run,
    result: RunResult,
    fingerprint: RunFingerprint | None,
    tested: Tested | None,
    rules: Rules | None,
    now: datetime,
) -> None:
    if fingerprint and not result.reused:
        earlier = fingerprints.on_tree(connection, run, fingerprint.tree)
        on_branch = fingerprints.on_branch(connection, run) if result.conclusion != "success" else []
        result = reuse.with_history(run, fingerprint, result, earlier, on_branch)
    benchmark_times.record(connection, run, result)
    parts.before_finish(connection, run, result, now)
    spent = run_usage.settle(connection, run, 1 + result.preemptions + result.interruptions, now)
    result = replace(result, chip_hours=result.chip_hours + spent)
    if tested:
        test_results.record(connection, run, result, tested, rules, now)
    run_store.finish(connection, run, test_results.with_notes(connection, run, result, rules, now), now)


async def finish(
    db: Database,
    clock: Clock,
    wake_workers: Wakeup,
    run: Run,
    result: RunResult,
    fingerprint: RunFingerprint | None = None,
    tested: Tested | None = None,
    rules: Rules | None = None,
) -> None:
    """Store a run's result and its cost, and wake the work that reports it."""
    await db.run(_finish, run, result, fingerprint, tested, rules, clock())
    if not run.request.part:
        metrics.RUNS.labels(result.conclusion).inc()
    log.info("run ended", run=run.request.id, job=run.request.job, conclusion=result.conclusion)
    wake_workers()
