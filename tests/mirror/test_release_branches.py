"""A branch that starts later shares the history of the one that it was cut from."""

import pytest

RELEASE = "refs/heads/release/1"


@pytest.fixture
def world(world):
    """The release branch is cut at a private commit, and the main branch has gone on since."""
    world.public.commit({".github/ci": "ci\n"})
    world.internal.commit({"a": "a\n"}, "Add a")
    world.internal.commit({"/other/x": "x\n"}, "Plan zeus")
    world.internal.git("update-ref", RELEASE, "main")
    world.internal.commit({"b": "b\n"}, "Add b")
    world.mirror.export()
    world.configure(branches={"r1": "release/1"})
    return world


def test_a_branch_with_nothing_of_its_own_starts_at_the_shared_export(world):
    world.open(branch="r1").export(init=True)
    assert world.public.tip("r1") == world.public.tip("main^")
    world.internal.commit({"fix": "fix\n"}, "Fix", ref=RELEASE)
    assert [commit.subject for commit in world.open(branch="r1").export().commits] == ["Fix"]


def test_its_own_work_goes_on_top_as_it_stands(world):
    world.internal.commit({"trial": "zeus\n"}, "Try zeus", ref=RELEASE)
    world.internal.commit({"trial": None}, "Drop zeus", ref=RELEASE)
    world.internal.commit({"fix": "fix\n"}, "Fix", ref=RELEASE)
    release = world.open("cold", branch="r1")
    release.export(init=True)
    assert (world.public.tip("r1^"), world.public.show("%s", "r1")) == (world.public.tip("main^"), "Fix")
    assert ".github/ci" in world.public.files("r1")
    assert (release.verify().differences, release.export().commits) == ((), ())
    assert "zeus" not in world.public.everything()


def test_a_pull_request_may_merge_one_mirrored_branch_into_another(world):
    release = world.open(branch="r1")
    release.export(init=True)
    release.import_pull(world.pull(1, {"c": "c\n"}, on="main"))
    assert release.export().landed[0].merged


@pytest.mark.parametrize("adopted", [False, True])
def test_a_message_that_was_purged_from_the_main_branch_does_not_start_another(world, adopted):
    good = world.public.tip()
    world.internal.commit({"c": "c\n"}, "Add c for zeus")
    world.internal.git("update-ref", RELEASE, "main")
    world.internal.commit({"fix": "fix\n"}, "Fix", ref=RELEASE)
    world.internal.commit({"d": "d\n"}, "Add d")
    world.mirror.export()
    world.public.git("update-ref", "refs/heads/main", good)
    if adopted:
        world.mirror.adopt("internal")
    world.open("cold", branch="r1").export(init=True)
    assert world.public.git("log", "--format=%B", "r1").count("zeus") == 0
    assert (world.public.show("%s", "r1"), world.public.files("r1")["c"]) == ("Fix", "c\n")


@pytest.mark.parametrize("adopted", [False, True])
def test_merging_the_main_branch_does_not_bring_back_its_purged_messages(world, adopted):
    world.open(branch="r1").export(init=True)
    good = world.public.tip()
    world.internal.commit({"c": "c\n"}, "Add c for zeus")
    world.mirror.export()
    world.public.git("update-ref", "refs/heads/main", good)
    if adopted:
        world.mirror.adopt("internal")
    world.internal.commit({"d": "d\n"}, "Add d")
    world.internal.commit({"b": "b\n", "c": "c\n", "d": "d\n"}, "Catch up", ref=RELEASE, merge="main")
    world.open("cold", branch="r1").export()
    assert world.public.show("%B", "r1").startswith("Catch up\n\nAdd d\n\nPullwright-Seal")
    assert world.public.files("r1")["c"] == "c\n"
