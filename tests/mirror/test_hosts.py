import os
import shutil
import subprocess
import urllib.error
from pathlib import Path

import pytest

from bot.mirror import PullChange, Refusal, Stage
from tests.mirror import hosts
from tests.mirror.world import FOLDER
from tests.support.network import free_port
from tests.support.programs import program, tool_file
from tests.support.waiting import until

REPO = "/repos/maintainer/mono"


@pytest.fixture
def folder():
    with hosts.host_folder() as path:
        yield path


async def test_gitea_with_a_token_and_a_protected_branch(world, folder, monkeypatch):
    gitea = hosts.Gitea(program("gitea", "gitea"), folder)
    maintainer, bot = gitea.account("maintainer"), gitea.account("mirror")
    with hosts.running([*gitea.command, "web"], folder, gitea.env) as server:
        await hosts.listening(server, folder, gitea.port)
        gitea.api(maintainer, "POST", "/user/repos", name="mono", private=True, default_branch="main")
        gitea.api(maintainer, "PUT", f"{REPO}/collaborators/mirror", permission="write")
        url = f"{gitea.url}/maintainer/mono.git"
        world.internal.git("push", url.replace("//", f"//maintainer:{maintainer}@"), "main")
        internal = {"url": url, "path": FOLDER, "token": {"env": "INTERNAL_TOKEN"}}
        world.configure(internal=internal)

        assert "INTERNAL_TOKEN" in str(world.refused(Refusal.SETTINGS, world.mirror.export))
        monkeypatch.setenv("INTERNAL_TOKEN", "0" * 40)
        assert "127.0.0.1" not in world.refused(Refusal.UNREACHABLE, world.mirror.export).public_reason
        monkeypatch.setenv("INTERNAL_TOKEN", bot)
        assert world.land(world.pull(1, {"a": "a\n"})).landed[0].merged

        gitea.api(maintainer, "POST", f"{REPO}/branch_protections", rule_name="main", enable_push=False)
        pull = world.pull(2, {"b": "b\n"}, title="Add b")
        error = world.refused(Refusal.REJECTED, world.mirror.import_pull, pull)
        assert "protected" in str(error)
        assert bot not in str(error)

        world.configure(internal=internal, import_to="review")
        branch = world.mirror.import_pull(pull).review_branch

        def accepted(*request, **body):
            # Gitea learns of a branch, and works out whether it merges, in the background.
            try:
                return gitea.api(maintainer, *request, **body) or True
            except urllib.error.HTTPError as refusal:
                assert refusal.code in (404, 405), refusal.read()
                return False

        await until(lambda: accepted("POST", f"{REPO}/pulls", head=branch, base="main", title="Review of b"))
        assert world.mirror.stage(2, pull.commit) == Stage.IN_REVIEW
        await until(lambda: accepted("POST", f"{REPO}/pulls/1/merge", Do="squash"))
        assert world.mirror.export().landed[0].head == pull.commit == world.public.tip("main^2")
        assert world.mirror.verify().differences == ()
    cached = (path for path in (world.root / "cache").rglob("*") if path.is_file())
    assert not any(bot.encode() in path.read_bytes() for path in cached)


class Clone:
    """A work tree with the real `git-lfs`."""

    def __init__(self, path, url, lfs):
        self.path = path
        self.env = {
            "PATH": f"{lfs.parent}:{os.environ['PATH']}",
            "HOME": str(path),
            "EMAIL": "a@company.test",
        }
        path.mkdir()
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Engineer")
        self.git("remote", "add", "origin", url)
        self.git("lfs", "install", "--local")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.path, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def push(self, files, branch="main"):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
        self.git("add", ".")
        self.git("commit", "-m", f"Change {Path(name).name}")
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")

    def pulled(self, name):
        self.git("pull", "origin", "main")
        return (self.path / name).read_bytes()


async def test_gitea_with_lfs_both_ways_and_exports_through_a_pull_request(empty, folder, monkeypatch):
    world, lfs, keygen = empty, program("git-lfs", "git-lfs"), program("ssh-keygen")
    gitea, repo = hosts.Gitea(program("gitea", "gitea"), folder), "/repos/maintainer/widgets"
    token, weights = gitea.account("maintainer"), [b"\0%d" % n * 100_000 for n in range(3)]
    monkeypatch.setenv("TOKEN", token)
    (world.root / "known").write_text(f"[127.0.0.1]:{gitea.ssh_port} {gitea.host_key}")
    world.configure(
        public={"url": f"{gitea.url}/maintainer/widgets", "token": {"env": "TOKEN"}},
        internal={
            "url": f"ssh://git@127.0.0.1:{gitea.ssh_port}/maintainer/mono.git",
            **{"path": FOLDER, "ssh_key": "key", "known_hosts": "known"},
        },
        export_to="pull_request",
    )

    def merged():
        try:
            return gitea.api(token, "POST", f"{repo}/pulls/1/merge", Do="merge") or True
        except urllib.error.HTTPError as refusal:
            assert refusal.code == 405, refusal.read()
            return False

    with hosts.running([*gitea.command, "web"], folder, gitea.env) as server:
        await hosts.listening(server, folder, gitea.port)
        gitea.api(token, "POST", "/user/keys", title="mirror", key=hosts.make_key(keygen, world.root / "key"))
        for name in ("mono", "widgets"):
            gitea.api(token, "POST", "/user/repos", name=name, private=True, default_branch="main")
        base = gitea.url.replace("//", f"//maintainer:{token}@")
        inside, outside = (
            Clone(world.root / n, f"{base}/maintainer/{n}.git", lfs) for n in ("mono", "widgets")
        )
        inside.push({f"{FOLDER}/.gitattributes": b"*.bin filter=lfs -text\n", f"{FOLDER}/a.bin": weights[0]})
        world.mirror.export(init=True)
        assert outside.pulled("a.bin") == weights[0]
        gitea.api(token, "POST", f"{repo}/branch_protections", rule_name="main", enable_push=False)

        inside.push({f"{FOLDER}/a.bin": weights[1]})
        url = world.mirror.export().proposal.url
        outside.push({"b.bin": weights[2]}, "fix")
        head = world.mirror.resolve("refs/heads/fix")
        world.mirror.import_pull(PullChange(7, head))
        assert inside.pulled(f"{FOLDER}/b.bin") == weights[2]
        assert world.open("cold").export().proposal.url == url
        assert [pull["title"] for pull in gitea.api(token, "GET", f"{repo}/pulls")] == ["Export 2 commits"]
        await until(merged)
        assert world.mirror.export().proposal is None
        assert [(landed.head, landed.merged) for landed in world.landings()] == [(head, True)]
        assert outside.pulled("a.bin") == weights[1]

        inside.push({f"{FOLDER}/c.bin": b"\0 at corp.example"})
        assert "in Git LFS, c.bin" in str(world.refused(Refusal.LEAK, world.mirror.export))


async def test_ssh_with_a_key_and_known_hosts(world, folder):
    sshd, keygen, port = tool_file("openssh/bin/sshd"), program("ssh-keygen", "openssh"), free_port()
    program("ssh")
    wrapper = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None) or pytest.skip("needs libnss-wrapper")
    keys = world.root / "my keys"
    keys.mkdir()
    ours, stranger = (hosts.make_key(keygen, keys / name) for name in ("ours", "stranger"))
    host_key = hosts.make_key(keygen, folder / "host_key")
    (keys / "right").write_text(f"[127.0.0.1]:{port} {host_key}")
    (keys / "wrong").write_text(f"[127.0.0.1]:{port} {stranger}")
    (keys / "none").touch()
    shutil.copytree(world.internal.path, folder / "mono.git")
    command, env = hosts.sshd_command(sshd, folder, port, wrapper, ours)

    def use(key, known_hosts):
        files = {"ssh_key": f"my keys/{key}", "known_hosts": f"my keys/{known_hosts}"}
        world.configure(
            internal={"url": f"ssh://git@127.0.0.1:{port}{folder}/mono.git", "path": FOLDER, **files}
        )
        return world.mirror

    with hosts.running(command, folder, env) as server:
        await hosts.listening(server, folder, port)
        for key, known_hosts, cause in (
            ("ours", "wrong", "Host key verification failed"),
            ("ours", "none", "Host key verification failed"),
            ("stranger", "right", "Permission denied"),
        ):
            assert cause in str(world.refused(Refusal.UNREACHABLE, use(key, known_hosts).export))
        use("ours", "right")
        assert world.land(world.pull(1, {"a": "a\n"})).landed[0].merged
