"""The stale clock runs only during the author's turn."""

import pytest

from tests.policy.story import COLLEAGUE, MAINTAINER, OUTSIDER
from tests.policy.test_turns import JOB, REVIEW, Case

DAY = 86400
STALE = "stale: {after: 10d, close_after: 5d}"
AWAITING = "stat:awaiting response"


def is_stale_after(case, days):
    return "stale" in case.then("wait", days * DAY).labels


@pytest.mark.parametrize(
    ("rules", "steps", "stale"),
    [
        (REVIEW, [], False),
        (JOB, [], False),
        (REVIEW, [("request_changes", COLLEAGUE)], True),
        (REVIEW, [("request_changes", COLLEAGUE), ("say", OUTSIDER, "Done")], False),
        (REVIEW, [("request_changes", COLLEAGUE), ("say", OUTSIDER, "/hold")], False),
        ("", [], False),
        ("", [("say", MAINTAINER, "Why?")], True),
        ("", [("say", MAINTAINER, "Why?"), ("say", OUTSIDER, "For speed.")], False),
        ("", [("say", MAINTAINER, "Why?"), ("approve",)], False),
    ],
)
def test_only_the_authors_turn_goes_stale(rules, steps, stale):
    case = Case(f"{rules}\n{STALE}")
    for step in steps:
        case.then(*step)
    assert is_stale_after(case, 11) == stale
    assert (case.then("wait", 6 * DAY)._snapshot.pull.state == "closed") == stale


def test_each_turn_has_its_whole_time_though_nobody_began_it():
    case = Case(f"{REVIEW}\n{STALE}")
    for reminders in (1, 2):
        case.then("wait", 60 * DAY).change(conflicting=True)
        assert not is_stale_after(case, 9)
        assert is_stale_after(case, 2)
        assert len(case.replies) == reminders and "This conflicts with `main`" in case.replies[-1]
        assert "stale" not in case.then("change", conflicting=False).labels


@pytest.mark.parametrize(
    ("step", "answered"),
    [
        (("say", OUTSIDER, "Answered above."), True),
        (("push",), True),
        (("say", OUTSIDER, "/why"), False),
        (("say", COLLEAGUE, "Any news?"), False),
    ],
)
def test_the_authors_answer_ends_the_wait_for_a_response(step, answered):
    case = Case("extends: tensorflow").then("say", OUTSIDER, "Please look.")
    case.label(MAINTAINER, AWAITING)
    assert case.turn.owner == "author"
    assert (AWAITING not in case.then(*step).labels) == answered
    assert is_stale_after(case, 15) != answered


def test_the_reminder_can_be_reworded_and_still_warns_of_closing():
    case = Case("stale: {after: 1d, close_after: 2d, text: 'Hi {author}, still there?'}", draft=True)
    [reminder] = case.then("wait", DAY).replies
    assert "Hi @outsider, still there?" in reminder and "closed in 2 days" in reminder


@pytest.mark.parametrize(
    ("rules", "dormant", "offered"),
    [("", (), True), ("", ("commands",), False), ("commands: {reopen: [write]}", (), False)],
)
def test_the_closing_offers_reopen_only_to_an_author_who_can_use_it(rules, dormant, offered):
    case = Case(f"{STALE}\n{rules}", draft=True).seeing(dormant=dormant)
    closing = case.then("wait", 11 * DAY).then("wait", 6 * DAY).replies[-1]
    assert "Closed, as" in closing and ("`/reopen`" in closing) == offered
