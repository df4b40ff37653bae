"""A real S3 server on loopback."""

import subprocess
import urllib.request
from contextlib import asynccontextmanager, suppress

from tests.support.network import BUCKETS, free_port
from tests.support.programs import program
from tests.support.waiting import until


@asynccontextmanager
async def minio(folder):
    """Yields the storage URL of an empty bucket."""
    (folder / "data" / "bucket").mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    env = {"MINIO_ROOT_USER": BUCKETS["AWS_ACCESS_KEY_ID"]}
    env |= {"MINIO_ROOT_PASSWORD": BUCKETS["AWS_SECRET_ACCESS_KEY"]}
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
