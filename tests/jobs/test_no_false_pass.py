"""Ways in which a failing or greedy job could slip through."""

import subprocess

import pytest

from bot.git import Repository
from bot.jobs.runners.private_paths import private_paths
from bot.jobs.source import snapshot
from tests.jobs.project import server


@pytest.mark.parametrize(
    "rule",
    [
        {"setup": "set +e", "run": "false\necho after"},
        {"setup": "set +o pipefail", "run": "false | cat"},
        {"run": 'ln -s nowhere "$KOKORO_ARTIFACTS_DIR/sponge_log.xml"'},
    ],
    ids=["errexit off", "pipefail off", "unreadable report"],
)
async def test_it_fails(launch, rule):
    assert (await launch(rule)).conclusion == "failure"


async def test_memory_that_is_hidden_in_an_unmapped_file_counts(launch):
    hoard = "import os, time; fd = os.memfd_create('x'); os.posix_fallocate(fd, 0, 400 << 20); time.sleep(30)"
    assert "memory" in (await launch({"run": f'python -c "{hoard}"', "memory": "200Mi"})).reason


async def test_artifacts_folders_count_towards_the_limit_on_files(launch, monkeypatch):
    monkeypatch.setattr("bot.jobs.results.outputs.MAX_FILES", 5)
    result = await launch(
        {"run": "mkdir -p out/a/b/c/d/e/f; touch out/a/b/c/d/e/f/x", "artifacts": ["out/**"]}
    )
    assert "artifacts" in result.reason


async def test_a_run_without_the_secret_does_not_get_the_cache_of_one_that_had_it(launch, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "a long secret")
    provisions = {
        "caches": {"hub": {"env": "HUB"}},
        "secrets": {"hub": {"from_env": "HUB_TOKEN", "env": "TOKEN"}},
    }
    rule = {"run": 'echo "found: $(ls "$HUB")."; touch "$HUB/token"', "caches": ["hub"], "secrets": ["hub"]}
    await launch(rule, provisions=provisions, trigger="landed")
    assert "found: token." in (await launch(rule, provisions=provisions)).log_tail
    assert "found: ." in (await launch(rule, provisions=provisions, trusted=False)).log_tail


def test_a_mirrors_credentials_are_among_the_files_that_a_sandbox_covers(tmp_path):
    for name in ("key", "token"):
        (tmp_path / name).write_text("secret")
    (tmp_path / "mirror.yaml").write_text(
        "version: 1\npublic: {url: 'https://git.invalid/a.git', token: {file: token}}\n"
        "internal: {url: 'ssh://git.invalid/b.git', ssh_key: key}\n"
    )
    config = server().model_copy(update={"mirrors": {"acme/widgets": tmp_path / "mirror.yaml"}})
    assert {tmp_path / "key", tmp_path / "token"} <= set(private_paths(config))


def test_a_shallow_clones_tracked_files_are_all_tested(project, tmp_path):
    project.commit({"data.log": "tracked\n"})
    project.commit({".gitignore": "*.log\n"})
    subprocess.run(
        ["git", "clone", "-q", "--depth=1", f"file://{project.path}", tmp_path / "shallow"], check=True
    )
    commit = snapshot(tmp_path / "shallow", tmp_path / "ours.git")
    assert Repository(tmp_path / "ours.git").read(commit, "data.log") == b"tracked\n"
