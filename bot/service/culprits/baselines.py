"""Chooses the commit that a branch's benchmarks are measured against."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.config.rules.jobs import JobRule
from bot.model.runs import Run, RunRequest
from bot.service.culprits import store

_MAX_SEARCHED = 30


def _measures(run: Run) -> bool:
    timed = run.result.benchmarks if run.result else None
    return timed is None or (bool(timed) and all(one.head_seconds for one in timed))


def with_baseline(connection: Connection, repo_id: int, request: RunRequest) -> RunRequest:
    """Name the last commit that the job measured. Against its parent, a nightly would miss the rest."""
    if request.baseline or not (
        request.watches_branch and JobRule.model_validate_json(request.definition).benchmarks
    ):
        return request
    earlier = store.history(connection, repo_id, request, _MAX_SEARCHED)
    # A repeat on an old commit does not make that commit the newest.
    commits = list(dict.fromkeys(run.request.commit for run in earlier if _measures(run)))
    before = commits[: commits.index(request.commit)] if request.commit in commits else commits
    return replace(request, baseline=before[-1]) if before else request
