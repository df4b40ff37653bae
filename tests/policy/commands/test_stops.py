"""A stop always counts: wherever and whenever it is written, it holds or is answered."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.people import Account, Role
from bot.model.pulls import Event
from bot.model.records import DecisionRecord
from bot.model.snapshot import Question
from bot.policy.commands.acts import MAX_ANSWERS_FOR_ONE
from bot.policy.commands.syntax import may_hold_commands
from bot.policy.decide import decide
from tests.policy.cases import AUTHOR, BOT, HEAD, rules_of, snapshot_of

WRITER, ADMIN, VISITOR = Account(2, "writer"), Account(3, "admin"), Account(4, "visitor")
OTHER_APP = Account(5, "summariser[bot]")
ROLES = {AUTHOR: Role.READ, WRITER: Role.WRITE, ADMIN: Role.ADMIN, VISITOR: Role.READ}
RULES = {"review": {"approvals": 1, "hold_label": "on hold"}, "land": {"via": "merge"}}


class Thread:
    """A pull request that people write on, with the records that each decision leaves."""

    def __init__(self, rules=RULES, **pull):
        answers = {Question("role", account=account).key: int(role) for account, role in ROLES.items()}
        self.snapshot, self.rules = snapshot_of(answers=answers, **pull), rules_of(rules)

    def _later(self):
        self.snapshot = replace(self.snapshot, now=self.snapshot.now + timedelta(seconds=5))
        return self.snapshot.now

    def change(self, **pull):
        self.snapshot = replace(self.snapshot, pull=replace(self.snapshot.pull, **pull))

    def store(self, **records):
        self.snapshot = replace(self.snapshot, records=replace(self.snapshot.records, **records))

    def add(self, who, text="", kind="comment", **how):
        timeline = self.snapshot.pull.timeline
        event = Event(f"event-{len(timeline)}", kind, self._later(), who, text, **how)
        self.change(timeline=(*timeline, event))
        return event.id

    def edit(self, id, who, text):
        if id == "description":
            self.change(body=text, body_edited_at=self._later(), body_editor=who)
            return
        edit = {"text": text, "edited": True, "edited_at": self._later(), "editor": who}
        timeline = self.snapshot.pull.timeline
        self.change(timeline=tuple(replace(one, **edit) if one.id == id else one for one in timeline))

    def look(self):
        """Decide and store. Gives what the bot says, and fails if a second look would do more."""
        entries, records = decide(self.snapshot, self.rules).entries, self.snapshot.records
        self.store(
            rulings=(*records.rulings, *entries.rulings),
            grants=(*(one for one in records.grants if one.id not in entries.revoked), *entries.grants),
            holds=(*(one for one in records.holds if one.act not in entries.lifted), *entries.holds),
        )
        again = decide(self.snapshot, self.rules).entries
        assert not (again.rulings or again.errands or again.holds or again.lifted)
        self.errands = entries.errands
        return "\n".join(errand.text for errand in entries.errands if errand.kind == "comment")

    def say(self, who, text, **how):
        self.last = self.add(who, text, **how)
        return self.look()

    @property
    def holders(self):
        return [hold.account for hold in self.snapshot.records.holds]

    @property
    def objected(self):
        gates = decide(self.snapshot, self.rules).gates
        return any((gate.name, gate.state) == ("review", "failed") for gate in gates)

    @property
    def grants(self):
        return self.snapshot.records.grants


HOLDS = [
    *(" /hold", "   /hold", "\t/hold", "Wait.\n\n    /hold", "\xa0/hold", "\u200b/hold", "/\u200bhold\ufeff"),
    *("/hold\xa0please", "\uff0fhold", "**/hold**", "_/hold_ for now", "**/hold** now", "<b>/hold</b>"),
    *("/hold?", "/hold—the release", "/hold:the release", "\\/hold", "## /hold", "- /hold", "1. a\n   /hold"),
    *(
        "- a\n- b\n/hold",
        "> ready?\n/hold",
        "| a |\n|---|\n| b |\n/hold",
        "/hold\n---\nWait.",
        "<p>/hold</p>",
    ),
    *('<img src="a.png" />\n/hold', "<details>\n\n```\n<pre>\n```\n\n</details>\n/hold", "Wait<br>/hold"),
    *("a <code> tag\n\n/hold", "a <details> tag\n\n/hold\n\n<details>log</details>", "a <!-- b\n/hold"),
    *("<!-- template -->/hold", "`<pre>`\n- a\n/hold\n\n`</pre>`", "a[^1]\n\n[^1]: note\n/hold"),
    *("On Monday, A wrote:\r\n> Ready?\r\n/hold\r\n", "/hold\r\n-- \r\nSent from my phone"),
    "<\u017f>not a tag</\u017f>\n/hold",
    *("> [!WARNING]\n> /hold", "Hm.\r\n> [!caution]\r\n> The release is today.\r\n>\r\n> **/hold**"),
    "/why\n" * 20 + "/hold",
    "> " * 60 + "a\n\n/hold",
    "<div>" * 500 + "\n\n/hold",
]
UNCLEAR = [
    *("<code>/hold</code>", "(/hold)", "/hold-for-release"),
    *("<details>\n\n/hold\n\n</details>", "`/hold`", "```\nlog```\n/hold", "    log\n    /hold", "/ hold"),
    *("@someone /hold", "\U0001f6d1 /hold", "it`s\n/hold\nisn`t it", "<!-- never closed\n/hold", " /hodl"),
]
NO_HOLDS = [
    *("> /hold", "- > /hold", "```\n/hold\n```", "- a\n  ~~~\n  /hold\n  ~~~", "<pre>\n/hold\n</pre>"),
    *("<!--\nTo wait, write\n\n/hold\n-->", "<!-- /hold -->", "<blockquote>\n\n/hold\n\n</blockquote>"),
    *(
        "you could /hold it",
        "`/hold` would stop it",
        " /holdings",
        " /hold/a.py",
        "~~/hold~~",
        "> a<br>/hold",
    ),
    *("> > [!WARNING]\n> > /hold", "> [!TIP]\n> ```\n> /hold\n> ```", "> [!NOTE]\n> a\n\n> /hold"),
    "Renamed:\n- /old to /new\n- /holdout to /eval",
    "| `/hold` | Keep it from landing |",
]


def short(text):
    return ascii(text[-40:])


def written_in(place, text):
    thread = Thread()
    if place == "description":
        thread.change(body=text)
    elif place == "review_comment":
        thread.change(review_comments=(Event("on a line", place, thread.snapshot.now, AUTHOR, text),))
    elif place == "edit":
        thread.say(AUTHOR, "/why")
        thread.edit(thread.last, AUTHOR, text)
    else:
        thread.add(AUTHOR, text, place)
    return thread


@pytest.mark.parametrize("text", HOLDS, ids=short)
def test_a_hold_on_a_line_of_its_writers_own_holds_in_every_kind_of_text(text):
    assert may_hold_commands(text)
    for place in ("comment", "review", "review_comment", "description", "edit"):
        thread = written_in(place, text)
        thread.look()
        assert thread.holders == [AUTHOR], place


@pytest.mark.parametrize("text", UNCLEAR, ids=short)
def test_a_hold_that_may_be_an_example_is_answered_or_holds_once_the_answers_are_used_up(text):
    thread = Thread()
    assert "`/hold`" in thread.say(WRITER, text)
    assert thread.holders == []
    for _ in range(MAX_ANSWERS_FOR_ONE):
        thread.add(WRITER, "/cla")
    thread.say(WRITER, text)
    assert thread.holders == [WRITER]


@pytest.mark.parametrize("text", NO_HOLDS, ids=short)
def test_a_quoted_or_hidden_hold_does_nothing(text):
    for place in ("comment", "description"):
        thread = written_in(place, text)
        thread.look()
        assert (thread.holders, thread.errands) == ([], ())


@pytest.mark.parametrize(
    "command", ["/lgtm", f"/merge {HEAD}", "/unhold", "/hold cancel", "/remove-hold", "/sync", "/cla sign"]
)
@pytest.mark.parametrize("place", ["description", "edit", "edit before the first look", "after a list"])
def test_what_lets_more_through_is_only_answered_outside_a_new_comments_paragraphs(command, place):
    thread = Thread()
    thread.say(ADMIN, "/hold")
    if place == "after a list":
        thread.add(ADMIN, f"- a\n{command}")
    elif place == "edit before the first look":
        thread.edit(thread.add(ADMIN, "Hm"), ADMIN, command)
    else:
        thread.edit(thread.last if place == "edit" else place, ADMIN, command)
    assert "did not take effect" in thread.look()
    assert (thread.holders, thread.grants) == ([ADMIN], ())


@pytest.mark.parametrize("text", ["- a\n/lgtm cancel", "**/approve cancel**", " /remove-lgtm"])
def test_an_approval_is_withdrawn_wherever_a_hold_would_count(text):
    thread = Thread()
    thread.say(WRITER, "/lgtm")
    assert thread.grants
    thread.edit(thread.last, WRITER, f"/lgtm\n\n{text}")
    assert (thread.look(), thread.grants) == ("", ())


@pytest.mark.parametrize("in_description", [False, True])
def test_a_lifted_hold_comes_back_only_when_it_is_written_again(in_description):
    thread = Thread(body="/hold" * in_description)
    id = "description" if in_description else thread.add(AUTHOR, "/hold")
    thread.say(WRITER, "/unhold")
    for text, held in [
        ("Typo.\n/hold", 0),
        ("- a\n**/hold**", 0),
        ("Ready.", 0),
        ("/hold", 1),
        ("Ready.", 1),
    ]:
        thread.edit(id, AUTHOR, text)
        assert (thread.look(), thread.holders) == ("", [AUTHOR] * held), text
    assert thread.say(AUTHOR, "/unhold") == ""


def test_a_read_that_lags_behind_an_edit_brings_no_hold_back():
    thread = Thread(body="/hold")
    thread.say(AUTHOR, "/unhold")
    thread.edit("description", AUTHOR, "Ready.")
    thread.look()
    thread.change(body="/hold", body_edited_at=None, body_editor=None)
    thread.look()
    assert thread.holders == []


def test_an_edit_is_judged_at_its_own_time_and_runs_only_what_it_added():
    thread = Thread()
    thread.say(WRITER, "/assign")
    thread.add(WRITER, "/unhold")
    thread.edit(thread.last, WRITER, "/assign\n/hold")
    thread.look()
    assert thread.holders == [WRITER]
    assert "assign" not in [errand.kind for errand in thread.errands]
    assert ("react", thread.last, ("THUMBS_UP",)) in [(e.kind, e.text, e.names) for e in thread.errands]


@pytest.mark.parametrize(("editor", "holder"), [(WRITER, WRITER), (OTHER_APP, AUTHOR), (None, AUTHOR)])
def test_a_hold_in_a_text_that_another_has_edited_is_the_editors_if_they_have_the_right(editor, holder):
    thread = Thread()
    thread.edit("description", editor, "/hold\n/assign")
    assert "more than one person" in thread.look()
    assert thread.holders == [holder]
    assert "assign" not in [errand.kind for errand in thread.errands]


def test_a_command_that_grants_nothing_works_in_the_description():
    thread = Thread(body="/cc @writer")
    thread.look()
    assert [(errand.kind, errand.names) for errand in thread.errands] == [("cc", ("writer",))]


def test_the_bots_own_text_holds_only_by_a_persons_edit():
    thread = Thread()
    thread.say(BOT, "/hold")
    assert thread.holders == []
    thread.edit(thread.last, WRITER, "/hold now")
    thread.look()
    assert thread.holders == [WRITER]


@pytest.mark.parametrize(("commit", "counts"), [(HEAD, True), ("c" * 40, False)])
def test_an_approval_on_a_line_of_the_diff_counts_only_for_the_commit_that_was_reviewed(commit, counts):
    thread = Thread()
    comment = Event("on a line", "review_comment", thread.snapshot.now, WRITER, "/lgtm", commit=commit)
    thread.change(review_comments=(comment,))
    thread.look()
    assert bool(thread.grants) == counts


@pytest.mark.parametrize("command", ["/lgtm", "/merge"])
def test_a_yes_on_one_line_does_not_undo_the_request_for_changes_that_it_is_part_of(command):
    thread = Thread()
    thread.add(WRITER, kind="review", verdict="changes_requested", commit=HEAD)
    comment = Event("on a line", "review_comment", thread.snapshot.now, WRITER, command, commit=HEAD)
    thread.change(review_comments=(comment,))
    assert "requests changes" in thread.look()
    assert thread.objected
    assert thread.grants == ()


@pytest.mark.parametrize("command", ["/unhold", "/hold\n/unhold"])
def test_an_unhold_that_is_read_late_leaves_a_newer_hold(command):
    thread = Thread()
    late = Event("on a line", "review_comment", thread.snapshot.now, ADMIN, command)
    thread.say(ADMIN, "/hold")
    thread.change(review_comments=(late,))
    thread.look()
    assert thread.holders == [ADMIN]


@pytest.mark.parametrize(("approver", "stands"), [(ADMIN, True), (WRITER, False)])
def test_a_request_for_changes_outlasts_its_writers_account_unless_they_had_approved(approver, stands):
    thread = Thread()
    thread.say(WRITER, "No.", kind="review", verdict="changes_requested")
    thread.say(approver, "", kind="review", verdict="approved", commit=HEAD)
    thread.change(timeline=tuple(replace(one, actor=None) for one in thread.snapshot.pull.timeline))
    assert thread.objected == stands
    thread.change(timeline=tuple(replace(one, verdict="dismissed") for one in thread.snapshot.pull.timeline))
    assert not thread.objected


def test_a_request_for_changes_is_not_ended_by_another_from_its_writer_who_has_lost_the_right():
    thread = Thread()
    thread.say(WRITER, "No.", kind="review", verdict="changes_requested")
    lost = {Question("role", account=WRITER).key: int(Role.READ)}
    thread.snapshot = replace(thread.snapshot, answers={**thread.snapshot.answers, **lost})
    thread.say(WRITER, "Still no.", kind="review", verdict="changes_requested")
    assert thread.objected


def test_stops_made_while_it_was_closed_count_once_it_is_reopened():
    thread = Thread()
    thread.say(WRITER, "/lgtm")
    thread.add(AUTHOR, kind="closed")
    thread.add(WRITER, "/lgtm cancel\n /hold\n/merge")
    thread.add(AUTHOR, kind="reopened")
    thread.look()
    assert (thread.holders, thread.grants) == ([WRITER], ())


@pytest.mark.parametrize("how", [{"text": " /hold"}, {"kind": "review", "verdict": "changes_requested"}])
def test_a_stop_that_is_read_after_the_merge_is_answered(how):
    thread = Thread(state="merged")
    thread.add(WRITER, **how)
    assert "had been merged" in thread.look()


@pytest.mark.parametrize(("who", "told"), [(WRITER, True), (VISITOR, False)])
def test_someone_who_can_hold_is_told_that_their_request_for_changes_stops_nothing(who, told):
    thread = Thread(RULES | {"commands": {"approve": ["admin"]}})
    assert ("comment `/hold`" in thread.say(who, "No.", kind="review", verdict="changes_requested")) == told


@pytest.mark.parametrize(
    ("then", "held"),
    [
        ((VISITOR, "/unhold"), True),
        ((WRITER, "/unhold"), False),
        ((OTHER_APP, "on hold", "unlabeled"), False),
    ],
)
def test_a_hold_from_before_going_live_counts_unless_it_was_lifted_and_gets_no_answer(then, held):
    thread = Thread()
    thread.snapshot = replace(thread.snapshot, dormant=("review", "landing"))
    thread.say(WRITER, "/hold")
    thread.add(*then)
    thread.look()
    assert thread.holders == []
    went_live = {"review": thread.snapshot.now + timedelta(seconds=1)}
    thread.snapshot = replace(thread.snapshot, dormant=(), went_live=went_live)
    thread.look()
    assert (thread.holders, thread.errands) == ([WRITER] * held, ())


def upgraded(thread, outcomes):
    """Leave the rulings of the release that read only the paragraphs of new comments."""
    at = thread.snapshot.now + timedelta(seconds=1)
    thread.store(rulings=tuple(DecisionRecord(id, said, at) for id, said in outcomes.items()), upgraded_at=at)


def test_an_upgrade_repeats_and_answers_nothing_but_takes_a_hold_that_was_passed_over():
    thread = Thread(body="/cc @writer\n/lgtm")
    lifted, assigned = thread.add(ADMIN, "/hold"), thread.add(WRITER, "/assign\n/retset")
    thread.edit(assigned, WRITER, "Me.\n/assign\n/retset")
    missed = thread.add(WRITER, "- a\n/hold")
    thread.add(WRITER, " /lgtm")
    upgraded(thread, {lifted: "accepted", assigned: "refused", missed: "nothing"})
    thread.store(lifted=(lifted,))
    thread.look()
    assert (thread.holders, thread.errands) == ([WRITER], ())
    thread.edit(lifted, ADMIN, "Sorry.\n/hold")
    thread.look()
    assert (thread.holders, thread.errands) == ([WRITER], ())


def test_a_command_written_while_the_server_was_down_for_the_upgrade_still_runs():
    thread = Thread()
    thread.add(WRITER, "/lgtm")
    upgraded(thread, {})
    thread.look()
    assert thread.grants
