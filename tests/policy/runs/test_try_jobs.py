"""Jobs that a person asks for on a pull request: `/try`, and `/test` of a `manual` job."""

from dataclasses import replace

import pytest

from bot.config.rules.jobs import JobRule
from bot.model.snapshot import ProposedRules
from bot.policy.runs.try_jobs import proposed_jobs
from tests.policy.cases import rules_of
from tests.policy.story import COLLEAGUE, MAINTAINER, OUTSIDER, TRIAGER, Story
from tests.support.jobs import rules

ACCESS = {"secrets": ["hub"], "identity": "ci", "network": "pypi"}
JOBS = {
    "build": {"run": "true"},
    "unit": {"run": "false", "needs": "build", "logs": "members", **ACCESS},
    "windows": {"run": "true", "required": False, "when": {"labels": "windows"}},
    "publish": {"run": "true", "triggers": ["tag", "manual"], "needs": "build", "secrets": "pypi"},
    "soak": {"run": "sleep", "triggers": "manual", "inputs": {"filter": {}, "rounds": {"type": "number"}}},
}


def proposing(changes, author=COLLEAGUE, standing=JOBS, **sections):
    story = Story(rules(standing, **sections), author)
    jobs = proposed_jobs(rules_of({"jobs": standing | changes}), story.rules)
    story._snapshot = replace(story._snapshot, proposal=ProposedRules(jobs=jobs))
    story.wait(1)
    return story


def trials(story):
    return {run.request.job: run for run in story.runs if run.request.trial}


def rule_of(run):
    return JobRule.model_validate_json(run.request.definition)


def test_a_trial_runs_the_new_definition_and_opens_no_gate():
    story = proposing(
        {"unit": JOBS["unit"] | {"run": "true"}}, land={"via": "squash"}, review={"approvals": 1}
    )
    assert "the default branch's definition is what runs for `unit`" in story.status
    assert f"`/try unit {story.head}`" in story.status
    story.approve()
    assert story.say(MAINTAINER, f"/try unit {story.head}") == ""
    assert (story.states["unit / try"], story.states["unit"], story.merged) == ("success", "failure", False)
    build, unit = trials(story).values()
    assert unit.request.needs == (("build", build.request.id),)
    assert not (unit.request.reusable or unit.request.has_caches)
    story.wait()
    assert story.counts == {"build": 1, "unit": 1, "build / try": 1, "unit / try": 1}


def test_a_trial_lets_nothing_else_of_an_outsiders_commit_run():
    story = proposing({"new": {"run": "true"}}, OUTSIDER)
    story.say(MAINTAINER, f"/try new {story.head}")
    story.say(OUTSIDER, "/retest")
    assert story.counts == {"new / try": 1}
    story.push(changed=())
    story.wait()
    assert story.counts == {"new / try": 1}


def test_a_change_to_when_a_job_runs_gets_no_note():
    assert "/try" not in proposing({"build": {"run": "true", "required": False}}).status


MORE = {"run": "true", "secrets": ["hub", "pypi"], "identity": "release", "network": "open"}


@pytest.mark.parametrize(
    ("job", "rule", "author", "expected"),
    [
        ("unit", {"run": "true", **ACCESS}, COLLEAGUE, (("hub",), "ci", "pypi", "members", True)),
        ("unit", {"run": "true", **ACCESS}, OUTSIDER, (("hub",), "ci", "pypi", "members", False)),
        ("unit", MORE, COLLEAGUE, (("hub",), None, None, "members", True)),
        ("new", MORE, COLLEAGUE, ((), None, None, "public", False)),
        ("new", {"run": "true", "needs": "unit"}, COLLEAGUE, ((), None, None, "members", False)),
        ("publish", MORE, COLLEAGUE, (("pypi",), None, None, "public", False)),
    ],
)
def test_a_trial_gets_no_more_than_the_default_branchs_job_would(job, rule, author, expected):
    story = proposing({job: rule}, author)
    answer = story.say(MAINTAINER, f"/try {job} {story.head}")
    run = trials(story)[f"{job} / try"]
    kept = rule_of(run)
    assert (kept.secrets, kept.identity, kept.network, kept.logs, run.request.trusted) == expected
    assert ("is tried without" in answer) == (rule is MORE)


@pytest.mark.parametrize(
    ("person", "words", "said"),
    [
        (TRIAGER, "unit {head}", "write access"),
        (OUTSIDER, "unit {head}", "write access"),
        (MAINTAINER, "unit", "`/try unit {head}`"),
        (MAINTAINER, "", "`/try JOB {head}`"),
        (MAINTAINER, "unit " + "e" * 40, "is not the head"),
        (MAINTAINER, "unit abcdef1", "short commit id"),
        (MAINTAINER, "unti {head}", "Did you mean `unit`"),
        (MAINTAINER, "windows {head}", "outside system"),
        (MAINTAINER, "taken {head}", "the name of a job"),
    ],
)
def test_a_trial_that_may_not_run_says_why(person, words, said):
    changes = {"windows": {"workflow": "release.yml"}, "taken": {"run": "true"}}
    story = proposing(changes, OUTSIDER, JOBS | {"taken / try": {"run": "false"}})
    assert said.format(head=story.head) in story.say(person, "/try " + words.format(head=story.head))
    assert not story.runs


@pytest.mark.parametrize(("right", "allowed"), [("acme/testers", TRIAGER), ("acme/core", COLLEAGUE)])
def test_the_right_to_try_is_the_right_to_test(right, allowed):
    story = proposing({}, OUTSIDER, commands={"ok-to-test": [right]})
    for person in (MAINTAINER, allowed):
        story.say(person, f"/try build {story.head}")
        assert bool(story.runs) == (person is allowed)


@pytest.mark.parametrize("stop", ["/cancel", "/cancel slow", "/ok-to-test cancel", None])
def test_a_trial_stops_for_good(stop):
    story = proposing({"slow": {"run": "sleep", "matrix": {"n": ["1", "2"]}}})
    story.say(MAINTAINER, f"/try slow {story.head}")
    assert "still running" in story.say(MAINTAINER, f"/try slow {story.head}")
    story.say(MAINTAINER, stop) if stop else story.push()
    story.wait()
    assert [run.result.conclusion for run in story.runs if run.request.trial] == ["cancelled"] * 2


def test_a_manual_job_runs_only_by_name_and_is_never_trusted():
    story = Story(rules(JOBS), COLLEAGUE)
    story.say(MAINTAINER, "/test all")
    assert {"publish", "soak"}.isdisjoint({*story.counts, *story.states})
    assert "`/test soak` (only by name)" in story.say(MAINTAINER, "/test ?")
    assert "has not failed" in story.say(COLLEAGUE, "/retest publish")
    story.say(MAINTAINER, "/test publish")
    assert (story.states["publish"], story.runs[-1].request.trusted) == ("success", False)
    assert not next(gate for gate in story.plan.gates if gate.name == "publish").required
    story.push(changed=())
    story.wait()
    assert story.counts["publish"] == 1


@pytest.mark.parametrize("author", [COLLEAGUE, OUTSIDER])
@pytest.mark.parametrize("command", ["/test publish", "/try publish"])
def test_a_job_that_pull_requests_do_not_run_gives_them_no_cache_and_knows_a_strangers_code(author, command):
    story = proposing({}, author)
    story.say(MAINTAINER, f"{command} {story.head}")
    build, publish = (
        next(run.request for run in story.runs if run.request.job.startswith(job))
        for job in ("build", "publish")
    )
    assert (build.is_foreign, publish.is_foreign, publish.has_caches) == (False, author is OUTSIDER, False)


def test_a_pass_with_a_persons_inputs_opens_no_gate_once_the_job_is_required():
    story = Story(rules(JOBS), COLLEAGUE)
    story.say(MAINTAINER, "/test publish")
    story.rules = rules_of({"jobs": JOBS | {"publish": {"run": "false"}}})
    story.wait()
    assert (story.counts["publish"], story.states["publish"]) == (2, "failure")


def test_inputs_in_a_comment_reach_a_manual_job_and_no_other():
    story = Story(rules(JOBS), COLLEAGUE)
    assert "only for `manual` jobs" in story.say(MAINTAINER, "/test unit filter=nothing")
    assert "expected a number" in story.say(MAINTAINER, "/test soak rounds=many")
    assert story.say(MAINTAINER, '/test soak filter="a and $(b)" rounds=3') == ""
    assert "still running" in story.say(MAINTAINER, "/test soak rounds=4")
    story.say(MAINTAINER, "/cancel soak\n/test soak rounds=4")
    assert [rule_of(run).input_values for run in story.runs if run.request.job == "soak"] == [
        {"filter": "a and $(b)", "rounds": "3"},
        {"filter": "", "rounds": "4"},
    ]


@pytest.mark.parametrize("key", ["fork", "first_time"])
@pytest.mark.parametrize("fact", [False, True])
def test_a_job_can_depend_on_a_fork_or_a_first_contribution(key, fact):
    jobs = {str(wanted): {"run": "true", "when": {key: wanted}} for wanted in (False, True)}
    story = Story(rules(jobs), COLLEAGUE, **{"from_fork" if key == "fork" else "newcomer": fact})
    assert story.counts == {str(fact): 1}
