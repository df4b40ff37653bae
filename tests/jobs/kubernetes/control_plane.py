"""A real etcd, API server, scheduler and Job controller on loopback, with the shipped manifests applied."""

import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from lightkube import Client, KubeConfig, codecs
from lightkube.resources.core_v1 import Namespace, ServiceAccount

from tests.support.network import free_port
from tests.support.programs import program

DEPLOY = Path(__file__).parents[3] / "deploy" / "kubernetes"
NAMESPACE = "pullwright-jobs"
_RUNNING = pytest.StashKey()
_USERS = {"admin": "admin,1,system:masters", "bot": "system:serviceaccount:pullwright:pullwright,2"}


def _write_credentials(folder, port):
    pem = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "key.pem").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*pem))
    tokens = {name: secrets.token_hex(16) for name in _USERS}
    (folder / "tokens.csv").write_text("".join(f"{tokens[name]},{user}\n" for name, user in _USERS.items()))
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    for name, token in tokens.items():
        config = {
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }  # fmt: skip
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))


def _when_it_works(action, folder):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError, httpx2.HTTPError):
            return action()
        time.sleep(0.1)
    raise AssertionError(f"the control plane did not come up; its logs are in {folder}")


@contextmanager
def control_plane(folder):
    """Leaves admin.yaml and bot.yaml in the folder. The bot has only the rights that are shipped for it."""
    port, etcd, peer = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    _write_credentials(folder, port)

    def admin():
        client = Client(KubeConfig.from_file(folder / "admin.yaml"))
        client.get(Namespace, "default")
        return client

    with ExitStack() as stack:

        def start(name, *flags):
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            command = [program(name, "kubernetes"), *flags]
            env = os.environ | {"GOGC": "300", "GOMAXPROCS": "1"}  # Less time on garbage and on spinning.
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
            stack.callback(stack.enter_context(process).kill)

        start("etcd", "--data-dir=etcd", "--unsafe-no-fsync", f"--listen-client-urls={etcd}",
              f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}")  # fmt: skip
        start("kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={port}", "--bind-address=127.0.0.1",
              "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--watch-cache=false",
              "--token-auth-file=tokens.csv", "--authorization-mode=RBAC", f"--cert-dir={folder}",
              "--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem",
              "--service-account-issuer=https://127.0.0.1", "--enable-priority-and-fairness=false",
              "--service-cluster-ip-range=10.96.0.0/24")  # fmt: skip
        client = _when_it_works(admin, folder)
        alone = ("--kubeconfig=admin.yaml", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500")
        start("kube-controller-manager", *alone, "--controllers=job,garbagecollector,serviceaccount")
        start("kube-scheduler", *alone)
        for manifest in ("jobs-rbac.yaml", "jobs-network-policy.yaml"):
            for each in codecs.load_all_yaml((DEPLOY / manifest).read_text()):
                client.create(each)
        _when_it_works(lambda: client.get(ServiceAccount, "default", namespace=NAMESPACE), folder)
        client.close()
        yield folder


def shared_control_plane(config, tmp_path_factory):
    """One for the process: a session's fixture is made anew for each module that imports it."""
    if _RUNNING not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[_RUNNING] = stack.enter_context(control_plane(tmp_path_factory.mktemp("control-plane")))
    return config.stash[_RUNNING]
