"""What people type out of habit from other bots works, where its meaning is plain."""

import pytest

from bot.policy.commands.syntax import commands_in
from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, PARTNER, TRIAGER, Story, with_event

RULES = """
    review: {approvals: 1}
    jobs:
      tests: {run: "false"}
      extra: {run: "false", required: false}
      lint: {run: "true"}
      nightly: {run: "true", schedule: "0 3 * * *"}
    land: {via: merge}
"""
REVIEW = "review: {approvals: 1}\nland: {via: merge, checks: [outside]}\n"
PLAIN = [
    "/lgtm thanks!", "/lgtm, thank you so much @outsider!", "/LGTM!", "/approve no-issue", "/lgtm :+1: 🎉",
    "/lgtm Nice work, thanks for the quick fix.", "@pullwright /lgtm", "@Pullwright[bot]: please approve",
    "Fine by me.\n@pullwright lgtm thanks",
]  # fmt: skip
UNCLEAR = [
    "/lgtm once the tests pass", "/lgtm thanks, but wait", "/lgtm thanks for the fix but wait", "/lgtm?",
    "/lgtm 👎", "/lgtm not", "/lgtm, as you know, approves", "@pullwright lgtm is broken", "@other /lgtm",
    "@pullwright-dev /lgtm", "> @pullwright /lgtm", "```\n@pullwright /lgtm\n```", "Say @pullwright /lgtm",
    "<!--\n@pullwright lgtm\n-->", "- @pullwright lgtm", "    @pullwright lgtm", "@pullwright lgtm?",
    "@pullwright lgtm: what is it?", "@pullwright merge's broken",
]  # fmt: skip


@pytest.mark.parametrize("text", PLAIN + UNCLEAR)
def test_an_approval_may_have_a_courtesy_or_the_bots_name_but_no_caveat(text):
    pull = Story(REVIEW)
    pull.say(MAINTAINER, text)
    assert (pull.gates["review"] == "passed") == (text in PLAIN)


@pytest.mark.parametrize(
    "text", ["/lgtm cancel, I found a bug", "/approve cancel.", "@pullwright lgtm cancel"]
)
def test_a_withdrawal_counts_whatever_follows_it(text):
    pull = Story(REVIEW)
    pull.approve()
    pull.say(MAINTAINER, text)
    assert pull.gates["review"] == "waiting"


@pytest.mark.parametrize(
    ("text", "lifted"),
    [
        ("/hold cancel, thanks", True),
        ("@pullwright unhold", True),
        ("/hold cancel the release first", False),
        ("@pullwright unhold does not work", False),
        ("@pullwright unhold @ann, or should we wait?", False),
        ("/unhold, they said, lifts it", False),
    ],
)
def test_only_plain_words_lift_a_hold(text, lifted):
    pull = Story(REVIEW)
    pull.say(MAINTAINER, "@pullwright hold")
    pull.say(MAINTAINER, text)
    assert ("hold" not in pull.gates) == lifted


@pytest.mark.parametrize(
    "text",
    [
        "@pullwright hold: the release is frozen", " @pullwright hold", "- @pullwright hold",
        "**@pullwright hold**", "**@pullwright** hold", "@pullwright\xa0hold", "1. @pullwright lgtm cancel",
    ],
)  # fmt: skip
def test_a_stop_after_the_bots_name_counts_wherever_one_with_a_slash_does(text):
    pull = Story(REVIEW)
    pull.approve()
    pull.say(MAINTAINER, text)
    pull.report("outside")
    assert not pull.merged


@pytest.mark.parametrize("text", ["revert @ann's change?", "prioritise is not working"])
def test_a_sentence_to_the_bot_is_no_command(text):
    assert commands_in(f"@pullwright {text}", "pullwright[bot]") == ((), False)


def test_a_sentence_to_the_bot_overrides_nothing():
    pull = Story(REVIEW)
    pull.say(ADMIN, "@pullwright override outside is what I would try")
    assert pull.gates["outside"] == "waiting"


@pytest.mark.parametrize(
    ("text", "again", "answer"),
    [
        ("/rerun", {"tests", "extra"}, ""),
        ("/retry failed", {"tests", "extra"}, ""),
        ("@pullwright retest please", {"tests", "extra"}, ""),
        ("/retest all", {"tests", "extra"}, ""),
        ("/retest-required", {"tests"}, ""),
        ("/retest extra, thanks", {"extra"}, ""),
        ("/retest lint", set(), "`lint` has not failed"),
        ("/retest nightly", set(), "`nightly` is a job, but"),
        ("/test ?", set(), "- `/test tests`\n- `/test extra` (optional)\n- `/test lint`"),
    ],
)
def test_the_ways_for_an_author_to_ask_for_another_run(text, again, answer):
    pull = Story(RULES)
    pull.say(MAINTAINER, "/ok-to-test thanks!")
    said = pull.say(OUTSIDER, text)
    assert answer in said and bool(said) == bool(answer)
    assert {job for job, count in pull.counts.items() if count == 2} == again


@pytest.mark.parametrize("rules", [RULES, 'jobs: {nightly: {run: "true", schedule: "0 3 * * *"}}'])
def test_a_job_that_is_not_for_pull_requests_is_not_called_unknown(rules):
    pull = Story(rules)
    assert "`nightly` is a job, but" in pull.say(MAINTAINER, "/test nightly")
    assert "Did you mean" not in pull.say(MAINTAINER, "/test os")
    assert pull.runs == ()


@pytest.mark.parametrize(
    ("text", "asked"), [("/cc @ann PTAL", ("ann",)), ("/cc ann, bob please", ("ann", "bob"))]
)
def test_a_courtesy_is_not_taken_for_a_login(text, asked):
    pull = Story(REVIEW)
    pull.say(OUTSIDER, text)
    assert pull.pull.reviewers == asked


@pytest.mark.parametrize(
    ("closer", "opener", "state"),
    [
        (OUTSIDER, OUTSIDER, "open"),
        (TRIAGER, COLLEAGUE, "open"),
        (TRIAGER, OUTSIDER, "closed"),
        (OUTSIDER, PARTNER, "closed"),
    ],
)
def test_close_and_reopen_follow_githubs_own_rights(closer, opener, state):
    pull = Story(REVIEW)
    assert "triage access" in pull.say(PARTNER, "/close")
    assert pull.say(closer, "/close") == ""
    assert pull.pull.state == "closed"
    assert bool(pull.say(opener, "/reopen")) == (state == "closed")
    assert pull.pull.state == state


def unread(pull, *acts):
    """Let these acts happen while the bot is paused."""
    for act in acts:
        pull._tick()
        pull._snapshot = with_event(pull._snapshot, *act)
    pull.wait(1)


def test_an_author_cannot_take_over_a_maintainers_closing():
    pull = Story(REVIEW)
    unread(pull, (MAINTAINER, "comment", "/close"), (OUTSIDER, "comment", "/close"))
    assert "closed it, so ask" in pull.say(OUTSIDER, "/reopen")


def test_a_strangers_refused_close_does_not_keep_the_author_from_reopening():
    pull = Story("stale: {after: 1d, close_after: 1d}", draft=True)
    pull.say(PARTNER, "/close")
    for _ in range(2):
        pull.wait(86400)
    assert pull.pull.state == "closed"
    pull.say(OUTSIDER, "/reopen")
    assert pull.pull.state == "open"


def test_a_close_that_is_read_late_does_not_undo_a_reopening():
    pull = Story(REVIEW)
    unread(pull, (OUTSIDER, "comment", "/close"), (MAINTAINER, "closed"), (MAINTAINER, "reopened"))
    assert pull.pull.state == "open" and "reopened after that" in pull.replies[-1]


def test_a_close_stops_a_landing_that_the_same_comment_would_allow():
    pull = Story("review: {approvals: 1}\nland: {via: merge}")
    pull.say(MAINTAINER, "/lgtm\n/close")
    assert pull.pull.state == "closed"


def test_a_hold_beside_a_reopen_counts():
    pull = Story(REVIEW)
    pull.say(MAINTAINER, "/close")
    pull.say(MAINTAINER, "/reopen\n/hold")
    assert pull.gates["hold"] == "waiting"


def test_a_new_title_takes_the_right_to_edit_it():
    pull = Story("labels: {wip: {when: {title: WIP}}}", title="WIP")
    assert "write access" in pull.say(TRIAGER, "/retitle Ready")
    assert "give a title" in pull.say(OUTSIDER, "/retitle " + "x" * 257)
    pull.say(OUTSIDER, '/retitle Fix  the "relu" gradient, thanks')
    assert (pull.pull.title, "wip" in pull.labels) == ('Fix the "relu" gradient, thanks', False)


def test_a_merged_pull_request_still_answers_questions_once():
    pull = Story("review: {approvals: 1}\nland: {via: merge}")
    pull.approve()
    assert "| `/help`" in pull.say(OUTSIDER, "/help")
    assert "is merged, so it waits for nothing" in pull.say(OUTSIDER, "/why")
    assert "the pull request is merged" in pull.say(OUTSIDER, "/reopen")
    pull.wait()
    assert (len(pull.replies), pull.merged) == (3, True)
