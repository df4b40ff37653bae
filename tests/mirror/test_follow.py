import pytest

from bot.mirror import Refusal
from tests.mirror.world import CORE, FILES, OUTSIDER, PUBLIC_CORE


@pytest.fixture
def follower(empty):
    empty.configure(source_of_truth="public")
    empty.public.commit({"README.md": "Widgets\n", "src/core.py": PUBLIC_CORE, ".github/ci": "ci\n"})
    return empty


def test_the_internal_copy_follows_commit_by_commit_and_keeps_its_own_text(follower):
    world = follower
    world.internal.commit({"corp/deploy.txt": FILES["corp/deploy.txt"]})
    assert len(world.mirror.follow().commits) == 1
    world.internal.commit({"lib/core.py": CORE})
    world.public.commit({"src/core.py": PUBLIC_CORE + "widgets.go()\n"}, "Go", author=OUTSIDER)
    world.public.commit({".github/ci": "other\n"}, "CI")
    last = world.public.commit({"README.md": None}, f"Drop it\n\nGitOrigin-RevId: {'0' * 40}")
    assert [commit.subject for commit in world.open("cold").follow().commits] == ["Go", "Drop it"]
    assert world.internal.files() == {
        "corp/deploy.txt": FILES["corp/deploy.txt"],
        "lib/core.py": CORE + "corp.widgets.go()\n",
    }
    assert world.internal.show("%an", "main^") == "Outsider"
    assert world.internal.show("%(trailers:key=GitOrigin-RevId,valueonly)") == last
    assert world.mirror.follow().commits == ()
    assert world.public.tip() == last


def test_an_existing_copy_is_adopted_first_and_again_after_new_settings(follower):
    world, public = follower, follower.public.tip()
    world.internal.commit(FILES | {"README.md": "Stale\n"})
    world.refused(Refusal.NOT_STARTED, world.mirror.follow)
    world.mirror.adopt("public")
    assert (world.internal.files(), world.public.tip(), world.mirror.follow().commits) == (FILES, public, ())
    world.configure(source_of_truth="public", public_only=[])
    world.refused(Refusal.NOT_STARTED, world.mirror.follow)
    world.mirror.adopt("public")
    assert ".github/ci" in world.internal.files()


def test_a_copy_that_copybara_kept_is_taken_over(follower):
    follower.internal.commit(FILES, f"Import\n\nGitOrigin-RevId: {follower.public.tip()}")
    follower.public.commit({"a": "a\n"})
    assert len(follower.mirror.follow().commits) == 1


def test_a_commit_that_cannot_come_in_waits_for_one_that_mends_it(follower):
    world = follower
    world.internal.commit(FILES)
    world.mirror.adopt()
    bad = world.public.commit({"a.py": "import corp.widgets\n", "b": "b\n"})
    assert bad in str(world.refused(Refusal.ROUND_TRIP, world.mirror.follow))
    world.public.commit({"a.py": "import widgets\n"})
    assert len(world.mirror.follow().commits) == 1
    assert world.mirror.verify().differences == ()


def test_nothing_is_exported_or_imported_when_the_public_side_leads(follower):
    follower.internal.commit(FILES)
    follower.refused(Refusal.SETTINGS, follower.mirror.export, init=True)
    follower.refused(Refusal.SETTINGS, follower.mirror.import_pull, follower.pull(1, {"a": "a\n"}))
