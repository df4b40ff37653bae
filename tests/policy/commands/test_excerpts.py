from datetime import UTC, datetime

import pytest

from bot.model.people import Account
from bot.model.pulls import Event
from bot.policy.commands.excerpts import MAX_EXCERPT, with_needed_text
from bot.policy.commands.syntax import read_commands

BOT, PERSON = Account(1, "pullwright[bot]"), Account(2, "someone")
LOG = "/usr/lib/libm.so: built\n" * 100
KEPT = {
    "talk": ("Any news?", ""),
    "a log of paths": (LOG, ""),
    "a short command": ("Not yet.\n/hold", "Not yet.\n/hold"),
    "commands around a log": (
        f"/hold it fails\n\n```\n{LOG}```\n\n/CC @someone",
        "/hold it fails\n\n/CC @someone",
    ),
    "a grant that is only quoted": (f"```\n{LOG}/approve\n```", ""),
}


def kept(text, kind="comment", actor=PERSON):
    return with_needed_text(Event("id", kind, datetime.now(UTC), actor, text), BOT.login).text


@pytest.mark.parametrize(("text", "needed"), KEPT.values(), ids=KEPT)
def test_only_commands_are_kept_of_a_comment(text, needed):
    assert kept(text) == needed


@pytest.mark.parametrize("line", ["/hold", "/approve", "- /hold", "# /lgtm cancel", "> /merge", "/aprove"])
@pytest.mark.parametrize(
    "frame", ["{}", "```\n{}\n```", "<!--\n{}\n-->", "<details>\n{}\n</details>", "    {}", "`a\n{}\n`"]
)
def test_what_is_kept_says_the_same_as_the_whole(frame, line):
    text = f"/cc @someone\n\n{LOG}\n{frame.format(line)}\n\n{LOG}"
    assert read_commands(kept(text)) == read_commands(text)
    assert len(kept(text)) <= MAX_EXCERPT


@pytest.mark.parametrize(
    ("text", "working"),
    [
        ("/hold " + "why " * 15_000 + "\n/cc @someone", ["hold", "cc"]),
        ("/hold cancel" + " " * 2000 + "the release", ["hold"]),
        ("/approve" + " x" * 1000 + "0123abc\n/lgtm cancel", ["lgtm"]),
        ("/hold cancel\n" * 200, []),
        ("/approve\n" * 200 + "/hold cancel!\n/merge cancel", ["hold", "merge"]),
    ],
    ids=["a long reason", "spaced out", "a long grant", "no stop", "stops come last"],
)
def test_no_comment_keeps_much_and_cutting_it_loses_no_stop_and_widens_no_grant(text, working):
    commands, _ = read_commands(excerpt := kept(text))
    assert 0 < len(excerpt) <= MAX_EXCERPT
    assert [one.name for one in commands if one.is_stop or one.place == "paragraph"] == working


def test_the_bots_own_comments_and_the_names_of_labels_are_kept():
    assert kept(LOG, actor=BOT) == LOG
    assert kept("hold", kind="labeled") == "hold"
