"""Real git hosts on loopback. Neither runs as root."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.support.network import free_port
from tests.support.waiting import until

NOBODY = 65534
UID, GID = (NOBODY, NOBODY) if os.getuid() == 0 else (os.getuid(), os.getgid())
UNPRIVILEGED = {"user": UID, "group": GID, "extra_groups": []} if os.getuid() == 0 else {}


@contextmanager
def host_folder():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="pullwright-host-") as name:
        yield Path(name)


def hand_over(folder):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, UID, GID, follow_symlinks=False)


@contextmanager
def running(command, folder, env):
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, **UNPRIVILEGED)
    try:
        yield server
    finally:
        server.kill()
        server.wait()


async def listening(server, folder, port):
    def accepts():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    await until(accepts, f"a server on port {port}")


class Gitea:
    def __init__(self, program, folder):
        self.folder, self.port, self.ssh_port = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [
            shutil.copy(program, folder / "gitea"),
            "--work-path",
            folder,
            "--config",
            folder / "app.ini",
        ]
        self.env = {"PATH": os.defpath + ":" + os.environ["PATH"], "HOME": str(folder), "USER": "git"}
        (folder / "app.ini").write_text(
            f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {self.port}\nROOT_URL = {self.url}/\n"
            "OFFLINE_MODE = true\nLFS_START_SERVER = true\nSTART_SSH_SERVER = true\n"
            f"SSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {self.ssh_port}\nBUILTIN_SSH_SERVER_USER = git\n"
            "SSH_SERVER_HOST_KEYS = host_key\n"
            f"[database]\nDB_TYPE = sqlite3\nPATH = {folder}/gitea.db\nSQLITE_JOURNAL_MODE = WAL\n"
            "[security]\nINSTALL_LOCK = true\n[cron]\nENABLED = false\n"
            "[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
        )
        (folder / "data").mkdir()
        self.host_key = make_key("ssh-keygen", folder / "data/host_key")
        hand_over(folder)
        self._admin("migrate")

    def _admin(self, *args):
        done = subprocess.run(
            [*self.command, *args],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            **UNPRIVILEGED,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def account(self, name):
        """Makes an account and returns its token."""
        return self._admin(
            "admin", "user", "create", "--username", name, "--email", f"{name}@company.test",
            "--random-password", "--must-change-password=false", "--access-token",
        ).split("created... ")[1].split()[0]  # fmt: skip

    def api(self, token, method, path, **body):
        headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self.url}/api/v1{path}", json.dumps(body).encode(), headers, method=method
        )
        with urllib.request.urlopen(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")


def make_key(keygen, path):
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def sshd_command(sshd, folder, port, nss_wrapper, authorized_key):
    """The command and the environment of an sshd that lets in one key, as the account `git`."""
    prefix = shutil.copytree(
        sshd.parents[1], folder / "openssh", symlinks=True, ignore=shutil.ignore_patterns("share", "include")
    )
    (folder / "authorized_keys").write_text(authorized_key)
    (folder / "passwd").write_text(f"git:x:{UID}:{GID}::{folder}:/bin/sh\n")
    (folder / "group").write_text(f"git:x:{GID}:\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/authorized_keys\n"
        "AuthenticationMethods publickey\nPerSourcePenalties no\n"
        f"SshdSessionPath {prefix}/libexec/sshd-session\nSshdAuthPath {prefix}/libexec/sshd-auth\n"
        f"SetEnv PATH={Path(shutil.which('git')).parent}\n"
    )
    hand_over(folder)
    env = {
        "LD_PRELOAD": str(nss_wrapper),
        "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
        "NSS_WRAPPER_GROUP": f"{folder}/group",
    }
    return [prefix / "bin" / "sshd", "-D", "-e", "-f", folder / "sshd_config"], env
