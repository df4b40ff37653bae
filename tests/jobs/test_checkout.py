"""What a job's `checkout` gives it: history, tags and submodules."""

import pytest

from bot.jobs import source, submodules
from bot.jobs.request import Unrunnable
from bot.jobs.submodules import allowed_url
from tests.jobs.project import Project

HOST = "https://git.invalid"


async def test_a_job_without_history_gets_only_the_merge_and_its_parents(launch, project):
    old = project.commit({"big": "an old version"})
    project.base = project.commit({"big": "the base's"})
    project.commit({"new": "1"}, onto=old)
    project.commit({"new": "2"})
    script = (
        f"git fsck --no-dangling; ! git cat-file -e {old} || exit 1; "
        "echo commits $(git rev-list --count HEAD) changed $(git diff --name-only origin/main)"
    )
    run = launch({"run": script, "checkout": {"history": False}})
    assert (await run).conclusion == "success", run.log
    assert "commits 3 changed new\n" in run.log


async def test_tags_are_those_of_the_commits_own_history_as_they_stand_now(launch, project):
    project.git("tag", "-a", "-m", "Release", "v1.0")
    project.git("tag", "mistake")
    project.commit({"secret": "another branch's"}, onto=project.base)
    project.git("tag", "embargoed")
    project.commit({"new": "1"}, onto=project.base)
    rule = {"run": "echo tags: $(git tag) $(git describe --abbrev=0)", "checkout": {"tags": True}}
    assert "tags: mistake v1.0 v1.0\n" in (await launch(rule)).log_tail
    project.git("tag", "--delete", "mistake")
    assert "tags: v1.0 v1.0\n" in (await launch(rule)).log_tail
    assert "tags:\n" in (await launch("echo tags: $(git tag)")).log_tail


def link(project, path, url, commit, more=""):
    (project.path / ".gitmodules").write_text(f'[submodule "a.{path}"]\npath = {path}\nurl = {url}\n{more}')
    project.git("add", ".gitmodules")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    project.git("commit", "--quiet", "-m", "Link")
    project.head = project.git("rev-parse", "HEAD")


@pytest.fixture
def fetched(tmp_path, monkeypatch):
    """Serves HOST from a folder, and lists the remotes that submodules were fetched from."""
    remotes = []

    def run(self, *args, remote=None, real=submodules.Repository.run, **keys):
        if remote and remote.url.startswith(HOST):
            remotes.append(remote)
            args = [arg.replace(HOST, str(tmp_path)) for arg in args]
        return real(self, *args, remote=remote, **keys)

    monkeypatch.setattr(submodules.Repository, "run", run)
    return remotes


async def test_nested_submodules_arrive_with_no_network_and_no_token(launch, project, tmp_path, fetched):
    inner, outer = Project(tmp_path / "libs" / "inner"), Project(tmp_path / "libs" / "outer")
    link(outer, "deep", "../inner", inner.commit({"inner.txt": "pinned\n"}))
    inner.commit({"inner.txt": "newer\n"})
    link(project, "third_party/outer", f"{HOST}/libs/outer", outer.head)
    script = (
        'git submodule update --init --recursive; test -z "$(git status --porcelain)"; '
        "git -C third_party/outer log --oneline; cat third_party/outer/deep/inner.txt"
    )
    rule = {"run": script, "checkout": {"submodules": True}}
    result = await launch(rule, provisions={"submodules": {"libs": {"url": f"{HOST}/libs"}}})
    assert result.conclusion == "success" and result.log_tail.endswith("pinned\n"), result
    assert [remote.token for remote in fetched] == [None, None]

    refused = await launch(rule)
    assert "do not allow the URL of the submodule third_party/outer" in refused.reason
    assert len(fetched) == 2


def test_a_submodules_unpushed_commit_is_named(project, tmp_path, fetched):
    Project(tmp_path / "lib")
    link(project, "lib", f"{HOST}/lib", "1" * 40)
    checkout = source.CheckoutRule(submodules=True)
    with pytest.raises(Unrunnable, match="has no commit 111111111111, which lib needs"):
        source.prepare(project.work("true"), tmp_path / "cache.git", tmp_path, checkout, [HOST])


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("https://git.invalid/acme/lib.git", "https://git.invalid/acme/lib.git"),
        ("git@git.invalid:acme/lib.git", "https://git.invalid/acme/lib.git"),
        ("ssh://git@git.invalid/ACME/.github/", "https://git.invalid/ACME/.github"),
        ("../lib", "https://git.invalid/acme/lib"),
        ("../../other/lib", None),
        ("../../../other.invalid/acme/lib", None),
        ("https://git.invalid/acme-two/lib", None),
        ("https://git.invalid/acme/../other/lib", None),
        ("https://git.invalid/acme/%2e%2e/lib", None),
        ("https://git.invalid/acme/lib?x=", None),
        ("http://git.invalid/acme/lib", None),
        ("/srv/git/lib", None),
    ],
)
def test_a_submodule_must_lie_under_an_allowed_address(written, url):
    assert allowed_url(written, f"{HOST}/acme/widgets", [f"{HOST}/acme"]) == url
