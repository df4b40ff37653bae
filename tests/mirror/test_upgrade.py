"""Mirrors that the first release started carry on with no `adopt`.

`released/` holds `git fast-export --all` of both repositories, as that release left them.
"""

from pathlib import Path

from bot.mirror import PendingState
from tests.mirror.world import BLOCK


def restore(world, name, **settings):
    for side in ("public", "internal"):
        stream = (Path(__file__).parent / "released" / f"{name}-{side}.txt").read_bytes()
        getattr(world, side).git("fast-import", "--quiet", stdin=stream)
    world.configure(**settings)
    return world


def test_a_mirror_whose_tree_is_unaffected_carries_on_commit_by_commit(empty):
    world = restore(empty, "usual", export_pending="refs/pending/*")
    preview = world.public.tip("test_5")
    assert [(p.state, p.head) for p in world.mirror.sync_pending()] == [(PendingState.OPEN, preview)]
    assert world.mirror.adopt().public_commit is None
    for text in ("One", "Two"):
        world.internal.commit({"new/a": text}, text)
    world.mirror.export()
    assert world.public.subjects()[2:] == ["Merge pull request #2 from outsider:fix", "One", "Two"]
    assert [landed.number for landed in world.landings()] == [2, 1]
    assert world.mirror.verify().differences == ()


def test_allowing_markers_at_the_upgrade_costs_no_waiting_message(empty):
    world = restore(empty, "usual", allow_markers=["docs/**"])
    for text in ("One", "Two"):
        world.internal.commit({"new/a": text}, text)
    world.mirror.export()
    assert world.public.subjects()[2:] == ["Merge pull request #2 from outsider:fix", "One", "Two"]


def test_what_only_the_old_rules_let_out_is_taken_back_by_the_next_export(empty):
    world = restore(empty, "leaky", transforms=[], forbid=[], internal_only=["corp/**.py", "*.{key,pem}"])
    assert world.public.files().keys() == {"a", "corp/x/deep.py", "id.pem"}
    world.internal.commit({"id.pem": "zeus\n"}, "Rotate the key of zeus")
    world.mirror.export()
    assert (world.public.files(), world.public.show("%s")) == ({"a": "a\n"}, "Apply new mirror settings")
    assert world.land(world.pull(1, {"b": "b\n"})).landed[0].merged
    assert "zeus" not in world.public.everything()


def test_a_follower_carries_on(empty):
    world = restore(empty, "follower", source_of_truth="public", transforms=[], public_only=["*.{yml,yaml}"])
    world.public.commit({"a": f"b\n{BLOCK}"})
    assert len(world.mirror.follow().commits) == 1
    assert world.internal.files() == {"a": f"b\n{BLOCK}"}
