"""Keeps the test suite, and the programs that it starts, on loopback."""

import json
import os
import socket
from pathlib import Path

_CLOSED = "127.0.0.1:1"
_GOOGLE_KEY = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
# No audit hook sees the sockets of the buckets' client, which asks a metadata server when it has no keys.
BUCKETS = {
    "AWS_ACCESS_KEY_ID": "pullwright-tests",
    "AWS_SECRET_ACCESS_KEY": "a-key-for-tests",
    "AWS_ENDPOINT": f"https://{_CLOSED}",
    "AWS_METADATA_ENDPOINT": f"http://{_CLOSED}",
    "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(
        _GOOGLE_KEY | {"gcs_base_url": f"https://{_CLOSED}", "disable_oauth": True}
    ),
    **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), _CLOSED),
}


def allow_loopback_only():
    from tests.support.site import sitecustomize

    os.environ["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)
    # git, npm and other programs honour a proxy; nothing listens on this one.
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = "http://127.0.0.1:1"
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost,::1"
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        del os.environ[name]
    os.environ |= BUCKETS


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
