import pytest

from bot.mirror import MirrorError, Refusal, Revert, Stage
from tests.mirror.world import BLOCK, CORE, ENGINEER, FILES, FOLDER, PUBLIC_CORE, SETTINGS


def test_each_internal_commit_that_shows_becomes_one_public_commit(world):
    world.internal.commit({"a": "a\n"}, "Add a")
    world.internal.commit({"/other/x": "x\n"}, "Elsewhere at corp.example")
    world.internal.commit({"corp/x": "x\n"}, "Only for corp.example")
    world.internal.commit({"lib/core.py": CORE.replace("db.", "db2.")}, "Move to db2.corp.example")
    last = world.internal.commit({"a": None, "b": "b\n"}, "Replace a")
    exported = world.mirror.export()
    assert world.public.subjects() == ["Initial export", "Add a", "Replace a"]
    assert (exported.commits[-1].internal_commit, exported.commits[-1].public_commit) == (
        last,
        world.public.tip(),
    )
    assert world.public.show("%an <%ae> %ai") == f"{ENGINEER} 2023-11-14 23:13:20 +0100"
    world.public.git("fsck", "--strict")


def test_an_internal_merge_goes_out_as_one_commit(world):
    world.internal.commit({"a": "corp.example\n"}, ref="refs/heads/topic", on="main")
    world.internal.commit({"a": "a\n"}, ref="refs/heads/topic")
    world.internal.commit({"a": "a\n"}, "Merge topic", merge="topic")
    world.mirror.export()
    assert world.public.git("log", "--format=%s").splitlines() == ["Merge topic", "Initial export"]


def test_an_export_is_not_undone_when_it_ends_up_on_a_second_parent(world):
    world.internal.commit({"b": "b\n"}, ref="refs/heads/topic", on="main")
    world.internal.commit({"a": "a\n"}, "Add a")
    world.mirror.export()
    world.internal.commit({"a": "a\n"}, "Merge main", on="topic", merge="main")
    world.mirror.export()
    assert world.public.subjects() == ["Initial export", "Add a", "Merge main"]
    assert world.public.git("diff", "--name-only", "main^", "main") == "b"


def test_init_can_be_repeated_but_does_not_overwrite_a_repository(world, tmp_path):
    assert world.mirror.export(init=True).commits == ()
    world.public.commit({"theirs": "x\n"}, ref="refs/heads/unrelated")
    world.public.git("update-ref", "refs/heads/main", "unrelated")
    assert "adopt" in str(world.refused(Refusal.NOT_STARTED, world.mirror.export, init=True))
    assert "adopt" in str(world.refused(Refusal.NOT_STARTED, world.mirror.export))


def test_the_first_export_must_be_asked_for_and_is_checked(empty):
    empty.internal.commit({"a": "corp.example\n"})
    assert "--init" in str(empty.refused(Refusal.NOT_STARTED, empty.mirror.export))
    empty.refused(Refusal.LEAK, empty.mirror.export, init=True)
    empty.configure(internal={"url": "internal.git", "path": "typo"})
    assert "typo" in str(empty.refused(Refusal.SETTINGS, empty.mirror.export, init=True))


def test_a_whole_repository_can_be_mirrored(empty):
    empty.configure(internal={"url": "internal.git"}, transforms=[])
    empty.internal.commit({"/a": "a\n"})
    empty.mirror.export(init=True)
    empty.internal.commit({"/b": "b\n"})
    empty.land(empty.pull(1, {"c": "c\n"}))
    assert empty.public.tip("main^{tree}") == empty.internal.tip("main^{tree}")
    assert len(empty.public.subjects()) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"a.txt": "ok\nsee corp.example\n"}},
        {"files": {"a.bin": "\0\1corp.example\udcff"}},
        {"files": {"a.txt": "corp.example".encode("utf-16-le").decode()}},
        {"files": {"corp.example/a": "ok\n"}},
        {"files": {"link": ("120000", "/mnt/corp.example")}},
        {"files": {"a": "# BEGIN-INTERNAL\nhidden\n"}},
        {"files": {"a": "hidden\n# END-INTERNAL\n"}},
        {"files": {"a": "# BEGIN-INTERNAL\n" + BLOCK + "hidden\n"}},
        {"files": {"a": "\0BEGIN-INTERNAL\nhidden\nEND-INTERNAL\n"}},
        {"files": {"a": "ok\n"}, "message": "Fix the outage at corp.example"},
        {"files": {"a": "ok\n"}, "message": "Fix\n\nBEGIN-INTERNAL\nhidden"},
        {"files": {"a": "ok\n"}, "message": "Fix\n\nCo-authored-by: Staff <staff@corp.example>"},
        {"files": {"a": "ok\n"}, "author": "Staff <staff@corp.example>"},
    ],
)
def test_a_leak_is_refused_wherever_it_is(world, change):
    commit = world.internal.commit(**change)
    assert commit in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_a_line_that_is_public_already_excuses_no_new_one(world):
    world.land(world.pull(1, {"a": "corp.example is public here\n"}))
    world.internal.commit({"a": "corp.example is public here\nand more\n"})
    world.mirror.export()
    world.internal.commit({"a": "corp.example is public here\nvault.corp.example"})
    assert "line 2" in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_an_internal_only_file_with_a_line_feed_in_its_name_stays_in(world):
    world.internal.commit({"corp/\nplans": "plans\n", "corp/a\nb/c": "plans\n"})
    assert world.mirror.export().commits == ()


def test_a_mended_leak_goes_out_folded_and_keeps_imported_heads(world):
    pulls = [world.pull(number, {f"p{number}": "p\n"}) for number in (1, 2)]
    world.internal.commit({"clean": "clean\n"}, "Clean")
    bad = world.internal.commit({"a": "feature\ncorp.example\n"}, "Add the feature")
    for pull in pulls:
        world.mirror.import_pull(pull)
    with pytest.raises(MirrorError, match=bad) as caught:
        world.mirror.export()
    assert [commit.subject for commit in caught.value.exported.commits] == ["Clean"]
    assert world.mirror.stage(1, pulls[0].commit) == Stage.IMPORTED

    world.internal.commit({"b": "b\n"}, "Unrelated, for corp.example")
    world.internal.commit({"a": "feature\n"}, "Drop the host")
    (folded,) = world.mirror.export().commits
    assert world.public.show("%P").split()[1:] == [pull.commit for pull in pulls]
    assert "Add the feature" in world.public.show("%B", folded.public_commit)
    assert "corp.example" not in world.public.everything()
    assert world.mirror.verify().differences == ()


def test_the_operator_can_replace_a_refused_message(world):
    bad = world.internal.commit({"a": "a\n"}, "For corp.example")
    world.internal.commit({"b": "b\n"}, "Later")
    assert "messages.replace" in str(world.refused(Refusal.LEAK, world.mirror.export))
    world.configure(messages={"replace": {bad[:12]: "Add a"}})
    world.mirror.export()
    assert world.public.subjects()[1:] == ["Add a", "Later"]


ONLY = {"only": {"begin": "BEGIN_PUBLIC", "end": "END_PUBLIC"}}


@pytest.mark.parametrize(
    ("settings", "message", "public"),
    [
        ({}, "Fix\n\nWhy: it broke.\nBadly.\n" + BLOCK + "Done.", "Fix\n\nWhy: it broke.\nBadly.\nDone."),
        ({}, "Fix\n\nTicket: 12\n  and 13\nFixes: #3\nBUG=9\n\nChange-Id: I1", "Fix\n\nFixes: #3"),
        ({}, "Fix\n\nText.\nTicket: 12\nFixes: #3", "Fix\n\nText.\nFixes: #3"),
        ({}, "Fix\r\n\r\nTicket: 12\r\n(cherry picked from commit abc123)\r\n", "Fix"),
        ({}, "Squash\n\n    Change-Id: I1\n    PiperOrigin-RevId: 5\nMore.", "Squash\n\nMore."),
        ({}, "core: fix", "core: fix"),
        ({}, BLOCK, "Internal change"),
        ({"keep_trailers": ["Bug"]}, "Fix\n\nBug: 12\nFixes: #3", "Fix\n\nBug: 12"),
        ({"scrub": [r" ?\(b/\d+\)"]}, "Fix (b/12) it", "Fix it"),
        (ONLY, "Private\nBEGIN_PUBLIC\nFix\n\nBody\nEND_PUBLIC\nPrivate", "Fix\n\nBody"),
        (ONLY, "Private BEGIN_PUBLIC Fix END_PUBLIC private", "Fix"),
        ({**ONLY, "fallback": "Sync"}, "All private", "Sync"),
    ],
)
def test_messages_are_scrubbed(world, settings, message, public):
    world.configure(messages=settings)
    world.internal.commit({"a": "a\n"}, message)
    world.mirror.export()
    assert world.public.show("%B").partition("Pullwright-Seal")[0].strip() == public


def test_a_pull_requests_text_is_public_when_only_marked_text_goes_out(world):
    world.configure(messages=ONLY)
    world.land(world.pull(1, {"a": "a\n"}, title="Add a", body="Because.\nEND_PUBLIC"))
    assert world.public.show("%b").startswith("Add a\n\nBecause.\n\nPullwright-Pull")


def test_internal_authors_are_mapped_and_contributors_are_not(world):
    team, lead = "Team <team@project.test>", "Lead <lead@project.test>"
    world.configure(authors={"map": {"Lead@corp.example": lead}, "default": team})
    world.internal.commit(
        {"a": "a\n"}, "A\n\nCo-authored-by: S <s@corp.example>", author="L <lead@corp.example>"
    )
    world.land(world.pull(1, {"b": "b\n"}))
    assert world.public.show("%an") == "Outsider"
    assert (
        world.public.show("%an <%ae>|%(trailers:key=Co-authored-by,valueonly)", "main^") == f"{lead}|{team}"
    )


@pytest.mark.parametrize(
    ("kind", "files", "named"),
    [
        (
            Refusal.UNSUPPORTED,
            {"w.bin": "version https://git-lfs.github.com/spec/v1\n"},
            "w.bin is damaged",
        ),
        (Refusal.SETTINGS, {"src/core.py": "rival\n"}, "lib/core.py, src/core.py"),
        (Refusal.SETTINGS, {"src/core.py/inner": "rival\n"}, "both a file and a folder"),
        (Refusal.SETTINGS, dict.fromkeys(FILES), "no folder"),
    ],
)
def test_what_cannot_go_out_is_refused_by_name(world, kind, files, named):
    world.internal.commit(files)
    assert named in str(world.refused(kind, world.mirror.export))


def test_a_replace_rule_that_matches_nothing_is_fine(world):
    world.configure(
        transforms=[*SETTINGS["transforms"], {"replace": {"internal": "absent", "public": "gone"}}]
    )
    assert world.mirror.export().commits == ()
    world.internal.commit({"a": "a\n"})
    assert len(world.mirror.export().commits) == 1


@pytest.mark.parametrize("with_commit", [False, True])
def test_new_settings_export_the_whole_tree_again(world, with_commit):
    world.internal.commit({"corp/x": "x\n"}, "Private plans")
    if with_commit:
        world.internal.commit({"a": "a\n"}, "Add a")
    move = {"move": {"internal": "src", "public": "python"}}
    world.configure(transforms=[*SETTINGS["transforms"], move], internal_only=["corp/**", "README.md"])
    world.open("cold").export()
    assert world.public.files() == {"python/core.py": PUBLIC_CORE} | ({"a": "a\n"} if with_commit else {})
    assert world.public.subjects()[1:] == ["Add a" if with_commit else "Apply new mirror settings"]
    assert world.mirror.export().commits == ()


def test_new_settings_are_checked_for_leaks(world):
    world.configure(internal_only=[])
    assert "corp/deploy.txt" in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_the_folder_can_move_inside_the_internal_repository(world):
    world.internal.commit(dict.fromkeys(FILES) | {f"/new/{path}": text for path, text in FILES.items()})
    world.internal.commit({"/new/a": "a\n"}, "Add a")
    world.configure(internal={"url": "internal.git", "path": "new"})
    world.mirror.export()
    assert world.public.subjects()[1:] == ["Add a"]


@pytest.mark.parametrize(
    "words", ["This reverts commit {internal}.", "Reverts {public}", "Rollback of PR #4"]
)
def test_a_revert_is_found_anywhere_in_a_push(world, words):
    pull = world.pull(4, {"a": "a\n"})
    world.land(pull)
    message = "Undo\n\n" + words.format(internal=world.internal.tip(), public=world.public.tip())
    world.internal.commit({"b": "b\n"}, message)
    world.internal.commit({"a": None}, message)
    world.internal.commit({"c": "c\n"})
    expected = world.mirror.export().reverts
    assert expected == (Revert(4, pull.commit, world.public.tip("main^")),)
    assert world.open("cold").recent_reverts() == expected


def test_an_import_and_its_revert_can_share_a_push(world):
    imported = world.mirror.import_pull(world.pull(4, {"a": "a\n"}))
    world.internal.commit({"a": None}, f"Undo\n\nThis reverts commit {imported.internal_commit}.")
    exported = world.mirror.export()
    assert (
        [landed.number for landed in exported.landed] == [revert.number for revert in exported.reverts] == [4]
    )


def test_a_pull_request_reverts_another_only_if_its_files_do(world):
    world.land(world.pull(4, {"a": "a\n"}))
    assert world.land(world.pull(5, {"a": "b\n"}, "Rollback of PR #4")).reverts == ()
    assert world.land(world.pull(6, {"a": "a\n"}, "Rollback of PR #5")).reverts[0].number == 5


def test_branches_are_mirrored_apart_and_a_picked_import_merges_nothing(world):
    world.configure(branches={"r1": "release/1"})
    world.internal.git("branch", "release/1", "main")
    world.public.git("branch", "r1", "main")
    release = world.open(branch="r1")
    world.mirror.import_pull(world.pull(1, {"a": "a\n"}))
    world.internal.commit({"a": "a\n"}, world.internal.show("%B"), ref="refs/heads/release/1")
    assert release.export().landed == ()
    assert len(world.public.show("%P", "r1").split()) == 1

    release.import_pull(world.pull(2, {"fix": "fix\n"}, on="r1"))
    assert [landed.number for landed in release.export().landed] == [2]
    assert [landed.number for landed in world.mirror.export().landed] == [1]
    assert "fix" not in world.public.files()
    world.refused(Refusal.SETTINGS, world.open, branch="other")


def test_a_record_cannot_make_an_internal_commit_a_public_parent(world):
    record = f"Pullwright-Import: {world.internal.tip()} pull=1 branch=main folder={FOLDER}"
    world.internal.commit({"a": "a\n"}, f"Add a\n\n{record}")
    assert world.mirror.export().landed == ()
    assert "corp" not in world.public.everything()


def test_a_dry_run_reports_and_pushes_nothing(world):
    world.internal.commit({"a": "a\n"})
    pull, dry = world.pull(1, {"b": "b\n"}), world.open(dry_run=True)
    before = world.public.refs(), world.internal.refs()
    assert dry.import_pull(pull).files == ("b",)
    planned = dry.export()
    assert (world.public.refs(), world.internal.refs()) == before
    assert world.mirror.export() == planned
