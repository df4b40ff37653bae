import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.demo.github import LocalGitHub
from bot.git import GitError, Remote, Repository


@pytest.fixture
def github_class():
    return LocalGitHub


@pytest.fixture
def clone(tmp_path):
    return Repository.create(tmp_path / "clone")


async def run(clone, command, repo, token, *refspecs):
    remote = Remote(repo.clone_url, token)
    await asyncio.to_thread(clone.run, command, remote.url, *refspecs, remote=remote)


async def test_a_private_repository_needs_a_token_that_reaches_it(scene, clone):
    secret = await scene.github.add_repo("acme/secret", {"a": "a"}, private=True)
    blind = await scene.mint(permissions={"issues": "write"})
    for token in (None, "wrong", scene.outsider.token, blind):
        with pytest.raises(GitError):
            await run(clone, "fetch", secret, token, "main:main")
    await run(clone, "fetch", secret, await scene.mint(), "main:main")
    assert clone.read("main", "a") == b"a"


async def test_anyone_reads_a_public_repository_but_only_writers_push(scene, clone):
    await run(clone, "fetch", scene.repo, None, "main:main")
    for token in (None, scene.outsider.token, await scene.mint(permissions={"contents": "read"})):
        with pytest.raises(GitError):
            await run(clone, "push", scene.repo, token, "main:side")
    assert scene.repo.tip("side") is None
    await run(clone, "push", scene.repo, await scene.mint(), "main:side")
    assert scene.events("push")[-1]["sender"]["login"] == "robot[bot]"


async def test_a_pull_ref_is_read_only_and_outlives_its_fork(scene, clone):
    number = await scene.propose()
    first, second = (
        scene.head,
        await scene.outsider.push(scene.fork, "change", {"b": "b"}, start="main", force=True),
    )
    scene.github.delete_repo(scene.fork)
    await run(
        clone,
        "fetch",
        scene.repo,
        None,
        f"refs/pull/{number}/head:refs/heads/pull",
        f"{first}:refs/heads/old",
    )
    assert (clone.resolve("pull"), clone.resolve("old")) == (second, first)
    with pytest.raises(GitError, match="hidden ref"):
        await run(clone, "push", scene.repo, scene.robot.token, f"+old:refs/pull/{number}/head")
    assert (await scene.maintainer.pull(scene.repo, number))["head"]["repo"] is None
    await scene.maintainer.label(scene.repo, number, "still works")
    await scene.maintainer.review(scene.repo, number)


async def test_an_empty_repository_takes_a_first_push_and_a_large_one(scene):
    empty = await scene.github.add_repo("acme/empty")
    assert (await scene.call("GET", "/repos/acme/empty/git/ref/heads/main")).status == 409
    noise = random.Random(0).randbytes(2_000_000)
    commit = await scene.robot.push(empty, "main", {"noise": noise})
    assert Repository(empty.path).read(commit, "noise") == noise
    assert scene.events("push")[-1]["created"] is True


async def test_a_protected_branch_refuses_force_deletion_and_unchecked_commits(scene):
    repo, maintainer = scene.repo, scene.maintainer
    await maintainer.push(repo, "release", {"a": "a"})
    scene.github.protect(repo, "release", ["ci"], bypass=[scene.app])
    with pytest.raises(GitError, match="protected branch"):
        await maintainer.push(repo, "release", {"b": "b"})
    with pytest.raises(GitError, match="protected branch"):
        await scene.robot.push(repo, "release", {"b": "b"}, start="main", force=True)
    assert (
        await scene.call("DELETE", f"{scene.API}/git/refs/heads/release", scene.robot.token)
    ).status == 422
    checked = await maintainer.push(repo, "side", {"c": "c"})
    await maintainer.set_status(repo, checked, "ci")
    await maintainer.push(repo, "release", merge=checked)
    assert await scene.robot.push(repo, "release", {"b": "b"}) == repo.tip("release")


async def test_an_app_needs_the_workflows_permission_to_push_one(scene):
    plain = scene.github.as_app(scene.github.add_app("plain", permissions={"contents": "write"}), "acme")
    await plain.push(scene.repo, "main", {"a": "a"})
    with pytest.raises(GitError, match="`workflows` permission"):
        await plain.push(scene.repo, "main", {".github/workflows/ci.yml": "on: push"})


async def test_a_person_can_build_on_upstream_and_rewrite_history(scene):
    await scene.propose()
    newer = await scene.maintainer.push(scene.repo, "main", {"new": "new"})
    git = Repository(scene.fork.path)
    with pytest.raises(GitError, match="rejected"):
        await scene.outsider.push(scene.fork, "change", {"x": "x"}, start=newer)
    for start in (newer, "upstream/main", "change~1"):
        commit = await scene.outsider.push(scene.fork, "change", {"x": start}, start=start, force=True)
        assert git.resolve(f"{commit}^") == newer


async def test_clients_that_fill_the_default_thread_pool_are_still_served(scene):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    people = (scene.maintainer, scene.robot)
    pushes = [person.push(scene.repo, f"by-{person.id}", {"a": person.login}) for person in people]
    commits = await asyncio.wait_for(asyncio.gather(*pushes), 60)
    assert commits == [scene.repo.tip(f"by-{person.id}") for person in people]
