"""Squashes, skipped commits, tags, branch patterns and exports to a folder."""

import pytest

from bot.config.mirror.schema import Squash, load_mirror
from bot.mirror import Mirror, Refusal
from bot.mirror.batches import squash_message
from tests.mirror.world import PUBLIC_CORE

AUTHORS = {"default": "Team <team@acme.test>"}


@pytest.mark.parametrize(
    ("settings", "texts", "message"),
    [
        ({}, ["A\n\nWhy"], "A\n\nWhy"),
        ({}, ["A\n\nWhy", "B"], "Export 2 changes\n\n- A\n- B"),
        ({"title": "Sync"}, ["A"], "Sync\n\n- A"),
        ({"changes": "messages"}, ["A\n\nWhy", "B"], "Export 2 changes\n\nA\n\nWhy\n\nB"),
        ({"title": "Sync", "changes": "hide"}, ["A"], "Sync"),
        ({}, ["A"] * 102, "Export 102 changes\n\n" + "- A\n" * 100 + "\nAnd 2 more."),
    ],
)
def test_a_squashs_message(settings, texts, message):
    assert squash_message(Squash(**settings), "Export", texts) == message


def test_a_squash_lists_only_public_changes_and_still_merges_a_pull_request(world):
    world.configure(squash=True)
    world.internal.commit({"a": "a\n", "gone": "corp.example\n"}, "Add a for zeus")
    world.internal.commit({"corp/plan": "p\n", "gone": None}, "Plan for zeus")
    world.internal.commit({"b": "b\n"}, "Add b")
    exported = world.land(world.pull(1, {"c": "c\n"}, title="Add c"))
    assert (len(exported.commits), exported.landed[0].merged) == (1, True)
    assert "Export 2 changes\n\n- Add b\n- Add c\n" in world.public.show("%B")
    world.configure(squash={"changes": "hide"}, authors=AUTHORS)
    world.internal.commit({"d": "d\n"}, "Zeus, zeus", author="zeus <zeus@company.test>")
    world.mirror.export()
    assert world.public.show("%an: %s") == "Team: Internal change"
    assert "zeus" not in world.public.everything()


def test_a_skipped_commit_waits_for_a_public_change_and_cannot_hold_a_pull_request_back(world):
    world.configure(skip_commits="^NO_EXPORT$")
    marked = world.internal.commit(
        {"a": "a\n"}, "For zeus\r\n\r\nNO_EXPORT\r\n", author="zeus <z@company.test>"
    )
    world.internal.commit({"corp/plan": "p\n"})
    exported = world.mirror.export()
    assert (exported.commits, exported.skipped, world.mirror.lag()[0].commits) == ((), (marked,), 0)
    assert world.land(world.pull(1, {"b": "b\n"}, "Add b\n\nNO_EXPORT")).landed[0].merged
    assert "a" in world.public.files()
    assert "zeus" not in world.public.everything()


def test_tags_go_to_the_export_with_their_files_and_a_squash_stops_at_one(world):
    world.configure(tags={"v*": "widgets-*"}, squash=True, authors=AUTHORS)
    world.internal.commit({"a": "a\n"}, "Add a")
    world.internal.commit({"/other/b": "b\n"})
    world.internal.git("tag", "-a", "widgets-1", "-m", "One\n\nBEGIN-INTERNAL\nzeus\nEND-INTERNAL")
    world.internal.git("tag", "-a", "widgets-leak", "-m", "See corp.example")
    world.internal.git("tag", "zeus-1")
    folded = world.internal.commit({"b": "b\n"})
    world.internal.commit({"b": "c\n"})
    world.internal.git("tag", "widgets-2")
    with pytest.raises(Exception, match="tag vleak: the message matches") as caught:
        world.mirror.export()
    assert caught.value.exported.tags == ("v1", "v2")
    assert (world.public.tip("v1^0"), world.public.tip("v2")) == (
        world.public.tip("main^"),
        world.public.tip(),
    )
    assert world.public.git("tag", "-l", "v1", "--format=%(taggername): %(contents)") == "Team: One\n"
    world.internal.git("tag", "-d", "widgets-leak")
    world.internal.git("tag", "-f", "widgets-1", "main")
    world.internal.git("tag", "widgets-folded", folded)
    assert "vfolded" in str(world.refused(Refusal.CONFLICT, world.mirror.export))
    assert "zeus" not in world.public.everything()


def test_a_pattern_starts_new_branches_but_not_old_forbidden_or_deleted_ones(empty):
    world = empty
    world.configure(branches={"r*": "release/*"})
    world.internal.commit({"old": "zeus\n"}, ref="refs/heads/release/0")
    world.internal.commit({"old": None}, on="release/0")
    world.start()
    for name in ("1", "corp.example"):
        world.internal.commit({"fix": "f\n"}, "Fix", ref=f"refs/heads/release/{name}", on="main")
    assert world.mirror.with_matched_branches().public_branches == ("main", "r1")
    world.open(branch="r1").export()
    assert world.public.subjects("r1") == ["Initial export", "Fix"]
    world.public.git("branch", "-D", "r1")
    for name in ("r0", "r1"):
        world.refused(Refusal.NOT_STARTED, world.open(branch=name).export)


@pytest.mark.parametrize(
    ("public", "internal"),
    [
        ("a/b", "a/b"),
        ("main", "trunk"),
        ("trunk", None),
        ("test_1", None),
        ("out/1", None),
        ("pullwright/x", None),
    ],
)
def test_a_wide_pattern_leaves_out_the_mirrors_own_branches(empty, public, internal):
    side = {"url": "internal.git", "branch": "trunk"}
    empty.configure(internal=side, branches=["*"], export_pending="refs/heads/out/*")
    assert load_mirror(empty.file).internal_branch(public) == internal


def test_a_folder_gets_the_export_without_a_public_repository_and_nothing_after_a_refusal(world):
    world.configure(public={"url": "absent.git"})
    world.internal.commit({"run": ("100755", "go\n"), "link": ("120000", "README.md")})
    folder, mirror = world.root / "out", Mirror(load_mirror(world.file), world.root / "cache")
    assert mirror.export_to_folder(folder) == ("README.md", "link", "run", "src/core.py")
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "link", "run", "src"]
    assert (folder / "src/core.py").read_text() == PUBLIC_CORE
    assert (str((folder / "link").readlink()), (folder / "run").stat().st_mode & 0o100) == (
        "README.md",
        0o100,
    )
    world.internal.commit({"z": "corp.example\n"})
    world.refused(Refusal.LEAK, mirror.export_to_folder, world.root / "second")
    assert not (world.root / "second").exists()


def test_follow_squashes_skips_and_brings_tags(empty):
    world = empty
    world.configure(source_of_truth="public", squash=True, skip_commits=r"\[skip\]", tags="v*")
    world.internal.commit({"/other": "o\n"})
    world.public.commit({"a": "a\n"})
    world.mirror.follow()
    for name, message in (("b", "Add b"), ("c", "Try [skip]"), ("d", "Add d")):
        world.public.commit({name: "x\n"}, message)
    world.public.git("tag", "v1")
    marked = world.public.commit({"e": "e\n"}, "Try again [skip]")
    followed = world.mirror.follow()
    assert (len(followed.commits), followed.tags, followed.skipped) == (1, ("v1",), (marked,))
    assert world.internal.show("%B", "v1").startswith("Import 2 changes\n\n- Add b\n- Add d\n")
    assert world.internal.files().keys() == set("abcd")


def test_a_release_branch_leaves_the_main_branchs_tag_to_it(world):
    world.configure(branches={"r*": "release/*"}, tags="v*")
    world.internal.git("tag", "v1", world.internal.commit({"a": "a\n"}))
    world.internal.commit({"fix": "f\n"}, ref="refs/heads/release/1", on="main")
    assert world.open(branch="r1").export().tags == ()
    assert world.mirror.export().tags == ("v1",)


def test_a_tag_that_was_deleted_in_public_stays_away_until_it_is_made_anew(world):
    world.configure(tags="v*")
    world.internal.git("tag", "-a", "v1", "-m", "Oops")
    assert world.mirror.export().tags == ("v1",)
    world.public.git("tag", "-d", "v1")
    assert world.open("cold").export().tags == ()
    [note] = [ref for ref in world.internal.refs() if "/tagged/" in ref]
    world.internal.git("update-ref", "-d", note)
    assert world.mirror.export().tags == ()
    world.internal.git("tag", "-f", "-a", "v1", "-m", "Mended")
    assert world.mirror.export().tags == ("v1",)


def test_a_branch_that_is_cut_behind_a_skipped_commit_waits_as_the_main_one_does(world):
    world.configure(branches={"r*": "release/*"}, skip_commits="^NO_EXPORT")
    world.internal.commit({"a": "zeus\n"}, "Try\n\nNO_EXPORT")
    world.internal.commit({"corp/plan": "p\n"}, ref="refs/heads/release/1", on="main")
    assert world.mirror.with_matched_branches().public_branches == ("main",)
    world.refused(Refusal.NOT_STARTED, world.open(branch="r1").export)
    world.internal.commit({"a": "a\n"}, ref="refs/heads/release/1")
    world.open(branch="r1").export()
    assert world.public.files("r1")["a"] == "a\n"


def test_a_merge_can_keep_its_commits_words_and_authors_in(world):
    world.configure(messages={"merged_commits": False})
    world.internal.commit(
        {"a": "a\n"}, "zeus", ref="refs/heads/topic", on="main", author="zeus <z@acme.test>"
    )
    world.internal.commit({"a": "a\n"}, "Add a", merge="topic")
    world.mirror.export()
    assert world.public.show("%an: %s") == "Engineer: Add a"
    assert "zeus" not in world.public.everything()
