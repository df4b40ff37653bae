"""What engineers wrote while it was private, or git wrote for them, stays private."""

import pytest

from tests.mirror.world import BLOCK, CORE, SETTINGS

REVIEW = "pullwright/third_party-widgets-main/pr-1"


def test_opening_a_folder_publishes_none_of_its_private_commits(world):
    world.internal.commit({"corp/deploy.txt": "for zeus\n"}, "Deploy for zeus")
    world.internal.commit({"README.md": "Better\n"}, "Improve the README")
    pull = world.pull(1, {"a": "a\n"})
    world.mirror.import_pull(pull)
    world.internal.commit({"corp/deploy.txt": "clean\n"}, "Take zeus out, ready to open")
    world.configure(internal_only=[])
    assert [landed.head for landed in world.mirror.export().landed] == [pull.commit]
    assert world.public.files()["corp/deploy.txt"] == "clean\n"
    assert "zeus" not in world.public.everything()
    assert "Improve the README" in world.public.show("%B")
    assert (world.mirror.verify().differences, world.mirror.export().commits) == ((), ())


def test_opening_a_folder_that_is_newer_than_the_last_export_publishes_only_its_last_state(empty):
    empty.start({"README.md": "Widgets\n"})
    for text in ("for zeus\n", "clean\n"):
        empty.internal.commit({"corp/tool": text}, "Work on zeus")
    empty.configure(internal_only=[])
    empty.mirror.export()
    assert empty.public.files()["corp/tool"] == "clean\n"
    assert "zeus" not in empty.public.everything()


def test_opening_a_new_file_in_a_public_folder_publishes_only_its_last_text(empty):
    empty.configure(internal_only=["*.private"])
    empty.start({"README.md": "Widgets\n"})
    for text in ("for zeus\n", "clean\n"):
        empty.internal.commit({"notes.private": text})
    empty.configure(internal_only=[])
    empty.mirror.export()
    assert empty.public.files()["notes.private"] == "clean\n"
    assert "zeus" not in empty.public.everything()


def test_settings_that_open_nothing_keep_the_commits_apart(world):
    for text in ("One", "Two"):
        world.internal.commit({f"lib/{text}.py": text}, text)
    world.configure(internal_only=["corp/**", "unused/**"])
    world.mirror.export()
    assert world.public.subjects()[1:] == ["One", "Two"]


def test_dropping_a_strip_publishes_no_earlier_text_of_its_blocks(world):
    for word in ("zeus", "localhost"):
        world.internal.commit({"lib/core.py": CORE.replace("db.corp.example", word)}, "Move to or from zeus")
    world.configure(transforms=SETTINGS["transforms"][1:], allow_markers=["lib/**"])
    world.mirror.export()
    assert BLOCK.replace("db.corp.example", "localhost") in world.public.files()["src/core.py"]
    assert "zeus" not in world.public.everything()


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("Merge branch 'zeus'", "Add a"),
        ("Merge branch 'main' of ssh://zeus.test/mono into main", "Add a"),
        ("Merge remote-tracking branch 'origin/zeus'\n\n# Conflicts:\n#\tzeus/BUILD", "Add a"),
        ("Merge pull request #7 from corp/zeus\n\nSpeed up", "Speed up"),
        ("Merge branch 'zeus' into 'main'\n\nSpeed up\n\nSee merge request zeus/mono!7", "Speed up"),
        ("Merge the two parsers", "Merge the two parsers"),
    ],
)
def test_a_merges_stock_message_names_no_internal_branch(world, message, public):
    world.internal.commit({"a": "a\n"}, "Add a", ref="refs/heads/zeus", on="main")
    world.internal.commit({"a": "a\n"}, message, merge="zeus")
    world.mirror.export()
    assert world.public.show("%s") == public
    assert "zeus" not in world.public.everything()


def test_a_merged_review_goes_out_in_the_pull_requests_words(world):
    world.configure(import_to="review")
    world.mirror.import_pull(world.pull(1, {"a": "a\n"}, title="Add a"))
    world.internal.commit({"a": "a\n"}, f"Merge branch '{REVIEW}'", merge=REVIEW)
    world.mirror.export()
    assert world.public.show("%B").startswith("Merge pull request #1 from outsider:fix\n\nAdd a\n")
    assert "third_party" not in world.public.everything()


SQUASHED = "Squashed commit of the following:\n\n"
LOG = "".join(
    f"commit {digit * 40}\nAuthor: Hidden <zeus@company.test>\nDate:   Mon Jan 1\n\n    {words}\n\n"
    for digit, words in (("1", "Speed up"), ("2", "Try it for zeus\n\n    Co-authored-by: Z <zeus@a.test>"))
)


@pytest.mark.parametrize(
    ("written", "public"),
    [
        (SQUASHED + LOG, "Internal change"),
        (f"Add a\n\n{LOG}Fixes: #3", "Add a\n\nFixes: #3"),
        (f"Add a\n\n{SQUASHED}{LOG}".replace("\n", "\r\n"), "Add a"),
        (SQUASHED + LOG.replace("Speed up", "BEGIN_PUBLIC Speed up END_PUBLIC"), "Speed up"),
    ],
)
def test_the_commits_that_a_squash_lists_stay_private(world, written, public):
    world.internal.commit({"a": "a\n"}, written)
    world.mirror.export()
    assert world.public.show("%B").partition("\nPullwright-")[0].strip() == public
    assert "zeus" not in world.public.everything()
