"""The echo of the bot's own write starts no pass, so a plan must allow for its errands."""

from dataclasses import replace
from datetime import timedelta

from bot.model.people import Account, Role
from bot.model.pulls import Event
from bot.model.snapshot import Question
from bot.policy.decide import decide
from bot.policy.progress import sum_up
from tests.policy.cases import AUTHOR, START, rules_of, snapshot_of

REVIEWER = Account(2, "reviewer")
RULES = rules_of({"review": {"approvals": 1, "awaiting_label": "awaiting"}})


def after_saying(text, *earlier, **pull):
    said = Event("said", "comment", START + timedelta(hours=2), AUTHOR, text)
    answers = {Question("role", account=REVIEWER).key: int(Role.WRITE)}
    snapshot = snapshot_of(answers=answers, timeline=(*earlier, said), **pull)
    plan = decide(snapshot, RULES)
    snapshot = replace(snapshot, records=replace(snapshot.records, rulings=plan.entries.rulings))
    line = sum_up(snapshot, plan, None, False)
    return line.stage, line.waits_for, "awaiting" in {label.name for label in plan.labels if label.present}


def test_asking_again_after_a_request_for_changes_makes_it_the_reviewers_turn_at_once():
    objection = Event("no", "review", START + timedelta(hours=1), REVIEWER, verdict="changes_requested")
    assert after_saying("/why", objection) == ("author", ("author",), False)
    assert after_saying("Done, thanks", objection) == ("review", ("reviewer",), True)
    assert after_saying("/cc @reviewer", objection) == ("review", ("reviewer",), True)


def test_the_queue_waits_for_those_who_are_about_to_be_assigned_and_not_for_those_taken_off():
    assert after_saying("/assign @new\n/unassign @old", assignees=("old",))[1] == ("new",)
