"""Judges people's one-time acts: commands, reviews, labels that work as buttons, and re-run buttons.

Each act is judged once, in order, and the judgement is stored under its id.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from bot.model.decisions.acts import ActJudged, ActOutcome, Doubt, HoldLabelCounted, Judgement
from bot.model.people import Account
from bot.model.pulls import Event
from bot.model.records import Hold
from bot.model.runs import TRIAL
from bot.policy import features, restored, trust
from bot.policy.commands import doubted, texts
from bot.policy.commands.call import CommandCall, CommandRefused, CommitInDoubt
from bot.policy.commands.handlers import HANDLERS, warn_if_still_landing
from bot.policy.commands.syntax import Command
from bot.policy.commands.texts import MAX_COMMANDS, Text
from bot.policy.inquiry import Unanswered, known
from bot.policy.ledger import Ledger
from bot.policy.runs import jobs, try_jobs
from bot.text import replies, stops

# Commands that, like the stops, cannot let a change through. Only these and the stops work in an edit or in
# the description.
_GRANT_NOTHING = ("help", "why", "cancel", "label", "remove-label", "assign", "unassign", "cc")
# How many acts get a reaction or a reply in an hour, so that nobody can spend GitHub's budget by talking.
MAX_ANSWERS_FOR_ONE = 20
MAX_ANSWERS_FOR_ALL = 60


def _attempt(call: CommandCall, what: str, handler: Callable[[CommandCall], None] | None = None) -> bool:
    try:
        call.require_right()
        (handler or HANDLERS[call.name])(call)
    except CommitInDoubt as doubt:
        call.ledger.doubts.append((call.actor, str(doubt), Doubt((what,), doubt.again)))
        return False
    except CommandRefused as refusal:
        call.answers.append(replies.refusal(call.actor, what, str(refusal)))
        return False
    return True


def _call_for(ledger: Ledger, act: Event, actor: Account, command: Command, name: str) -> CommandCall:
    args = command.args[1:] if command.says_cancel else command.args
    return CommandCall(ledger, act, actor, name, args, command.rest, command.cancels, typed=command.typed)


def _holder(ledger: Ledger, text: Text) -> Account:
    """Return the account to credit a hold to: the first of its possible writers who has the right to hold."""
    return next((one for one in text.writers if known(trust.may(ledger, one, "hold"))), text.writers[0])


def _why_not_here(text: Text, act: Event, command: Command) -> str | None:
    """Return the reason that a command cannot work where it was written, or None if it can."""
    if command.place == "unclear":
        return stops.MAY_BE_AN_EXAMPLE
    if command.is_stop:
        return None
    if not (command.name in _GRANT_NOTHING or (command.name == "cla" and command.words in ((), ("check",)))):
        if act.kind == "description":
            return stops.NOT_FROM_THE_DESCRIPTION
        if act.edited:
            return stops.NOT_FROM_AN_EDIT
    if act.edited and text.edited_by_another:
        return stops.EDITED_BY_ANOTHER
    return None if command.place == "paragraph" else stops.NEEDS_OWN_PARAGRAPH


def _contradicts_its_review(ledger: Ledger, act: Event, command: Command) -> bool:
    """Tell whether a command on the diff would let the change through while its review requests changes."""
    lets_through = command.name in ("lgtm", "approve", "merge") and not command.is_stop
    return (
        lets_through
        and act.kind == "review_comment"
        and any(
            (one.verdict, one.actor, one.at) == ("changes_requested", act.actor, act.at)
            for one in ledger.pull.timeline
        )
    )


def _run_command(ledger: Ledger, text: Text, act: Event, command: Command, answers: list[str]) -> bool:
    """Run one command, and return whether it was accepted."""
    actor, what = text.writers[0], replies.command(command.typed)
    if not _may_answer(ledger, actor):
        # Its writer cannot be asked what was meant, and doubt about a stop means stop.
        meant = Command("hold", command.rest) if command.near_miss == "hold" else command
        command = replace(meant, place="elsewhere") if meant.is_stop else command
    if not command.name:
        answers.append(replies.near_miss(actor, command.typed, command.near_miss or ""))
        return False
    contradicts = _contradicts_its_review(ledger, act, command)
    if reason := stops.IN_AN_OBJECTION if contradicts else _why_not_here(text, act, command):
        answers.append(replies.refusal(actor, what, reason))
        return False
    if command.name == "hold" and command.is_stop:
        actor = _holder(ledger, text)
    return _attempt(replace(_call_for(ledger, act, actor, command, command.name), answers=answers), what)


def _is_live(ledger: Ledger, act: Event, command: Command) -> bool:
    # `/test ?` is help, but belongs with the jobs.
    name = (Command(command.typed, "").name or command.near_miss or "").split()[0]
    return bool(ledger.rules.who_may(name)) and ledger.counts(act, features.of_command(name))


def _run_commands(ledger: Ledger, text: Text, act: Event, answers: list[str], closed: bool) -> list[bool]:
    """Run each new command in a text, and return whether each was accepted.

    While the pull request is closed, only stops and `/hold` are taken.
    """
    commands = [
        command
        for command in text.commands
        if _is_live(ledger, act, command) and (command.is_stop or not text.intricate)
        if not closed or command.is_stop or command.typed == "hold"
    ]
    results = [_run_command(ledger, text, act, command, answers) for command in commands]
    if text.intricate and not all(command.is_stop for command in text.commands):
        answers.append(replies.too_intricate(text.writers[0]))
        results.append(False)
    if text.cut_short and commands:
        answers.append(replies.too_many(text.writers[0], MAX_COMMANDS))
    return results


def _label_came_off_since(ledger: Ledger, act: Event) -> bool:
    """Tell whether someone ended a hold by removing its label while this bot was not keeping holds."""
    label = (ledger.rules.review.hold_label or "").lower()
    return any(
        event.kind == "unlabeled" and event.text.lower() == label and event.at > act.at
        for event in ledger.pull.timeline
        if not (ledger.snapshot.is_bot(event.actor) or ledger.counts(event, "review"))
    )


def _take_old_holds(ledger: Ledger, text: Text, taken: set[str]) -> None:
    """Record the holds in a text that was written while holds could not count, without answering them.

    `taken` has the ids of such holds so far. An equally old `/unhold` can lift only those.
    """
    others = {id: hold for id, hold in ledger.holds.items() if id not in taken}
    ledger.holds = {id: hold for id, hold in ledger.holds.items() if id in taken}
    for command in text.commands:
        if command.name not in ("hold", "unhold") or _why_not_here(text, text.act, command):
            continue
        if not (command.is_stop and _label_came_off_since(ledger, text.act)):
            actor = _holder(ledger, text) if command.is_stop else text.writers[0]
            _attempt(_call_for(ledger, text.act, actor, command, command.name), "")
    taken.update(ledger.holds)
    ledger.holds = others | ledger.holds


def _count_verdict(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> ActOutcome | None:
    """Count a review's approval or request for changes.

    A review by someone without the right is only an opinion. Its writer is told so only if they could put a
    hold on instead.
    """
    rules = ledger.rules
    approves = (
        act.verdict == "approved"
        and ledger.counts(act, "review")
        and (rules.wants_review or rules.wants_landing or rules.trust.test_on_approval)
    )
    # An objection is judged whatever the rules are, as it must still stand under later ones.
    if not (approves or act.verdict == "changes_requested") or ledger.is_author(actor):
        return None
    if not known(trust.may(ledger, actor, "approve")):
        stops_landing = act.verdict == "changes_requested" and rules.wants_landing
        if stops_landing and ledger.counts(act, "review") and known(trust.may(ledger, actor, "hold")):
            answers.append(stops.objection_is_an_opinion(actor))
        return "opinion"
    if act.verdict == "changes_requested":
        ledger.revoke(lambda grant: grant.kind in ("approve", "land") and grant.account.id == actor.id)
        return "objection"
    if not any(grant.act == act.id for grant in ledger.granted("approve")):
        _attempt(CommandCall(ledger, act, actor, "approve", answers=answers), "your approval")
    return "approval"


def _ready_label_added(call: CommandCall) -> None:
    rights = {"approve": not call.ledger.wrote(call.actor), "test": bool(call.ledger.rules.jobs)}
    also = [right for right, applies in rights.items() if applies and call.may(right)]
    call.also_offer = tuple("ok-to-test" if right == "test" else right for right in also)
    HANDLERS["merge"](call)
    for right in also:
        call.grant("test" if right == "test" else "approve", None, right=right)


def _ready_label_removed(call: CommandCall) -> None:
    acts = {grant.act for grant in call.ledger.grants.values() if grant.kind == "land"}
    call.ledger.revoke(lambda grant: grant.kind not in ("test", "try") and grant.act in acts)
    warn_if_still_landing(call)


def _press(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> ActOutcome | None:
    """Run the command that a label or a re-run button stands for."""
    rules = ledger.rules
    has_jobs = ledger.counts(act, "jobs") and bool(jobs.pull_request_jobs(rules))
    if act.kind == "rerun":
        if act.text.endswith(TRIAL) and any(run.check_name == act.text for run in try_jobs.on_head(ledger)):
            args = tuple(filter(None, (act.text.removesuffix(TRIAL), act.commit)))
            call = CommandCall(ledger, act, actor, "try", args, answers=answers)
            return "accepted" if _attempt(call, "the re-run button") else "refused"
        if not ledger.counts(act, "jobs") or not (
            act.text in jobs.askable_jobs(rules) if act.text else has_jobs
        ):
            return None
        args = tuple(filter(None, (act.text, act.commit)))
        call = CommandCall(ledger, act, actor, "retest", args, answers=answers)
        return "accepted" if _attempt(call, "the re-run button") else "refused"
    buttons: list[tuple[str, str | None, str, Callable[[CommandCall], None] | None]] = [
        ("labeled", rules.trust.force_run_label if has_jobs else None, "test", None),
        ("labeled", rules.trust.run_label if has_jobs else None, "ok-to-test", None),
        ("labeled", rules.land.label, "merge", _ready_label_added),
        ("unlabeled", rules.land.label, "merge", _ready_label_removed),
        ("unlabeled", rules.review.hold_label if ledger.holds else None, "unhold", None),
    ]
    for kind, label, name, handler in buttons:
        pressed = kind == act.kind and label and label.lower() == act.text.lower()
        if label and pressed and ledger.counts(act, features.of_command(name)):
            call = CommandCall(ledger, act, actor, name, answers=answers)
            accepted = _attempt(call, replies.label_act(label, kind == "labeled"), handler)
            return "accepted" if accepted else "refused"
    return None


def _may_answer(ledger: Ledger, actor: Account) -> bool:
    since = ledger.snapshot.now - timedelta(hours=1)
    recent = ActJudged.answered_since(since, ledger.decisions.values())
    return len(recent) < MAX_ANSWERS_FOR_ALL and recent.count(actor.id) < MAX_ANSWERS_FOR_ONE


def _is_stranger(ledger: Ledger, actor: Account) -> bool:
    """Tell whether it is an App that the rules do not name. Answering one could go on for ever."""
    return actor.is_app and not trust.app_rights(ledger.rules, actor)


def _respond(ledger: Ledger, act: Event, text: Text | None, results: list[bool], answers: list[str]) -> None:
    if results and text and act.kind != "description":
        ledger.send(act.id, "react", text.source.id, ("THUMBS_UP" if all(results) else "CONFUSED",))
    if answers:
        ledger.send(act.id, "comment", "\n\n".join(dict.fromkeys(answers)))


def judge_commands(ledger: Ledger, text: Text, commands: Sequence[Command], judged: ActJudged) -> None:
    """Run and answer only these commands of a text, and store the judgement as `judged`."""
    act, actor, answers = text.act, text.writers[0], list[str]()
    heeded = ledger.counts(act, "commands") and not _is_stranger(ledger, actor)
    live = [command for command in commands if heeded and _is_live(ledger, act, command)]
    results = [_run_command(ledger, text, act, command, answers) for command in live]
    if answering := bool(results) and _may_answer(ledger, actor):
        _respond(ledger, act, text, results, answers)
        doubted.answer(ledger)
    ledger.doubts = []
    outcome: ActOutcome = "nothing" if not results else "accepted" if all(results) else "refused"
    ledger.remember(judged, Judgement(outcome, actor.id if answering else None))


def _judge(ledger: Ledger, act: Event, actor: Account, closed: bool, text: Text | None) -> None:
    answers: list[str] = []
    results: list[bool] = []
    stranger, earlier_doubts = _is_stranger(ledger, actor), len(ledger.doubts)
    live = ledger.counts(act, "commands")
    if live and not stranger and text:
        results = _run_commands(ledger, text, act, answers, closed)
    outcome: ActOutcome | None = None if not results else "accepted" if all(results) else "refused"
    # An objection stands whenever it was made, since ignoring it would let more through, not less.
    if act.verdict == "changes_requested" or (live and not closed):
        outcome = (_count_verdict if act.kind == "review" else _press)(ledger, act, actor, answers) or outcome
    has_answer = bool(results or answers or ledger.doubts[earlier_doubts:])
    if answering := has_answer and not stranger and _may_answer(ledger, actor):
        _respond(ledger, act, text, results, answers)
    else:
        ledger.why_asked = [id for id in ledger.why_asked if id != act.id]
        del ledger.doubts[earlier_doubts:]
    reviewer = actor.id if act.verdict not in ("", "commented") else None
    # An act that meant nothing is recorded too, so that a later change of rules cannot give it a meaning.
    judgement = Judgement(outcome or "nothing", actor.id if answering else None, reviewer)
    ledger.remember(ActJudged(act.id), judgement)


def _is_act(ledger: Ledger, event: Event) -> bool:
    """Tell whether an event is still to be judged, even if it has no commands."""
    if ledger.is_decided(ActJudged(event.id)) or ledger.snapshot.is_bot(event.actor):
        return False
    return event.kind in ("review", "labeled", "unlabeled", "rerun")


def _hold_by_label(ledger: Ledger) -> Event | None:
    """Return the event in which someone put the hold label on, unless it was since removed or counted.

    The label is a hold whoever added it and whenever, even before the bot went live: a hold grants nothing.
    """
    label = (ledger.rules.review.hold_label or "").lower()
    changes = [
        event
        for event in ledger.pull.timeline
        if event.kind in ("labeled", "unlabeled") and event.text.lower() == label
        if not ledger.snapshot.is_bot(event.actor)
    ]
    last = changes[-1] if changes and ledger.has("review") else None
    return (
        last if last and last.kind == "labeled" and not ledger.is_decided(HoldLabelCounted(last.id)) else None
    )


def _in_order(ledger: Ledger) -> list[tuple[Event, Text | None]]:
    """Return the timeline's events, each with its unread text, in the order in which to judge them.

    An edit is placed at its own time, after everything else of that second.
    """
    unread = {text.act.id: text for text in texts.unread(ledger)}
    steps: list[tuple[Event, Text | None]] = []
    for event in ledger.pull.timeline:
        text = None if event.edited else unread.pop(event.id, None)
        steps.append((text.act if text else event, text))
    steps += [(text.act, text) for text in unread.values()]
    return sorted(steps, key=lambda step: step[0].at)


def _take(ledger: Ledger, act: Event, text: Text | None, closed: bool, old_holds: set[str]) -> None:
    if act.actor is None or not (text or _is_act(ledger, act)):
        return
    judge = partial(_judge, actor=act.actor, closed=closed, text=text)
    forgotten = restored.is_forgotten(ledger, act)
    if text and text.old and not (forgotten and act.id == text.source.id):
        _take_old_holds(ledger, text, old_holds)
    elif forgotten:
        restored.take_forgotten(ledger, act, judge)
    else:
        if text and not ledger.counts(act, "review"):
            _take_old_holds(ledger, text, old_holds)
        judge(ledger, act)
    if text and text.reading:
        ledger.remember(*text.reading)


def take_acts(ledger: Ledger) -> tuple[Ledger, bool]:
    """Judge all new acts, and return the updated ledger and True.

    If one of them cannot be judged yet, return the ledger as it was, and False.
    """
    draft, closed, holding, old_holds = ledger.draft(), False, _hold_by_label(ledger), set[str]()
    try:
        for event, text in _in_order(ledger):
            closed = event.kind == "closed" or (closed and event.kind != "reopened")
            if event is holding:
                draft.mark(HoldLabelCounted(event.id))
                draft.holds[event.id] = Hold(event.id, event.actor or Account(0, "ghost"), event.at)
            restored.hold_by_own_label(draft, event)
            _take(draft, event, text, closed, old_holds)
    except Unanswered:
        return ledger, False
    doubted.answer(draft)
    return draft, True


def answer_stops_after_merge(ledger: Ledger) -> None:
    """Tell whoever tried to stop a pull request that it had been merged before the bot read that."""
    for act, text in _in_order(ledger) if ledger.pull.state == "merged" else ():
        tried = [replies.command(one.typed) for one in text.commands if one.is_stop] if text else []
        if act.verdict == "changes_requested" and _is_act(ledger, act):
            tried.append(stops.OBJECTION)
        old = (
            (text and text.old) or texts.before_upgrade(ledger, act.at) or restored.is_forgotten(ledger, act)
        )
        if not tried or old or not act.actor or act.actor.is_app or not ledger.counts(act, "landing"):
            continue
        answering = ledger.rules.wants_landing and _may_answer(ledger, act.actor)
        if answering:
            ledger.send(act.id, "comment", replies.refusal(act.actor, tried[0], stops.ALREADY_MERGED))
        ledger.remember(ActJudged(act.id), Judgement("refused", act.actor.id if answering else None))
        if text and text.reading:
            ledger.remember(*text.reading)
