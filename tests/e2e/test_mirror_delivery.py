"""The server's part in exports through a pull request, and in branches that a pattern names."""

import asyncio

import pytest

from bot.config.mirror.schema import load_mirror
from bot.mirror import Mirror
from bot.service.sync.store import statuses_of
from tests.mirror.test_lfs import TRACKED, objects, stored
from tests.mirror.world import Bare
from tests.support.mirror_scene import (
    branches,
    change_mirror_file,
    export,
    internal,
    own_pulls,
    public,
    scene,
)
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


async def test_an_import_is_closed_as_landed_when_its_export_is_squashed_by_the_button(scene):
    stage = await scene(settings={"export_to": "pull_request"})
    number = await stage.open({"core/b.py": lines(3)})
    await stage.wait()
    await stage.approve(number)
    await export(stage)
    [pull] = await own_pulls(stage)
    await stage.admin.merge(stage.repo, pull["number"], method="squash")
    await export(stage)
    await stage.wait(60)
    await stage.look_again("pull", number)
    imported = await stage.pull(number)
    assert (imported["state"], imported["merged"]) == ("closed", False)
    comments = await stage.admin.pages(f"/repos/{stage.repo.full_name}/issues/{number}/comments")
    assert "its export was squashed or rebased, so Pullwright is closing it" in comments[-1]["body"]
    assert (branches(stage), len(await own_pulls(stage))) == (["main"], 1)


async def test_shadow_mode_delivers_no_pull_request_tag_branch_or_object(scene):
    keys = {"export_to": "pull_request", "squash": True, "tags": "v*", "branches": {"r*": "release/*"}}
    stage = await scene(settings=keys, server={"modes": {"*": "shadow"}})
    internal(stage, "tag", "v1", "main")
    large = {".gitattributes": TRACKED[".gitattributes"], "w.bin": stored(Bare(stage.internal), b"w")}
    stage.commit_internally({f"{FOLDER}/{name}": text for name, text in large.items()}, "Add w")
    internal(stage, "branch", "release/1", "main")
    before = public(stage, "for-each-ref"), internal(stage, "for-each-ref")
    await export(stage)
    assert (public(stage, "for-each-ref"), internal(stage, "for-each-ref")) == before
    assert (stage.writes(), objects(Bare(stage.repo.path))) == ([], set())
    statuses = await stage.service.db.run(statuses_of, stage.repo.id)
    assert {one.branch: one.faults for one in statuses} == {"main": (), "r1": ()}
