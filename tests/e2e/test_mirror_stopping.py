"""Once another replica may have the work, nothing that the last one began goes on writing."""

import pytest

from bot.git import processes
from tests.support.mirror_scene import scene
from tests.support.stalled import Stalled
from tests.support.waiting import until

__all__ = ["scene"]


@pytest.mark.parametrize("what", ["push", "review hook"])
async def test_a_write_that_is_under_way_ends_with_its_pass(scene, stage, what, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 0)
    with Stalled(stage.folder) as stalled:
        if what == "push":
            await scene()
            stalled.on_push_to(stage.internal)
        else:
            await scene(settings={"import_to": "review", "review": {"hook": ["sh", "-c", stalled.script]}})
        await stage.maintainer.review(stage.repo, await stage.open())
        await until(stalled.has_begun, f"the {what} to begin")
        await stage.stop()
        await until(stalled.has_ended, f"the {what} to end")
