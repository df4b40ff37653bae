"""A pull request's side of the merge queue: two-step jobs, its ticket, and coming back."""

from dataclasses import replace

import pytest

from bot.model.queue.decision import Removal
from bot.model.queue.records import Ticket
from bot.model.records import Landing
from bot.model.refs import HEADS, Ref
from bot.policy.queue.queueing import trusts_base
from tests.policy.queue.world import START
from tests.policy.story import COLLEAGUE, MAINTAINER, OUTSIDER, Story, with_records

LAND = "land: {via: squash, check: all}\nreview: {approvals: 1}\n"


def two_steps(run="true", rehearse="true", land=LAND, more="", author=COLLEAGUE):
    job = f"tpu: {{run: '{run}', accelerator: v6e-8, rehearse: {rehearse}, triggers: queue}}"
    return Story(f"{land}jobs: {{{job}, {more}}}", author)


def kinds(story):
    return [(run.request.job, "rehearsal" if run.request.rehearsal_only else "chips") for run in story.runs]


@pytest.mark.parametrize(
    ("how", "runs", "check", "gate"),
    [
        ({}, [("tpu", "rehearsal")], "neutral", "passed"),
        ({"rehearse": "false"}, [], "neutral", "passed"),
        ({"run": "false"}, [("tpu", "rehearsal")], "failure", "failed"),
        ({"author": OUTSIDER}, [], "queued", "waiting"),
        ({"author": OUTSIDER, "rehearse": "false"}, [], "queued", "waiting"),
        ({"land": ""}, [("tpu", "rehearsal")], "queued", "waiting"),
        (
            {"more": "after: {run: 'true', needs: tpu}"},
            [("tpu", "chips"), ("after", "chips")],
            "success",
            "passed",
        ),
    ],
)
def test_a_two_step_job_takes_no_chips_at_a_push(how, runs, check, gate):
    story = two_steps(**how)
    assert (kinds(story), story.states["tpu"], story.gates["tpu"]) == (runs, check, gate)


@pytest.mark.parametrize(
    ("run", "person", "command", "then"),
    [
        ("true", MAINTAINER, "/test", "chips"),
        ("sleep", MAINTAINER, "/test tpu", "chips"),
        ("false", COLLEAGUE, "/retest", "rehearsal"),
    ],
)
def test_only_test_takes_chips_before_the_queue(run, person, command, then):
    story = two_steps(run)
    story.say(person, command)
    assert kinds(story) == [("tpu", "rehearsal"), ("tpu", then)]


def test_a_rehearsal_is_no_pass_once_the_rules_ask_for_the_job_at_each_push():
    story = two_steps()
    story.rules = Story(LAND + "jobs: {tpu: {run: sleep}}").rules
    story.wait()
    assert (kinds(story)[-1], story.gates["tpu"]) == (("tpu", "chips"), "waiting")


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ("a: {run: 'true'}, b: {run: 'true', triggers: queue}", ("a", "b")),
        ("a: {run: 'true'}, b: {run: 'true', when: {paths: 'docs/**'}}", ("a",)),
        ("a: {run: 'true'}, b: {run: 'true', required: false}", ("a",)),
        ("a: {run: 'true', when: {paths: 'docs/**'}}", ()),
        ("a: {run: 'true', triggers: landed}", None),
    ],
)
def test_the_ticket_names_the_required_jobs_that_apply(jobs, expected):
    ticket = Story(f"{LAND}jobs: {{{jobs}}}", COLLEAGUE).plan.ticket
    assert (ticket and ticket.jobs) == expected


def put_out(story, returns=0):
    story.say(MAINTAINER, "/hold\n/ok-to-test")
    story.approve()
    ticket = replace(story.plan.ticket, returns=returns)
    removal = Removal(7, story.head, "failed", "tpu", "run", ("test_dot",))
    landing = Landing(story.head, "main", "failed", story._snapshot.now, "x", ticket=ticket, removal=removal)
    story._snapshot = with_records(story._snapshot, landings=(landing,))
    story.say(MAINTAINER, "/unhold")
    assert not story.merged and (story.states["tpu"], story.states["all"]) == ("failure", "queued")
    assert [name for name, state in story.gates.items() if state == "failed"] == ["tpu"]


@pytest.mark.parametrize(
    ("returns", "person", "command", "is_back"),
    [
        (0, OUTSIDER, "/retest", True),
        (2, OUTSIDER, "/retest", False),
        (2, MAINTAINER, "/retest", True),
        (0, MAINTAINER, "/approve", False),
    ],
)
def test_one_that_was_put_out_comes_back_on_retest_and_repeats_no_run(returns, person, command, is_back):
    put_out(story := two_steps(author=OUTSIDER), returns)
    story.say(person, command)
    assert (story.merged, kinds(story)) == (is_back, [("tpu", "rehearsal")])


def test_only_a_maintainer_moves_it_to_the_front():
    story = two_steps(author=OUTSIDER)
    assert story.say(OUTSIDER, "/prioritise") and story.plan.ticket.prioritised_at is None
    assert not story.say(MAINTAINER, "/prioritize it mends main") and story.plan.ticket.prioritised_at


def queued(state="wanted", **ticket):
    """Return a story whose head has a landing in this state, which never goes further."""
    story = two_steps()
    story._land = lambda: None
    story.approve()
    (landing,) = story._snapshot.records.landings
    landing = replace(landing, state=state, ticket=replace(landing.ticket, **ticket))
    story._snapshot = with_records(story._snapshot, landings=(landing,))
    story.wait()
    return story


@pytest.mark.parametrize(
    ("state", "is_cleared", "check"),
    [
        ("wanted", False, "queued"),
        ("started", False, "queued"),
        ("wanted", True, "success"),
        ("waiting", True, "success"),
        ("withdrawn", True, "queued"),
    ],
)
def test_the_overall_check_passes_only_once_the_queue_has_cleared_the_head(state, is_cleared, check):
    assert queued(state, cleared_at=START if is_cleared else None).states["all"] == check


def test_a_clearance_does_not_cover_a_job_that_has_become_required_since():
    story = queued(cleared_at=START, jobs=())
    assert (story.states["all"], story.plan.ticket.cleared_at) == ("queued", None)


def test_cancel_takes_it_out_of_the_queue_until_retest():
    story = queued()
    assert not story.say(COLLEAGUE, "/cancel")
    story.wait()
    assert (story.gates["queue"], story.plan.ready) == ("failed", False)
    story.say(COLLEAGUE, "/retest")
    assert (story.gates["queue"], story.plan.ready) == ("waiting", True)


@pytest.mark.parametrize(
    ("branch", "members", "is_trusted"),
    [
        ("main", [], True),
        ("release/1", [False], True),
        ("scratch", [False, True], True),
        ("scratch", [False], False),
        ("scratch", [], False),
    ],
)
def test_a_run_of_the_base_gets_no_secrets_that_the_branch_would_not_get_anyway(branch, members, is_trusted):
    jobs = "jobs: {tpu: {run: 'true', triggers: [queue, landed], branches: 'release/*'}}"
    rule, base = Story(LAND + jobs).rules.all_jobs["tpu"], Ref(HEADS + branch, "a" * 40, branch == "main")
    assert trusts_base(rule, base, [Ticket(trusted=one) for one in members]) == is_trusted


def test_nothing_queues_for_jobs_that_are_not_live():
    story = two_steps()
    story._snapshot = replace(story._snapshot, dormant=frozenset({"jobs"}))
    story.wait()
    assert story.plan.ticket is None
