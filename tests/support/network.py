"""Keeps the test suite, and the programs that it starts, on loopback."""

import atexit
import json
import os
import socket
from pathlib import Path

# Bound and never listening, so that it refuses every connection and no other program can have the port.
_NOWHERE = socket.socket()
_NOWHERE.bind(("127.0.0.1", 0))
atexit.register(_NOWHERE.close)
_CLOSED = f"127.0.0.1:{_NOWHERE.getsockname()[1]}"
CLOSED_URL = f"http://{_CLOSED}"
_GOOGLE_KEY = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
# No audit hook sees the sockets of the buckets' client, which asks a metadata server when it has no keys.
BUCKETS = {
    "AWS_ACCESS_KEY_ID": "pullwright-tests",
    "AWS_SECRET_ACCESS_KEY": "a-key-for-tests",
    "AWS_ENDPOINT": f"https://{_CLOSED}",
    "AWS_METADATA_ENDPOINT": CLOSED_URL,
    "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(
        _GOOGLE_KEY | {"gcs_base_url": f"https://{_CLOSED}", "disable_oauth": True}
    ),
    **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), _CLOSED),
}


def allow_loopback_only():
    from tests.support.site import sitecustomize

    os.environ["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)
    # git, npm and other programs honour a proxy.
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = CLOSED_URL
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost,::1"
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        del os.environ[name]
    os.environ |= BUCKETS


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
