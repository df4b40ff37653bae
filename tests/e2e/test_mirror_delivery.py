"""The server's part in exports through a pull request, and in branches that a pattern names."""

from tests.support.mirror_scene import branches, export, own_pulls, public, scene
from tests.support.stage import FOLDER, lines

__all__ = ["scene"]


async def test_exports_share_one_pull_request_and_its_merge_lands_an_import(scene):
    rules = "review: {approvals: 1}\nland: {via: mirror, check: all-gates}"
    stage = await scene(rules, {"export_to": "pull_request", "branches": {"r*": "release/*"}})
    start = public(stage, "rev-parse", "main")
    stage.commit_internally({f"{FOLDER}/core/a.py": lines(3)}, "Add a")
    await export(stage)
    number = await stage.open({"core/b.py": lines(3)})
    await stage.wait()
    await stage.approve(number)
    await export(stage)
    [pull] = await own_pulls(stage)
    assert (pull["title"], public(stage, "rev-parse", "main")) == ("Export 2 commits", start)
    assert await stage.states(pull["number"]) == {"all-gates": "success"}

    await stage.admin.merge(stage.repo, pull["number"])
    stage.commit_internally({f"{FOLDER}/core/fix.py": lines(3)}, "Fix", "release/1", start="refs/heads/main")
    await export(stage)
    assert await stage.merged(number)
    assert "### Merged" in await stage.status(number)
    assert branches(stage) == ["main", "r1"]
    assert len(await own_pulls(stage)) == 1
