"""Decides a pull request's side of the merge queue: its ticket, its gate, and the jobs that wait for it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import RULE_FILE, Rules
from bot.model.decisions.queue import ChipsAsked, MovedToFront
from bot.model.plan import Check, Gate
from bot.model.problems import Place
from bot.model.queue.decision import Removal
from bot.model.queue.records import Ticket
from bot.model.records import Landing
from bot.model.refs import Ref
from bot.model.turns import Cause
from bot.policy import trust
from bot.policy.branches import refs
from bot.policy.findings import check_of, gate
from bot.policy.landing.landing_causes import cause_of
from bot.policy.ledger import Ledger
from bot.text.queue import members as text
from bot.text.queue.outside import IN_GITHUBS_QUEUE

GATE = "queue"


def queue_jobs(rules: Rules) -> list[str]:
    """Return the jobs that a candidate may have to pass."""
    return [name for name, rule in rules.all_jobs.items() if rule.required and rule.runs_for_pulls]


def deferred(ledger: Ledger, checks: Mapping[str, JobRule], wanted: Collection[str]) -> set[str]:
    """Return the wanted jobs, and their needs, that wait for the queue as nobody has asked for them."""
    queue_only = [name for name, rule in checks.items() if not rule.runs_on("pull_request")]
    if not queue_only:
        return set()
    later = {
        name
        for name in with_needs(checks, [name for name in queue_jobs(ledger.rules) if name in queue_only])
        if name in queue_only and not ledger.is_decided(ChipsAsked(ledger.pull.head, name))
    }
    return set(with_needs(checks, wanted)) - set(
        with_needs(checks, [name for name in wanted if name not in later])
    )


def deferred_findings(
    ledger: Ledger, name: str, rehearsal: Check | None, place: Place | None
) -> tuple[Gate, Check]:
    """Build the gate and the check of a deferred job that has nothing left to do before the queue."""
    rules, may_test = ledger.rules, ledger.rules.who_may("test")
    has_queue = ledger.pull.has_merge_queue or (rules.land.via != "none" and ledger.has("landing"))
    if ledger.snapshot.origin != "export" and not has_queue:
        words = text.needs_test_command(may_test, name)
        found = gate(name, Cause.JOB_NEEDS_GRANT, words, place, ledger.snapshot.head_moved_at)
        return found, check_of(found)
    title, summary = text.deferred(rehearsal is not None, may_test, name)
    summary += f"\n\n{rehearsal.summary}" if rehearsal else ""
    link = rehearsal.details_url if rehearsal else None
    check = Check(name, "completed", "neutral", title, summary, details_url=link)
    return gate(name, "passed", (title, ""), place), check


def passed_in_queue(ledger: Ledger, record: Landing) -> list[Check]:
    """Return the checks of the deferred jobs, as they stand once the queue has landed the head."""
    jobs = record.ticket.jobs if record.ticket and record.landed_on else ()
    return [
        Check(check.name, "completed", "success", *text.PASSED_IN_QUEUE)
        for check in ledger.pull.checks
        if check.ours and check.conclusion == "neutral" and check.name in jobs
    ]


def removal(ledger: Ledger) -> Removal | None:
    """Return why the queue has put the head out, unless an act has just let it back in."""
    record = ledger.head_landing()
    if record is None or record.state != "failed" or record.removal is None or ledger.retry_landing:
        return None
    # An override takes a job off the ticket. The queue's outside checks are on no ticket, so they stay.
    job = record.removal.job
    return None if job in ledger.rules.all_jobs and ledger.override(job) else record.removal


def failed_findings(ledger: Ledger, why: Removal, place: Place | None) -> tuple[Gate, Check]:
    """Build the gate and the check of the job for whose failure the head was put out."""
    site, advice = ledger.snapshot.public_url, text.way_back(why, ledger.rules.who_may("retest"))
    summary = "\n\n".join(filter(None, [*text.removal_details(why, ledger.pull.base), advice]))
    link = site and f"{site}/runs/{why.run_id}"
    check = Check(why.job, "completed", "failure", text.FAILED_IN_QUEUE, summary, details_url=link)
    return gate(why.job, Cause.JOB_FAILED, (text.FAILED_IN_QUEUE, advice), place), check


def required_jobs(ledger: Ledger, job_gates: Collection[Gate]) -> tuple[str, ...]:
    """Return the jobs that a queue must see pass before the head lands."""
    required = {one.name for one in job_gates if one.required}
    return tuple(name for name in queue_jobs(ledger.rules) if name in required and not ledger.override(name))


def ticket(ledger: Ledger, job_gates: Collection[Gate]) -> Ticket | None:
    """Work out the head's ticket from the gates of its jobs. None if our queue has nothing to test."""
    rules, record = ledger.rules, ledger.head_landing()
    if rules.land.via == "none" or not (
        (queue_jobs(rules) and ledger.has("jobs")) or rules.land.queue.checks
    ):
        return None
    if ledger.pull.has_merge_queue and rules.land.via != "mirror":
        return None
    returns = record.ticket.returns if record and record.ticket else 0
    has_left = record is None or record.state == "withdrawn" or record.removal is not None
    fresh = Ticket(
        jobs=required_jobs(ledger, job_gates),
        trusted=trust.author_trusted(ledger),
        granted=any(not grant.subject for grant in ledger.granted("test")),
        changes_rules=ledger.pull.touches(RULE_FILE),
        prioritised_at=max((one.at for one in MovedToFront.among(ledger.decisions.values())), default=None),
        returns=returns + bool(record and record.removal),
        overridden=tuple(name for name in rules.all_jobs if ledger.override(name)),
    )
    # A clearance is for the ticket that the queue saw. Any other must be cleared anew.
    held = record.ticket if record and not has_left else None
    return held if held and replace(held, cleared_at=None) == fresh else fresh


def trusts_base(rule: JobRule, base: Ref, members: Iterable[Ticket]) -> bool:
    """Tell whether a run of the base alone gets secrets.

    It does only if that branch's code gets them anyway: by the rules, or merged with a trusted member.
    """
    return refs.is_trusted(rule, base) or any(member.trusted for member in members)


def turn_to_come(ledger: Ledger, record: Landing | None) -> list[Gate]:
    """Return the gate that keeps `land.check` from passing until the queue is about to merge the head."""
    if not (record and record.ticket and record.state in ("wanted", "started")) or record.ticket.cleared_at:
        return []
    # Without the reason, so that the check is not written again whenever that changes.
    return list(filter(None, [queue_gate(ledger, replace(record, state="wanted", reason=""))]))


def leave(ledger: Ledger, asked_at: datetime, why: str) -> bool:
    """Put the head out of the queue because a person has cancelled its testing. False if it is not in it."""
    record, pull = ledger.head_landing(), ledger.pull
    # The last look before a landing withdraws it if it finds the command first.
    is_in = record and (record.state == "wanted" or (record.state == "withdrawn" and record.at >= asked_at))
    if not (record and record.ticket and is_in):
        return False
    removal = Removal(pull.number, pull.head, "cancelled", why=why)
    reason, now = text.removal_reason(removal, pull.base), ledger.snapshot.now
    ledger.put_out = replace(record, state="failed", reason=reason, at=now, removal=removal)
    ledger.retry_landing = False
    return True


def queue_gate(ledger: Ledger, record: Landing) -> Gate | None:
    """Build the gate of a head that is in the queue, or that it has put out. None for any other."""
    place = ledger.rules.place("land", "queue") or ledger.rules.place("land", "via")
    if record.state == "enqueued":
        return gate(GATE, Cause.LANDING_UNDER_WAY, IN_GITHUBS_QUEUE, place, record.at)
    if record.state == "failed" and (why := record.removal):
        causes = {"failed": Cause.JOB_FAILED, "cancelled": Cause.JOB_CANCELLED}
        cause = causes.get(why.reason, Cause.LANDING_NEEDS_REBASE)
        return gate(GATE, cause, text.removed(record, why, ledger.rules.who_may("retest")), place, record.at)
    if not (record.ticket and record.state == "wanted"):
        return None
    is_queues_own = record.reason and record.cause in text.NEXT_STEPS
    cause = (record.cause if is_queues_own else cause_of(record)) or Cause.LANDING_UNDER_WAY
    return gate(GATE, cause, text.waiting(record, cause), place, record.at)
