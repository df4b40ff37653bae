"""Keeps the test suite, and the programs that it starts, on loopback."""

import os
import socket
from pathlib import Path


def allow_loopback_only():
    from tests.support.site import sitecustomize

    os.environ["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)
    # git, npm and other programs honour a proxy; nothing listens on this one.
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = "http://127.0.0.1:1"
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost,::1"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
