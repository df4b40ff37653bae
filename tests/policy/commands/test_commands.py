"""What each command does, who may give it, and how it is answered."""

import pytest

from bot.config.rules.commands import COMMANDS
from bot.model.pulls import ChangedFile
from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, PARTNER, TRIAGER, Story

RULES = """
    labels:
      automatic: {when: {paths: [docs/]}}
      bug: {color: ff0000}
      good first issue: {}
      run-big: {}
    review: {approvals: 1}
    jobs:
      tests: {run: "true"}
      big: {run: "true", when: {labels: [run-big]}}
    land: {label: ready, checks: [outside lint]}
"""


@pytest.mark.parametrize(
    ("command", "allowed", "refused"),
    [
        ("/test", MAINTAINER, TRIAGER),
        ("/ok-to-test", MAINTAINER, TRIAGER),
        ("/lgtm", MAINTAINER, TRIAGER),
        ("/approve", MAINTAINER, TRIAGER),
        ("/merge", MAINTAINER, TRIAGER),
        ("/hold", OUTSIDER, PARTNER),
        ("/label bug", TRIAGER, OUTSIDER),
        ("/override tests no chips", ADMIN, MAINTAINER),
    ],
)
def test_each_command_takes_its_own_right(command, allowed, refused):
    pull = Story(RULES)
    before = (pull.gates, pull.labels, pull.runs)
    assert " access" in pull.say(refused, command)
    assert "THUMBS_UP" not in pull.reactions
    assert (pull.gates, pull.labels, pull.runs) == before
    assert pull.say(allowed, command) == ""
    assert pull.reactions == ["THUMBS_UP"]


def test_who_may_use_a_command_is_a_rule_that_binds_its_twin_too():
    pull = Story(RULES + "    commands: {test: [acme/testers], approve: [admin]}\n")
    answer = pull.say(MAINTAINER, "/test\n/ok-to-test\n/lgtm")
    assert (answer.count("a member of `acme/testers`"), answer.count("admin access")) == (2, 1)
    assert pull.say(TRIAGER, "/test") == ""
    assert len(pull.runs) == 1


def test_quoted_hidden_and_edited_grants_and_the_bots_own_help_give_nothing():
    pull = Story(RULES)
    pull.say(MAINTAINER, "```\n/test\n```\n> /test\n\n<!--\n/test\n-->")
    pull.edit(MAINTAINER, pull.last_act, "/test")
    assert "never taken from an edited comment" in pull.replies[0]
    answer = pull.say(OUTSIDER, "/help")
    assert all(f"`/{name}" in answer for name in COMMANDS)
    pull.wait()
    assert pull.runs == ()
    assert len(pull.replies) == 2


@pytest.mark.parametrize(
    ("person", "text", "meant"),
    [(OUTSIDER, "/retset", "/retest"), (MAINTAINER, "/test tets", "tests"), (TRIAGER, "/label bugs", "bug")],
)
def test_a_near_miss_gets_a_suggestion(person, text, meant):
    pull = Story(RULES)
    assert f"Did you mean `{meant}`?" in pull.say(person, text)
    assert pull.reactions == ["CONFUSED"]


def test_another_bots_command_and_one_that_is_turned_off_get_silence():
    pull = Story(RULES + "    commands: {assign: []}\n")
    assert pull.say(OUTSIDER, "/gemini review\n/clone\n/entry\n/kind bug\n/assign") == ""
    assert pull.reactions == []


@pytest.mark.parametrize("label", ["ready", "kokoro:force-run", "run-big", "automatic", "size:XL"])
def test_no_command_sets_a_label_that_grants_something_or_that_the_rules_own(label):
    pull = Story(RULES)
    assert pull.say(ADMIN, f"/label {label}").count("a command cannot change it") == 1
    assert pull.labels == {"size:S"}


def test_removing_a_label_takes_triage_access():
    pull = Story(RULES, labels=("bug",))
    assert "triage access" in pull.say(OUTSIDER, "/remove-label bug")
    assert "bug" in pull.labels


def test_cancel_forms_take_grants_back():
    pull = Story(RULES)
    pull.say(MAINTAINER, "/lgtm")
    assert "ready" in pull.labels
    assert "nothing of yours" in pull.say(COLLEAGUE, "/approve cancel")
    pull.say(MAINTAINER, "/lgtm cancel")
    assert "ready" not in pull.labels
    pull.say(MAINTAINER, "/ok-to-test\n/ok-to-test cancel")
    assert pull.runs == ()


def test_an_admin_overrides_one_check_on_one_commit_with_a_reason():
    pull = Story(RULES)
    assert "admin access" in pull.say(MAINTAINER, "/override tests because")
    assert "give a reason" in pull.say(ADMIN, "/override tests")
    pull.say(ADMIN, "/override tests no chips today\n/override outside lint it is down")
    assert pull.states["tests"] == "success"
    assert "`outside lint` | Overridden by `@admin`: `it is down`" in pull.status
    assert pull.runs == ()
    pull.push(["more.py"])
    assert "Overridden" not in pull.status


def test_why_gives_every_gate_and_label_with_its_line():
    pull = Story(RULES, files=(ChangedFile("docs/a.md", 1),))
    rows = pull.say(OUTSIDER, "/why").splitlines()

    def row(name):
        return next(row for row in rows if f"| `{name}` |" in row)

    assert "a changed file matches `docs/` | `.github/pullwright.yaml:4`" in row("automatic")
    assert "write access, other than the author, approves. | `.github/pullwright.yaml:8`" in row("review")
    assert "`.github/pullwright.yaml:10`" in row("tests")
    assert "1 changed line counted | `rules/default.yaml:6`" in row("size:XS")


def test_what_is_said_on_a_closed_pull_request_stays_without_effect():
    pull = Story(RULES)
    pull.change("closed", state="closed")
    pull.say(MAINTAINER, "/test")
    assert pull.states["tests"] == "cancelled"
    assert "### Closed" in pull.status
    pull.change("reopened", state="open")
    assert pull.runs == ()
    assert pull.states["tests"] == "queued"
