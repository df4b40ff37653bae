"""Decides which runs branches and tags need. The live, shadow and restored reconciles all call this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bot.config.rules.schema import Rules
from bot.model.branch import BRANCH_NUMBER, BranchPlan, BranchSnapshot, PressOutcome
from bot.model.deliveries import Delivery
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.refs import HEADS, ManualStart, Ref, StartOutcome
from bot.model.restores import STAND_IN, result_of
from bot.model.runs import Run, RunRequest, RunResult
from bot.policy import trust
from bot.policy.branches import manual, refs
from bot.policy.branches import runs as branch
from bot.policy.inquiry import Inquiry
from bot.policy.restored import finished, shows_any
from bot.policy.runs.jobs import run_check
from bot.text import starts as text
from bot.text.restores import FROM_CHECK


def _on(commit: str | None, runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.request.commit == commit]


def _queued(snapshot: BranchSnapshot, requests: Iterable[RunRequest]) -> list[Run]:
    return [Run(request, snapshot.repo.id, None, "queued", snapshot.now) for request in requests]


def _after_landing(snapshot: BranchSnapshot, rules: Rules, runs: Iterable[Run]) -> list[RunRequest]:
    return branch.after_landing(snapshot.repo, rules.all_jobs, _on(snapshot.repo.default_commit, runs))


def _result_since_backup(snapshot: BranchSnapshot, run: Run) -> RunResult | None:
    """Return the result that the run's check shows, unless that is the result of a stored run."""
    name, commit = run.check_name, run.request.commit
    if (check := finished(snapshot.checks.get(commit, ()), BRANCH_NUMBER, name)) is None:
        return None
    # Last night's run and tonight's have checks of the same name.
    earlier = [one for one in _on(commit, snapshot.runs) if one.result and one.check_name == name]
    texts = [run_check(one, snapshot.public_url) for one in earlier]
    return None if shows_any(check, texts, BRANCH_NUMBER) else result_of(check.conclusion, FROM_CHECK)


def _ended_since_backup(snapshot: BranchSnapshot) -> Iterator[Run]:
    """Yield the runs that were unfinished in the backup, and whose checks show that they have ended."""
    for run in snapshot.runs:
        if run.state != "done" and (result := _result_since_backup(snapshot, run)):
            yield replace(run, state="done", result=result)


def _stand_ins(snapshot: BranchSnapshot, rules: Rules) -> Iterator[Run]:
    """Yield a finished run for each that the tip seems to need, but whose check shows that it has run."""
    renamed: dict[str, str] = {}
    for run in _queued(snapshot, _after_landing(snapshot, rules, snapshot.runs)):
        if result := _result_since_backup(snapshot, run):
            request = run.request
            renamed[request.id] = STAND_IN + digest(request.id)
            needs = tuple((need, renamed.get(id, id)) for need, id in request.needs)
            request = replace(request, id=renamed[request.id], needs=needs)
            yield replace(run, request=request, state="done", result=result)


def _timetable(snapshot: BranchSnapshot, rules: Rules, unfinished: Sequence[Run]) -> branch.Timetable:
    if snapshot.rules_are_broken:
        return branch.Timetable([], dict(snapshot.marks), None)
    marks = {id: max(at, snapshot.live_since or at) for id, at in snapshot.marks.items()}
    default, targets = refs.default_tip(snapshot.repo), snapshot.refs.now.targets
    others = [
        Ref(name, tip, is_open=name in snapshot.refs.open_branches)
        for name, tip in targets.items()
        if name.startswith(HEADS) and name != default.name
    ]
    return branch.on_schedule(snapshot.repo, rules.all_jobs, marks, unfinished, snapshot.now, others)


def _started(
    snapshot: BranchSnapshot, rules: Rules, ask: Inquiry, start: ManualStart
) -> list[RunRequest] | None:
    """Build the runs of a start by hand. None while its ref or a right is unread. Raises BadStart."""
    if snapshot.live_since is None or start.at < snapshot.live_since:
        raise manual.BadStart(text.NOT_LIVE)
    if snapshot.rules_are_broken:
        raise manual.BadStart(text.RULES_BROKEN)
    # The rules may have changed since it was asked for.
    names = manual.checks_named(rules, start.job)
    manual.checked_inputs(manual.inputs_of(rules, names), start.inputs)
    allowed = trust.rules_allow(rules, ask, start.account, "test") if start.account else True
    if allowed is False:
        raise manual.BadStart(text.NO_RIGHT)
    if allowed is None or (meant := snapshot.refs.meant.get(start.id)) is None:
        return None
    if len(meant) != 1:
        raise manual.BadStart(text.ambiguous(start.ref) if meant else text.no_such_ref(start.ref))
    return branch.by_hand(snapshot.repo, rules.all_jobs, names, meant[0], start)


def _starts(
    snapshot: BranchSnapshot, rules: Rules, ask: Inquiry
) -> Iterator[tuple[ManualStart, StartOutcome, list[RunRequest]]]:
    for start in snapshot.starts:
        try:
            if runs := _started(snapshot, rules, ask, start):
                ids = tuple(run.id for run in runs)
                yield start, StartOutcome("", ids, runs[0].commit, runs[0].trusted), runs
        except manual.BadStart as refusal:
            yield start, StartOutcome(str(refusal)), []


def _outcome(snapshot: BranchSnapshot, rules: Rules, ask: Inquiry, press: Delivery) -> PressOutcome | None:
    """Decide a press of a re-run button. None means that the person's rights have yet to be read."""
    if snapshot.restore and press.received_at <= snapshot.restore.restored_at:
        return "forgotten"
    was_live = snapshot.live_since is not None and press.received_at >= snapshot.live_since
    if snapshot.rules_are_broken or not (was_live and press.sender_id and press.sender):
        return "refused"
    allowed = trust.rules_allow(rules, ask, Account(press.sender_id, press.sender), "test")
    return None if allowed is None else "accepted" if allowed else "refused"


def decide_branch(snapshot: BranchSnapshot, rules: Rules) -> BranchPlan:
    """Plan the runs after a landing, for a tag, on schedule, by hand, and for presses of a re-run button.

    After a restore, the results that GitHub shows are taken over first, so that nothing runs twice.
    """
    ended = {run.request.id: run for run in _ended_since_backup(snapshot)} if snapshot.restore else {}
    stand_ins = tuple(_stand_ins(snapshot, rules)) if snapshot.restore else ()
    known = [*(ended.get(run.request.id, run) for run in snapshot.runs), *stand_ins]

    timetable = _timetable(
        snapshot, rules, [run for run in snapshot.unfinished if run.request.id not in ended]
    )
    requests = []
    if not snapshot.rules_are_broken:
        requests += _after_landing(snapshot, rules, known)
        for ref in snapshot.refs.moved:
            requests += branch.after_push(snapshot.repo, rules.all_jobs, ref)
    requests += timetable.requests

    ask, presses = Inquiry(snapshot.answers), list[tuple[Delivery, PressOutcome]]()
    for press in snapshot.presses:
        # What a press repeats depends on those before it, so none is decided out of turn.
        if (outcome := _outcome(snapshot, rules, ask, press)) is None:
            break
        presses.append((press, outcome))
        if outcome == "accepted":
            on_commit = _on(press.commit, [*known, *_queued(snapshot, requests)])
            requests += branch.again(on_commit, press.subject, press.id)

    starts = list(_starts(snapshot, rules, ask))
    requests += [request for _, _, runs in starts for request in runs]

    return BranchPlan(
        runs=tuple(requests),
        marks=timetable.marks,
        next_slot=timetable.next_slot,
        presses=tuple(presses),
        ended=tuple(ended.values()),
        stand_ins=stand_ins,
        questions=tuple(ask.open),
        # What is pushed while the rules are broken gets its runs once they are mended.
        seen=snapshot.refs.before if snapshot.rules_are_broken else snapshot.refs.now,
        starts=tuple((start, outcome) for start, outcome, _ in starts),
    )
