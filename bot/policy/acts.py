"""One-shot acts from the timeline: commands, reviews, labels that are buttons, and re-run buttons.

Each is judged once, in order, and its ruling is stored under its id.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from bot.config.commands import COMMANDS
from bot.model.people import Account
from bot.model.pulls import Event
from bot.model.records import Hold
from bot.policy import features, jobs, restored, trust
from bot.policy.call import Call, Refusal
from bot.policy.commands import HANDLERS, warn_if_still_landing
from bot.policy.inquiry import Unanswered, known
from bot.policy.ledger import Ledger
from bot.policy.syntax import Command, TooIntricate, find_commands, may_hold_commands
from bot.text import replies

MAX_COMMANDS = 20
# Acts that get a reaction or a reply in an hour, so that nobody can spend GitHub's budget by talking.
MAX_ANSWERS_FOR_ONE = 20
MAX_ANSWERS_FOR_ALL = 60


def _attempt(call: Call, what: str, handler: Callable[[Call], None] | None = None) -> bool:
    try:
        call.require_right()
        (handler or HANDLERS[call.name])(call)
    except Refusal as refusal:
        call.answers.append(replies.refusal(call.actor, what, str(refusal)))
        return False
    return True


def _call_for(ledger: Ledger, act: Event, actor: Account, command: Command, name: str) -> Call:
    spec, args = COMMANDS[name], command.args
    # For a hold, only the bare word cancels: "/hold cancel the release first" gives a reason.
    said_cancel = "cancel" in spec.arguments and [
        arg.lower() for arg in (args[:1] if name == "cc" else args)
    ] == ["cancel"]
    cancel = said_cancel or command.typed in spec.cancel_aliases
    return Call(ledger, act, actor, name, args[1:] if said_cancel else args, command.rest, cancel)


def _run_commands(ledger: Ledger, act: Event, actor: Account, answers: list[str], closed: bool) -> list[bool]:
    """Whether each command of ours in the text was accepted. While closed, only a hold is taken."""
    results = []
    try:
        found = () if act.edited else find_commands(act.text)
    except TooIntricate:
        answers.append(replies.too_intricate(actor))
        return [False]
    commands = [
        command
        for command in found
        if (name := command.name or command.near_miss) and ledger.rules.who_may(name.split()[0])
        if ledger.counts(act, features.of_command(name.split()[0]))
        if not closed or command.typed == "hold"
    ]
    for command in commands[:MAX_COMMANDS]:
        if command.name:
            call = replace(_call_for(ledger, act, actor, command, command.name), answers=answers)
            results.append(_attempt(call, replies.command(command.typed)))
        elif command.near_miss:
            answers.append(replies.near_miss(actor, command.typed, command.near_miss))
            results.append(False)
    if len(commands) > MAX_COMMANDS:
        answers.append(replies.too_many(actor, MAX_COMMANDS))
    return results


def _count_verdict(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> str:
    """A review by someone without the right is an opinion: it neither counts nor gets a refusal."""
    rules = ledger.rules
    approves = (
        act.verdict == "approved"
        and ledger.counts(act, "review")
        and (rules.wants_review or rules.wants_landing or rules.trust.test_on_approval)
    )
    # An objection is judged whatever the rules are, as it must still stand under later ones.
    if not (approves or act.verdict == "changes_requested") or ledger.is_author(actor):
        return ""
    if not known(trust.may(ledger, actor, "approve")):
        return "opinion"
    if act.verdict == "changes_requested":
        ledger.revoke(lambda grant: grant.kind in ("approve", "land") and grant.account.id == actor.id)
        return "objection"
    if not any(grant.act == act.id for grant in ledger.granted("approve")):
        _attempt(Call(ledger, act, actor, "approve", answers=answers), "your approval")
    return "approval"


def _ready_label_added(call: Call) -> None:
    rights = {"approve": not call.ledger.is_author(call.actor), "test": bool(call.ledger.rules.jobs)}
    also = [right for right, applies in rights.items() if applies and call.may(right)]
    call.also_offer = tuple("ok-to-test" if right == "test" else right for right in also)
    HANDLERS["merge"](call)
    for right in also:
        call.grant("test" if right == "test" else "approve", None, right=right)


def _ready_label_removed(call: Call) -> None:
    acts = {grant.act for grant in call.ledger.grants.values() if grant.kind == "land"}
    call.ledger.revoke(lambda grant: grant.kind != "test" and grant.act in acts)
    warn_if_still_landing(call)


def _press(ledger: Ledger, act: Event, actor: Account, answers: list[str]) -> str:
    """A label or a button that stands for a command."""
    rules = ledger.rules
    has_jobs = ledger.counts(act, "jobs") and bool(jobs.pull_request_jobs(rules))
    if act.kind == "rerun":
        if not has_jobs or (act.text and act.text not in jobs.pull_request_jobs(rules)):
            return ""
        args = tuple(filter(None, (act.text, act.commit)))
        call = Call(ledger, act, actor, "retest", args, answers=answers)
        return "accepted" if _attempt(call, "the re-run button") else "refused"
    buttons: list[tuple[str, str | None, str, Callable[[Call], None] | None]] = [
        ("labeled", rules.trust.force_run_label if has_jobs else None, "test", None),
        ("labeled", rules.trust.run_label if has_jobs else None, "ok-to-test", None),
        ("labeled", rules.land.label, "merge", _ready_label_added),
        ("unlabeled", rules.land.label, "merge", _ready_label_removed),
        ("unlabeled", rules.review.hold_label if ledger.holds else None, "unhold", None),
    ]
    for kind, label, name, handler in buttons:
        pressed = kind == act.kind and label and label.lower() == act.text.lower()
        if label and pressed and ledger.counts(act, features.of_command(name)):
            call = Call(ledger, act, actor, name, answers=answers)
            accepted = _attempt(call, replies.label_act(label, kind == "labeled"), handler)
            return "accepted" if accepted else "refused"
    return ""


def _may_answer(ledger: Ledger, actor: Account) -> bool:
    since = ledger.snapshot.now - timedelta(hours=1)
    recent = [
        one.details[1]
        for one in ledger.rulings.values()
        if one.details[:1] == ("answered",) and one.at > since
    ]
    return len(recent) < MAX_ANSWERS_FOR_ALL and recent.count(str(actor.id)) < MAX_ANSWERS_FOR_ONE


def _judge(ledger: Ledger, act: Event, actor: Account, closed: bool) -> None:
    answers: list[str] = []
    results: list[bool] = []
    # Answering an App that the rules do not name could start a conversation that never ends.
    stranger = actor.is_app and not trust.app_rights(ledger, actor)
    live = ledger.counts(act, "commands")
    if live and not stranger and act.kind in ("comment", "review"):
        results = _run_commands(ledger, act, actor, answers, closed)
    outcome = "" if not results else "accepted" if all(results) else "refused"
    # An objection stands whenever it was made, since ignoring it would let more through, not less.
    if act.verdict == "changes_requested" or (live and not closed):
        outcome = (_count_verdict if act.kind == "review" else _press)(ledger, act, actor, answers) or outcome
    answering = bool(results or answers) and not stranger and _may_answer(ledger, actor)
    if not answering:
        ledger.why_asked = [id for id in ledger.why_asked if id != act.id]
    if answering and results:
        ledger.send(act.id, "react", act.id, ("THUMBS_UP" if all(results) else "CONFUSED",))
    if answering and answers:
        ledger.send(act.id, "comment", "\n\n".join(dict.fromkeys(answers)))
    # An act that meant nothing is ruled on too, so that a later change of rules cannot give it a meaning.
    ledger.rule(act.id, outcome or "nothing", ("answered", str(actor.id)) if answering else ())


def _is_act(ledger: Ledger, event: Event) -> bool:
    if event.id in ledger.rulings or ledger.snapshot.is_bot(event.actor):
        return False
    if event.kind == "comment":
        return may_hold_commands(event.text)
    return event.kind in ("review", "labeled", "unlabeled", "rerun")


def _hold_by_label(ledger: Ledger) -> Event | None:
    """The event in which someone put the hold label on, unless it has been taken off or counted since.

    It holds whoever did it and whenever, even before the bot went live: a hold grants nothing.
    """
    label = (ledger.rules.review.hold_label or "").lower()
    changes = [
        event
        for event in ledger.pull.timeline
        if event.kind in ("labeled", "unlabeled") and event.text.lower() == label
        if not ledger.snapshot.is_bot(event.actor)
    ]
    last = changes[-1] if changes and ledger.has("review") else None
    return last if last and last.kind == "labeled" and f"hold:{last.id}" not in ledger.rulings else None


def take_acts(ledger: Ledger) -> tuple[Ledger, bool]:
    """The ledger after all new acts; or as it was, and False, if one of them cannot be judged yet."""
    trial, closed, holding = ledger.draft(), False, _hold_by_label(ledger)
    try:
        for event in ledger.pull.timeline:
            closed = event.kind == "closed" or (closed and event.kind != "reopened")
            if event is holding:
                trial.rule(f"hold:{event.id}", "held")
                trial.holds[event.id] = Hold(event.id, event.actor or Account(0, "ghost"), event.at)
            restored.hold_by_own_label(trial, event)
            if event.actor and _is_act(trial, event):
                if restored.is_forgotten(trial, event):
                    restored.take_forgotten(trial, event, partial(_judge, actor=event.actor, closed=closed))
                else:
                    _judge(trial, event, event.actor, closed)
    except Unanswered:
        return ledger, False
    return trial, True
