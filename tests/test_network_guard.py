"""The guard is checked by raising Python's audit events, so that no packet is ever addressed elsewhere."""

import socket
import subprocess
import sys

import pytest


def test_any_address_but_loopback_is_refused():
    with socket.socket() as unused:
        sys.audit("socket.connect", unused, ("127.0.0.1", 80))
        with pytest.raises(OSError, match="loopback only"):
            sys.audit("socket.connect", unused, ("192.0.2.1", 80))
    with pytest.raises(OSError, match="loopback only"):
        sys.audit("socket.getaddrinfo", "host.invalid", 443, 0, 0, 0)


def test_programs_that_the_tests_start_are_guarded_too():
    script = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"
    assert (
        "loopback only"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
