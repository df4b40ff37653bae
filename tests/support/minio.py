"""A real S3 server on loopback. Its URL names the endpoint and the keys are set, so no other is asked."""

import os
import subprocess
import urllib.request
from contextlib import asynccontextmanager, suppress

from tests.support.network import free_port
from tests.support.programs import program
from tests.support.waiting import until

_KEYS = {"AWS_ACCESS_KEY_ID": "pullwright", "AWS_SECRET_ACCESS_KEY": "a-key-for-tests"}


def use_test_keys(monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "GOOGLE_")) or name.upper().endswith("_PROXY")
    ]:
        monkeypatch.delenv(name)
    for name, value in _KEYS.items():
        monkeypatch.setenv(name, value)


@asynccontextmanager
async def minio(folder, monkeypatch):
    """Yields the storage URL of an empty bucket."""
    use_test_keys(monkeypatch)
    (folder / "data" / "bucket").mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    env = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), _KEYS.values(), strict=True))
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on", "HOME": str(folder)}
    command = [program("minio", "minio"), "server", "--quiet", "--address", address, folder / "data"]

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/minio/health/cluster", timeout=5):
            return True

    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            await until(ready, "MinIO")
            yield f"s3://bucket/pullwright?endpoint=http://{address}&region=us-east-1"
        finally:
            server.kill()
