"""Landing under each kind of mirror, and under none."""

import asyncio

import pytest
import yaml
from structlog.testing import capture_logs

from bot.model.pulls import Repo
from bot.service.sync.lookup import is_address_of
from tests.support.mirror_scene import LANDS, change_mirror_file, export, internal, public, scene
from tests.support.stage import BOT, FOLDER, RULE_FILE, lines
from tests.support.waiting import until

__all__ = ["scene"]


def rules(via):
    return LANDS.replace("mirror", via)


def merges(stage):
    return [call for call in stage.calls() if call.path.endswith("/merge")]


async def test_a_public_only_pull_request_lands_at_once_and_a_merge_that_would_be_drift_is_refused(scene):
    stage = await scene()
    before, text = internal(stage, "rev-parse", "main"), f"version: 1\n{LANDS}\nsize: {{exclude: [x]}}"
    await stage.approve(number := await stage.open({RULE_FILE: text}))
    assert await stage.merged(number)
    assert public(stage, "show", f"main:{RULE_FILE}") == text
    assert internal(stage, "rev-parse", "main") == before
    assert (await stage.states(number))["import/pullwright"] == "success"

    await stage.set_rules(rules("squash"))
    await stage.approve(number := await stage.open())
    assert "sets land.via to mirror" in await stage.status(number)
    assert merges(stage) == []


async def test_a_mode_alone_is_carried_both_ways_past_a_rule_that_matches_nothing(scene):
    stage = await scene(start=False)
    steps = yaml.safe_load((stage.folder / "mirror.yaml").read_text())["transforms"]
    change_mirror_file(
        stage, transforms=[*steps, {"replace": {"internal": "nowhere.a", "public": "nowhere.b"}}]
    )
    await stage.start()
    fork, clone = await stage.outsider.fork(stage.repo), stage.folder / "clone"
    address = fork.clone_url.replace("://", f"://outsider:{stage.outsider.token}@")

    def commit_mode(source, path, mode):
        stage.git(stage.folder, "clone", "--no-local", "--branch=main", source, clone / mode)
        stage.git(clone / mode, "update-index", f"--chmod={mode}", path)
        stage.git(
            clone / mode, "-c", "user.name=someone", "-c", "user.email=a@b.example", "commit", "-m", "Mode"
        )

    commit_mode(fork.path, "core/dot.py", "+x")
    await asyncio.to_thread(stage.git, clone / "+x", "push", address, "HEAD:refs/heads/mode")
    number = await stage.outsider.open_pull(stage.repo, fork, "mode", "Make it executable")
    await stage.wait()
    await stage.approve(number)
    assert internal(stage, "ls-tree", "main", f"{FOLDER}/core/dot.py").startswith("100755")

    commit_mode(stage.internal, f"{FOLDER}/core/dot.py", "-x")
    stage.git(clone / "-x", "push", "origin", "main")
    await export(stage)
    modes = [public(stage, "ls-tree", commit, "core/dot.py")[:6] for commit in ("main^", "main")]
    assert modes == ["100755", "100644"]


async def test_each_branch_lands_on_its_own_and_one_that_is_not_mirrored_says_so(scene):
    stage = await scene(start=False)
    for name in ("r1", "loose"):
        await stage.admin.push(stage.repo, name, {".github/branch": name}, start="main")
    internal(stage, "branch", "release/1", "main")
    change_mirror_file(stage, branches={"r1": "release/1"})
    await stage.start()
    release, loose = await stage.open(base="r1"), await stage.open(base="loose")
    await stage.admin.push(stage.repo, "main", {"core/drift.py": "x\n"})
    await stage.approve(loose)
    await stage.approve(release)
    assert "base branch of this pull request is not mirrored" in await stage.status(loose)
    assert await stage.merged(release)
    assert "new.py" in internal(stage, "ls-tree", "-r", "release/1")
    assert "new.py" not in internal(stage, "ls-tree", "-r", "main")


async def test_a_public_source_of_truth_merges_on_github_and_is_followed(scene):
    stage = await scene(start=False)
    change_mirror_file(stage, source_of_truth="public", internal={"url": "internal.git", "path": "copy"})
    await stage.start()
    for method in ("merge", "squash"):
        if method == "squash":
            await stage.set_rules(rules("squash"))
        await stage.approve(number := await stage.open({f"{method}.py": lines(12)}))
        assert await stage.merged(number)
        requests = [call.request for call in merges(stage)[number - 1 :]]
        assert requests == [{"sha": await stage.head(number), "merge_method": method}]
        assert internal(stage, "show", f"main:copy/{method}.py") == lines(12).strip()

    await stage.admin.push(stage.repo, "main", {"README.md": "Pushed.\n"})
    await export(stage)
    assert internal(stage, "show", "main:copy/README.md") == "Pushed."


async def test_a_pin_is_followed_by_its_id_or_its_tag_and_the_branch_is_not(scene):
    stage = await scene(start=False)
    first = public(stage, "rev-parse", "main")
    await stage.admin.push(stage.repo, "main", {"new.py": "x\n"})
    side = {"url": stage.repo.clone_url}
    copy = {"url": "internal.git", "path": "copy"}
    change_mirror_file(stage, source_of_truth="public", internal=copy, public=side | {"pin": first})
    await stage.start()
    assert internal(stage, "ls-tree", "--name-only", "main:copy").split() == ["README.md", "core"]
    public(stage, "tag", "v1", "main")
    change_mirror_file(stage, public=side | {"pin": "v1"})
    await export(stage)
    assert internal(stage, "show", "main:copy/new.py") == "x"


async def test_rules_that_ask_for_a_missing_mirror_say_so(stage):
    await stage.set_up(LANDS)
    await stage.approve(number := await stage.open())
    assert "has set up no mirror" in await stage.status(number)


@pytest.mark.parametrize(
    ("url", "same"),
    [
        ("https://host.example/Acme/Library.git", True),
        ("https://user:word@host.example/acme/library/", True),
        ("http://host.example/acme/library.git", False),
        ("https://host.example:8443/acme/library.git", False),
        ("https://host.example@other.example/acme/library.git", False),
        ("https://host.example/acme/library/../other.git", False),
        ("https://host.example/acme/library-two.git", False),
        ("git@host.example:acme/library.git", False),
        ("https://[broken/acme/library", False),
    ],
)
def test_only_the_repositorys_own_address_counts(url, same):
    assert is_address_of(url, Repo(1, "acme/library", "https://host.example/acme/library")) == same


async def test_another_public_url_gets_the_files_own_token_and_never_the_apps(scene):
    stage = await scene(start=False)
    copy = await stage.admin.fork(stage.repo)
    (stage.folder / "token").write_text(stage.admin.token)
    change_mirror_file(stage, public={"url": copy.clone_url, "token": {"file": "token"}})
    stage.commit_internally({f"{FOLDER}/README.md": "New.\n"})
    since = len(stage.github.git_calls)
    await stage.start()
    assert stage.git(copy.path, "show", "main:README.md") == "New.\n"
    assert BOT not in {call.caller for call in stage.github.git_calls[since:]}


async def test_neither_a_renamed_repository_nor_the_heir_to_its_name_lands_unnoticed(scene):
    stage = await scene()
    original, number, before = stage.repo, await stage.open(), internal(stage, "rev-parse", "main")
    original.name = "renamed"
    await stage.approve(number)
    assert "This repository was renamed" in await stage.status(number)

    stage.repo = await stage.github.add_repo("acme/library", {RULE_FILE: f"version: 1\n{LANDS}"})
    for person in (stage.admin, stage.maintainer):
        stage.github.set_role(stage.repo, person, "admin")
    await stage.admin.push(stage.repo, "change", {"core/new.py": "x\n"})
    number = await stage.admin.open_pull(stage.repo, stage.repo, "change", "Take over")
    await stage.wait()
    with capture_logs() as logs:
        await stage.approve(number)
    assert "set up for another repository" in await stage.status(number)
    assert any(f"in use for repository {original.id}" in entry.get("detail", "") for entry in logs)
    assert internal(stage, "rev-parse", "main") == before


@pytest.mark.parametrize("via", ["merge", "squash", "rebase"])
async def test_a_merge_survives_a_moved_head_protection_and_a_lost_reply(stage, via):
    await stage.set_up(rules(via))
    number, faults, before = await stage.open(), stage.github.faults, public(stage, "rev-parse", "main")

    slow = faults.delay(60, "PUT", "/merge$")
    await stage.maintainer.review(stage.repo, number)
    await until(lambda: slow.hits)
    head = await stage.push(number, {"core/new.py": "unreviewed\n"})
    faults.clear()
    await stage.wait()
    assert [call.status for call in merges(stage)] == [409]
    assert "0 of 1 approvals" in await stage.status(number)

    stage.github.protect(stage.repo, "main", ["nightly"])
    await stage.approve(number)
    assert 'GitHub said: Required status check "nightly" is expected' in await stage.status(number)
    assert public(stage, "rev-parse", "main") == before

    faults.fail("PUT", "/merge$", after_effect=True)
    await stage.admin.set_status(stage.repo, head, "nightly")
    await stage.settle()
    assert await stage.merged(number)
    assert [call.status for call in merges(stage)] == [409, 405, 502]
    assert f"Landed as `{stage.repo.tip('main')[:7]}`" in await stage.status(number)
