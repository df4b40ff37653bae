"""The server's part in exports through a pull request, and in branches that a pattern names."""

import asyncio

import pytest

from bot.config.mirror.schema import load_mirror
from bot.mirror import Mirror
from tests.support.mirror_scene import branches, change_mirror_file, export, own_pulls, public, scene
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


@pytest.mark.parametrize("stage", [{"enterprise": True}], indirect=True)
async def test_the_command_opens_the_pull_request_with_its_own_token(stage, monkeypatch):
    await stage.set_up(mirror={}, start=False)
    monkeypatch.setenv("TOKEN", stage.admin.token)
    side = {"url": stage.repo.clone_url, "token": {"env": "TOKEN"}}
    change_mirror_file(stage, public=side, export_to="pull_request", pull_request={"body": "Nightly"})
    mirror = Mirror(load_mirror(stage.folder / "mirror.yaml"), stage.folder / "cache")
    for name in "ab":
        stage.commit_internally({f"{FOLDER}/core/{name}.py": lines(3)}, f"Add {name}")
        proposal = (await asyncio.to_thread(mirror.export)).proposal
    [pull] = await stage.admin.pages(f"/repos/{stage.repo.full_name}/pulls?state=all")
    assert (pull["html_url"], pull["title"]) == (proposal.url, "Export 2 commits")
    assert pull["body"].startswith("Nightly\n\n- Add a\n- Add b\n")
