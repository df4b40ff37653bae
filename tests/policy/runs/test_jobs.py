"""Which jobs run on the head, which runs stop, and what their checks say."""

import pytest

from tests.policy.story import COLLEAGUE, MAINTAINER, OUTSIDER, TRIAGER, Story

GOOD_AND_BAD = 'jobs: {good: {run: "true"}, bad: {run: "false"}}'
SLOW = "jobs: {slow: {run: sleep infinity}}\n"


def test_commands_run_one_job_all_jobs_and_the_failed_ones():
    pull = Story(GOOD_AND_BAD)
    assert pull.say(OUTSIDER, "/test all")
    assert "good" in pull.say(MAINTAINER, "/test god")
    assert pull.counts == {}

    pull.say(MAINTAINER, "/test good")
    assert pull.states == {"good": "success", "bad": "queued"}
    pull.say(MAINTAINER, "/test all")
    assert pull.counts == {"good": 2, "bad": 1}
    pull.say(OUTSIDER, "/retest")
    assert pull.counts == {"good": 2, "bad": 2}
    assert pull.states == {"good": "success", "bad": "failure"}


def test_kokoro_run_starts_only_what_has_not_run_and_force_run_everything():
    pull = Story('jobs: {test: {run: "true"}}')
    for label, expected in [("kokoro:run", 1), ("kokoro:run", 1), ("kokoro:force-run", 2)]:
        pull.label(MAINTAINER, label)
        assert pull.counts == {"test": expected}
        assert label not in pull.labels


@pytest.mark.parametrize(
    ("build", "states"),
    [
        ("true", {"build": "success", "test": "success"}),
        ("false", {"build": "failure", "test": "queued"}),
        ("sleep infinity", {"build": "in_progress", "test": "queued"}),
    ],
)
def test_a_job_starts_only_once_the_jobs_that_it_needs_have_passed(build, states):
    pull = Story(f'jobs: {{build: {{run: "{build}"}}, test: {{run: "true", needs: build}}}}')
    pull.say(MAINTAINER, "/test test")
    assert pull.states == states
    assert ("test" in pull.counts) == (build == "true")


@pytest.mark.parametrize(
    ("job", "lands"),
    [
        ('run: "true"', True),
        ('run: "false"', False),
        ("run: sleep infinity", False),
        ('run: "false", required: false', True),
        ("run: sleep infinity, required: false", True),
        ('run: "false", when: {paths: [docs/]}', True),
        ('run: "false", when: {paths: [core/]}', False),
    ],
)
def test_a_required_job_that_applies_must_pass_before_landing(job, lands):
    pull = Story(f"jobs: {{test: {{{job}}}}}\nland: {{via: merge}}", COLLEAGUE)
    pull.approve()
    assert pull.merged == lands


def test_jobs_that_do_not_apply_are_skipped_until_a_label_opts_in():
    rules = """
        jobs:
          docs: {run: "false", when: {paths: ["docs/**"]}, required: true}
          big: {run: "true", when: {labels: [test-tpu]}}
        review: {approvals: 1}
        land: {via: merge}
    """
    pull = Story(rules, COLLEAGUE)
    assert pull.states == {"docs": "skipped", "big": "skipped"}
    pull.label(TRIAGER, "test-tpu")
    assert pull.states == {"docs": "skipped", "big": "success"}
    pull.approve()
    assert pull.merged


@pytest.mark.parametrize(("author", "trusted"), [(COLLEAGUE, True), (OUTSIDER, False)])
def test_a_permission_to_test_does_not_make_the_author_trusted(author, trusted):
    pull = Story(SLOW, author)
    pull.say(MAINTAINER, "/ok-to-test")
    assert [run.request.trusted for run in pull.runs] == [trusted]


@pytest.mark.parametrize(
    ("act", "stops"),
    [
        pytest.param(lambda pull: pull.say(MAINTAINER, "/cancel"), True, id="cancel"),
        pytest.param(lambda pull: pull.say(MAINTAINER, "/ok-to-test cancel"), True, id="grant withdrawn"),
        pytest.param(lambda pull: pull.push(), True, id="push"),
        pytest.param(lambda pull: pull.change("closed", state="closed"), True, id="close"),
        pytest.param(lambda pull: pull.change("base_changed", base="release"), True, id="another base"),
        pytest.param(lambda pull: pull.say(MAINTAINER, "/hold"), False, id="hold"),
        pytest.param(lambda pull: pull.say(MAINTAINER, "/test"), False, id="asked again"),
    ],
)
def test_a_run_stops_once_its_result_would_no_longer_count(act, stops):
    pull = Story(SLOW)
    pull.say(MAINTAINER, "/ok-to-test")
    act(pull)
    [run] = pull.runs
    assert (run.cancelled is not None) == stops


def test_a_draft_that_is_force_pushed_twenty_times_costs_nothing_unless_asked():
    pull, asked = Story(SLOW + "review: {approvals: 1}\nland: {via: merge}", COLLEAGUE, draft=True), []
    for round in range(20):
        head = pull.push()
        pull.change("force_pushed")
        pull.say((MAINTAINER, OUTSIDER, TRIAGER)[round % 3], "A thought.")
        if round in (5, 6):
            pull.say(MAINTAINER, f"/test {head}")
            asked.append(head)
            assert [run.request.commit for run in pull.runs if run.state == "running"] == [head]
    assert [(run.request.commit, run.result.conclusion) for run in pull.runs] == [
        (commit, "cancelled") for commit in asked
    ]
    pull.approve()
    assert len(pull.runs) == 2
    pull.change("ready", draft=False)
    assert [run.request.commit for run in pull.runs] == [*asked, head]
    assert pull.replies == []
