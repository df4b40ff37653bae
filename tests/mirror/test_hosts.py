import shutil
import urllib.error
from pathlib import Path

import pytest

from bot.mirror import Refusal, Stage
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
