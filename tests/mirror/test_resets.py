"""What was purged from the public branch does not come back."""

import pytest

from bot.mirror import Refusal
from bot.mirror.sides import Side


def publish_a_secret(world):
    """Gives the last public commit without it."""
    good = world.public.tip()
    world.internal.commit({"key": "zeus\n"}, "Add a key")
    world.mirror.export()
    return good


def purge(world, good):
    world.internal.commit({"key": None, "a": "a\n"}, "Remove zeus")
    world.public.git("update-ref", "refs/heads/main", good)


def history(world, *refs):
    return world.public.git("log", "-p", "-m", *(refs or ["main"]))


@pytest.mark.parametrize("knows", ["cache", "internal ref"])
def test_a_branch_that_moved_back_stops_the_export_until_adopt_publishes_the_present_tree(world, knows):
    replica = world.open("cache" if knows == "cache" else "replica")
    if knows == "cache":
        world.internal.hook("update", 'case "$1" in refs/pullwright/*) exit 1; esac')
    replica.export()
    good = publish_a_secret(world)
    purge(world, good)
    world.public.git("gc", "--quiet", "--prune=now")
    for _ in range(2):
        assert "has moved back" in str(world.refused(Refusal.REWRITTEN, replica.export))
    replica.adopt("internal")
    world.internal.commit({"b": "b\n"}, "Add b")
    world.mirror.export()
    assert world.public.subjects()[1:] == ["Record a baseline for the mirror", "Add b"]
    assert "zeus" not in world.public.everything()


def test_no_pull_request_brings_purged_commits_back(world):
    good = world.public.tip()
    world.land(world.pull(1, {"key": "zeus\n"}))
    on_purged, clean = world.pull(2, {"two": "2\n"}), world.pull(3, {"three": "3\n"}, on=good)
    for pull in (on_purged, clean):
        world.mirror.import_pull(pull)
    purge(world, good)
    world.mirror.adopt("internal")
    stale = world.pull(4, {"four": "4\n"}, on=on_purged.commit)
    assert "Rebase" in world.refused(Refusal.CONFLICT, world.mirror.import_pull, stale).public_reason
    assert {landed.number: landed.merged for landed in world.landings()} == {2: False, 3: True}
    assert "zeus" not in history(world)


def test_a_preview_is_made_again_without_what_was_purged_or_is_hidden_now(world):
    world.configure(export_pending="refs/pending/*")
    good = publish_a_secret(world)
    world.internal.commit({"b": "b\n", "plan": "hera\n"}, "Add b", ref="refs/pending/5", on="main")
    world.mirror.sync_pending()
    purge(world, good)
    world.mirror.adopt("internal")
    world.mirror.sync_pending()
    assert "zeus" not in history(world, "--branches")
    world.configure(export_pending="refs/pending/*", internal_only=["corp/**", "plan"])
    world.mirror.sync_pending()
    assert "hera" not in history(world, "--branches")
    assert "b" in world.public.files("test_5")


def test_an_export_by_another_replica_between_the_two_fetches_is_no_reset(world, monkeypatch):
    world.internal.commit({"a": "a\n"})
    replica, refresh, skipped = world.open("replica"), Side.refresh, []
    replica.verify()
    world.mirror.export()

    def late(side, *refs):
        if side.name == "public" and not skipped:
            skipped.append(side)
            return side.recall()
        return refresh(side, *refs)

    monkeypatch.setattr(Side, "refresh", late)
    assert replica.export().commits == ()


def test_another_public_repository_of_the_same_folder_may_be_behind(world):
    world.public.git("clone", "--quiet", "--bare", ".", "../second.git")
    world.internal.commit({"a": "a\n"})
    world.mirror.export()
    world.configure(public={"url": "second.git"})
    assert len(world.mirror.export().commits) == 1
