"""Turns what other systems report on a candidate's commit into results that the queue can use."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from bot.config.rules.queue import QueueRules
from bot.model.digests import digest
from bot.model.pulls import ReportedCheck
from bot.model.queue.candidate_branches import CandidateBranch
from bot.model.queue.decision import Head, QueuePlan, QueueRun
from bot.model.runs import RunResult
from bot.policy.conditions import NOT_RUN, PASSING, named_checks
from bot.policy.queue.evidence import is_live
from bot.text.queue import outside as text

WARN_AFTER = timedelta(minutes=10)
"""After this long with no sign of a check, people are told. The queue waits on until its timeout."""


def checks_digest(rules: QueueRules) -> str:
    return digest([(check.name, check.app) for check in rules.checks])


def runs_of(branch: CandidateBranch, rules: QueueRules) -> list[QueueRun]:
    """Return a branch's runs. Those under other `checks` match no definition, so they count for nothing."""
    is_current = branch.wanted_checks == checks_digest(rules)
    return [run if is_current else replace(run, definition=branch.wanted_checks) for run in branch.runs]


def ended(run: QueueRun, result: RunResult, now: datetime) -> QueueRun:
    return replace(run, state="done", result=result, ended_at=now)


def lost(reason: str) -> RunResult:
    """Build a result that blames nobody, so that the queue tries again."""
    return RunResult("failure", reason, infrastructure=True)


def _result(name: str, conclusions: Sequence[str | None]) -> RunResult | None:
    if failed := [one for one in conclusions if one and one not in (*PASSING, *NOT_RUN)]:
        return RunResult("failure", f"It ended as {failed[0]}.")
    if None in conclusions or not conclusions:
        return None
    not_run = [one for one in conclusions if one and one in NOT_RUN]
    return lost(text.not_judged(name, not_run[0])) if not_run else RunResult("success")


def with_reports(
    branch: CandidateBranch, rules: QueueRules, reported: Sequence[ReportedCheck], now: datetime
) -> CandidateBranch:
    """Bring a branch's unfinished checks up to date with what is reported on its commit."""
    runs, silent, waited = [], [], now - branch.created_at
    for run in branch.runs:
        if is_live(run):
            wanted = [check for check in rules.checks if check.name == run.job]
            found = [named_checks(reported, check.name, check.app) for check in wanted]
            result = _result(run.job, [one.conclusion for its in found for one in its])
            if not all(found):
                silent.append(run.job)
                result = result if result and result.conclusion != "success" else None
            if result is None and waited >= rules.timeout:
                is_silent = run.job in silent
                result = lost(
                    text.never_reported(run.job) if is_silent else text.too_slow(run.job, rules.timeout)
                )
            run = ended(run, result, now) if result else run
        runs.append(run)
    troubles = [run.result.reason for run in runs if run.result and run.result.infrastructure]
    troubles += map(text.never_reported, silent if waited >= WARN_AFTER else ())
    return replace(branch, runs=tuple(runs), trouble=next(iter(troubles), ""), is_heard=not silent)


def trouble(branches: Sequence[CandidateBranch], heads: Collection[Head]) -> str:
    """Say why outside systems give no result for these members, unless a later attempt has gone better."""
    for branch in reversed(branches) if heads else ():
        concerns_them = not branch.candidate.heads or not set(heads).isdisjoint(branch.candidate.heads)
        if concerns_them and (branch.trouble or branch.is_heard):
            return branch.trouble
    return ""


def with_links(plan: QueuePlan, branches: Sequence[CandidateBranch]) -> QueuePlan:
    """Take the outside checks out of the runs that a plan names for people, as they have no page of ours."""
    urls = {run.id: branch.url for branch in branches for run in branch.runs}

    def ours(ids: Sequence[str]) -> tuple[str, ...]:
        return tuple(id for id in ids if id not in urls)

    return replace(
        plan,
        candidates=tuple(replace(one, runs=ours(one.runs)) for one in plan.candidates),
        base=replace(plan.base, runs=ours(plan.base.runs)),
        positions=tuple(replace(one, run_id="") if one.run_id in urls else one for one in plan.positions),
        remove=tuple(
            replace(one, run_id="", checks_url=urls[one.run_id]) if one.run_id in urls else one
            for one in plan.remove
        ),
    )
