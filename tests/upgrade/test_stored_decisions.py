"""How each kind of decision is stored. These rows are a released format: never update one."""

from datetime import UTC, datetime

import pytest

from bot.model.cla import Agreement
from bot.model.decisions.acts import (
    ActJudged,
    ActsDoubted,
    Doubt,
    HoldLabelCounted,
    Judgement,
    Reading,
    TextRead,
)
from bot.model.decisions.cla import AgreementCheckPlanned, AgreementCheckWritten, AgreementShown
from bot.model.decisions.landing import (
    ClosedAfterLanding,
    ClosedWithBase,
    ParentFollowed,
    PartialLandingAnnounced,
    RevertSeen,
)
from bot.model.decisions.people import CommentPosted, PeopleChosen, PersonRefused
from bot.model.decisions.picks import (
    CherryPickAsked,
    PickBranchRemoved,
    PickGranted,
    PickHandled,
    PushersSeen,
)
from bot.model.decisions.queue import ChipsAsked, MovedToFront, RetestOwed
from bot.model.decisions.restores import RestoreCompared
from bot.model.decisions.runs import FreshRunAsked, RunCancelled, ScheduleMark
from bot.model.decisions.stale import AuthorsTurnBegan, AuthorsTurnEnded, StaleClosed, StaleReminded
from bot.model.decisions.trust import AuthorTrust, RebaseCompared
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.records import DecisionRecord
from bot.model.restores import Restore

AT = datetime(2026, 1, 1, tzinfo=UTC)
SHOWN = AgreementShown(Agreement("acme", "2", "Text", "ab", (), {}))
SHOWN_ID = f"cla-shown:{digest('acme', '2', 'ab')}"
REMINDED = StaleReminded(AT)
ROWS = [
    (ActJudged("IC_1"), Judgement("nothing"), "IC_1", "nothing", ()),
    (ActJudged("IC_1"), Judgement("accepted", 5), "IC_1", "accepted", ("answered", "5")),
    (ActJudged("R_1"), Judgement("objection", None, 6), "R_1", "objection", ("writer:6",)),
    (ActJudged("R_1"), Judgement("approval", 6, 6), "R_1", "approval", ("answered", "6", "writer:6")),
    (TextRead("IC_1", 2), Reading("f", AT, ("k",)), "text:2:IC_1", "read", ("f", AT.isoformat(), "k")),
    (HoldLabelCounted("LE_1"), None, "hold:LE_1", "held", ()),
    (AuthorTrust("h", "main", None), True, f"trust:h:{digest('main', None)}", "trusted", ()),
    (AuthorTrust("h", "main", None), False, f"trust:h:{digest('main', None)}", "untrusted", ()),
    (RebaseCompared("e", "h", "main"), (), f"rebase:e:h:{digest('main')}", "same", ()),
    (RebaseCompared("e", "h", "main"), ("a",), f"rebase:e:h:{digest('main')}", "changed", ("a",)),
    (RunCancelled("r"), None, "cancel:r", "cancelled", ()),
    (FreshRunAsked("h", "test"), None, f"afresh:h:{digest('test')}", "asked", ()),
    (ChipsAsked("h", "test"), None, f"chips:h:{digest('test')}", "asked", ()),
    (RetestOwed("r"), None, "red-base:r", "owed", ()),
    (
        MovedToFront("IC_1"),
        (Account(5, "ann"), "why"),
        "front:IC_1",
        "prioritised",
        ("5", "ann", "why"),
    ),
    (PeopleChosen("assign", "r"), ("ann",), f"assign:{digest('r')}", "assigned", ("ann",)),
    (PeopleChosen("reviewers", "r", 2), (), f"reviewers:{digest('r')}:again:again", "requested", ()),
    (PeopleChosen("owners", ("@a",)), ("a",), f"owners:{digest(('@a',))}", "requested", ("a",)),
    (PersonRefused("cc", "Ann"), None, "refused:cc:ann", "refused", ()),
    (CommentPosted("r"), None, f"comment:{digest('r')}", "posted", ()),
    (AuthorsTurnBegan(AT, 0), None, "turn:1767225600:0", "began", ()),
    (AuthorsTurnEnded(AuthorsTurnBegan(AT, 1)), None, "turn:1767225600:1:end", "ended", ()),
    (REMINDED, None, "stale:1767225600", "reminded", ()),
    (StaleClosed(REMINDED), None, "stale:1767225600:close", "closed", ()),
    (SHOWN, "h", SHOWN_ID, "shown", ("h",)),
    (AgreementCheckPlanned(SHOWN.id, "7:x"), None, f"{SHOWN_ID}:7:x", "shown", ()),
    (AgreementCheckWritten(SHOWN.id), None, f"{SHOWN_ID}:written", "shown", ()),
    (PartialLandingAnnounced("c"), None, "landed-in-part:c", "told", ()),
    (
        ActsDoubted(5, "h", "why", 0),
        Doubt(("a", "b"), ("c",)),
        "doubted:5:h:17d4fd9c32d74260dcc1b32b:0",
        "told",
        ("a", "b", "", "c"),
    ),
    (ClosedWithBase("e"), None, "closed-with-base:e", "told", ()),
    (ParentFollowed(3), None, "followed:3", "followed", ()),
    (ClosedAfterLanding("c"), None, "landed-but-open:c", "closed", ()),
    (RevertSeen("c"), True, "reverted:c", "told", ()),
    (RevertSeen("c"), False, "reverted:c", "old", ()),
    (CherryPickAsked("IC_1", "r1"), Account(5, "ann"), "cherry-pick IC_1 r1", "wished", ("5", "ann")),
    (PickHandled("IC_1"), None, "pick:IC_1", "handled", ()),
    (PickGranted("c"), None, "pick-granted:c", "granted", ()),
    (PickBranchRemoved("c"), None, "pick-branch:c", "removed", ()),
    (PushersSeen("h"), ("5",), "pushers:h", "pushed", ("5",)),
    (RestoreCompared(Restore(AT.replace(year=2025), AT)), None, "restored:1767225600", "compared", ()),
    (ScheduleMark("schedule:s"), None, "schedule:s", "scheduled", ()),
]


@pytest.mark.parametrize(("decision", "value", "id", "outcome", "details"), ROWS)
def test_a_decision_keeps_its_row(decision, value, id, outcome, details):
    row = DecisionRecord(id, outcome, AT, details)
    assert (decision.record(value, AT), decision.read(row)) == (row, value)


def test_a_file_or_a_login_named_answered_is_not_taken_for_an_answer():
    records = [
        RebaseCompared("e", "h", "main").record(("answered",), AT),
        PeopleChosen("assign", "r").record(("answered", "ann"), AT),
        ActJudged("IC_1").record(Judgement("accepted", 5), AT),
    ]
    assert ActJudged.answered_since(AT.replace(year=2025), records) == [5]
