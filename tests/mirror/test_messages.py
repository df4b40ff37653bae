"""What becomes of an internal commit's message on its way out."""

import pytest

from bot.config.mirror.schema import MirrorConfig
from bot.git.objects import GitCommit, GitPerson, GitSignature
from bot.mirror.leaks import Forbidden
from bot.mirror.messages import Wording

ID = "a" * 40
TEAM = "Team <team@project.test>"
SIDES = {"public": {"url": "ssh://public.example/a"}, "internal": {"url": "ssh://corp.example/a"}}


def outgoing(message, parents=1, public_people=(), **settings):
    config = MirrorConfig.model_validate({"version": 1, **SIDES, **settings})
    signature = GitSignature(GitPerson("Dev", "dev@corp.example"))
    commit = GitCommit(ID, ID, (ID,) * parents, signature, signature, message, b"")
    return Wording(config, Forbidden([], None)).outgoing(commit, public_people)


@pytest.mark.parametrize(
    "message",
    [
        "Pull request #12: Speed up\n\nMerge in ZEUS/mono from feature/zeus to main",
        "Merge pull request #12 in ZEUS/mono from zeus to main\n\nSpeed up\n\n* commit 'abc':\n  Zeus plan",
        "Automatic merge from release/zeus -> main\n\nSpeed up",
        "Merged in zeus (pull request #3)\n\nSpeed up\n\nApproved-by: Zeus",
        "Merged main into zeus\n\nSpeed up",
        "Merge pull request 14 from users/dev/zeus into main\n\nSpeed up",
        "Merged PR 14: Speed up\n\nRelated work items: #7, #8",
        "Merge pull request 'Speed up' (#3) from zeus into main\n\nReviewed-on: https://zeus.test/pulls/3",
        'Merge "Speed up" into zeus',
        'Merge changes from topic "zeus" into main\n\nSpeed up\n\n* changes:\n  Zeus plan\n  More',
        "Auto merge of #5 - dev:zeus, r=boss\n\nSpeed up",
        "Merge branch zeus into main\n\nSpeed up",
        "Merge branch 'zeus'\n\nSpeed up\n\n# By Dev (2)\n* zeus: (30 commits)\n  Zeus plan\n  ...",
        "Merge branch 'main' of zeus.test:mono\n\nSpeed up\n\n* 'main' of zeus.test:mono:\n  Zeus plan",
        "Merge feature/zeus\n\nSpeed up\n\nConflicts:\n\n\tzeus/BUILD",
        "Speed up\n\nSee merge request https://zeus.test/mono/-/merge_requests/3",
        "Speed up\n\nReverts corp/zeus#12",
        'Speed up\n\n[git-p4: depot-paths = "//zeus/": change = 5]',
        "Merge remote-tracking branch origin/zeus\n\nSpeed up",
        "Merge zeus into main (#12)\n\nSpeed up",
        "Merge topic 'zeus' into release\n\nSpeed up",
        "Speed up\r\n\r\nMerge in ZEUS/mono from zeus to main\r\n",
    ],
)
def test_a_forges_own_lines_stay_inside_and_the_title_goes_out(message):
    assert outgoing(message, parents=2) == "Speed up"


@pytest.mark.parametrize(
    "message",
    [
        "Merge utils into core",
        'Merge "read" and "load"',
        "Bug: crash on start",
        "Tune\n\nTask: 3 of the 5 are done\ntask: 3\n\nThe rest follow.",
        "Fix\n\nTests:\n  one for each reader",
        "Fix\n\nMakefile:12 was wrong",
        "Explain it\n\nBEGIN_PUBLIC and END_PUBLIC now mark a part.",
        "Merge branch prediction tables",
        "Tidy\n\n* parser:\n  drop a dead branch",
        "Speed up\n\nBefore: 12 ms\nAfter: 3 ms\n\nWARNING: this changes the default timeout.",
        "Speed up\n\nLatency: 3 ms\nThroughput: 40 tokens/s",
        "Add f\n\nExample: f(1)\nTODO: remove g",
        "Rename\n\nDownside: callers must pass a key.",
        "Rename\n\nBREAKING-CHANGE: drops UTF-16\n  in all readers",
        "Fix\n\nRun it with:\n\nXLA_FLAGS=--dump python a.py",
        "Tune\n\nThe new defaults:\nbatch_size: 8\nlayers: 2",
    ],
)
def test_a_persons_words_go_out_whole(message):
    assert outgoing(message) == message


@pytest.mark.parametrize(
    "trailer",
    [
        "Ticket: 12",
        "Jira: we were asked to",
        "Customer: asked for by Big Bank",
        "Codename: Zeus",
        "Sponsor: Big Bank",
        "Context: as agreed in ZEUS-12",
        "Example: https://zeus.test/1",
        "Rollout-Plan: once the bank has signed",
        "TESTED=ran it on zeus",
        "Reviewers: zeus\n\nReviewed By: zeus\n\nDifferential Revision: https://zeus.test/D1",
    ],
)
def test_a_trailer_stays_inside_also_beside_closing_lines(trailer):
    assert outgoing(f"Fix\n\nAfter: 3 ms\n{trailer}\nChange-Id: I1") == "Fix\n\nAfter: 3 ms"


@pytest.mark.parametrize(
    ("body", "public"),
    [
        ("Ticket: ZEUS-12", "Internal change"),
        ("Change-Id: I1\nReviewed-on: https://zeus.test/1", "Internal change"),
        ("Reviewed-by: Zeus <zeus@corp.example>\n\nSpeed up", "Speed up"),
        ("Customer: Big Bank\nCodename: Zeus", "Internal change"),
        ("Rollout-Plan: once zeus has signed", "Internal change"),
        ("TESTED=on zeus", "Internal change"),
        ("Fix: crash on start\n\nTicket: 12", "Fix: crash on start"),
        ("Parser: Allow tabs", "Parser: Allow tabs"),
        ("docs: typo", "docs: typo"),
    ],
)
def test_a_trailer_does_not_become_the_subject_of_a_merge(body, public):
    assert outgoing(f"Merge branch 'zeus'\n\n{body}", parents=2) == public


@pytest.mark.parametrize(
    ("body", "public"),
    [
        ("Customer: Zeus\nTags:\nOwner:zeus\nTested:", ""),
        ("Tested:\nRollout-Plan: zeus", ""),
        ("Codename: Zeus\n[skip ci]", "[skip ci]"),
        ("Codename: Zeus\nBREAKING CHANGE: drops f", "BREAKING CHANGE: drops f"),
        ("Bug: 1,\n  zeus/2\n\nMore words.", "More words."),
        ("* A\n\nJira: ZEUS-1\n\n* B\n\nCodename: Zeus\n\n---------", "* A\n\n* B\n\n---------"),
    ],
)
def test_an_untidy_line_hides_no_trailer_above_it(body, public):
    assert outgoing(f"Fix\n\n{body}") == f"Fix\n\n{public}".strip()


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("Zeus\n\nBEGIN_PUBLIC Fix END_PUBLIC", "Fix"),
        ("BEGIN_PUBLIC\nFix END_PUBLIC\nZeus", "Fix"),
        ("Forgot BEGIN_PUBLIC for zeus\n\nBEGIN_PUBLIC\nFix\nEND_PUBLIC", "Fix"),
        ("Zeus\n\nBEGIN_PUBLIC\nBug: crash on start\nEND_PUBLIC", "Bug: crash on start"),
        ("Zeus\n\nBEGIN_PUBLIC\nFix", "Internal change"),
    ],
)
def test_text_outside_a_loosely_marked_part_stays_inside(message, public):
    assert outgoing(message) == public


def test_an_introduction_reaches_only_the_next_paragraph():
    assert outgoing("Fix\n\nSet:\n\nlayers: 2\n\nCodename: Zeus") == "Fix\n\nSet:\n\nlayers: 2"


@pytest.mark.parametrize(
    ("written", "public"),
    [
        ("Signed-off-by: Al <al@corp.example> # v2", f"Signed-off-by: {TEAM}"),
        ("Co-authored-by: di@corp.example", f"Co-authored-by: {TEAM}"),
        ("Co-authored-by: Di (di@corp.example)", f"Co-authored-by: {TEAM}"),
        ("Co-authored-by: Di\n  <di@corp.example>", f"Co-authored-by: {TEAM}"),
        ("Co-authored-by: Di <di>", f"Co-authored-by: {TEAM}"),
        ("* Co-authored by : Di di@corp.example", f"* Co-authored by : {TEAM}"),
        (
            "Co-authored-by: Di <di@corp.example>, L <LEAD@corp.example> and Eve <eve@home.test>",
            f"Co-authored-by: {TEAM}\nCo-authored-by: Lead <lead@project.test>\n"
            "Co-authored-by: Eve <eve@home.test>",
        ),
        ("Co-authored-by: eve@home.test", "Co-authored-by: eve@home.test"),
        ("Note: ask al@corp.example.", "Note: ask team@project.test."),
        ("Ask dev@corp.example or lead@corp.example.", "Ask team@project.test or lead@project.test."),
        ("Co-authored-by Di <di@corp.example>", f"Co-authored-by {TEAM}"),
        ("Co-authored-by: di@corp", f"Co-authored-by: {TEAM}"),
        ("Co-authored-by: Di<di@corp>", f"Co-authored-by: {TEAM}"),
        ("Thanks-to: Di <di@corp.example>\nfor this.", f"Thanks-to: {TEAM}\nfor this."),
        ("Found with Di <di@corp.example>.", "Found with Di <team@project.test>."),
        ("Caused by: a cast to List<String>", "Caused by: a cast to List<String>"),
        ("Note: clone git@github.com:a/b", "Note: clone git@github.com:a/b"),
        ("Clone git@github.com:a/b", "Clone git@github.com:a/b"),
        ("Note: needs checkout@v4", "Note: needs checkout@v4"),
    ],
)
def test_internal_addresses_are_mapped_however_they_are_written(written, public):
    authors = {"default": TEAM, "map": {"lead@corp.example": "Lead <lead@project.test>"}}
    eve = GitPerson("Eve", "eve@home.test")
    assert outgoing(f"Fix\n\n{written}", public_people=[eve], authors=authors) == f"Fix\n\n{public}"


@pytest.mark.parametrize(
    "line",
    ["a" * 400_000, "Cc: " + "a@" * 200_000, "Merge branch " + "a " * 200_000, 'Merge "' + '" ' * 200_000],
)
def test_a_huge_line_needs_no_quadratic_search(line):
    assert outgoing(f"Subject\n\n{line}x\n\nEnd", parents=2).endswith("End")
