"""Implements `/ok-to-test`, `/test`, `/retest` and `/cancel`. The caller has checked the right."""

import shlex
from collections.abc import Collection

from bot.config.rules.job_checks import check_names
from bot.model.decisions.queue import ChipsAsked
from bot.model.decisions.runs import RunCancelled
from bot.policy.commands import job_inputs
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.queue import queueing
from bot.policy.runs import jobs, try_jobs
from bot.text import gates, replies

# After this many runs of one job on one commit, only someone who may grant tests can ask for another.
MAX_AUTHOR_RUNS = 3


def _take_jobs(call: CommandCall, also: Collection[str] = ()) -> list[str]:
    """Take the names of checks, or those in `also`, out of the arguments. An empty list means all checks."""
    rules = call.ledger.rules
    checks = [*jobs.askable_jobs(rules), *also]
    if not checks and not (rules.jobs and call.args):
        raise CommandRefused(replies.NO_JOBS)
    groups = {name: [name] for name in checks}
    for name, rule in rules.jobs.items():
        if own := [check for check in check_names(name, rule) if check in checks]:
            groups[name] = [*own, name] if name in also else own
    names = call.take_names("job", [*groups, "all"], known_too={*rules.jobs, *rules.all_jobs})
    if elsewhere := [name for name in names if name not in (*groups, "all")]:
        raise CommandRefused(replies.not_for_pulls(elsewhere[0]))
    if not checks:
        raise CommandRefused(replies.NO_JOBS)
    call.args = tuple(names)
    return [] if "all" in names else [check for name in names for check in groups[name]]


def ok_to_test(call: CommandCall) -> None:
    if call.cancel:
        call.ledger.revoke(lambda grant: grant.kind in ("test", "try"))
        return
    named = call.take_commit()
    call.refuse_arguments()
    call.grant("test", named)


def _let_back_in(call: CommandCall) -> bool:
    """Let a head that the merge queue has put out join it again. False if it is not out."""
    record = call.ledger.head_landing()
    if not (record and queueing.removal(call.ledger)):
        return False
    if record.ticket and record.ticket.returns + 1 >= MAX_AUTHOR_RUNS and not call.may("test"):
        raise CommandRefused(replies.retests_used_up(MAX_AUTHOR_RUNS, call.ledger.rules.who_may("test")))
    call.ledger.retry_landing = True
    return True


def test(call: CommandCall) -> None:
    named, words = call.take_commit(), job_inputs.take_inputs(call)
    names = _take_jobs(call)
    if not names and not jobs.pull_request_jobs(call.ledger.rules):
        raise CommandRefused(replies.ONLY_BY_NAME)
    call.args += tuple(words)
    asked = job_inputs.with_inputs_among(call, names, words)
    for name in names or [""]:
        call.grant("test", named, subject=name, reason=shlex.join(words))
    call.ledger.reruns |= dict.fromkeys(asked, call.act.id)
    for name in names or jobs.pull_request_jobs(call.ledger.rules):
        call.ledger.reruns[name] = call.act.id
        if not call.ledger.rules.all_jobs[name].runs_on("pull_request"):
            call.ledger.mark(ChipsAsked(call.ledger.pull.head, name))
    _let_back_in(call)


def _failed_among(call: CommandCall, chosen: list[str]) -> list[str]:
    """Return the failed checks that a `/retest` asks for. An empty `chosen` means any."""
    checks, only_required = jobs.askable_jobs(call.ledger.rules), call.typed == "retest-required"
    failed = (name for name in jobs.failed(call.ledger) if name in (chosen or checks))
    return [name for name in failed if checks[name].required or not only_required]


def retest(call: CommandCall) -> None:
    ledger = call.ledger
    named = call.take_commit()
    call.require_head(named)
    if call.act.kind != "rerun" and "failed" not in ledger.rules.jobs:
        call.args = tuple(arg for arg in call.args if arg.lower() != "failed")
    chosen = _take_jobs(call) if call.args else []
    usual = jobs.pull_request_jobs(ledger.rules)
    if unasked := [name for name in chosen if name not in usual and not ledger.head_runs(name)]:
        raise CommandRefused(replies.has_not_failed(unasked[0]))
    if _let_back_in(call):
        return
    # A re-run button may run its job again whatever the result.
    names = chosen if chosen and call.act.kind == "rerun" else _failed_among(call, chosen)
    if not ledger.granted("test"):
        if not call.may("test"):
            raise CommandRefused(replies.needs_test_grant(ledger.rules.who_may("test"), ledger.pull.head))
        for subject in (call.act.kind != "rerun" and chosen) or [""]:
            call.grant("test", named, right="test", subject=subject)
    elif not names:
        none = replies.NO_REQUIRED_FAILED if call.typed == "retest-required" else replies.NOTHING_FAILED
        raise CommandRefused(replies.has_not_failed(call.args[0]) if chosen else none)
    if any(len(ledger.head_runs(name)) >= MAX_AUTHOR_RUNS for name in names) and not call.may("test"):
        raise CommandRefused(replies.retests_used_up(MAX_AUTHOR_RUNS, ledger.rules.who_may("test")))
    ledger.reruns |= dict.fromkeys(names, call.act.id)


def cancel(call: CommandCall) -> None:
    ledger = call.ledger
    tried = try_jobs.live(ledger)
    chosen = _take_jobs(call, tried)
    names = chosen or [*jobs.askable_jobs(ledger.rules), *tried]
    live = [run.request.id for name in names for run in ledger.head_runs(name) if run.state != "done"]
    live += [id for name in names for id in tried.get(name, ())]
    asked = [ledger.reruns.pop(name) for name in names if name in ledger.reruns]
    is_for_queue = not chosen or not {*chosen}.isdisjoint(queueing.queue_jobs(ledger.rules))
    has_left = is_for_queue and queueing.leave(ledger, call.act.at, gates.cancelled_by(call.actor))
    if not (live or asked or has_left):
        raise CommandRefused(replies.NOTHING_RUNS)
    for id in live:
        ledger.mark(RunCancelled(id))
        ledger.cancels[id] = gates.cancelled_by(call.actor)
